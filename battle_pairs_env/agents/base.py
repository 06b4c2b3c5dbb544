"""The base class of agents. An agent is a policy over one seat's observation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np

from battle_pairs_env._util.arrays import Actions, Masks, Observations, Probabilities
from battle_pairs_env._util.seeding import KeySource
from battle_pairs_env.observations import validation
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.policies.kernels.sampling import normalize_row, sample_weighted_row
from battle_pairs_env.rules import Rules, require_rules
from battle_pairs_env.runtime.cpu import CPU


class Agent(ABC):
    """A memoryless policy. Subclass it and write `policy` for an agent that is fast on batches."""

    def __init__(self, rules: Rules, seed: int | None = None, name: str | None = None) -> None:
        self.rules = require_rules(rules)
        self.name = name or type(self).__name__
        self.layout = get_observation_layout(rules.num_players, rules.fouls)
        self._keys = KeySource(seed)

    @abstractmethod
    def policy(self, observations: Observations, masks: Masks) -> Probabilities:
        """Return the probability of each action.

        Args:
            observations: [rows, observation_size], compact. Each row is one seat of some game.
            masks: [rows, actions].

        Returns:
            [rows, actions], with rows that sum to 1.
        """

    def choose(self, observations: Observations, masks: Masks) -> Actions:
        """Return one int64 action per row. By default it is drawn from `policy`."""
        return self.sample_from(self.checked_policy(observations, masks))

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """Return an int for one observation, or an array of actions for a batch.

        Pass an observation dict, a batch's `Step`, or observations and masks as two arrays.
        Observations may be float32 features or compact integers.
        """
        observations, masks, shape = self.as_rows(observation, action_mask)
        actions = self.choose(observations, masks)
        return actions.reshape(shape) if shape else int(actions[0])

    def probabilities(self, observation: Any, action_mask: Any = None) -> Probabilities:
        """Return each action's probability, shaped like the mask. It is called as `act` is."""
        observations, masks, shape = self.as_rows(observation, action_mask)
        return self.checked_policy(observations, masks).reshape(*shape, self.rules.num_actions)

    def seeded(self, seed: int | None) -> Self:
        """Return the same policy with an independent random stream."""
        clone = copy(self)
        clone._keys = KeySource(seed)
        return clone

    def next_key(self) -> int:
        """Return a fresh key for compiled code's random choices."""
        return self._keys.next_unsigned_key() >> 1

    def sample_from(self, weights: Probabilities | Masks) -> Actions:
        """Draw one action for each row of weights, from the agent's random stream."""
        actions = np.empty(len(weights), np.int64)
        CPU.run(sample_weighted_row, len(weights), weights, self.next_key(), actions)
        return actions

    def checked_policy(self, observations: Observations, masks: Masks) -> Probabilities:
        """Call `policy`, and validate its result."""
        return self.check_probabilities(self.policy(observations, masks), masks)

    def check_probabilities(self, probabilities: Any, masks: Masks) -> Probabilities:
        """Return the result of `policy` as float64 probabilities, or raise a ValueError."""
        if hasattr(probabilities, "detach"):  # a torch tensor
            probabilities = probabilities.detach().cpu()
        weights = np.array(probabilities, np.float64, order="C")
        prefix = f"{self.name} returned probabilities"
        if weights.shape != masks.shape:
            raise ValueError(f"{prefix} of shape {weights.shape}, not {masks.shape}")
        CPU.run(normalize_row, len(weights), weights)
        if np.isnan(weights[:, 0]).any():
            raise ValueError(f"{prefix} that are NaN, negative or do not sum to 1")
        return weights

    def as_rows(self, observation: Any, mask: Any) -> tuple[Observations, Masks, tuple[int, ...]]:
        """Return the arguments of `act` as checked rows, and their leading shape."""
        if isinstance(observation, Mapping):
            mask = observation.get("action_mask") if mask is None else mask
            observation = validation.strip_action_mask(observation)
        elif hasattr(observation, "action_mask"):
            mask = observation.action_mask if mask is None else mask
            observation = observation.observation
        if mask is None:
            raise ValueError(
                "a flat observation needs its mask: act(observation, info['action_mask'])"
            )
        compact = validation.to_compact_observations(observation, self.layout)
        shape = compact.shape[:-1]
        masks = validation.to_action_masks(mask, (*shape, self.rules.num_actions))
        return compact.reshape(-1, self.layout.size), masks, shape

    def __repr__(self) -> str:
        return f"<agent {self.name}>"


class RecurrentAgent(Agent):
    """A policy with a recurrent state. Subclass it, and define `initial_state` and `policy`.

    The caller keeps one state for each seat of each game, resets it at each deal,
    and calls `policy` on every tick, also where only one action is legal.
    """

    @abstractmethod
    def initial_state(self, rows: int) -> Any:
        """Return the state at a deal: a NumPy array or a torch tensor of shape [rows, ...]."""

    @abstractmethod
    def policy(  # type: ignore[override]
        self, observations: Observations, masks: Masks, state: Any
    ) -> tuple[Probabilities, Any]:
        """Return the probability of each action, and the next state.

        Args:
            observations: [rows, observation_size], compact.
            masks: [rows, actions].
            state: [rows, ...], as the last call or `initial_state` returned it for these rows.

        Returns:
            Probabilities [rows, actions], and a state of the same shape as `state`.
        """

    def checked_policy(self, observations: Observations, masks: Masks) -> Probabilities:
        raise ValueError(
            f"{self.name} is recurrent, and needs a state for each seat of each game; "
            "make player = Player(agent) for each seat, and call player.act on every tick"
        )


class OneHotAgent(Agent):
    """An agent that defines `choose`. Its `policy` is one-hot on the chosen action."""

    @abstractmethod
    def choose(self, observations: Observations, masks: Masks) -> Actions:
        """Return one int64 action per row."""

    def policy(self, observations: Observations, masks: Masks) -> Probabilities:
        return np.eye(self.rules.num_actions)[self.choose(observations, masks)]
