"""A torch module's weights load with the outputs that it had, or are refused with the cause."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from user_code import Lstm, Net

from battle_pairs_env import BatchEnv, Player, Rules, load_agent
from battle_pairs_env.agents.networks import GRU, RankNetwork
from battle_pairs_env.evaluation import evaluate
from battle_pairs_env.policies.modules import (
    build_module,
    capture_module_weights,
    check_reloadable,
    load_module_weights,
)
from battle_pairs_env.policies.weights import ModuleWeights, read_weights

RULES = Rules()
MISMATCH = "does not reproduce the outputs.*register_buffer"


class Scaled(nn.Module):
    """Multiplies the features by `scale`, which each subclass stores in another way."""

    scale = 1.0

    def __init__(self, rules, activation=torch.tanh):
        super().__init__()
        self.activation, self.trunk = activation, nn.Linear(rules.num_features, 16)
        self.policy, self.value = nn.Linear(16, rules.num_actions), nn.Linear(16, 1)
        self.initialize_scale(rules.num_features)

    def initialize_scale(self, size):
        pass

    def forward(self, features):
        hidden = self.activation(self.trunk(features * self.scale))
        return self.policy(hidden), self.value(hidden).squeeze(1)


class UnregisteredTensor(Scaled):
    def initialize_scale(self, size):
        self.scale = torch.randn(size)


class Bfloat16Buffer(Scaled):
    def initialize_scale(self, size):
        self.register_buffer("low_precision", torch.randn(size).bfloat16())

    @property
    def scale(self):
        return self.low_precision.float()


class TensorExtraState(UnregisteredTensor):
    def get_extra_state(self):
        return self.scale

    def set_extra_state(self, state):
        self.scale = state


class JsonExtraState(UnregisteredTensor):
    def get_extra_state(self):
        return {"scale": self.scale.tolist()}

    def set_extra_state(self, state):
        self.scale = torch.tensor(state["scale"])


class RunningNormalizer(Scaled):
    """Updates a buffer in eval mode too."""

    def initialize_scale(self, size):
        self.register_buffer("mean", torch.rand(size))

    def forward(self, features):
        self.mean = self.mean.lerp(features.mean(0), 0.01)
        return super().forward(features - self.mean)


class Noisy(Scaled):
    """Draws noise in eval mode too, from a generator that torch's seed does not control."""

    rng = np.random.default_rng(0)

    def forward(self, features):
        logits, values = super().forward(features)
        return logits + torch.tensor(self.rng.normal(0, 0.02, logits.shape)), values


def save_weights(network, directory, rules=RULES):
    """Save a module whose seed differs from that of a later load."""
    weights = capture_module_weights(build_module(network, rules, seed=1), rules)
    weights.save(directory)
    return weights


@pytest.mark.parametrize("rules", [RULES, Rules.of("mini"), Rules(num_players=3, fouls=True)])
@pytest.mark.parametrize(
    "network",
    [
        *(Net, Lstm, GRU, RankNetwork, Bfloat16Buffer, TensorExtraState, JsonExtraState),
        *(RunningNormalizer, Noisy),
    ],
)
def test_a_saved_module_loads_with_its_state(network, rules, tmp_path):
    weights = save_weights(network, tmp_path, rules)
    check_reloadable(network, weights)
    agent = load_agent(tmp_path, rules, network=None if network is GRU else network)
    np.testing.assert_equal(capture_module_weights(agent.module, rules).state, weights.state)


def test_a_tensor_outside_the_state_dict_is_refused_on_saving_and_on_loading(tmp_path):
    weights = save_weights(UnregisteredTensor, tmp_path)
    with pytest.raises(ValueError, match=f"a later load.*{MISMATCH}"):
        check_reloadable(UnregisteredTensor, weights)
    with pytest.raises(ValueError, match=f"{tmp_path.name}.*{MISMATCH}"):
        load_agent(tmp_path, RULES, network=UnregisteredTensor)


class Stateless(Lstm):
    def forward(self, features, state):
        return super().forward(features, 0 * state)


class ScaledLogits(RankNetwork):
    def forward(self, features):
        logits, values = super().forward(features)
        return logits.where(logits < -1e3, 1.5 * logits), values


