"""Computing a batch's actions with several agents, each assigned to some of the seats."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from battle_pairs_env._util.arrays import Actions, DeviceArray, Indices
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.agents.recurrent_states import RecurrentStateStore
from battle_pairs_env.batch import Step
from battle_pairs_env.policies.kernels.sampling import (
    HAS_CHOICE,
    find_choice_rows,
    find_forced_action_row,
)
from battle_pairs_env.runtime.cpu import CPU
from battle_pairs_env.runtime.device import Device


def find_forced_actions(step: Step, device: Device = CPU) -> DeviceArray:
    """For each seat of each game in turn, its one legal action or else `HAS_CHOICE`."""
    masks = step.action_mask.reshape(-1, step.action_mask.shape[-1])
    actions = device.empty((len(masks),), np.int64)
    device.run(find_forced_action_row, len(masks), device.view(masks, np.int64), actions)
    return actions


def make_state_store(agent: Agent, seating: Indices) -> RecurrentStateStore | None:
    """Return a state store for all the seats of a batch, or None for a stateless agent."""
    return RecurrentStateStore(seating.size) if isinstance(agent, RecurrentAgent) else None


def act_in_seats(
    agents: Sequence[Agent],
    state_stores: Sequence[RecurrentStateStore | None],
    seating: Indices,
    step: Step,
    idle_games: Any = None,
) -> Actions:
    """Return actions [games, seats], where `seating` holds each seat's index into `agents`.

    A stateless agent is called only where it has a choice. A recurrent one is called on every tick,
    except in the `idle_games`. The caller fills the seats that have any other index.
    """
    seats, row_count = seating.reshape(-1), seating.size
    observations = step.observation.reshape(row_count, -1)
    masks = step.action_mask.reshape(row_count, -1)
    actions, choice_rows = np.zeros(row_count, np.int64), np.empty(row_count, np.int64)
    for index, agent in enumerate(agents):
        choice_count = find_choice_rows(masks.view(np.int64), seats, index, actions, choice_rows)
        if state_store := state_stores[index]:
            is_seated = seating == index
            if idle_games is not None:
                is_seated[idle_games] = False
            if len(rows := np.flatnonzero(is_seated)):
                inputs = observations.take(rows, 0), masks.take(rows, 0)
                chosen = state_store.choose(cast(RecurrentAgent, agent), rows, *inputs)
                actions[rows] = np.where(actions[rows] == HAS_CHOICE, chosen, actions[rows])
        elif len(rows := choice_rows[:choice_count]):
            actions[rows] = agent.choose(observations.take(rows, 0), masks.take(rows, 0))
    return actions.reshape(seating.shape)
