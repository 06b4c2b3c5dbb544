"""An update's metrics. They stay on the device until the iteration ends."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from battle_pairs_env.internal import get_code_name

from ..config import Config
from ..hooks import Minibatch, Scalar
from ..model import Model
from .loss import compute_ppo_loss
from .rollout import Rollout

_MEAN_METRICS = ("policy_gain", "entropy", "value_error", "clip_fraction", "approx_kl")


class UpdateLog(NamedTuple):
    #: What `record_step` returned for each gradient step.
    steps: list[tuple[Tensor, Tensor]]
    clip: Scalar
    explained_variance: Tensor


@torch.no_grad()
def record_step(batch: Minibatch, loss: Tensor, extra_loss: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return five values for each row, and the losses."""
    by_row = [batch.log_ratios, batch.entropies, batch.values, batch.returns, batch.advantages]
    return torch.stack(by_row), torch.stack([loss, loss if extra_loss is None else extra_loss])


def summarise_update(
    log: UpdateLog, rollout: Rollout, model: Model, config: Config
) -> dict[str, float]:
    """Return the metrics, or raise a ValueError that names the cause of a NaN or infinity."""
    means = [0.0] * len(_MEAN_METRICS)
    if log.steps:
        by_row, losses = (torch.cat(parts, -1) for parts in zip(*log.steps, strict=True))
        log_ratios, entropies, values, returns, advantages = by_row
        ratios = log_ratios.exp()
        clipped_ratios = ratios.clamp(1 - log.clip, 1 + log.clip)
        policy_gains = torch.minimum(ratios * advantages, clipped_ratios * advantages)
        value_errors, approx_kls = (values - returns).square(), ratios - 1 - log_ratios
        terms = policy_gains, entropies, value_errors, ratios != clipped_ratios, approx_kls
        means = torch.stack(terms).mean(1).tolist()
        if not math.isfinite(sum(means) + losses.sum().item()):
            cause = _find_cause(log, rollout, model, config)
            raise ValueError(f"{cause} with NaN or infinity; did it diverge?")
    return dict(zip(_MEAN_METRICS, means, strict=True)) | {
        "explained_variance": log.explained_variance.item(),
        "decisions": rollout.is_decision.count_nonzero().item(),
    }


def _find_cause(log: UpdateLog, rollout: Rollout, model: Model, config: Config) -> str:
    """Name the first tensor that is not finite, since each spreads to the later ones."""
    network = f"the network {get_code_name(model.module)} returned"
    functions = config.reward_function, config.loss_function or compute_ppo_loss, config.extra_loss
    reward_name, *loss_names = map(get_code_name, functions)
    loss_labels = [f"the loss {name} returned a value" for name in loss_names]
    candidates = [
        (f"the reward function {reward_name} returned rewards", rollout.rewards),
        (f"{network} logits", rollout.action_probabilities[rollout.is_decision]),
        (f"{network} values", rollout.values),
    ]
    for index, ((_, entropies, values, *_), losses) in enumerate(log.steps):
        subject = f"after gradient step {index}, {network}" if index else network
        candidates += [(f"{subject} logits", entropies), (f"{subject} values", values)]
        candidates += zip(loss_labels, losses, strict=True)
    causes = (label for label, tensor in candidates if not tensor.isfinite().all())
    return next(causes, "the update gave probability ratios")
