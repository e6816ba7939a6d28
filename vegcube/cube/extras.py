"""Heavy or niche libraries, and our own names, imported on use."""

import subprocess
import sys
from collections.abc import Callable
from importlib import import_module, metadata
from typing import Any

from vegcube.cube.errors import InputError


def require(module: str, extra: str) -> Any:
    """Import a module that one of vegcube's extras brings, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}, which is not installed. {how_to_install(extra)}"
        ) from None


def how_to_install(extra: str) -> str:
    """A sentence with the command that adds an extra's packages to the Python that is running.

    It names them and not vegcube, which is not on PyPI and whose source may be gone.
    """
    from packaging.requirements import Requirement

    installed = metadata.distribution("vegcube")
    packages = [
        f'"{text.partition(";")[0]}"'
        for text in installed.requires or ()
        if (marker := Requirement(text).marker) and marker.evaluate({"extra": extra})
    ]
    python = subprocess.list2cmdline([sys.executable])
    by_uv = installed.read_text("INSTALLER") == "uv"  # Its environments have no pip.
    install = f"uv pip install --python {python}" if by_uv else f"{python} -m pip install"
    return f"To add vegcube's extra [{extra}], run: {install} {' '.join(packages)}"


def lazy_names(
    package: str, modules: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, which find each name in its module on first use."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{modules[name]}")
        return module if name == modules[name] else getattr(module, name)

    return find, lambda: list(modules)
