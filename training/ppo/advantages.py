"""Generalised advantage estimation over decisions, without a discount."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..config import Config
from .rollout import Rollout


class Targets(NamedTuple):
    """What the update learns from. Each is [ticks, rows]."""

    is_decision: Tensor
    advantages: Tensor  # 0 outside decisions
    returns: Tensor


def estimate_advantages(
    rollout: Rollout, config: Config, num_players: int
) -> tuple[Targets, Tensor]:
    """Return targets whose advantages have a mean square of 1, and the explained variance."""
    targets = compute_gae(rollout, config.gae_lambda)
    weights = targets.is_decision / targets.is_decision.sum().clamp(min=1)
    unexplained = _compute_variance(targets.advantages, weights)
    explained_variance = 1 - unexplained / _compute_variance(targets.returns, weights)
    advantages = targets.advantages
    if config.duplicate_count > 1:
        advantages = advantages - compute_duplicate_baseline(
            targets, num_players, config.duplicate_count
        )
    scale = (weights * advantages.square()).sum().sqrt() + 1e-8
    return targets._replace(advantages=advantages / scale), explained_variance


def compute_gae(rollout: Rollout, gae_lambda: float) -> Targets:
    """Return GAE targets. The reward of a forced tick goes to the decision before it."""
    # In a game that the last tick truncates, the last decision only provides the bootstrap value.
    later_event_counts = (rollout.is_decision | rollout.dones).flip(0).cumsum(0).flip(0)
    is_bootstrap = rollout.is_decision & ~rollout.dones & (later_event_counts == 1)
    is_decision = rollout.is_decision & ~is_bootstrap
    lambdas = torch.where(is_decision, gae_lambda, 1.0) * ~is_bootstrap
    continues = (~rollout.dones).float()

    returns, next_return = torch.empty_like(rollout.rewards), torch.zeros_like(rollout.rewards[0])
    for tick in reversed(range(len(returns))):
        torch.addcmul(rollout.rewards[tick], continues[tick], next_return, out=returns[tick])
        next_return = torch.lerp(rollout.values[tick], returns[tick], lambdas[tick])
    return Targets(is_decision, (returns - rollout.values) * is_decision, returns)


def compute_duplicate_baseline(targets: Targets, num_players: int, duplicates: int) -> Tensor:
    """Return the mean advantage of the same seat and tick in the deal's other games.

    Those games have the same cards, and their play does not depend on this decision. So the
    baseline lowers the variance and adds no bias.
    """
    row_count = targets.advantages.shape[1]
    padding = -row_count % (duplicates * num_players)  # the last deal may have fewer games
    by_row = torch.stack([targets.advantages, targets.is_decision])
    by_deal = torch.nn.functional.pad(by_row, (0, padding)).unflatten(
        2, (-1, duplicates, num_players)
    )
    totals, counts = by_deal.sum(3, keepdim=True) - by_deal
    return (totals / counts.clamp(min=1)).flatten(1)[:, :row_count] * targets.is_decision


def _compute_variance(values: Tensor, weights: Tensor) -> Tensor:
    return (weights * (values - (weights * values).sum()).square()).sum()
