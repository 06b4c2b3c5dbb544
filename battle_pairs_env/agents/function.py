"""An agent that wraps a user's function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Masks, Observations, Probabilities
from battle_pairs_env._util.checks import check_int
from battle_pairs_env.agents.base import Agent
from battle_pairs_env.rules import Rules


class FunctionAgent(Agent):
    """Calls `function(observation dict)` once per row, for an action or action probabilities."""

    def __init__(self, function: Callable[[Any], Any], rules: Rules, seed: int | None) -> None:
        super().__init__(rules, seed, getattr(function, "__name__", type(function).__name__))
        self._function = function

    def policy(self, observations: Observations, masks: Masks) -> Probabilities:
        """Return the function's probabilities, or a one-hot row for the action that it returned."""
        probabilities, max_action = np.zeros(masks.shape), self.rules.num_actions - 1
        for row, features in enumerate(observations * self.layout.scale):
            result = self._function({"observation": features, "action_mask": masks[row].copy()})
            shape = tuple(np.shape(result))
            if not shape:
                action = check_int(f"the action from {self.name}", result, 0, max_action)
                probabilities[row, action] = 1
            elif shape == masks.shape[1:]:
                probabilities[row] = result
            else:
                raise ValueError(
                    f"{self.name} must return one action or {max_action + 1} probabilities, "
                    f"but returned shape {shape}"
                )
        return probabilities
