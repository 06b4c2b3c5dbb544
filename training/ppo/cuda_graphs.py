"""Replaying a function's GPU work from a CUDA graph, which takes one launch."""

import gc
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import nn

#: Enough for the default pool. A graph that is evicted is captured again when it is next needed.
_MAX_GRAPH_COUNT = 32
_SYNCHRONIZATION_WARNING = "called a synchronizing CUDA operation"


class GraphCache:
    """Runs a function eagerly until a run has no host synchronisation, and then captures it."""

    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator
        #: For each key that ran without synchronising: None, or its graph, output and function.
        self._entries: dict[Hashable, tuple[Any, ...] | None] = {}

    def run[Output](self, function: Callable[[], Output], key: Hashable | None) -> Output:
        """Call or replay `function`. Calls with equal keys must do equal work on the same memory.

        With `key=None` it is never captured. A replay overwrites the output of the one before.
        """
        device = self._generator.device
        if key is None or device.type != "cuda":
            return function()
        with torch.cuda.device(device):
            if key not in self._entries:
                return self._run_eagerly(function, key)
            # Inserting it again makes it the most recently used.
            self._entries[key] = entry = self._entries.pop(key) or self._capture(function)
            entry[0].replay()
        return entry[1]

    def _run_eagerly[Output](self, function: Callable[[], Output], key: Hashable) -> Output:
        debug_mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as records:
            warnings.filterwarnings("always", _SYNCHRONIZATION_WARNING)
            warnings.filterwarnings("ignore", "Synchronization debug mode")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                output = function()
            finally:
                torch.cuda.set_sync_debug_mode(debug_mode)
        others = [w for w in records if _SYNCHRONIZATION_WARNING not in str(w.message)]
        for warning in others:
            warnings.showwarning(
                warning.message, warning.category, warning.filename, warning.lineno
            )
        if len(others) == len(records):
            self._entries[key] = None
            if len(self._entries) > _MAX_GRAPH_COUNT:
                del self._entries[next(iter(self._entries))]
        return output

    def _capture(self, function: Callable[[], Any]) -> tuple[Any, ...]:
        gc.collect()  # freeing a discarded graph during the capture would invalidate it
        graph = torch.cuda.CUDAGraph()
        if torch.__version__ < "2.16":  # later versions register it themselves
            graph.register_generator_state(self._generator)
        pools = (entry[0].pool() for entry in self._entries.values() if entry)
        with torch.cuda.graph(graph, next(pools, None), torch.cuda.Stream(), "thread_local"):
            output = function()
        return graph, output, function  # the function keeps alive the tensors that the graph reads

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphCache, (self._generator,)  # a copy has other memory


def describe_module(module: nn.Module) -> Hashable:
    """Return what a graph would freeze: each tensor's address, and each scalar attribute."""
    description: list[Hashable] = []
    for part in module.modules():
        members = {**vars(part), **part._parameters, **part._buffers}
        for name, value in members.items():
            if isinstance(value, torch.Tensor):
                description.append((name, value.data_ptr(), value.requires_grad))
            elif isinstance(value, int | float | str) and name != "training":
                description.append((name, value))
    return tuple(description)
