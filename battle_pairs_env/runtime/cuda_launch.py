"""Launching a row function on a GPU through the driver.

numba-cuda's own launcher spends about a millisecond in Python. This one only writes each argument
as the 64-bit words that a Numba kernel expects.
"""

import inspect
from array import array
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from cuda.bindings import driver

from battle_pairs_env.compiler.cache import KernelCache, read_entry, write_entry
from battle_pairs_env.compiler.fingerprint import compute_fingerprint
from battle_pairs_env.runtime.device import RowFunction

_THREADS_PER_BLOCK = 128
_COMPILER = Path(inspect.getfile(KernelCache)).with_name("cuda.py")
_NUMBA_CUDA = version("numba-cuda")


class View(NamedTuple):
    """A tensor's memory with another dtype along its last axis. Torch has no record dtypes."""

    tensor: torch.Tensor
    dtype: np.dtype[Any]


class Kernel(NamedTuple):
    function: Any
    context: Any


def run(gpu: int, row_function: RowFunction, rows: int, arguments: Sequence[Any]) -> None:
    """Queue the kernel on torch's current stream, and do not wait for it."""
    words, kinds = [rows], []
    for argument in arguments:
        kind: Any = type(argument)
        if kind is View or isinstance(argument, torch.Tensor):
            tensor, dtype = argument if kind is View else (argument, None)
            if not tensor.is_contiguous():
                raise ValueError(f"{row_function.__name__} needs contiguous tensors")
            kind, before, after = _describe_array(tensor.dtype, tensor.shape, dtype)
            words += (*before, tensor.data_ptr(), *after)
        else:
            words.append(argument or 0)
            kind = kind if argument is None else int  # so that every parameter is one word
        kinds.append(kind)
    kernel = load_kernel(gpu, row_function, *kinds)
    launch(kernel, rows, array("q", words), _get_current_stream(gpu))


@lru_cache(maxsize=1024)
def _describe_array(
    tensor_dtype: torch.dtype, shape: tuple[int, ...], viewed_as: np.dtype[Any] | None
) -> tuple[Any, tuple[int, ...], tuple[int, ...]]:
    """An array's dtype and rank, and the words of Numba's array struct around the data pointer."""
    dtype = np.dtype(str(tensor_dtype).removeprefix("torch.")) if viewed_as is None else viewed_as
    shape = (*shape[:-1], shape[-1] * tensor_dtype.itemsize // dtype.itemsize)
    size, strides = 1, []
    for length in reversed(shape):
        strides.append(size * dtype.itemsize)
        size *= length
    return (dtype, len(shape)), (0, 0, size, dtype.itemsize), (*shape, *reversed(strides))


def get_numba_type(kind: Any) -> Any:
    """The type of an argument that `run` has classified."""
    if isinstance(kind, tuple):
        return numba.types.Array(numba.from_dtype(kind[0]), kind[1], "C")
    return numba.types.int64 if kind is int else numba.types.none


@cache
def load_kernel(gpu: int, row_function: RowFunction, *kinds: Any) -> Kernel:
    """Load the kernel for these kinds of argument, compiling it unless it is on the disk."""
    signature, capability = [*map(get_numba_type, kinds)], torch.cuda.get_device_capability(gpu)
    gpu_handle = _check_status(driver.cuDeviceGet(gpu))
    context = _check_status(driver.cuDevicePrimaryCtxRetain(gpu_handle))
    _check_status(driver.cuCtxPushCurrent(context))  # Numba's compiler uses the context too
    try:
        name, code = load_machine_code(row_function, signature, capability)
        module = _check_status(driver.cuModuleLoadData(code))
        return Kernel(_check_status(driver.cuModuleGetFunction(module, name)), context)
    finally:
        driver.cuCtxPopCurrent()


def load_machine_code(
    row_function: RowFunction, signature: list[Any], capability: tuple[int, int]
) -> tuple[bytes, bytes]:
    """Return the kernel's name and code."""
    source_hash = compute_fingerprint(_COMPILER, Path(inspect.getfile(row_function)))
    try:
        kernel_cache = KernelCache(row_function, source_hash)
        path = kernel_cache.get_entry_path(signature, capability, _NUMBA_CUDA)
    except RuntimeError:  # no cache directory is writable
        path = None
    if not (entry := path and read_entry(path)):
        from battle_pairs_env.compiler.cuda import compile_ptx, link

        name, code = link(compile_ptx(row_function, signature, capability), capability)
        entry = name.encode() + b" " + code
        if path:
            write_entry(path, entry)
    saved_name, _, code = entry.partition(b" ")
    return saved_name, code


def launch(kernel: Kernel, rows: int, words: array[int], stream: int) -> None:
    """Pass the words as one buffer, which the driver copies before it returns."""
    size = array("q", [words.itemsize * len(words)])
    # The markers are the driver's CU_LAUNCH_PARAM_BUFFER_POINTER, _BUFFER_SIZE and _END.
    extra = array("q", [1, words.buffer_info()[0], 2, size.buffer_info()[0], 0])
    grid = -(-rows // _THREADS_PER_BLOCK), 1, 1, _THREADS_PER_BLOCK, 1, 1
    driver.cuCtxPushCurrent(kernel.context)  # this thread may have none, or another GPU's
    try:
        result = driver.cuLaunchKernel(kernel.function, *grid, 0, stream, 0, extra.buffer_info()[0])
        _check_status(result)
    finally:
        driver.cuCtxPopCurrent()


def _get_current_stream(gpu: int) -> int:
    return torch.cuda.current_stream(gpu).cuda_stream


def _check_status(result: tuple[Any, ...]) -> Any:
    """Return a driver call's result, which follows its status."""
    if result[0]:
        raise RuntimeError(f"the CUDA driver reported {result[0].name}")
    return result[-1]
