"""The CPU as a device: NumPy arrays, and compiled loops on one or more threads."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from battle_pairs_env.compiler.decorators import kernel
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.runtime.device import InvalidActionFlag, RowFunction

#: Waking a thread takes about as long as this many rows, so smaller jobs use one thread.
MIN_ROWS_PER_THREAD = 8192
_CACHE_LINE = 64


@cache
def _compile_loop(row_function: RowFunction) -> Callable[..., None]:
    def loop(start: int, stop: int, *arguments: Any) -> None:
        # With unsigned row numbers, Numba leaves out its check for negative indices.
        for row in range(np.uint32(start), np.uint32(stop)):
            row_function(np.int64(np.uint32(row)), *arguments)

    return kernel(loop, source=row_function)


@cache
def _get_thread_pool(count: int, pid: int) -> ThreadPoolExecutor:
    """Cached by `pid` too, because threads do not survive a fork."""
    return ThreadPoolExecutor(count, thread_name_prefix="battle-pairs")


class Cpu:
    name = "cpu"
    empty: Any = staticmethod(np.empty)
    zeros: Any = staticmethod(np.zeros)
    concatenate: Any = staticmethod(np.concatenate)
    where: Any = staticmethod(np.where)
    make_action_flag: Any = InvalidActionFlag

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads

    def aligned_zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
        return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)

    def put(self, array: Any) -> NDArray[Any]:
        return np.asarray(array, order="C")

    def get(self, array: Any) -> NDArray[Any]:
        return array

    def take(self, array: Any, rows: Any) -> NDArray[Any]:
        return array.take(rows, 0)

    def view(self, array: Any, dtype: DTypeLike) -> NDArray[Any]:
        return array.view(dtype)

    def to_int64(self, array: Any) -> NDArray[Any] | None:
        return array.astype(np.int64, copy=False) if array.dtype.kind in "iu" else None

    def all_below(self, integers: Any, limit: int) -> bool:
        return _all_below(integers.ravel(), limit)

    def run(self, row_function: RowFunction, rows: int, *arguments: Any) -> None:
        loop = _compile_loop(row_function)
        # Return early: the arithmetic below is a noticeable part of a small batch's time.
        if rows < 2 * MIN_ROWS_PER_THREAD or self.threads == 1:
            loop(0, rows, *arguments)
            return
        part_count = min(self.threads, rows // MIN_ROWS_PER_THREAD)
        first, *others = pairwise(rows * part // part_count for part in range(part_count + 1))
        pool = _get_thread_pool(self.threads - 1, os.getpid())
        futures = [pool.submit(loop, *bounds, *arguments) for bounds in others]
        try:
            loop(*first, *arguments)
        finally:
            for future in futures:
                future.result()


@kernel
def _all_below(integers: Array, limit: int) -> bool:
    out_of_range: Any = False
    for index in range(len(integers)):
        out_of_range |= np.uint64(integers[index]) >= np.uint64(limit)  # negatives wrap around
    return not out_of_range


CPU = Cpu()
