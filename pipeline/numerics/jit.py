"""The decorators that compile functions with numba."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray

from pipeline.numerics.kernel_cache import KernelCache

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# The cache key contains these options but not this file's source. Every setting that affects machine code goes here.
_OPTIONS: dict[str, dict[str, Any]] = {
    "kernel": {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True},
    "inline": {"forceinline": True, "_nrt": False, "error_model": "numpy"},
    "step": {"_nrt": False, "error_model": "numpy"},
}


@cache
def log_compile_notice() -> None:
    logging.getLogger("pipeline").warning("Compiling kernels for this machine, once; it can take a minute.")


class _CompileListener(event.Listener):
    def on_start(self, compile_event: Any) -> None:
        if compile_event.data["dispatcher"].py_func.__module__.startswith("pipeline."):
            log_compile_notice()

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())


def kernel(function: F) -> F:
    """Compile a function on first use, release the GIL while it runs, and cache its machine code on disk."""
    dispatcher = numba.njit(**_OPTIONS["kernel"])(function)
    dispatcher._cache = KernelCache(function, _OPTIONS)
    return cast(F, dispatcher)


def inline(function: F) -> F:
    """Inline a function into the kernels that call it. It must not allocate memory."""
    return cast(F, register_jitable(**_OPTIONS["inline"])(function))


def subroutine(function: F) -> F:
    """Compile a function that kernels call, without forcing it inline. It must not allocate memory."""
    return cast(F, register_jitable(**_OPTIONS["step"])(function))
