"""Fitting a network to a uniform sample of all past decisions, for NFSP and ESCHER."""

from collections.abc import Callable

import torch
from torch import Tensor

from battle_pairs_env.policies.modules import mask_log_softmax

from ..adam import Adam
from ..model import Model

_CAPACITY, _BATCH_SIZE = 200_000, 512


def compute_imitation_loss(logits: Tensor, masks: Tensor, targets: Tensor) -> Tensor:
    """`targets` are actions [rows], or probabilities [rows, actions]."""
    return torch.nn.functional.cross_entropy(mask_log_softmax(logits, masks), targets)


class ReservoirLearner:
    """Minimises `loss_function(logits, masks, targets)` over a reservoir of decisions."""

    def __init__(
        self, model: Model, seed: int, loss_function: Callable[..., Tensor] = compute_imitation_loss
    ) -> None:
        self.model, self._optimizer, self._loss_function = model, Adam(model), loss_function
        self._generator = torch.Generator().manual_seed(seed)
        self._buffers: list[Tensor] = []
        self._row_count = 0

    def add_rows(self, *fields: Tensor) -> None:
        """Sample observations, masks and targets into the reservoir, by Vitter's algorithm R."""
        self._buffers = self._buffers or [f.new_empty(_CAPACITY, *f.shape[1:]) for f in fields]
        indices = self._row_count + torch.arange(len(fields[0]))
        random_slots = (torch.rand(len(indices), generator=self._generator) * (indices + 1)).long()
        slots = torch.where(indices < _CAPACITY, indices, random_slots)
        is_kept = slots < _CAPACITY
        for buffer, field in zip(self._buffers, fields, strict=True):
            buffer[slots[is_kept]] = field[is_kept]
        self._row_count += len(indices)

    def sample_batch(self) -> list[Tensor]:
        """Return a batch of observations, masks and targets."""
        size = min(self._row_count, _CAPACITY)
        rows = torch.randint(size, (_BATCH_SIZE,), generator=self._generator)
        return [buffer.index_select(0, rows) for buffer in self._buffers]

    def fit_model(self, update_count: int, learning_rate: float) -> None:
        for _ in range(update_count):
            observations, masks, targets = self.sample_batch()
            logits, _ = self.model(self.model.compute_features(observations))
            self._optimizer.zero_grad()
            self._loss_function(logits, masks, targets).backward()
            self._optimizer.step(learning_rate)
