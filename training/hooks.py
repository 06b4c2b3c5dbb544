"""A user's loss, reward function and callback: what they are given, and checks of their results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from battle_pairs_env.batch import Step
from battle_pairs_env.internal import get_code_name, load_code, wrap_user_errors

from .config import Config

#: A float on the CPU. On a GPU it is a tensor, which a CUDA graph reads on each replay.
type Scalar = Any


class Schedule(NamedTuple):
    """The values of this iteration: floats on the CPU, and tensors with no axes on a GPU."""

    progress: Scalar
    learning_rate: Scalar
    clip: Scalar
    entropy: Scalar
    barrier: Scalar


class Minibatch(NamedTuple):
    """What a loss is given. Each row is one decision of the learner.

    Attributes:
        network: the module that is being trained.
        features: [rows, features], float32.
        masks: [rows, actions], True where an action is legal.
        actions: [rows], the actions that were played.
        log_probabilities: [rows, actions], with gradients. Masked actions have -1e9.
        values: [rows], with gradients.
        advantages: [rows], normalised.
        returns: [rows], the critic's targets.
        progress: the fraction of the budget that has been spent.
        log_ratios: [rows], with gradients: the log of the played action's probability over its
            probability under the policy that played.
        entropies: [rows], with gradients.
        behavior_log_probabilities: [rows, actions], of the policy that played. None unless the
            config has a `loss_function`.
        reference_log_probabilities: [rows, actions], of a copy of the policy that is renewed every
            `kl_every` iterations. None unless the config has `kl` or a `loss_function`.
        schedule: this iteration's `learning_rate`, `clip`, `entropy` and `barrier`.
        config: the options of the run.
    """

    network: nn.Module
    features: Tensor
    masks: Tensor
    actions: Tensor
    log_probabilities: Tensor
    values: Tensor
    advantages: Tensor
    returns: Tensor
    progress: Scalar
    log_ratios: Tensor
    entropies: Tensor
    behavior_log_probabilities: Any
    reference_log_probabilities: Any
    schedule: Schedule
    config: Config


#: Returns a scalar with a gradient.
type LossFunction = Callable[[Minibatch], Tensor]
#: Returns the rewards [games, seats] for the tick that a `Step` reports.
type RewardFunction = Callable[[Step], Any]


def load_hook(hook: Any) -> Any:
    """Return the function that was given, or that FILE.py:NAME names."""
    function = load_code(hook) if isinstance(hook, str) else hook
    if hook is not None and not callable(function):
        raise ValueError(f"{hook} is not a function")
    return function


def compute_custom_rewards(function: RewardFunction, step: Step) -> Tensor:
    """Return the function's rewards [games, seats]."""
    label, expected = f"the reward function {get_code_name(function)}", torch.as_tensor(step.reward)
    with wrap_user_errors(label):
        rewards = torch.as_tensor(function(step)).detach().to(expected)
    if rewards.shape != expected.shape:
        raise ValueError(
            f"{label} must return shape {tuple(expected.shape)}, not {tuple(rewards.shape)}"
        )
    return rewards


def call_loss(function: LossFunction, batch: Minibatch) -> Tensor:
    """Return the function's loss, as a tensor with no axes."""
    label = f"the loss {get_code_name(function)}"
    with wrap_user_errors(label):
        loss = function(batch)
    if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
        raise ValueError(f"{label} must return a scalar tensor with a gradient, not {loss!r:.80}")
    return loss.reshape(())
