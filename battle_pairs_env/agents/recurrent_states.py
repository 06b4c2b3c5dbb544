"""The states of a recurrent agent, one for each seat of each game that it plays."""

import re
from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Actions, Indices, Masks, Observations, Probabilities
from battle_pairs_env.agents.base import RecurrentAgent


class RecurrentStateStore:
    """A recurrent agent's state for each of `row_count` rows. A row is one seat of one game."""

    def __init__(self, row_count: int, states: Any = None) -> None:
        self.states = states
        self.needs_reset = np.full(row_count, states is None)

    def reset_rows(self, rows: Any = slice(None)) -> None:
        self.needs_reset[rows] = True

    def compute_probabilities(
        self, agent: RecurrentAgent, rows: Indices, observations: Observations, masks: Masks
    ) -> Probabilities:
        """Advance the states of `rows` by one tick, and return the agent's probabilities."""
        if self.states is None:
            self.states = self._make_initial_states(agent, len(self.needs_reset))
        elif len(reset_rows := rows[self.needs_reset[rows]]):
            self.states[reset_rows] = self._make_initial_states(agent, len(reset_rows))
        self.needs_reset[rows] = False
        is_tensor = hasattr(self.states, "detach")
        state = self.states[rows]
        result = agent.policy(observations, masks, state)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError(f"the policy of {agent.name} must return (probabilities, next state)")
        probabilities, next_state = agent.check_probabilities(result[0], masks), result[1]
        if _describe_state(next_state) != _describe_state(state):
            raise ValueError(
                f"{agent.name} was given a state that is {_describe_state(state)}, "
                f"but returned one that is {_describe_state(next_state)}"
            )
        self.states[rows] = next_state.detach().to(state) if is_tensor else next_state
        return probabilities

    def choose(
        self, agent: RecurrentAgent, rows: Indices, observations: Observations, masks: Masks
    ) -> Actions:
        """As `compute_probabilities`, but return an action drawn for each row."""
        return agent.sample_from(self.compute_probabilities(agent, rows, observations, masks))

    def _make_initial_states(self, agent: RecurrentAgent, row_count: int) -> Any:
        state = agent.initial_state(row_count)
        if tuple(getattr(state, "shape", ())[:1]) != (row_count,):
            raise ValueError(
                f"initial_state({row_count}) of {agent.name} must return one array whose first "
                f"axis has {row_count} entries, not {_describe_state(state)}; "
                "stack several along another axis"
            )
        # Copy, because the agent may return a shared or broadcast array.
        return state.detach().clone() if hasattr(state, "detach") else np.array(state)


def _describe_state(state: Any) -> str:
    """Return the library, dtype kind and shape, which consecutive states must share."""
    if not hasattr(state, "shape"):
        return f"a {type(state).__name__}"
    library = "a tensor" if hasattr(state, "detach") else "an array"
    dtype_kind = re.sub(r"torch\.|\d+$", "", str(state.dtype))
    return f"{library} of {dtype_kind} with shape {tuple(state.shape)}"
