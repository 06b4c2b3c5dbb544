"""An agent that looks its action probabilities up in a table."""

import numpy as np

from battle_pairs_env._util.arrays import Masks, Observations, Probabilities
from battle_pairs_env.agents.base import Agent
from battle_pairs_env.policies.weights import TabularWeights


class TabularAgent(Agent):
    """Plays a table's probabilities over the legal actions. `agent.weights.save` writes its file.

    It is uniform over the legal actions if the observation is not in the table, or if its row
    gives all of them probability 0.
    """

    def __init__(
        self, weights: TabularWeights, seed: int | None = None, name: str = "table"
    ) -> None:
        super().__init__(weights.rules, seed, name)
        self.weights = weights

    def policy(self, observations: Observations, masks: Masks) -> Probabilities:
        rows = self.weights.find_rows(observations)
        probabilities = np.multiply(self.weights.probabilities[rows], masks, dtype=np.float64)
        is_uniform = (rows < 0) | ~probabilities.any(1)
        probabilities[is_uniform] = masks[is_uniform]
        probabilities /= probabilities.sum(1, keepdims=True)
        return probabilities
