"""Any torch module as the trainer's model, whether it is built in or a user's."""

from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from battle_pairs_env import Agent, Rules
from battle_pairs_env.agents.modules import load_module_agent
from battle_pairs_env.agents.neural import NeuralAgent
from battle_pairs_env.internal import get_code_name
from battle_pairs_env.policies.encoders import NETWORKS, Encoder
from battle_pairs_env.policies.modules import (
    build_module,
    call_module,
    capture_module_weights,
    is_recurrent,
    load_module_weights,
    make_initial_state,
)
from battle_pairs_env.policies.networks.feed_forward import FeedForwardNetwork
from battle_pairs_env.policies.networks.gru import GRU
from battle_pairs_env.policies.tensor_files import Tensors
from battle_pairs_env.policies.weights import ModuleWeights, Weights
from battle_pairs_env.runtime.device import Device

from .builtin_networks import CentralisedCriticNetwork, make_builtin_network
from .config import Config


class Model(nn.Module):
    """Calls `module` on `device`, and checks what it returns. A GPU computes in bfloat16."""

    def __init__(
        self, rules: Rules, module: nn.Module, device: Device, is_builtin: bool = False
    ) -> None:
        super().__init__()
        # Agents are copied from this one, since a module in training may hold parts of a graph.
        self._untrained_modules = [] if is_builtin else [deepcopy(module)]
        self.rules, self.device, self.is_builtin = rules, device, is_builtin
        self.module: Any = module.to(device.name)
        self.is_recurrent = is_recurrent(module)
        self.has_centralised_critic = isinstance(module, CentralisedCriticNetwork)
        #: Makes the module's features, and samples from its logits.
        self.encoder = Encoder("mlp", rules, device)
        is_gpu = device.name != "cpu"
        self._uses_bfloat16 = is_gpu and torch.cuda.is_bf16_supported(including_emulation=False)

    @classmethod
    def from_agent(cls, agent: Any, device: Device) -> Self:
        """Return a model that plays a `NeuralAgent`'s or a module agent's policy."""
        if isinstance(agent, NeuralAgent):
            weights = agent.weights
            module = build_module(lambda _: FeedForwardNetwork.from_weights(weights), agent.rules)
            return cls(agent.rules, module, device, is_builtin=True)
        return cls(agent.rules, deepcopy(agent.module), device)

    def compute_features(self, observations: Tensor) -> Tensor:
        """Return the float32 features of compact observations."""
        return torch.as_tensor(self.encoder.encode(self.device.put(observations)))

    def forward(
        self, features: Tensor, states: Tensor | None = None, rows: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return logits and values. A centralised critic reads the seats `rows` of `states`."""
        logits, values = self._call(features, None)
        if self.has_centralised_critic and states is not None:
            with self._autocast():
                values = self.module.evaluate_states(features, states, rows, self.device).float()
        return logits, values

    def make_initial_state(self, row_count: int) -> Tensor:
        """Return a recurrent module's state at a deal."""
        return make_initial_state(self.module, row_count, self.device.name)

    def step(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return a recurrent module's logits, values and next state."""
        logits, values, next_state = self._call(features, state)
        return logits, values, next_state.to(state.dtype)

    def reset_state(self, state: Tensor, initial: Tensor, dones: Tensor) -> Tensor:
        """Return `state`, with `initial` in the rows whose game has ended."""
        return initial.where(dones.view(-1, *[1] * (state.ndim - 1)), state)

    def unroll(
        self, features: Tensor, dones: Tensor | None, indices: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run [ticks, rows] from the deal, and return the outputs at the flat `indices`.

        `dones` is None if no row has a second game.
        """
        if dones is None and type(self.module) is GRU:
            return self.module.unroll(features, indices)
        state = initial = self.make_initial_state(features.shape[1])
        outputs = []
        for tick, tick_features in enumerate(features):
            *output, state = self.step(tick_features, state)
            outputs.append(output)
            state = state if dones is None else self.reset_state(state, initial, dones[tick])
        logits, values = map(torch.cat, zip(*outputs, strict=True))
        return logits.index_select(0, indices), values.index_select(0, indices)

    def capture_weights(self) -> Weights | ModuleWeights:
        """Return a copy of the policy's weights, which can be saved."""
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise ValueError(
                f"training diverged: the network {get_code_name(self.module)} has NaN or infinite "
                "weights; try a lower `learning_rate`"
            )
        if not self.is_builtin:
            return capture_module_weights(self.module, self.rules)
        try:
            return self.module.weights()
        except ValueError as error:
            raise ValueError(f"training diverged: {error}; try a lower `learning_rate`") from error

    def freeze_policy(self) -> Agent:
        """Return an agent that plays the current weights."""
        return self.make_agent(self.capture_weights().tensors())

    def make_agent(self, tensors: Tensors) -> Agent:
        """Return an agent on the CPU, from the tensors of some `capture_weights()`."""
        if self.is_builtin:
            return NeuralAgent(Weights.from_tensors(self.rules, self.module.network, tensors))
        name, network = get_code_name(self.module), "gru" if type(self.module) is GRU else "module"
        weights = ModuleWeights.from_tensors(self.rules, network, name, tensors)
        return load_module_agent(weights, self._untrained_modules[0], name)

    def copy_policy(self, weights: object) -> bool:
        """Load saved weights if their shapes match, and return whether they did."""
        if isinstance(weights, Weights) and self.is_builtin:
            return self.module.load_weights(weights)
        if not isinstance(weights, ModuleWeights):
            return False
        try:
            load_module_weights(deepcopy(self.module), weights)
        except ValueError:  # another architecture
            return False
        load_module_weights(self.module, weights)
        return True

    def _call(self, features: Tensor, state: Tensor | None) -> tuple[Tensor, ...]:
        if not len(features):  # many modules fail on no rows
            empty = features.new_zeros(0, self.rules.num_actions), features.new_zeros(0)
            return empty if state is None else (*empty, state)
        with self._autocast():
            return call_module(self.module, self.rules, features, state)

    def _autocast(self) -> Any:
        if not self._uses_bfloat16:
            return nullcontext()
        return torch.autocast("cuda", torch.bfloat16, cache_enabled=False)  # a graph cannot cache


def make_model(rules: Rules, config: Config, device: Device, seed: int) -> Model:
    """Return the model that `config.network` names."""
    network = config.network
    if network in NETWORKS:
        network = partial(make_builtin_network, config=config)
    elif network == "gru":
        network = partial(GRU, width=config.width, depth=config.depth)
    module = build_module(network, rules, seed)
    dtypes = {parameter.dtype for parameter in module.parameters() if parameter.requires_grad}
    if dtypes != {torch.float32}:
        name = get_code_name(module)
        raise ValueError(f"the network {name} needs parameters to train, and all as float32")
    return Model(rules, module, device, is_builtin=config.network in NETWORKS)
