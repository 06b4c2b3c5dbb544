"""The decorators that compile functions with Numba."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.extending import register_jitable

from battle_pairs_env.compiler.cache import KernelCache
from battle_pairs_env.compiler.fingerprint import compute_fingerprint

# Reference counting is off because nothing compiled allocates, and it would cost more than a tick.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def inline_jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call `function`, on the CPU or a GPU. Each call is inlined."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def view_jit[Function: Callable[..., Any]](function: Function) -> Function:
    """`inline_jit` for a function that returns part of an array, which only the CPU may call.

    Without reference counting, Numba allows that only if it inlines the function's IR.
    """
    return cast(Function, numba.njit(inline="always")(function))


def kernel[Function: Callable[..., Any]](
    function: Function, source: Callable[..., Any] | None = None, nogil: bool = True
) -> Function:
    """Compile `function` as an entry point for Python, cached on disk.

    `source` is the function that it wraps, if any. With `nogil`, it releases the GIL.
    """
    source = source or function
    function.__qualname__ = source.__name__
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    files = Path(inspect.getfile(function)), Path(inspect.getfile(source))
    with suppress(RuntimeError):  # neither `__pycache__` nor the user's cache directory is writable
        dispatcher._cache = KernelCache(function, compute_fingerprint(*files))
    return cast(Function, dispatcher)


def atomic_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that holds the GIL, so that it is atomic to other Python threads."""
    return kernel(function, nogil=False)
