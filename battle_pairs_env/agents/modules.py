"""Torch modules as agents."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from battle_pairs_env._util.arrays import Masks, Observations, Probabilities
from battle_pairs_env._util.user_code import get_code_name
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.observations.layout import Layout
from battle_pairs_env.policies.modules import (
    NetworkLike,
    build_module,
    call_finite,
    capture_module_weights,
    is_recurrent,
    load_module_weights,
    make_initial_state,
    mask_log_softmax,
)
from battle_pairs_env.policies.networks.gru import GRU
from battle_pairs_env.policies.weights import ModuleWeights
from battle_pairs_env.rules import Rules


class _ModulePolicy:
    rules: Rules
    layout: Layout
    module: nn.Module
    weights: ModuleWeights

    @torch.no_grad()
    def _forward(
        self, observations: Observations, masks: Masks, state: Tensor | None
    ) -> tuple[Probabilities, Any]:
        features = torch.from_numpy(observations * self.layout.scale)
        logits, _, *next_state = call_finite(self.module, self.rules, features, state)
        probabilities = mask_log_softmax(logits, torch.from_numpy(masks != 0)).softmax(1)
        return probabilities.numpy(), next_state[0] if next_state else None


class ModuleAgent(_ModulePolicy, Agent):
    """Samples from a torch module's policy over the legal actions."""

    def policy(self, observations: Observations, masks: Masks) -> Probabilities:
        return self._forward(observations, masks, None)[0]


class RecurrentModuleAgent(_ModulePolicy, RecurrentAgent):
    """Samples from a recurrent torch module's policy over the legal actions."""

    def initial_state(self, rows: int) -> Tensor:
        return make_initial_state(self.module, rows, "cpu")

    def policy(  # type: ignore[override]
        self, observations: Observations, masks: Masks, state: Tensor
    ) -> tuple[Probabilities, Tensor]:
        return self._forward(observations, masks, state)


def load_module_agent(weights: ModuleWeights, network: NetworkLike | None, name: str) -> Agent:
    """Return an agent that plays `weights` in a new module from `network`, or in a `GRU`."""
    module = build_module(_infer_gru(weights, name) if network is None else network, weights.rules)
    try:
        load_module_weights(module, weights)
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from error
    return _make_agent(module, weights, name)


def copy_module_to_agent(module: nn.Module, rules: Rules) -> Agent:
    """Return an agent that plays a frozen copy of `module`."""
    try:
        clone = build_module(module, rules)
    except ValueError as error:
        raise ValueError(
            f"{error}. As an agent, a torch module must map features [rows, {rules.num_features}] "
            f"to (logits [rows, {rules.num_actions}], values [rows]). Wrap any other module in a "
            "function from an observation dict to an action or to action probabilities"
        ) from error
    return _make_agent(clone, capture_module_weights(clone, rules), get_code_name(module))


def _make_agent(module: nn.Module, weights: ModuleWeights, name: str) -> Agent:
    agent_class = RecurrentModuleAgent if is_recurrent(module) else ModuleAgent
    agent = agent_class(weights.rules, name=name)
    agent.module, agent.weights = module.eval().requires_grad_(False), weights
    return agent


def _infer_gru(weights: ModuleWeights, name: str) -> NetworkLike:
    """Return a factory for the `GRU` whose width and depth match `weights`."""
    width = np.size(weights.state.get("value.weight", 0))
    depth = 1 + sum(key.startswith("layers.") for key in weights.state) // 2
    if width**2 * depth > sum(array.size for array in weights.state.values()):
        raise ValueError(f"{name} is damaged: it has too few weights for a GRU of its size")
    return partial(GRU, width=width, depth=depth)
