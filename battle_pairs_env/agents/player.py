"""Playing an agent, recurrent or not, in a user's loop."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from battle_pairs_env._util.arrays import Masks, Observations, Probabilities
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.agents.continuity import is_first_tick, is_next_tick
from battle_pairs_env.agents.recurrent_states import RecurrentStateStore


class Player:
    """An agent in one seat, or in all the seats of a batch.

    It keeps a recurrent agent's state, so call `act` or `decide` exactly once on every tick. The
    state is reset at each deal. An observation that cannot follow the previous one is a ValueError.
    """

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self._states: RecurrentStateStore | None = None
        self._row_indices = np.zeros(0, np.intp)
        self._previous_observations = np.zeros(0, np.uint8)

    def reset(self, games: ArrayLike | None = None) -> None:
        """Reset the state of all games, or of `games`: indices or flags on the first axis."""
        if games is None:
            self._states = None
        elif self._states is not None:
            self._states.reset_rows(self._row_indices[np.asarray(games)])

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """As `Agent.act`, with the recurrent state of each seat."""
        if isinstance(self.agent, RecurrentAgent):
            return self.decide(observation, action_mask)[0]
        return self.agent.act(observation, action_mask)

    def decide(self, observation: Any, action_mask: Any = None) -> tuple[Any, Probabilities]:
        """As `act`, but also return the probabilities from which the action was drawn."""
        agent = self.agent
        observations, masks, shape = agent.as_rows(observation, action_mask)
        if isinstance(agent, RecurrentAgent):
            probabilities = self._advance_states(agent, observations, masks, shape)
        else:
            probabilities = agent.checked_policy(observations, masks)
        actions = agent.sample_from(probabilities)
        action = actions.reshape(shape) if shape else int(actions[0])
        return action, probabilities.reshape(*shape, -1)

    def _advance_states(
        self, agent: RecurrentAgent, current: Observations, masks: Masks, shape: tuple[int, ...]
    ) -> Probabilities:
        if self._states is None:
            self._states, self._previous_observations = RecurrentStateStore(len(masks)), current
            self._row_indices = np.arange(len(masks)).reshape(shape)
        if shape != self._row_indices.shape:
            raise ValueError(
                f"this Player holds states for the leading shape {self._row_indices.shape}, "
                f"but got {shape}; make a Player for each seat or batch"
            )
        needs_reset = self._states.needs_reset | is_first_tick(current, agent.rules)
        is_valid = needs_reset | is_next_tick(self._previous_observations, current, agent.rules)
        if not is_valid.all():
            index = tuple(np.argwhere(~is_valid.reshape(shape))[0].tolist())
            raise ValueError(
                f"the observation{f' at index {index}' if shape else ''} does not follow the "
                f"previous one that this Player gave to {agent.name}. Make a Player for each seat "
                "or batch, and call act exactly once on every tick; or call reset() before you "
                "switch to a game in progress"
            )
        self._states.reset_rows(needs_reset)
        self._previous_observations = current.copy()  # a batch may reuse its buffer
        return self._states.compute_probabilities(agent, self._row_indices.ravel(), current, masks)
