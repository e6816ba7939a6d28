"""The one way in which kernels are compiled."""

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, ParamSpec

import numba

Parameters = ParamSpec("Parameters")

# NumPy's error model gives NaN for 0 / 0 instead of a branch that stops loops from vectorising.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # Python never calls these.
_COMPILING = threading.Lock()


class Kernel(Generic[Parameters]):
    """A serial loop that releases the GIL, compiled or loaded from the cache on first use."""

    __qualname__: str

    def __init__(self, function: Callable[Parameters, None], signature: Any) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._signature = signature
        self._compiled: Callable[Parameters, None] | None = None

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
        (self._compiled or self._compile())(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__qualname__  # Workers import the kernel by name, and so use their own cache.

    def _compile(self) -> Callable[Parameters, None]:
        with _COMPILING:
            if self._compiled is None:
                dispatcher = numba.njit(**_OPTIONS)(self._function)
                with suppress(RuntimeError):  # Raised when no cache folder is writable.
                    dispatcher.enable_caching()
                dispatcher.compile(self._signature)
                # Processes that cache different signatures at once corrupt the cache.
                dispatcher.disable_compile()
                self._compiled = dispatcher
        return self._compiled


def kernel(*arguments: Any) -> Callable[[Callable[Parameters, None]], Kernel[Parameters]]:
    """Declare a kernel by its arguments' numba types. It writes into arrays that it is given."""
    return lambda function: Kernel(function, numba.void(*arguments))


def compile_all() -> None:
    """Fill the cache with the kernels of every module that imports this one, for an image."""
    package = Path(__file__).parents[2]
    for path in package.rglob("*.py"):
        if __name__ in path.read_text("utf-8"):
            module = import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
            for member in vars(module).values():
                if isinstance(member, Kernel):
                    member._compile()


def given(dtype: str, dimensions: int = 1) -> Any:
    """The type of a C-contiguous array that a kernel only reads, and so may be read-only."""
    return numba.types.Array(getattr(numba, dtype), dimensions, "C", readonly=True)


def filled(dtype: str, dimensions: int = 1) -> Any:
    """The type of a C-contiguous array that a kernel writes."""
    return numba.types.Array(getattr(numba, dtype), dimensions, "C")


def callee(function: Callable[..., Any]) -> Any:
    """Declare a function that kernels call. Keep it in their file, or their cache goes stale."""
    return numba.njit(**_OPTIONS)(function)


def borrowing_callee(function: Callable[..., Any]) -> Any:
    """A callee that makes and keeps no arrays, and so needn't spend time counting references."""
    options: dict[str, Any] = {**_OPTIONS, **_INNER, "_nrt": False}
    return numba.njit(**options)(function)


def fused_callee(function: Callable[..., Any]) -> Any:
    """A borrowing callee whose products and sums may fuse, which is faster and no less exact."""
    options: dict[str, Any] = {**_OPTIONS, "_nrt": False, "fastmath": {"contract"}}
    return numba.njit(**options)(function)
