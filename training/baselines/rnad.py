"""Regularised Nash dynamics, R-NaD (Perolat et al., 2022).

A seat pays `eta` times its KL divergence from a reference policy, and the other seats receive it.
Neural replicator dynamics (NeuRD) solve that game, and every `kl_every` iterations the policy
becomes the new reference. Unlike the paper, this uses GAE on fresh games in place of V-trace, and
has no target network, no interpolation between two references and no final rounding of the policy.
"""

from typing import Any

import numpy as np
import torch
from scipy.special import rel_entr
from torch import Tensor

from battle_pairs_env import Agent, Rules, Step
from battle_pairs_env.evaluation.suite import Report

from ..hooks import Minibatch
from . import ppo

SEARCH_SPACE = ppo.OPTIMIZER_SPACE | {
    "eta": (0.005, 0.5),
    "kl_every": [20, 8, 50],
    "max_logit": [2.0, 3.0, 5.0],
    "max_advantage": (1.0, 30.0),
}
DEFAULTS = {"kl_every": 20, "head_start": 1, "duplicates": 1}


def transform_rewards(step: Step, policy: Agent, reference: Agent, eta: float) -> Any:
    """Add the penalties of the next tick. Those of a decision's own tick are in its loss."""
    has_choice = step.action_mask.sum(-1, np.uint8) > 1
    inputs = step.observation[has_choice], step.action_mask[has_choice]
    probabilities = policy.policy(*inputs), reference.policy(*inputs).clip(min=1e-30)
    divergences = np.zeros_like(step.reward)
    divergences[has_choice] = rel_entr(*probabilities).sum(1)
    others = (divergences.sum(1, keepdims=True) - divergences) / (policy.rules.num_players - 1)
    return step.reward + eta * (others - divergences)


def compute_loss(batch: Minibatch, eta: float, max_logit: float, max_advantage: float) -> Tensor:
    """NeuRD: move each legal logit by its action's advantage, to `max_logit` from the mean."""
    masks, played = batch.masks.float(), batch.actions[:, None]
    logits = batch.log_probabilities * masks
    logits = logits - logits.sum(1, keepdim=True) / masks.sum(1, keepdim=True)
    with torch.no_grad():
        # `batch.advantages` are normalised, and `eta` is in the units of the reward.
        sampled = (batch.returns - batch.values)[:, None]
        weighted = sampled / batch.behavior_log_probabilities.gather(1, played).exp()
        action_values = -eta * (batch.log_probabilities - batch.reference_log_probabilities)
        action_values = action_values.scatter_add(1, played, weighted)
        mean_values = (batch.log_probabilities.softmax(1) * action_values).sum(1, keepdim=True)
        advantages = (action_values - mean_values).clamp(-max_advantage, max_advantage)
        advantages *= masks * (logits * advantages.sign() < max_logit)
    value_error = (batch.values - batch.returns).square()
    return (batch.config.value_weight * value_error - (logits * advantages).sum(1)).mean()


def train(
    rules: Rules,
    steps: int,
    seed: int,
    report: Report,
    eta: float = 0.2,
    max_logit: float = 2.0,
    max_advantage: float = 10.0,
    **options: Any,
) -> None:
    """`options` are fields of `Config`."""
    policy: Agent
    reference: Agent
    options["loss_function"] = lambda batch: compute_loss(batch, eta, max_logit, max_advantage)
    options["reward_function"] = lambda step: transform_rewards(step, policy, reference, eta)
    learner = ppo.make_learner(rules, steps=steps, seed=seed, **DEFAULTS | options)
    policy = reference = learner.agent()
    for _ in learner.until_steps():
        policy = learner.agent()
        if learner.iteration % learner.config.kl_every == 0:
            reference = policy
        if learner.steps <= steps:
            report(learner.steps, policy)
