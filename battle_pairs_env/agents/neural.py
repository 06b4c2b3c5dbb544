"""Trained networks, played without torch."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env._util.arrays import Actions, Masks, Observations, Probabilities
from battle_pairs_env.agents.base import Agent, OneHotAgent
from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.policies.mlp import Mlp
from battle_pairs_env.policies.weights import Weights

_CHUNK_ROW_COUNT = 1024  # keeps activations in the CPU's cache, and bounds memory use
#: A slice of the rows, with their logits, observations and masks.
type _Chunk = tuple[slice, tuple[NDArray[np.float32], Observations, Masks]]


class NeuralAgent(Agent):
    """Samples from a saved policy network."""

    def __init__(self, weights: Weights, seed: int | None = None, name: str = "network") -> None:
        super().__init__(weights.rules, seed, name)
        self._weights, self._mlp = deepcopy(weights), Mlp(weights.layers)
        self._encoder = Encoder(weights.network, weights.rules)

    @property
    def weights(self) -> Weights:
        """A read-only copy of the weights that it was made from."""
        for array in self._weights.tensors().values():  # pickling clears the flag
            array.flags.writeable = False
        return self._weights

    def policy(self, observations: Observations, masks: Masks) -> Probabilities:
        """Split each action class's probability equally among its actions."""
        probabilities = np.empty(masks.shape)
        for chunk, inputs in self._iterate_chunks(observations, masks):
            probabilities[chunk] = self._encoder.compute_probabilities(*inputs)
        return probabilities

    def choose(self, observations: Observations, masks: Masks) -> Actions:
        actions = np.empty(len(masks), np.int64)
        for chunk, inputs in self._iterate_chunks(observations, masks):
            actions[chunk], _ = self._encoder.sample_actions(*inputs, np.array([self.next_key()]))
        return actions

    def _iterate_chunks(self, observations: Observations, masks: Masks) -> Iterator[_Chunk]:
        for start in range(0, len(observations), _CHUNK_ROW_COUNT):
            chunk = slice(start, start + _CHUNK_ROW_COUNT)
            logits = self._mlp.forward(self._encoder.encode(observations[chunk]))
            yield chunk, (logits, observations[chunk], masks[chunk])


class GreedyNeuralAgent(OneHotAgent, NeuralAgent):
    """Plays a saved network's most probable legal action, or the lowest id among equal ones."""

    def choose(self, observations: Observations, masks: Masks) -> Actions:
        return NeuralAgent.policy(self, observations, masks).argmax(1)
