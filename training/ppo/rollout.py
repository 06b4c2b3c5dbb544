"""Playing one iteration's games into preallocated buffers."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from battle_pairs_env import BatchEnv, Step
from battle_pairs_env.agents.seating import find_forced_actions
from battle_pairs_env.policies.kernels.sampling import HAS_CHOICE
from battle_pairs_env.runtime.results import Result

from ..config import Config
from ..hooks import RewardFunction, compute_custom_rewards
from .actor import Actor
from .masking import has_fixed_shapes
from .opponents import Opponents


class Rollout(NamedTuple):
    """One iteration's games. A row is one seat of one game, and most fields are [ticks, rows]."""

    observations: Tensor  # [ticks, rows, features], compact
    masks: Tensor  # [ticks, rows, actions]
    states: Tensor  # [ticks, games, state_size] for a centralised critic, or with no columns
    logits: Tensor  # [ticks, rows, actions] for a `loss_function`, or with no columns
    is_decision: Tensor  # the learner has the seat, and more than one legal action
    actions: Tensor  # this field and the next two are valid only at decisions
    action_probabilities: Tensor
    values: Tensor
    rewards: Tensor
    dones: Tensor
    is_learner: Tensor  # [rows]
    #: For each game of the batch, the result of its last finished deal.
    result: Result


def allocate_rollout(env: BatchEnv, config: Config, tick_count: int) -> Rollout:
    """Return buffers for `tick_count` ticks, on the device of `env`."""
    rules, row_count = env.rules, env.num_games * env.rules.num_players

    def make_buffer(dtype: type, *shape: int) -> Tensor:
        return torch.as_tensor(env.device.zeros((tick_count, *shape), dtype))

    return Rollout(
        observations=make_buffer(np.uint8, row_count, rules.num_features),
        masks=make_buffer(np.bool_, row_count, rules.num_actions),
        states=make_buffer(
            np.uint8, env.num_games, env.state_layout.size * (config.critic == "state")
        ),
        logits=make_buffer(np.float32, row_count, rules.num_actions * bool(config.loss_function)),
        is_decision=make_buffer(np.bool_, row_count),
        actions=make_buffer(np.int64, row_count),
        action_probabilities=make_buffer(np.float32, row_count),
        values=make_buffer(np.float32, row_count),
        rewards=make_buffer(np.float32, row_count),
        dones=make_buffer(np.bool_, row_count),
        is_learner=torch.as_tensor(env.device.zeros((row_count,), np.bool_)),
        result=env.reset(0).result,
    )


@torch.no_grad()
def collect_rollout(
    env: BatchEnv,
    step: Step,
    rollout: Rollout,
    actor: Actor,
    opponents: Opponents | None,
    reward_function: RewardFunction | None,
) -> Rollout:
    """Play from the deal that `step` shows. Return the ticks of `rollout` that were filled."""
    device, row_count = env.device, len(rollout.is_learner)
    # On the CPU these are NumPy views, which have less overhead than tensors.
    buffers: Any = Rollout._make((*map(device.put, rollout[:-1]), None))
    # The env reuses its arrays, so these views stay current.
    observations = step.observation.reshape(row_count, -1)
    masks = step.action_mask.reshape(row_count, -1)
    rollout.values.zero_()
    for tick in range(len(rollout.actions)):
        buffers.observations[tick], buffers.masks[tick], states = observations, masks, None
        if actor.model.has_centralised_critic:
            buffers.states[tick] = states = env.state()
        actions = find_forced_actions(step, device)
        buffers.is_decision[tick] = is_decision = (actions == HAS_CHOICE) & buffers.is_learner

        rows, *sample, logits = actor.act(observations, masks, is_decision, states)
        actions[rows], buffers.action_probabilities[tick][rows], buffers.values[tick][rows] = sample
        if buffers.logits.shape[2]:
            buffers.logits[tick][rows] = logits
        if opponents:
            actions = device.where(buffers.is_learner, actions, opponents.act(step))
        buffers.actions[tick] = actions

        env.step(actions.reshape(env.num_games, -1))
        rewards = compute_custom_rewards(reward_function, step) if reward_function else step.reward
        buffers.rewards[tick] = rewards.reshape(-1)
        buffers.dones[tick].reshape(env.num_games, -1)[:] = step.done[:, None]
        actor.finish_games(buffers.dones[tick])
        if opponents:
            opponents.finish_games(buffers.dones[tick])
        if not has_fixed_shapes(device) and step.done.all():
            break
    *by_tick, is_learner, result = rollout
    return Rollout._make((*(field[: tick + 1] for field in by_tick), is_learner, result))
