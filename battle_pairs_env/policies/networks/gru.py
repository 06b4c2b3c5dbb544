"""The network of `--network gru`, and a model for a recurrent one of your own."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from battle_pairs_env.rules import Rules


class GRU(nn.Module):
    """`depth - 1` ReLU layers over the features, a GRU cell, and linear heads."""

    def __init__(self, rules: Rules, width: int = 64, depth: int = 2) -> None:
        super().__init__()
        sizes = [rules.num_features, *[width] * (depth - 1)]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))
        self.cell = nn.GRUCell(sizes[-1], width)
        self.policy, self.value = nn.Linear(width, rules.num_actions), nn.Linear(width, 1)

    def initial_state(self, rows: int) -> Tensor:
        """Return the state at a deal, [rows, width]. This method marks a module as recurrent."""
        return torch.zeros(rows, self.cell.hidden_size)

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Take one tick. Return the logits [rows, actions], values [rows] and the next state."""
        state = self.cell(self._embed(features), state)
        return *self._apply_heads(state), state

    def unroll(self, features: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs of `forward` at flat `indices` into [ticks, rows] of whole games.

        Torch's sequence kernel takes half the time of a loop over `forward`.
        """
        row_count = features.shape[1]
        embedded = self._embed(features[: int(indices.max()) // row_count + 1])
        state, parameters = self.initial_state(row_count)[None], list(self.cell.parameters())
        options = {"num_layers": 1, "dropout": 0.0, "bidirectional": False, "batch_first": False}
        states, _ = torch.gru(embedded, state, parameters, True, train=True, **options)  # type: ignore[call-overload]
        return self._apply_heads(states.flatten(0, 1).index_select(0, indices))

    def _embed(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = layer(features).relu()
        return features

    def _apply_heads(self, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(state), self.value(state).squeeze(1)
