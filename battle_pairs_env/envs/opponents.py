"""One learner seat per game against a weighted pool of agents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from battle_pairs_env._util.checks import check_int, make_seed_sequence
from battle_pairs_env.agents import load_agent
from battle_pairs_env.agents.loading import AgentLike
from battle_pairs_env.agents.pool import AgentPool, Mixture, check_weight, load_mixture
from battle_pairs_env.agents.seating import make_state_store
from battle_pairs_env.rules import Rules

LEARNER = -1


class OpponentPool(AgentPool):
    """Samples, for each game, the learner's seat and an opponent for every other seat."""

    def __init__(self, opponents: Mixture, rules: Rules, num_games: int) -> None:
        pool, self.rules = load_mixture(opponents, rules), rules
        super().__init__(pool.agents, pool.weights)
        #: The learner's seat in each game.
        self.seats = np.zeros(num_games, np.int64)
        #: For each seat of each game, an index into `agents`, or `LEARNER`.
        self.seating = np.full((num_games, rules.num_players), LEARNER)
        #: For each agent, its recurrent state in every seat, or None if it is stateless.
        self.recurrent_states = [make_state_store(agent, self.seating) for agent in self.agents]
        self._game_indices, self._is_seeded = np.arange(num_games), False
        self.seed(None)

    def seed(self, seed: int | None, game_seeds: Sequence[int] = ()) -> None:
        """Reseed the seating and every opponent. None keeps the streams of a seeded pool.

        With `game_seeds`, each game is seated as a pool of one game with that seed would be.
        """
        if seed is None and self._is_seeded:
            return
        # The deals use the seed itself, so the pool uses its children.
        self._seating_rng, self._seed_rng = np.random.default_rng(make_seed_sequence(seed)).spawn(2)
        self._game_rngs = [np.random.default_rng(game_seed).spawn(1)[0] for game_seed in game_seeds]
        self._is_seeded = seed is not None
        self.agents = [agent.seeded(self._draw_seed()) for agent in self.agents]

    def sample_seating(self, games: Any = slice(None)) -> None:
        """Sample the seating of `games`, and reset their recurrent states."""
        games, num_players = self._game_indices[games], self.rules.num_players
        # The number of draws is fixed, so adding to the pool does not change the learner's seats.
        uniforms = self._seating_rng.random((len(games), num_players + 1))
        if self._game_rngs:
            uniforms[:] = [self._game_rngs[game].random(num_players + 1) for game in games]
        self.seats[games] = seats = (uniforms[:, num_players] * num_players).astype(np.int64)
        self.seating[games] = self.sample(uniforms[:, :num_players])
        self.seating[games, seats] = LEARNER
        for state in filter(None, self.recurrent_states):
            state.reset_rows(num_players * games[:, None] + np.arange(num_players))

    def add(self, opponent: AgentLike, weight: float = 1.0, keep: int | None = None) -> None:
        """Add an opponent for future games. Only the newest `keep` added opponents are retained."""
        weight = check_weight(weight)
        keep = None if keep is None else check_int("keep", keep, 1)
        agent = load_agent(opponent, self.rules).seeded(self._draw_seed())
        retained = self.append(agent, weight, keep, in_use=self.seating)
        states = [*self.recurrent_states, make_state_store(agent, self.seating)]
        self.recurrent_states = [states[index] for index in retained]
        is_opponent = self.seating != LEARNER
        self.seating[is_opponent] = np.searchsorted(retained, self.seating[is_opponent])

    def _draw_seed(self) -> int:
        return int(self._seed_rng.integers(2**63))
