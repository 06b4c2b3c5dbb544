"""PPO's loss. `loss_function=` replaces it."""

import torch
from torch import Tensor

from ..hooks import Minibatch


def compute_ppo_loss(batch: Minibatch) -> Tensor:
    """Return PPO's mean loss, with the log-barrier and the KL penalty if the config has them."""
    config, schedule, log_probabilities = batch.config, batch.schedule, batch.log_probabilities
    ratios = batch.log_ratios.exp()
    clipped_ratios = ratios.clamp(1 - schedule.clip, 1 + schedule.clip)
    policy_gain = torch.minimum(ratios * batch.advantages, clipped_ratios * batch.advantages)
    value_error = (batch.values - batch.returns).square()
    loss = config.value_weight * value_error - policy_gain - schedule.entropy * batch.entropies
    if config.barrier:
        # Unlike the entropy's gradient, the barrier's does not vanish for an unlikely action.
        loss = loss - schedule.barrier * (log_probabilities * batch.masks).sum(1)
    if config.kl:
        log_differences = log_probabilities - batch.reference_log_probabilities
        loss = loss + config.kl * (log_probabilities.softmax(1) * log_differences).sum(1)
    return loss.mean()
