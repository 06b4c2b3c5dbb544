"""The trainer's `ranks` and `mlp` networks: their initial weights, and the centralised critic."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from battle_pairs_env import Rules
from battle_pairs_env.internal import DeviceArray
from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.policies.kernels.critic_features import NUM_CRITIC_INPUTS, encode_critic_row
from battle_pairs_env.policies.networks.feed_forward import FeedForwardNetwork
from battle_pairs_env.runtime.device import Device

from .config import Config


class CentralisedCriticNetwork(FeedForwardNetwork):
    """The policy, and a separate critic that also reads the hidden cards."""

    def __init__(self, rules: Rules, network: str, hidden_sizes: list[int]) -> None:
        super().__init__(rules, network, hidden_sizes)
        self.value.requires_grad_(False)  # `critic` replaces it
        sizes = [self.layers[0].in_features + NUM_CRITIC_INPUTS, *hidden_sizes, 1]
        self.critic = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))

    def evaluate_states(
        self, features: Tensor, states: DeviceArray, rows: Tensor, device: Device
    ) -> Tensor:
        """Return the value of each of `rows`, which are `num_players * state index + seat`."""
        hidden_cards = self.encode_hidden_cards(states, rows, device)
        outputs = torch.cat([self.features(features), torch.as_tensor(hidden_cards)], 1)
        for index, layer in enumerate(self.critic):
            outputs = layer(outputs.relu() if index else outputs)
        return outputs.squeeze(1)

    def encode_hidden_cards(
        self, states: DeviceArray, rows: DeviceArray, device: Device
    ) -> DeviceArray:
        """Return the critic's inputs that follow the policy's."""
        hidden_cards = device.zeros((len(rows), NUM_CRITIC_INPUTS), np.float32)
        arguments = device.put(states), device.put(rows), self.rules.num_players, hidden_cards
        device.run(encode_critic_row, len(rows), *arguments)
        return hidden_cards


def make_builtin_network(rules: Rules, config: Config) -> FeedForwardNetwork:
    """Return the network with orthogonal weights, and with outputs near 0."""
    network_class = CentralisedCriticNetwork if config.critic == "state" else FeedForwardNetwork
    network = network_class(rules, config.network, [config.width] * config.depth)
    hidden_layers = [*network.layers, *getattr(network, "critic", [])[:-1]]
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.orthogonal_(layer.weight, 2**0.5 if layer in hidden_layers else 0.01)
            nn.init.zeros_(layer.bias)
    return network


def count_parameters(rules: Rules, config: Config) -> tuple[int, int]:
    """Return how many the policy and the critic have, without building them."""
    encoder, hidden_sizes = Encoder(config.network, rules), [config.width] * config.depth
    policy_sizes = [encoder.input_size, *hidden_sizes, encoder.output_size]
    critic_sizes = [config.width, 1]
    if config.critic == "state":
        critic_sizes = [encoder.input_size + NUM_CRITIC_INPUTS, *hidden_sizes, 1]
    policy_count, critic_count = (
        sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        for sizes in (policy_sizes, critic_sizes)
    )
    return policy_count, critic_count
