"""Splitting a rollout's decisions into minibatches, and running a model on one."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from battle_pairs_env.policies.modules import mask_log_softmax

from ..model import Model
from .advantages import Targets
from .masking import has_fixed_shapes, shuffle_rows
from .rollout import Rollout


class Decisions(NamedTuple):
    """The fields that a minibatch needs, with ticks and rows on one axis."""

    observations: Tensor
    masks: Tensor
    logits: Tensor
    actions: Tensor
    action_log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor


def flatten_decisions(rollout: Rollout, targets: Targets) -> Decisions:
    log_probabilities = rollout.action_probabilities.where(rollout.is_decision, 1).log()
    fields = rollout.observations, rollout.masks, rollout.logits, rollout.actions, log_probabilities
    return Decisions._make(
        field.flatten(0, 1) for field in (*fields, targets.advantages, targets.returns)
    )


class Selection(NamedTuple):
    """Some decisions of a rollout."""

    #: Flat indices into [ticks, rows].
    indices: Tensor
    #: For a recurrent model: the rows to unroll, and flat indices into [ticks, those rows].
    sequences: tuple[Tensor, Tensor] | None = None

    def evaluate(
        self, model: Model, rollout: Rollout, features: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the model's log-probabilities and values."""
        if self.sequences:
            rows, indices = self.sequences
            sequences = model.compute_features(rollout.observations.index_select(1, rows))
            dones = rollout.dones.index_select(1, rows) if has_fixed_shapes(model.device) else None
            logits, values = model.unroll(sequences, dones, indices)
        else:
            logits, values = model(features, rollout.states.flatten(0, 1), self.indices)
        return mask_log_softmax(logits, masks), values


def split_decisions(
    is_decision: Tensor, count: int, model: Model, generator: torch.Generator
) -> Iterator[Selection]:
    """Yield `count` random parts. For a recurrent model, each holds whole rows."""
    device = model.device
    if not model.is_recurrent:
        indices = shuffle_rows(is_decision.flatten(), device, generator)
        yield from map(Selection, indices.tensor_split(count))
        return
    for rows in shuffle_rows(is_decision.any(0), device, generator).tensor_split(count):
        indices = shuffle_rows(is_decision.index_select(1, rows).flatten(), device, generator)
        ticks, columns = indices // max(1, len(rows)), indices % max(1, len(rows))
        flat_indices = ticks * is_decision.shape[1] + rows.index_select(0, columns)
        yield Selection(flat_indices, (rows, indices))
