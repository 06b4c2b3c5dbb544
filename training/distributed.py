"""The processes that train together under torchrun. Without it, there is a group of one."""

import importlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from battle_pairs_env.policies.state_dicts import decode_state_dict, encode_state_dict
from battle_pairs_env.runtime.open_device import open_device


class ProcessGroup:
    """The ranks of one run. Rank 0 alone writes the run directory."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size
        #: The torch group that carries weights and gradients. None is the default one.
        self._tensor_group: Any = None

    def use_device(self, device: str) -> None:
        """Start NCCL if the run is on GPUs. Every rank must call this."""
        if self.size > 1 and device.startswith("cuda"):
            self._tensor_group = dist.new_group(backend="nccl")

    def average_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """Replace each trained parameter's gradient by its mean over the ranks. None is 0."""
        if self.size == 1:
            return
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in trained]
        flat = torch.cat([gradient.flatten() for gradient in gradients]) / self.size
        dist.all_reduce(flat, group=self._tensor_group)
        for parameter, mean in zip(trained, flat.split([p.numel() for p in trained]), strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(mean.view(parameter.shape))

    @torch.no_grad()
    def synchronize_module(self, module: nn.Module, includes_frozen_state: bool) -> None:
        """Broadcast rank 0's parameters and buffers: rounding differs between CPU models."""
        if self.size == 1:
            return
        if includes_frozen_state or any(
            key.endswith("_extra_state") for key in module.state_dict()
        ):
            state = self.run_on_rank(0, lambda: encode_state_dict(module))
            module.load_state_dict(decode_state_dict(state))
        for tensor in (*(p for p in module.parameters() if p.requires_grad), *module.buffers()):
            dist.broadcast(received := tensor.detach().contiguous(), 0, group=self._tensor_group)
            tensor.copy_(received)

    def gather[Value](self, value: Value) -> list[Value]:
        """Return every rank's value."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def sum(self, *values: float) -> list[float]:
        """Add up each value over the ranks."""
        if self.size == 1:
            return list(values)
        totals = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(totals)
        return totals.tolist()

    def run_on_rank[Value](self, rank: int, function: Callable[[], Value]) -> Value:
        """Call `function` on one rank, and give every rank its result or its error."""
        if self.size == 1:
            return function()
        message: list[Any] = [None, None]
        try:
            message[0] = function() if self.rank == rank else None
        except BaseException as error:
            message[1] = str(error) or repr(error)
            raise
        finally:
            dist.broadcast_object_list(message, rank, device=torch.device("cpu"))
        if message[1]:
            raise ValueError(message[1])
        return message[0]


def select_local_device(device: str) -> str:
    """Under torchrun, "cuda" means the GPU of the local rank. Make it the current device."""
    local_rank = os.environ.get("LOCAL_RANK")
    if local_rank and device.startswith("cuda"):
        device = open_device(f"cuda:{local_rank}" if device == "cuda" else device).name
        torch.cuda.set_device(device)
    return device


@contextmanager
def join_process_group() -> Iterator[ProcessGroup]:
    """Join the process group that torchrun describes, if there is one."""
    starts = dist.is_torchelastic_launched() and not dist.is_initialized()
    if starts:
        # An optimiser imports this, and it keeps whatever group exists then in default arguments.
        # That group's threads would outlive its end, and now and then abort the process at exit.
        importlib.import_module("torch.distributed.nn")
        dist.init_process_group("gloo")
    group = ProcessGroup()
    if dist.is_initialized():
        group.rank, group.size = dist.get_rank(), dist.get_world_size()
    try:
        yield group
    finally:
        group._tensor_group = None
        if starts:
            dist.destroy_process_group()
