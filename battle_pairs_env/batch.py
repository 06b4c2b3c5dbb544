"""A batch of games that step together in one compiled call."""

import math
import threading
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from battle_pairs_env._util.arrays import Actions, DeviceArray, Features, Records
from battle_pairs_env._util.checks import check_bool, check_int
from battle_pairs_env._util.seeding import KeySource
from battle_pairs_env.core.state import get_game_dtype
from battle_pairs_env.game import Game
from battle_pairs_env.observations.layout import get_observation_layout, get_state_layout
from battle_pairs_env.rules import Settings
from battle_pairs_env.runtime import batch_kernels
from battle_pairs_env.runtime.action_checks import ActionChecker
from battle_pairs_env.runtime.batch_kernels import RESET_NEVER, RESET_NEXT_STEP, RESET_SAME_STEP
from battle_pairs_env.runtime.features import compute_features
from battle_pairs_env.runtime.open_device import open_device
from battle_pairs_env.runtime.records import make_blank_game, make_reward_config
from battle_pairs_env.runtime.step_buffers import Step, make_step_buffers

MAX_GAMES = 10_000_000


class BatchEnv:
    """`num_games` games that step together. A seed gives the same games on any device.

    Calls from several Python threads are serialized by a lock.

    Args:
        num_games: from 1 to 10,000,000.
        seed: seeds the first `reset`. Until there is a seed, every `reset` takes fresh entropy.
        threads: CPU threads. Small batches use fewer, since dispatch would cost more.
        copy: False returns the same buffers on every call, which is faster.
        autoreset: False leaves a finished game as it is, `done` and unrewarded, until `reset`.
        device: "cpu" for NumPy arrays, or "cuda" for torch tensors on a GPU.
        settings: the rules and rewards, as for `parallel_env`.
    """

    def __init__(
        self,
        num_games: int,
        *,
        seed: int | None = None,
        threads: int = 1,
        copy: bool = True,
        autoreset: bool = True,
        device: str = "cpu",
        **settings: Any,
    ) -> None:
        self.num_games = check_int("num_games", num_games, 1, MAX_GAMES)
        self.settings = Settings.of(**settings)
        self.rules = self.settings.rules
        self.copy = check_bool("copy", copy)
        self.autoreset = check_bool("autoreset", autoreset)
        self.device = open_device(device, threads)
        self.layout = get_observation_layout(self.rules.num_players, self.rules.fouls)
        self.state_layout = get_state_layout(self.rules.num_players, self.rules.fouls)
        self._shape = (self.num_games, self.rules.num_players)
        self._dtype = get_game_dtype(self.rules.num_players, self.rules.fouls)
        self._keys = KeySource(seed)
        self._sampler_streams = self.device.zeros((self.num_games,), np.int64)
        self._started = False
        self._action_checker = ActionChecker(self.settings, self.num_games, self.device)
        self._memory = self.device.aligned_zeros((self.num_games * self._dtype.itemsize,), np.uint8)
        if self.copy:
            # Allocate and free one large block, which raises glibc's threshold for returning memory
            # to the system. Otherwise page faults slow a loop that keeps its steps by up to 1.7x.
            seat_bytes = 2 * self.layout.size + self.rules.num_actions
            np.empty(min(math.prod(self._shape) * seat_bytes, 30_000_000), np.uint8)
        self._make_views()

    def reset(self, seed: int | None = None, *, repeats: int = 1) -> Step:
        """Deal new games. Each run of `repeats` games gets the same deal, for duplicates."""
        repeats = check_int("repeats", repeats, 1, self.num_games)
        with self._lock:
            self.synchronize()
            if seed is not None:
                self._keys = KeySource(seed)
            key, sampler_key = self._keys.next_signed_key(), self._keys.next_signed_key()
            step, outputs = self._buffers.get_reset_outputs()
            run, games = self.device.run, self.num_games
            blank = self._upload_records(make_blank_game(self.rules))
            run(batch_kernels.reset_row, games, self._games, blank, key, repeats, *outputs[:2])
            run(batch_kernels.seed_sampler_row, games, sampler_key, self._sampler_streams)
            self._started = True
        return step

    def step(self, actions: ArrayLike) -> Step:
        """Play one tick in every game. `actions` holds integers, with shape [games, seats]."""
        return self._step(actions, RESET_SAME_STEP if self.autoreset else RESET_NEVER)

    def step_or_deal(self, actions: ArrayLike) -> Step:
        """Step, but only deal the games that ended on the last step. For Gymnasium's vector."""
        return self._step(actions, RESET_NEXT_STEP)

    def synchronize(self) -> None:
        """Wait for a GPU to finish, and raise a ValueError if an action was out of range.

        A step does not wait for the GPU, so it cannot raise that error itself.
        """
        with self._lock:
            if (row := self._invalid_action_flag.take()) is not None:
                raise ValueError(
                    f"in an earlier step, game {row} was given an action that is not from 0 to "
                    f"{self.rules.num_actions - 1}; each such game missed that step"
                )

    def sample_actions(self) -> Actions:
        """Return a uniform legal action for every seat. The deals do not depend on calling this."""
        self._check_started()
        actions = self.device.empty(self._shape, np.int64) if self.copy else self._actions
        with self._lock:
            arguments = self._games, self._sampler_streams, actions
            self.device.run(batch_kernels.sample_row, self.num_games, *arguments)
        return actions

    def features(self, compact: ArrayLike) -> Features:
        """Turn compact observations or states, with any leading axes, into float32 features."""
        rows = self.device.put(compact)
        width = rows.shape[-1] if rows.ndim else 0
        if width not in self._scales or rows.dtype != self._memory.dtype:
            raise ValueError(
                f"features takes uint8 rows of {self.layout.size} (observations) or "
                f"{self.state_layout.size} (states), not {rows.dtype} {tuple(rows.shape)}"
            )
        return compute_features(rows, self._scales[width], self.device)

    def state(self) -> NDArray[np.uint8]:
        """Return everything about every game, hidden cards included, as compact uint8 rows."""
        self._check_started()
        state = self.device.empty((self.num_games, self.state_layout.size), np.uint8)
        observations = self.device.empty((*self._shape, self.layout.size), np.uint8)
        words = self.device.view(observations, np.int64)
        with self._lock:
            arguments = self._games, words, observations, state
            self.device.run(batch_kernels.write_state_row, self.num_games, *arguments)
        return state

    def game(self, index: int) -> Game:
        """Return an independent copy of one game as it stands, random stream included."""
        self._check_started()
        start = check_int("index", index, 0, self.num_games - 1) * self._dtype.itemsize
        with self._lock:
            self.synchronize()
            memory = self.device.get(self._memory[start : start + self._dtype.itemsize]).tobytes()
        return Game.from_record(self.rules, memory, self._keys.seeded)

    def _step(self, actions: ArrayLike, autoreset: int) -> Step:
        self._check_started()
        with self._lock:
            if self._invalid_action_flag.is_set():
                self.synchronize()
            actions = self._action_checker.check(actions, self._games)
            step, outputs = self._buffers.get_step_outputs()
            invalid_row = self._invalid_action_flag.array
            options = self._reward_config, autoreset, self._buffers.clear, invalid_row
            arguments = actions, self._games, *options, *outputs
            self.device.run(batch_kernels.step_row, self.num_games, *arguments)
        return step

    def _check_started(self) -> None:
        if not self._started:
            raise RuntimeError("call reset() first")

    def _upload_records(self, records: Records) -> DeviceArray:
        return self.device.view(self.device.put(records.view(np.uint8)), records.dtype)

    def _make_views(self) -> None:
        """Build the views and buffers. Copying and pickling do not preserve shared memory."""
        self._lock = threading.RLock()  # kernels release the GIL
        self._games = self.device.view(self._memory, self._dtype)
        self._reward_config = self._upload_records(make_reward_config(self.settings))
        layouts = (self.layout, self.state_layout)
        self._scales = {layout.size: self.device.put(layout.scale) for layout in layouts}
        self._buffers = make_step_buffers(self.device, self.rules, self.num_games, self.copy)
        self._invalid_action_flag = self.device.make_action_flag()
        self._actions: DeviceArray = None if self.copy else self.device.empty(self._shape, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        transient_names = ["_lock", "_games", "_reward_config", "_scales"]
        transient_names += ["_buffers", "_invalid_action_flag", "_actions"]
        self.synchronize()
        return {name: value for name, value in vars(self).items() if name not in transient_names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_views()

    def __copy__(self) -> BatchEnv:
        return deepcopy(self)
