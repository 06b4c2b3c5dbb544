"""Derives the games' seeds from Gymnasium's `np_random` and `np_random_seed`."""

import os
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from battle_pairs_env._util.checks import check_int

_ASSIGNED_RNG_SEED = -1  # Gymnasium's `np_random_seed` after an assignment to `np_random`


class GymSeeding:
    """A mixin for `Env` and `VectorEnv`.

    The games use their own random streams, which `reset` seeds from Gymnasium's attributes.
    Seeding costs a large fraction of a game's time, so initialised streams are not reseeded.
    """

    _np_random: np.random.Generator | None
    _np_random_seed: int | None

    def __init__(self, seed: int | None = None) -> None:
        self._is_seeded = self._streams_ready = False
        #: The process that drew an unseeded environment's entropy, or None in a copy.
        self._owner_pid: int | None = os.getpid()
        if seed is not None:
            self._set_seed(seed)

    def _resolve_stream_seed(self, seed: int | None) -> int | None:
        """Map the `seed` of `reset` to the streams' seed, or to None if they need no reseeding."""
        if seed is not None:
            self._set_seed(seed)
        elif self._np_random is not None and self._np_random_seed == _ASSIGNED_RNG_SEED:
            return int(self._np_random.integers(2**63))
        elif not self._is_seeded and (self._np_random is None or self._owner_pid != os.getpid()):
            self._set_seed(None)
        if self._streams_ready:
            return None
        self._streams_ready = True
        return self._np_random_seed

    def _set_seed(self, seed: int | None) -> None:
        # Gymnasium rejects NumPy integers.
        seed = None if seed is None else check_int("seed", seed, 0)
        self._np_random, self._np_random_seed = seeding.np_random(seed)
        self._is_seeded, self._streams_ready, self._owner_pid = seed is not None, False, os.getpid()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_owner_pid": None}
