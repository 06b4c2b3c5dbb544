"""Recording the games of an environment or a batch, without changing them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from battle_pairs_env._util.checks import check_int
from battle_pairs_env._util.names import make_seat_names
from battle_pairs_env.batch import BatchEnv, Step
from battle_pairs_env.game import Game
from battle_pairs_env.replay.replay import Replay

#: The game at tick 0, and the actions of each tick since.
_Recording = tuple[Game, list[list[int]]]


class RecordReplays(BaseParallelWrapper[str, Any, int]):
    """Wraps `parallel_env()`, and adds each game that ends or is truncated to `replays`.

    Put any other wrapper outside this one, so that it records the actions that the engine receives.
    """

    def __init__(self, env: ParallelEnv[str, Any, int], names: Sequence[str] | None = None) -> None:
        if not (isinstance(env, ParallelEnv) and env.unwrapped is env and hasattr(env, "rules")):
            raise ValueError(
                "RecordReplays takes battle_pairs_v0.parallel_env(...) itself, with any other "
                f"wrapper outside, not {type(env).__name__}"
            )
        super().__init__(env)
        self.names = make_seat_names(names, len(env.possible_agents))
        self.replays: list[Replay] = []
        self._recording: _Recording | None = None

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Deal a game and start recording it. A game in progress is dropped."""
        reset_result = self.env.reset(seed=seed, options=options)
        self._recording = (self.game.copy(), [])
        return reset_result

    def step(self, actions: dict[str, Any]) -> Any:
        """Play one tick and record it."""
        if self._recording is None and self.env.agents:
            raise RuntimeError("call reset() on the wrapper before step()")
        step_result = self.env.step(actions)
        if self._recording is not None:
            self._recording[1].append([int(actions[agent]) for agent in self.possible_agents])
            if not self.env.agents:
                self.replays.append(Replay.of(*self._recording, self.names))
                self._recording = None
        return step_result


class RecordBatch:
    """Wraps a `BatchEnv`, and adds to `replays` each game that ends at one of `indices`.

    Only those games add overhead. Everything but `reset` and `step` is forwarded to the batch.
    """

    def __init__(
        self, batch: BatchEnv, indices: Iterable[int] = (0,), names: Sequence[str] | None = None
    ) -> None:
        if not isinstance(batch, BatchEnv):
            raise ValueError(f"RecordBatch takes a BatchEnv, not {type(batch).__name__}")
        if not isinstance(indices, Iterable):
            raise ValueError(f"indices must list games, such as range(8), not {indices!r:.80}")
        self.batch = batch
        max_index = batch.num_games - 1
        self.indices = sorted({check_int("an index", index, 0, max_index) for index in indices})
        self.names = make_seat_names(names, batch.rules.num_players)
        #: In the order in which the games ended, and within a tick by index.
        self.replays: list[Replay] = []
        self._recordings: dict[int, _Recording] | None = None

    def reset(self, seed: int | None = None, *, repeats: int = 1) -> Step:
        """Reset every game and start recording. Games in progress are dropped."""
        step = self.batch.reset(seed, repeats=repeats)
        self._recordings = {index: (self.batch.game(index), []) for index in self.indices}
        return step

    def step(self, actions: ArrayLike) -> Step:
        """Play one tick in every game, and record those at `indices`."""
        if self._recordings is None:
            raise RuntimeError("call reset() on the wrapper before step()")
        step, device, active = self.batch.step(actions), self.batch.device, list(self._recordings)
        rows = np.asarray(device.get(device.put(actions)))[active].tolist()
        for index, row, done in zip(active, rows, device.get(step.done)[active], strict=True):
            self._recordings[index][1].append(row)
            if done:
                self.replays.append(Replay.of(*self._recordings[index], self.names))
                if self.batch.autoreset:
                    self._recordings[index] = (self.batch.game(index), [])
                else:
                    del self._recordings[index]
        return step

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # copy and pickle look these up before `batch` is set
            raise AttributeError(name)
        return getattr(self.batch, name)
