"""Random numbers: SplitMix64 streams, and uniform choices made from them."""

from typing import Any

import numpy as np
from numba import int64

from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.state import GameRecord

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FRACTION_BITS = 55  # leaves room to multiply by any number of actions or cards
_ONE = 1 << _FRACTION_BITS
#: Four cards use under 23 bits of a fraction, so every choice is uniform to one part in 2**32.
_CARDS_PER_FRACTION = 4


@inline_jit
def advance_stream(stream: Any, count: int) -> Any:
    """Return the state of `stream` after `count` draws."""
    return np.uint64(stream) + np.uint64(count) * _INCREMENT


@inline_jit
def get_random_bits(stream: Any, position: int) -> Any:
    """Return the 64 random bits at one position of a stream."""
    bits = advance_stream(stream, position)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline_jit
def get_fraction_at(stream: Any, position: int) -> Any:
    """Return a uniform fraction in [0, 1), as a fixed-point integer."""
    return int64(get_random_bits(stream, position) >> np.uint64(64 - _FRACTION_BITS))


@inline_jit
def draw_fraction(game: GameRecord) -> Any:
    """Advance the game's own stream, and return a uniform fraction from it."""
    game.rng_state += _INCREMENT
    return get_fraction_at(game.rng_state, 0)


@inline_jit
def fraction_to_float(fraction: int) -> float:
    return (fraction >> 2) / (_ONE >> 2)  # 53 bits, so that it cannot round up to 1


@inline_jit
def draw_uniform_index(fraction: int, count: int) -> tuple[int, int]:
    """Return a uniform index below `count`, and the remaining fraction for the next draw."""
    scaled = fraction * count
    return (scaled >> _FRACTION_BITS) & 255, scaled & (_ONE - 1)


@inline_jit
def shuffle_cards(game: GameRecord, cards: Array, count: int) -> None:
    """Apply a Fisher-Yates shuffle to `cards[:count]`."""
    fraction = 0
    for last in range(count):
        if last % _CARDS_PER_FRACTION == 0:
            fraction = draw_fraction(game)
        swap_index, fraction = draw_uniform_index(fraction, last + 1)
        cards[last], cards[swap_index] = cards[swap_index], cards[last]
