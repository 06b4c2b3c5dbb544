"""Presents a `BatchEnv` as the single-agent sub-environments of a vector environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from battle_pairs_env._util.arrays import Actions, Features, Flags, Indices, Masks
from battle_pairs_env._util.checks import check_bool
from battle_pairs_env.actions import WAIT
from battle_pairs_env.agents.pool import Mixture
from battle_pairs_env.agents.seating import act_in_seats
from battle_pairs_env.batch import BatchEnv, Step
from battle_pairs_env.envs.opponents import OpponentPool
from battle_pairs_env.envs.parallel import BattlePairsEnv
from battle_pairs_env.game import Game
from battle_pairs_env.rules import Settings
from battle_pairs_env.runtime.batch_kernels import observe_row


class SubEnvs:
    """The base class of the vector environments. Returned arrays are never overwritten.

    There is one sub-environment per seat, in game-major order; or, with `opponents`, one per game.
    """

    def __init__(
        self,
        num_games: int,
        opponents: Mixture | None,
        *,
        observation_mode: str = "flat",
        render_mode: str | None = None,
        show_all_hands: bool = False,
        seed: int | None = None,
        threads: int = 1,
        **settings: Any,
    ) -> None:
        # This rejects `copy` and the batch's other keywords.
        settings = vars(Settings.of(**settings))
        # Only for its spaces and rendering.
        self._single_env = env = BattlePairsEnv(
            observation_mode=observation_mode, render_mode=render_mode, **settings
        )
        self._batch = BatchEnv(num_games, seed=seed, threads=threads, copy=False, **settings)
        self.rules, self.render_mode = env.rules, env.render_mode
        self.single_observation_space = env.observation_space("player_0")
        self.single_action_space = env.action_space("player_0")
        self._is_flat = self.single_observation_space.shape is not None
        self._show_all_hands = check_bool("show_all_hands", show_all_hands)
        game_count, num_players = self._batch.num_games, self.rules.num_players
        self.pool = None if opponents is None else OpponentPool(opponents, self.rules, game_count)
        if self.pool:
            self.pool.seed(seed)
        self.num_envs = game_count if self.pool else game_count * num_players
        self._first_rows = np.arange(game_count) * num_players
        #: Each sub-environment's row in arrays that have one for every seat of every game.
        self._rows = np.arange(self.num_envs)
        self._step: Step | None = None
        self._all_actions: Actions | None = None

    @property
    def _last_step(self) -> Step:
        if self._step is None:
            raise RuntimeError("call reset() first")
        return self._step

    def action_masks(self) -> Flags:
        """Return each sub-environment's boolean action mask."""
        return self._get_masks().view(bool)

    def _reset_games(self, seed: int | None, game_seeds: Sequence[int] = ()) -> None:
        """Deal every game. With `game_seeds`, each gets the deals and seats of a `gym_env`."""
        self._step = step = self._batch.reset(seed)
        if game_seeds:
            records = self._batch._games
            records[:] = [Game(self.rules, seed=game_seed).record[0] for game_seed in game_seeds]
            outputs = step.observation.view(np.int64), step.action_mask.view(np.int64)
            self._batch.device.run(observe_row, len(records), records, *outputs)
        if self.pool:
            self.pool.seed(seed, game_seeds)
        self._finish_tick(np.arange(self._batch.num_games))

    def _get_results(self, indices: Indices) -> NDArray[np.int16]:
        """Return the rows of a `Result`'s table for sub-environments that have just ended."""
        table = self._last_step.result.table
        return table.reshape(-1, table.shape[-1]).take(self._rows[indices], 0)

    def _get_masks(self) -> Masks:
        masks = self._select_rows(self._last_step.action_mask)
        return masks if self.pool else masks.copy()

    def _get_observations(self) -> Any:
        features = self._batch.features(self._select_rows(self._last_step.observation))
        return features if self._is_flat else self._pack_observation(features, self._get_masks())

    def _pack_observation(self, features: Features, masks: Masks) -> Any:
        return features if self._is_flat else {"observation": features, "action_mask": masks}

    def _render_sub_env(self, index: int) -> Any:
        """Render a sub-environment's game from its seat's view."""
        game, seat = divmod(int(self._rows[index]), self.rules.num_players)
        observer = None if self._show_all_hands else seat
        return self._single_env.render_game(self._batch.game(game), observer)

    def _select_rows(self, by_seat: NDArray[Any]) -> NDArray[Any]:
        rows = by_seat.reshape(-1, by_seat.shape[-1])
        return rows.take(self._rows, 0) if self.pool else rows

    def _merge_actions(self, raw_actions: ArrayLike, done_games: Indices | None = None) -> Actions:
        """Return all seats' actions, (games, seats). Actions for `done_games` are ignored."""
        step, actions, pool = self._last_step, np.asarray(raw_actions), self.pool
        shape = (self.num_envs,)
        if actions.shape not in (shape, (*shape, 1)) or actions.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be integers with shape {shape}, not {actions.dtype} {actions.shape}"
            )
        if not pool:
            return actions.reshape(-1, self.rules.num_players)
        if self._all_actions is None:  # cached, so a rejected step changes no random state
            opponents = pool.agents, pool.recurrent_states, pool.seating
            self._all_actions = act_in_seats(*opponents, step, done_games)
        self._all_actions.put(self._rows, actions.astype(np.int64, copy=False))
        if done_games is not None:
            self._all_actions[done_games] = WAIT
        return self._all_actions

    def _finish_tick(self, dealt_games: Indices) -> None:
        """Sample the seating of `dealt_games`, and render in the "human" mode."""
        self._all_actions = None
        if self.pool and len(dealt_games):
            self.pool.sample_seating(dealt_games)
            self._rows = self._first_rows + self.pool.seats
        if self.render_mode == "human":
            self._render_sub_env(0)
