"""Keys for the random streams of compiled code."""

import secrets

import numpy as np

from battle_pairs_env._util.checks import make_seed_sequence


class KeySource:
    """A source of 64-bit keys. Consecutive seeds give independent keys.

    Without a seed, each key is fresh entropy. It then has no state that a copy or a forked process
    could repeat.
    """

    def __init__(self, seed: object) -> None:
        self.seeded = seed is not None
        self._generator = np.random.PCG64(make_seed_sequence(seed)) if self.seeded else None

    def next_unsigned_key(self) -> int:
        """Return the next key, from 0 to 2**64 - 1."""
        generator = self._generator
        return secrets.randbits(64) if generator is None else int(generator.random_raw())

    def next_signed_key(self) -> int:
        """Return the next key, as the int64 that has the same bits."""
        key = self.next_unsigned_key()
        return key - (key >> 63 << 64)
