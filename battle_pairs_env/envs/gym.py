"""Gymnasium: one seat against opponents, as one game or as a native vector of games."""

from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from battle_pairs_env._util.arrays import Flags, Indices
from battle_pairs_env._util.checks import check_bool, check_int
from battle_pairs_env.agents.base import RecurrentAgent
from battle_pairs_env.agents.loading import AgentLike
from battle_pairs_env.agents.pool import Mixture
from battle_pairs_env.core.state import BLOCKED
from battle_pairs_env.envs.gym_infos import Info, make_info, make_vector_infos
from battle_pairs_env.envs.gym_seeding import GymSeeding
from battle_pairs_env.envs.opponents import LEARNER, OpponentPool
from battle_pairs_env.envs.parallel import BattlePairsEnv, get_deal_option
from battle_pairs_env.envs.registry import MAX_EPISODE_STEPS
from battle_pairs_env.envs.sub_envs import SubEnvs
from battle_pairs_env.game import Game

_METADATA: Info = {key: BattlePairsEnv.metadata[key] for key in ("render_modes", "render_fps")}


class BattlePairsGymEnv(GymSeeding, gymnasium.Env[Any, Any]):
    """One seat, sampled uniformly for each game, against opponents.

    Args:
        opponents: anything that `load_agent` accepts, a list of those, or a dict of their weights.
            Each other seat samples its opponent independently for each game.
        num_players: 2, 3 or 4. None means `rules.num_players`, or else 2.
        observation_mode: "flat" for the features alone, or "dict" for features and mask.
        show_all_hands: render every hand, and not only the learner's view.
        kwargs: `variant`, `render_mode` and the rest, as for `parallel_env`.
    """

    metadata = _METADATA

    def __init__(
        self,
        opponents: Mixture = "builtin:patient",
        num_players: int | None = None,
        *,
        observation_mode: str = "flat",
        show_all_hands: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if "render_seat" in kwargs:
            raise ValueError("render_seat is the learner's seat; pass show_all_hands=True instead")
        if num_players is not None:
            kwargs["num_players"] = num_players
        self._env = env = BattlePairsEnv(observation_mode=observation_mode, **kwargs)
        self.rules, self.layout, self.render_mode = env.rules, env.layout, env.render_mode
        self.observation_space = env.observation_space("player_0")
        self.action_space = env.action_space("player_0")
        self.pool = OpponentPool(opponents, self.rules, 1)
        self._show_all_hands = check_bool("show_all_hands", show_all_hands)
        self._learner_id = ""

    @property
    def seat(self) -> int:
        """The learner's seat in this game."""
        return self.pool.seats.item()

    @property
    def game(self) -> Game:
        """The game in progress, hidden cards included."""
        return self._env.game

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Deal a game and draw the seats. `options={"deal": [...]}` is as for `parallel_env`."""
        pool, env = self.pool, self._env
        # `env.reset` may render the learner's seat, so validate, then sample seats, then reset.
        if (deal := get_deal_option(options)) is not None:
            self.rules.parse_deal(deal)
        seed = self._resolve_stream_seed(seed)
        pool.seed(seed)
        pool.sample_seating()
        env.render_seat = None if self._show_all_hands else self.seat
        self._learner_id = learner = env.possible_agents[self.seat]
        observations, infos = env.reset(seed, options)
        return observations[learner], make_info(infos[learner], self.rules.fouls)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Play one tick. The opponents act on their own observations, without seeing `action`."""
        env, learner = self._env, self._learner_id
        if not env.agents:
            raise RuntimeError("no game is in progress; call reset()")
        actions = {learner: env.check_action(learner, action)}
        for seat, index in enumerate(self.pool.seating.tolist()[0]):
            if index != LEARNER:
                actions[env.agents[seat]] = self._choose_opponent_action(seat, index)
        observation, reward, terminated, truncated, info = env.step(actions)
        info = make_info(info[learner], self.rules.fouls)
        return observation[learner], reward[learner], terminated[learner], truncated[learner], info

    def action_masks(self) -> NDArray[np.bool_]:
        """Return the boolean action mask."""
        if not self._learner_id:
            raise RuntimeError("call reset() first")
        return self._env.compact_view(self.seat)[1][0].view(bool)

    def add_opponent(
        self, opponent: AgentLike, weight: float = 1.0, keep: int | None = None
    ) -> None:
        """Add an opponent for future games. Only the newest `keep` added opponents are retained."""
        self.pool.add(opponent, weight, keep)

    def render(self) -> Any:
        """Render the game according to `render_mode`."""
        return self._env.render()

    def close(self) -> None:
        """Close any window that rendering opened."""
        self._env.close()

    def _choose_opponent_action(self, seat: int, agent_index: int) -> int:
        _, masks = view = self._env.compact_view(seat)
        agent, state = self.pool.agents[agent_index], self.pool.recurrent_states[agent_index]
        if state is not None:  # a recurrent agent also observes the ticks with a forced action
            actions = state.choose(cast(RecurrentAgent, agent), np.array([seat]), *view)
        if np.count_nonzero(masks) == 1:
            return int(masks.argmax())
        return int((agent.choose(*view) if state is None else actions)[0])


class BattlePairsVectorEnv(GymSeeding, SubEnvs, VectorEnv[Any, Any, Any]):
    """`num_envs` of `gym_env` in one batch, as `gymnasium.make_vec` builds it.

    It takes the same keywords, with `max_episode_steps` for `max_cycles`, and also `threads`.
    A game that has ended is reset by the next step, which ignores its action.
    """

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        opponents: Mixture = "builtin:patient",
        *,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,  # of `make`; Gymnasium has no vector checker
        **kwargs: Any,
    ) -> None:
        super().__init__(kwargs.pop("seed", None))
        SubEnvs.__init__(self, num_envs, opponents, **kwargs)
        if self.pool is None:
            raise ValueError("opponents must name an agent; for self-play use sb3_vec_env")
        limit = MAX_EPISODE_STEPS if max_episode_steps in (None, -1) else max_episode_steps
        self.max_episode_steps = check_int("max_episode_steps", limit, 1)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._done_games = np.zeros(0, np.int64)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset every game. `seed` is one seed, or a list with one for each sub-environment."""
        if options:
            raise ValueError("the vector environment takes no reset options; gym_env takes a deal")
        game_seeds = []
        if np.ndim(seed) == 1:
            if len(seed) != self.num_envs:
                raise ValueError(f"seed must list num_envs={self.num_envs} seeds, not {len(seed)}")
            for game_seed in seed:
                game_seed = self.np_random.integers(2**63) if game_seed is None else game_seed
                game_seeds.append(check_int("seed", game_seed, 0))
            seed = np.random.default_rng(game_seeds).integers(2**63)
        self._reset_games(self._resolve_stream_seed(seed), game_seeds)
        self._done_games = np.zeros(0, np.int64)
        return self._get_observations(), self._make_infos(self._done_games)

    def step(self, actions: Any) -> tuple[Any, NDArray[np.float32], Flags, Flags, Info]:
        """Play one tick in every game that did not end on the last one."""
        done_games, can_truncate = self._done_games, self.max_episode_steps < MAX_EPISODE_STEPS
        actions = self._merge_actions(actions, done_games if len(done_games) else None)
        if can_truncate:  # the batch deals only the games that have an ending
            self._batch._games["ending"][done_games] = BLOCKED
        self._step = step = self._batch.step_or_deal(actions)
        self._finish_tick(done_games)
        terminations, truncations = step.done.copy(), np.zeros(self.num_envs, bool)
        self._done_games = terminations.nonzero()[0]
        rewards, infos = step.reward.take(self._rows), self._make_infos(self._done_games)
        if can_truncate:
            truncations = self._batch._games["ticks"] >= self.max_episode_steps
            self._done_games = (terminations | truncations).nonzero()[0]
        return self._get_observations(), rewards, terminations, truncations, infos

    def render(self) -> Any:
        if self.render_mode in (None, "human"):
            return self._render_sub_env(0)
        return tuple(map(self._render_sub_env, range(self.num_envs)))

    def close_extras(self, **kwargs: Any) -> None:
        self._single_env.close()

    def _make_infos(self, terminated_games: Indices) -> Info:
        results = self._get_results(terminated_games) if len(terminated_games) else None
        return make_vector_infos(self._get_masks(), terminated_games, results, self.rules.fouls)
