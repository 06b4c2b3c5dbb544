"""The trainer's `mlp` and `ranks` networks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.policies.mlp import Layer
from battle_pairs_env.policies.networks.ranks import RankFeatures, RankHead
from battle_pairs_env.policies.weights import Weights
from battle_pairs_env.rules import Rules


def export_layer(layer: nn.Linear) -> Layer:
    return layer.weight.numpy(force=True), layer.bias.numpy(force=True)


class FeedForwardNetwork(nn.Module):
    """ReLU layers with a policy head and a value head. `network` is "mlp" or "ranks"."""

    def __init__(self, rules: Rules, network: str, hidden_sizes: Sequence[int]) -> None:
        super().__init__()
        self.rules, self.network, by_rank = rules, network, network == "ranks"
        self.features: Any = RankFeatures(rules) if by_rank else nn.Identity()
        sizes = [Encoder(network, rules).input_size, *hidden_sizes]
        self.layers: Any = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.policy = (
            RankHead(rules, sizes[-1]) if by_rank else nn.Linear(sizes[-1], rules.num_actions)
        )
        self.value = nn.Linear(sizes[-1], 1)

    @staticmethod
    def from_weights(weights: Weights) -> FeedForwardNetwork:
        """Return a network with a saved policy."""
        hidden_sizes = [len(bias) for _, bias in weights.layers[:-1]]
        network = FeedForwardNetwork(weights.rules, weights.network, hidden_sizes)
        network.load_weights(weights)
        return network

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits [..., actions] and the values [...]. The caller applies the mask."""
        by_rank = self.network == "ranks"
        if by_rank:  # convert once, for both ends
            features = self.features.to_compact(features)
        hidden = self.features(features)
        for layer in self.layers:
            hidden = layer(hidden).relu_()
        logits = self.policy(hidden, features) if by_rank else self.policy(hidden)
        return logits, self.value(hidden).squeeze(-1)

    def weights(self, *, greedy: bool = False) -> Weights:
        """Return the policy as `Weights`, which `load_agent` plays without torch."""
        layers = [(layer.weight, layer.bias) for layer in self._list_policy_layers()]
        return Weights(self.rules, self.network, layers, greedy=greedy)

    def export_layers(self) -> list[Layer]:
        """Return the layers for `Mlp`, with the value as one more output of the last."""
        *hidden_layers, policy, value = map(export_layer, (*self._list_policy_layers(), self.value))
        output_layer = np.vstack([policy[0], value[0]]), np.hstack([policy[1], value[1]])
        return [*hidden_layers, output_layer]

    @torch.no_grad()
    def load_weights(self, weights: Weights) -> bool:
        """Copy a saved policy if it has this architecture, and return whether it has."""
        layers = self._list_policy_layers()
        shapes = [layer.weight.shape for layer in layers]
        if (self.network, shapes) != (
            weights.network,
            [weight.shape for weight, _ in weights.layers],
        ):
            return False
        for layer, (weight, bias) in zip(layers, weights.layers, strict=True):
            layer.weight.copy_(torch.tensor(weight))
            layer.bias.copy_(torch.tensor(bias))
        return True

    def _list_policy_layers(self) -> list[Any]:
        return [*self.layers, getattr(self.policy, "linear", self.policy)]


class RankNetwork(FeedForwardNetwork):
    """The trainer's `ranks` network: `RankFeatures`, ReLU layers, and a `RankHead` and a value."""

    def __init__(self, rules: Rules, width: int = 64, depth: int = 2) -> None:
        super().__init__(rules, "ranks", [width] * depth)
