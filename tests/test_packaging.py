import ast
import re
import shlex
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from vegcube import InputError
from vegcube.cube.extras import require

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]

# No import statement names these: xarray loads its engines, and cf-xarray's units bring pint.
LOADED_BY_NAME = {"cf-xarray", "h5netcdf", "netcdf4", "pint"}


def names(requirements):
    return {re.match(r"[\w-]+", text)[0].lower().replace("_", "-") for text in requirements}


def nodes():
    for path in (ROOT / "vegcube").rglob("*.py"):
        yield from ast.walk(ast.parse(path.read_text("utf-8")))


def test_the_dependencies_are_those_that_are_imported():
    imported, optional = set(), set()
    for node in nodes():
        match node:
            case ast.Import():
                imported |= {alias.name.split(".")[0] for alias in node.names}
            case ast.ImportFrom():
                imported.add(node.module.split(".")[0])
            case ast.Call(ast.Name("require"), [ast.Constant(module), ast.Constant(extra)]):
                assert extra in PROJECT["optional-dependencies"]
                optional.add(module.split(".")[0])
    owners, declared = metadata.packages_distributions(), names(PROJECT["dependencies"])
    modules = imported - optional - sys.stdlib_module_names - {"vegcube"}
    used = {module: names(owners[module]) & declared for module in modules}
    assert [module for module, packages in used.items() if not packages] == []
    assert declared - set().union(*used.values()) == LOADED_BY_NAME


def test_a_missing_extra_gives_a_command_for_this_python_that_needs_no_source(monkeypatch):
    monkeypatch.setitem(sys.modules, "earthaccess", None)
    with pytest.raises(InputError, match=r"needs earthaccess.*\[nasa\]") as raised:
        require("earthaccess", "nasa")
    command = shlex.split(str(raised.value).partition("run: ")[2])
    assert sys.executable in command
    assert names(command[-2:]) == {"earthaccess", "pyhdf"}
    assert not any(word.startswith((".", "vegcube")) for word in command)
