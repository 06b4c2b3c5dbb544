"""A GPU as a device: torch owns the memory, and the same row functions run as kernels."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from battle_pairs_env.runtime import cuda_launch
from battle_pairs_env.runtime.device import InvalidActionFlag, RowFunction


@cache
def _to_torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


class _PinnedActionFlag(InvalidActionFlag):
    """In host memory that the GPU can write, so that the host reads it without a copy."""

    def __init__(self, gpu: int) -> None:
        self._gpu = gpu
        pinned: Any = torch.zeros(1, dtype=torch.int64, device="cpu", pin_memory=True)
        self.array, self._on_host = pinned, pinned.numpy()

    def is_set(self) -> bool:
        return self._on_host.item() != 0

    def take(self) -> int | None:
        torch.cuda.synchronize(self._gpu)
        report, self._on_host[0] = self._on_host.item(), 0
        return report - 1 if report else None


class Cuda:
    """Torch tensors on one GPU. Kernels run on torch's current stream, so no sync is needed."""

    def __init__(self, index: int | None = None) -> None:
        available = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if (index or 0) >= available:
            raise ValueError(
                f"device 'cuda:{index or 0}' was asked for, but torch {torch.__version__} finds "
                f"{available} CUDA devices; use device='cpu'"
            )
        self.index = torch.cuda.current_device() if index is None else index
        self.name = f"cuda:{self.index}"
        self._device = torch.device(self.name)  # torch would parse the name on every call

    def empty(self, shape: tuple[int, ...], dtype: Any) -> torch.Tensor:
        return torch.empty(shape, dtype=_to_torch_dtype(dtype), device=self._device)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> torch.Tensor:
        return torch.zeros(shape, dtype=_to_torch_dtype(dtype), device=self._device)

    aligned_zeros = zeros
    concatenate: Any = staticmethod(torch.cat)
    where: Any = staticmethod(torch.where)

    def put(self, array: Any) -> torch.Tensor:
        array = array if isinstance(array, torch.Tensor) else np.asarray(array)
        return torch.as_tensor(array, device=self._device).contiguous()

    def get(self, array: Any) -> NDArray[Any]:
        return array.cpu().numpy()

    def take(self, array: Any, rows: Any) -> torch.Tensor:
        return array.index_select(0, rows)

    def view(self, array: Any, dtype: Any) -> Any:
        return cuda_launch.View(array, np.dtype(dtype))

    def to_int64(self, array: Any) -> torch.Tensor | None:
        is_integer = not (array.is_floating_point() or array.is_complex())
        return array.long() if is_integer and array.dtype != torch.bool else None

    def all_below(self, integers: Any, limit: int) -> bool:
        low, high = torch.aminmax(integers)
        return bool((low >= 0) & (high < limit))

    def make_action_flag(self) -> InvalidActionFlag:
        return _PinnedActionFlag(self.index)

    def run(self, row_function: RowFunction, rows: int, *arguments: Any) -> None:
        if rows:
            cuda_launch.run(self.index, row_function, rows, arguments)
