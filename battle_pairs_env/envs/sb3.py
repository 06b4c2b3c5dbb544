"""Stable-Baselines3: a native vector environment, and a callback that fills its opponent pool."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from battle_pairs_env._util.arrays import Actions, Indices
from battle_pairs_env._util.checks import check_int, make_seed_sequence
from battle_pairs_env.actions import WAIT
from battle_pairs_env.agents import Agent, load_agent
from battle_pairs_env.agents.loading import AgentLike
from battle_pairs_env.agents.pool import Mixture, check_weight
from battle_pairs_env.envs.sub_envs import SubEnvs
from battle_pairs_env.runtime.results import Result


class BattlePairsVecEnv(SubEnvs, VecEnv):
    """The result of `sb3_vec_env`. The sub-environments share its attributes and opponent pool."""

    def __init__(self, num_games: int, opponents: Mixture | None, **kwargs: Any) -> None:
        super().__init__(num_games, opponents, **kwargs)
        spaces = self.single_observation_space, self.single_action_space
        VecEnv.__init__(self, self.num_envs, *spaces)
        self.metadata["render_fps"] = self._single_env.metadata["render_fps"]
        self._next_seed: Any = None
        #: The infos of the last two steps, which `step_wait` releases one by one.
        self._recent_infos: list[list[Any]] = [[None] * self.num_envs for _ in range(2)]

    @property
    def seats(self) -> Indices:
        """Each sub-environment's seat in its game."""
        return self._rows % self.rules.num_players

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next `reset`. One seed gives every game an independent random stream."""
        self._next_seed = make_seed_sequence(seed).entropy
        return [self._next_seed] * self.num_envs

    def set_options(self, options: Any = None) -> None:
        if any(options) if isinstance(options, list) else options:
            raise ValueError("sb3_vec_env takes no reset options; use gym_env for a fixed deal")

    def reset(self) -> Any:
        self._reset_games(self._next_seed)
        self._next_seed = None
        return self._get_observations()

    def step_async(self, actions: Actions) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Play the tick. Infos are empty until a sub-environment's game ends."""
        self._step = step = self._batch.step(self._merge_actions(self._actions))
        rewards, done_games = step.reward.take(self._rows), step.done.nonzero()[0]
        dones = step.done.repeat(self.num_envs // len(step.done))
        # Wrappers write to infos, so each is a new dict. Free an old one for each, because
        # thousands of net allocations trigger garbage collections that take most of the step.
        self._recent_infos.reverse()
        infos = self._recent_infos[0]
        for index in range(self.num_envs):
            infos[index] = {}
        if len(done_games):
            self._write_final_infos(infos, dones.nonzero()[0])
        self._finish_tick(done_games)
        return self._get_observations(), rewards, dones, infos.copy()

    def add_opponent(
        self, opponent: AgentLike, weight: float = 1.0, keep: int | None = None
    ) -> None:
        """Add an opponent for future games. Only the newest `keep` added opponents are retained."""
        if self.pool is None:
            raise ValueError("add_opponent requires sb3_vec_env(opponents=...); got opponents=None")
        self.pool.add(opponent, weight, keep)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method once; or "action_masks" and "render" once for each sub-environment."""
        if method_name == "action_masks":
            masks = self.action_masks()
            return list(masks if indices is None else masks[list(self._get_indices(indices))])
        if method_name == "render":
            return [self._render_sub_env(index) for index in self._get_indices(indices)]
        return self._broadcast(getattr(self, method_name)(*args, **kwargs), indices)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._broadcast(getattr(self, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"{attr_name} is shared, so it cannot be set for indices={indices}")
        setattr(self, attr_name, value)

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        """Return False for each sub-environment: there is no Gymnasium environment inside."""
        return self._broadcast(False, indices)

    def get_images(self) -> Sequence[NDArray[np.uint8] | None]:
        if self.render_mode != "rgb_array":
            raise ValueError(
                f"get_images requires render_mode='rgb_array', not {self.render_mode!r}"
            )
        return self.env_method("render")

    def render(self, mode: str | None = None) -> Any:
        """Return all the images tiled, or all the text; or show the first game."""
        if self.render_mode == "ansi" and mode in (None, "ansi"):
            return "\n\n".join(self.env_method("render"))
        if self.render_mode == "human":
            return self._render_sub_env(0)
        return super().render(mode)

    def close(self) -> None:
        self._single_env.close()

    def __getstate__(self) -> dict[str, Any]:
        # A wrapper may have written unpicklable values to the infos.
        return vars(self) | {"_recent_infos": [[None] * self.num_envs for _ in range(2)]}

    def _write_final_infos(self, infos: list[Any], indices: Indices) -> None:
        """Set `infos` at the `indices` of sub-environments that have just ended."""
        compact = self._last_step.final_observation.reshape(-1, self._batch.layout.size)
        features = self._batch.features(compact.take(self._rows[indices], 0))
        masks = np.zeros((len(indices), self.rules.num_actions), np.int8)
        masks[:, WAIT] = 1
        results = Result(self._get_results(indices)).infos(self.rules.fouls)
        for index, info, row, mask in zip(indices.tolist(), results, features, masks, strict=True):
            info["terminal_observation"] = self._pack_observation(row, mask)
            info["TimeLimit.truncated"], info["is_success"] = False, info["won"]
            infos[index] = info

    def _broadcast(self, value: Any, indices: VecEnvIndices) -> list[Any]:
        return [value for _ in self._get_indices(indices)]


class SnapshotOpponents(BaseCallback):
    """Periodically adds a frozen copy of the learner to the training environment's opponents.

    Nothing is saved or loaded, so no global random state is touched.

    Args:
        every: samples between snapshots.
        keep: how many of the newest snapshots are retained. The initial opponents always are.
        weight: each snapshot's weight in the pool.
    """

    def __init__(self, every: int = 100_000, keep: int = 5, weight: float = 1.0) -> None:
        super().__init__()
        self.every, self.keep = check_int("every", every, 1), check_int("keep", keep, 1)
        self.weight = check_weight(weight)
        self._next_snapshot_step = 0

    def __getstate__(self) -> dict[str, Any]:
        # `learn` sets these anew, and they cannot be pickled.
        state: dict[str, Any] = vars(self) | {"locals": {}, "globals": {}, "parent": None}
        state.pop("model", None)
        return state

    def _on_training_start(self) -> None:
        env = self.training_env
        if not env.has_attr("add_opponent") or getattr(env.unwrapped, "pool", True) is None:
            raise ValueError("snapshots need gym_env, or sb3_vec_env with opponents=...")
        self._make_snapshot()  # rejects an unsupported model before it trains

    def _on_step(self) -> bool:
        if self.num_timesteps >= self._next_snapshot_step:
            snapshot = self._make_snapshot()
            self.training_env.env_method("add_opponent", snapshot, self.weight, self.keep)
        return True

    def _make_snapshot(self) -> Agent:
        """Return a frozen copy of the model, and schedule the next snapshot."""
        self._next_snapshot_step = (self.num_timesteps // self.every + 1) * self.every
        snapshot = load_agent(self.model, self.training_env.get_attr("rules", 0)[0])
        snapshot.name = f"snapshot at {self.num_timesteps}"
        return snapshot
