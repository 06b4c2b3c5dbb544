"""Playing the seats that do not learn. `seating` holds each row's agent index, or -1."""

from collections.abc import Sequence
from typing import Any, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from battle_pairs_env import Agent, Step
from battle_pairs_env.agents.modules import ModuleAgent, RecurrentModuleAgent
from battle_pairs_env.agents.neural import NeuralAgent
from battle_pairs_env.agents.scripted import RandomAgent, ScriptedAgent
from battle_pairs_env.agents.seating import act_in_seats, make_state_store
from battle_pairs_env.internal import DeviceArray, Indices
from battle_pairs_env.policies.weights import Weights
from battle_pairs_env.runtime.device import Device

from ..model import Model
from .actor import Actor

#: An agent of exactly one of these types can play on a GPU. A subclass may have changed its policy.
DEVICE_AGENT_TYPES = ScriptedAgent, RandomAgent, NeuralAgent, ModuleAgent, RecurrentModuleAgent


class Opponents(Protocol):
    def act(self, step: Step) -> DeviceArray:
        """Return an action for each row. Those of the learner's rows are not used."""

    def finish_games(self, dones: DeviceArray) -> None:
        """Reset the recurrent state of the rows whose game has ended."""


class HostOpponents:
    """Any agents, on the CPU."""

    def __init__(
        self,
        agents: Sequence[Agent],
        seating: Indices,
        device: Device,
        autoreset: bool,
        rng: np.random.Generator,
    ) -> None:
        self._agents = [agent.seeded(int(rng.integers(2**63))) for agent in agents]
        self._recurrent_states = [make_state_store(agent, seating) for agent in agents]
        self._seating, self._device, self._autoreset = seating, device, autoreset

    def act(self, step: Step) -> DeviceArray:
        observations, masks, dones = map(self._device.get, (*step[:2], step.done))
        step = step._replace(observation=observations, action_mask=masks)
        finished_games = None if self._autoreset else dones
        actions = act_in_seats(
            self._agents, self._recurrent_states, self._seating, step, finished_games
        )
        return self._device.put(actions.reshape(-1))

    def finish_games(self, dones: DeviceArray) -> None:
        for states in filter(None, self._recurrent_states):
            states.reset_rows(self._device.get(dones))


class DeviceOpponents:
    """Agents that `copy_to_device` returned. Each one runs on every row, so shapes are fixed."""

    def __init__(
        self, policies: Sequence[Model | Agent], seating: Tensor, generator: torch.Generator
    ) -> None:
        self._seating = seating
        self._players = [
            Actor(policy, seating == index, generator) if isinstance(policy, Model) else policy
            for index, policy in enumerate(policies)
        ]

    def act(self, step: Step) -> DeviceArray:
        observations, masks = (cast(Any, array).flatten(0, 1) for array in step[:2])
        all_actions = torch.zeros_like(self._seating)
        for index, player in enumerate(self._players):
            is_seated = self._seating == index
            if isinstance(player, Actor):
                actions = player.act(observations, masks, is_seated).actions
            else:
                actions = player.choose(observations, masks)
            all_actions = torch.where(is_seated, actions, all_actions)
        return all_actions

    def finish_games(self, dones: DeviceArray) -> None:
        for player in self._players:
            if isinstance(player, Actor):
                player.finish_games(dones)


def copy_to_device(agent: Agent, device: Device) -> Model | Agent:
    """Return the form in which `DeviceOpponents` plays an agent of `DEVICE_AGENT_TYPES`."""
    rules = agent.rules
    if isinstance(agent, ScriptedAgent):
        return ScriptedAgent(rules, agent.name, device)
    if isinstance(agent, RandomAgent):  # equal logits give a uniform policy
        layer = np.zeros((rules.num_actions, rules.num_features)), np.zeros(rules.num_actions)
        agent = NeuralAgent(Weights(rules, "mlp", [layer]))
    return Model.from_agent(agent, device)