@pytest.mark.parametrize(
    ("saved_network", "loaded_network"),
    [
        (Scaled, partial(Scaled, activation=torch.relu)),
        (Lstm, Stateless),
        (RankNetwork, ScaledLogits),  # its masked logits are -1e4
    ],
)
def test_other_code_with_the_same_state_dict_is_refused(saved_network, loaded_network, tmp_path):
    save_weights(saved_network, tmp_path)
    with pytest.raises(ValueError, match=MISMATCH):
        load_agent(tmp_path, RULES, network=loaded_network)


@pytest.mark.parametrize("network", [Net, Lstm, GRU])
@pytest.mark.parametrize("gain", [1, 4])
def test_tf32_rounding_is_tolerated(network, gain):
    """float16 has the 10 mantissa bits of TF32, which a GPU may use for matrix products."""
    module = build_module(network, RULES)
    for parameter in module.parameters():
        parameter.data *= gain
    rounded = deepcopy(module)
    for layer in rounded.modules():
        layer.register_forward_pre_hook(lambda _, args: (args[0].half().float(), *args[1:]))
    for parameter in rounded.parameters():
        parameter.data = parameter.data.half().float()
    weights = capture_module_weights(module, RULES)
    rounded_probe = capture_module_weights(rounded, RULES).probe
    assert not np.array_equal(rounded_probe["outputs"], weights.probe["outputs"])
    check_reloadable(network, ModuleWeights(RULES, "module", "Net", weights.state, rounded_probe))


@pytest.mark.parametrize("network", [Net, RunningNormalizer])
def test_capturing_and_loading_have_no_side_effects(network):
    module = build_module(network, RULES).train()
    module.value.eval()
    module.register_forward_hook(lambda *_: [torch.rand(1), None][1])  # uses the global generator
    modes = [submodule.training for submodule in module.modules()]
    state, rng_state = deepcopy(module.state_dict()), torch.get_rng_state()
    load_module_weights(module, capture_module_weights(module, RULES))
    assert [submodule.training for submodule in module.modules()] == modes
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
    assert torch.get_rng_state().equal(rng_state)


def test_tensors_round_trip_with_and_without_outputs(tmp_path):
    weights = save_weights(Net, tmp_path)
    np.testing.assert_equal(vars(read_weights(tmp_path)), vars(weights))
    format_2 = ModuleWeights.from_tensors(RULES, "module", "Net", weights.state)
    load_module_weights(module := Net(RULES), format_2)
    np.testing.assert_equal(capture_module_weights(module, RULES).tensors(), weights.tensors())


@pytest.mark.parametrize(
    ("extra_state", "expected_message"),
    [
        ({"mean": torch.zeros(2)}, "one tensor, or JSON"),
        ({1: 2}, "one tensor, or JSON"),
        ((1, 2), "one tensor, or JSON"),
        (torch.eye(2).to_sparse(), "sparse"),
    ],
)
def test_state_that_cannot_be_stored_exactly_is_refused(extra_state, expected_message):
    module = TensorExtraState(RULES)
    module.scale = extra_state
    with pytest.raises(ValueError, match=f"_extra_state of the network Tensor.*{expected_message}"):
        capture_module_weights(module, RULES)


def test_get_extra_state_without_set_extra_state_is_refused_on_saving():
    class WriteOnly(UnregisteredTensor):
        get_extra_state = TensorExtraState.get_extra_state

    with pytest.raises(ValueError, match=r"(?s)state_dict of the network WriteOnly.*_extra_state"):
        capture_module_weights(WriteOnly(RULES), RULES)


@pytest.mark.parametrize("network", [Net, Lstm])
def test_a_module_is_an_agent_that_plays_a_frozen_copy(network, tmp_path):
    module, step = network(RULES), BatchEnv(4, seed=0).reset()
    capture_module_weights(module, RULES).save(tmp_path)
    saved_agent, agent = load_agent(tmp_path, RULES, network=network), load_agent(module, RULES)
    assert evaluate(module, games=20).share == evaluate(saved_agent, games=20).share
    assert module.training
    module.policy.weight.data += torch.rand_like(module.policy.weight)
    np.testing.assert_equal(Player(agent).decide(step)[1], Player(saved_agent).decide(step)[1])


def test_a_module_with_another_signature_is_refused_with_how_to_wrap_it():
    with pytest.raises(ValueError, match=r"must return logits and values.*Wrap any other module"):
        evaluate(nn.Linear(RULES.num_features, RULES.num_actions))
