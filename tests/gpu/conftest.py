"""Stand-ins for a GPU. They replace only the loading and the launch of a kernel."""

import ctypes
import math
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from ptx_machine import HOPPER, Machine

from battle_pairs_env.policies.networks import ranks
from battle_pairs_env.runtime.cpu import CPU


def unpack_arguments(kinds, words):
    """The arguments that a launch's words describe, read as Numba lays out an array."""
    words = iter(words)
    for kind in kinds:
        if not isinstance(kind, tuple):
            word = next(words)
            yield word if kind is int else None
            continue
        dtype, rank = kind
        _, _, size, itemsize, address, *rest = (next(words) for _ in range(5 + 2 * rank))
        assert (size, itemsize) == (math.prod(rest[:rank]), dtype.itemsize)
        memory = (ctypes.c_char * (size * itemsize)).from_address(address)
        yield np.ndarray(rest[:rank], dtype, memory, strides=rest[rank:])
    assert next(words, None) is None


@pytest.fixture
def mock_gpu(monkeypatch):
    """The CUDA device over host tensors, with CPU kernels. Gives the list of launches."""
    pytest.importorskip("numba_cuda", reason="needs the [cuda] extra")
    from battle_pairs_env.runtime import cuda, cuda_launch

    launches, zeros = [], torch.zeros

    def launch(kernel, rows, words, stream):
        launches.append((*kernel, len(words)))
        CPU.run(kernel[0], words[0], *unpack_arguments(kernel[1], words[1:]))

    def open_on_host(self, index):
        self.index, self.name, self._device = 0, "cpu", torch.device("cpu")

    monkeypatch.setattr(cuda.Cuda, "__init__", open_on_host)
    monkeypatch.setattr(cuda_launch, "load_kernel", lambda gpu, function, *kinds: (function, kinds))
    monkeypatch.setattr(cuda_launch, "launch", launch)
    monkeypatch.setattr(ranks, "get_kernel_device", lambda tensor_device: cuda.Cuda(0))
    monkeypatch.setattr(cuda_launch, "_get_current_stream", lambda gpu: 0)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda gpu: None)
    monkeypatch.setattr(torch, "zeros", lambda *a, pin_memory=False, **k: zeros(*a, **k))
    return launches


@pytest.fixture(scope="module")
def compile_to_ptx():
    pytest.importorskip("numba_cuda", reason="needs the [cuda] extra")
    from battle_pairs_env.compiler.cuda import compile_ptx
    from battle_pairs_env.runtime.cuda_launch import get_numba_type

    hopper = SimpleNamespace(compute_capability=HOPPER)
    with patch("numba.cuda.dispatcher.get_current_device", lambda: hopper):
        yield cache(lambda row, kinds: compile_ptx(row, [*map(get_numba_type, kinds)], HOPPER))


@pytest.fixture
def interpreted_gpu(mock_gpu, compile_to_ptx, monkeypatch):
    """The CUDA device, with its own PTX run by an interpreter. Gives the machine of each launch."""
    machines = []

    def launch(kernel, rows, words, stream):
        arrays = [a for a in unpack_arguments(kernel[1], words[1:]) if isinstance(a, np.ndarray)]
        machines.append(Machine((a.ctypes.data, a.nbytes) for a in arrays))
        machines[-1].launch(compile_to_ptx(*kernel), -(-rows // 4), 4, words)

    monkeypatch.setattr("battle_pairs_env.runtime.cuda_launch.launch", launch)
    return machines
