"""The named fields of observations and states, and the scale between bytes and features."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env.actions import FOULS
from battle_pairs_env.cards import DECK_SIZE, NUM_RANKS


@dataclass(frozen=True)
class Field:
    """`size` integers from 0 to `high`. A feature is such an integer divided by `unit`."""

    name: str
    size: int
    high: int
    unit: int
    description: str


# Units are powers of two, so that features are exact and convert back without loss.
OBSERVER_FIELDS = (
    Field("hand", NUM_RANKS, 4, 2, "cards held, by rank; zeros while the hand lies face down"),
    Field("must_play", 1, 1, 1, "waiting is barred"),
    Field("can_play", 1, 1, 1, "the mask allows an ordinary lay-down"),
    Field("stalled", 1, 1, 1, "the last tick brought no card to the table"),
)
SEAT_FIELDS = (
    Field("laid", NUM_RANKS, 4, 2, "cards in front of the seat, by rank"),
    Field("pile_count", 1, 25, 16, "cards in its pile"),
    Field("hand_count", 1, 26, 8, "cards in its hand"),
    Field("earned", 1, 200, 64, "its points before penalties"),
    Field("sets", NUM_RANKS, 1, 1, "1 where those cards are a set; the rest are singles"),
    Field("broken_rules", 1, 107, 8, "its penalties: points = earned - 10 * broken_rules"),
    Field("last_size", 1, 4, 4, "cards it laid on the last tick"),
    Field("last_rank", 1, NUM_RANKS, 16, "their rank plus 1, or 0"),
)
FOUL_FIELDS = (
    Field("eyed_hand", NUM_RANKS, 4, 2, "the hand eyed on the last tick, by rank"),
    Field("eyed_seat", 1, 3, 2, "how many seats after this one that hand is, or 0"),
    Field("countdown", 1, 3, 2, "countdown ticks to go"),
    Field("face_down", 1, 1, 1, "the seat's own hand lies face down"),
    Field("caught", 4, len(FOULS), 4, "for each seat, the foul caught on the last tick, or 0"),
    Field("last_other_rank", 4, NUM_RANKS, 16, "for each seat, a doubling up's second rank plus 1"),
)
HIDDEN_FIELDS = (
    Field("hand", NUM_RANKS, 4, 2, "cards held, by rank, face down or not"),
    Field("pile", NUM_RANKS, 4, 2, "cards in the pile, by rank"),
    Field("pile_order", DECK_SIZE // 2 - 1, NUM_RANKS, 16, "rank plus 1 from the top down, then 0"),
    Field("face_down", 1, 1, 1, "the hand lies face down"),
    Field("eyed_seat", 1, 3, 2, "how many seats after it the eyed hand is, or 0"),
)


class Layout:
    """Maps each field name to its slice of a row: `observation[..., layout["seat_1.laid"]]`."""

    def __init__(self, fields: tuple[Field, ...]) -> None:
        self.fields = fields
        sizes = [field.size for field in fields]
        bounds = starmap(slice, pairwise(accumulate(sizes, initial=0)))
        self._slices = dict(zip((field.name for field in fields), bounds, strict=True))
        #: The length of a row.
        self.size = sum(sizes)
        #: Shape [size]: the `unit` and the `high` of the field at each index.
        self.unit = np.repeat([field.unit for field in fields], sizes).astype(np.float32)
        self.max_values = np.repeat([field.high for field in fields], sizes).astype(np.float32)
        #: `features = compact * scale`.
        self.scale: NDArray[np.float32] = np.reciprocal(self.unit)
        #: The largest value of each feature.
        self.high = self.max_values * self.scale

    def __getitem__(self, name: str) -> slice:
        return self._slices[name]

    def at(self, name: str) -> int:
        """Return the start index of the field `name`."""
        return int(self._slices[name].start)

    def __iter__(self) -> Iterator[str]:
        return iter(self._slices)


def _check_field_sizes(name: str, fields: tuple[Field, ...], expected: list[int]) -> None:
    """Check the field sizes that core/observing.py assumes when it writes 64-bit words."""
    if (actual := [field.size for field in fields]) != expected:
        raise ValueError(
            f"the fields of {name} have the sizes {actual}, but core/observing.py writes "
            f"{expected}; change both together, and keep each block a multiple of 8 bytes"
        )


#: The field sizes of two 64-bit words: a byte per rank, then three one-byte fields.
_TWO_WORDS = [NUM_RANKS, 1, 1, 1]
_check_field_sizes("OBSERVER_FIELDS", OBSERVER_FIELDS, _TWO_WORDS)
_check_field_sizes("SEAT_FIELDS", SEAT_FIELDS, 2 * _TWO_WORDS)
_check_field_sizes("FOUL_FIELDS", FOUL_FIELDS, [*_TWO_WORDS, 4, 4])
_check_field_sizes("HIDDEN_FIELDS", HIDDEN_FIELDS, [NUM_RANKS, NUM_RANKS, DECK_SIZE // 2 - 1, 1, 1])

#: One seat's part of an observation.
SEAT_LAYOUT = Layout(SEAT_FIELDS)


def _repeat_per_seat(fields: tuple[Field, ...], prefix: str, num_players: int) -> tuple[Field, ...]:
    return tuple(
        replace(field, name=f"{prefix}_{seat}.{field.name}")
        for seat in range(num_players)
        for field in fields
    )


@cache
def get_observation_layout(num_players: int, fouls: bool) -> Layout:
    """Return an observation's layout. `seat_0` is the observer, and `seat_1` the next seat."""
    seats = _repeat_per_seat(SEAT_FIELDS, "seat", num_players)
    return Layout(OBSERVER_FIELDS + seats + (FOUL_FIELDS if fouls else ()))


@cache
def get_state_layout(num_players: int, fouls: bool) -> Layout:
    """Return the global state's layout: player 0's observation, then each one's hidden fields."""
    hidden = _repeat_per_seat(HIDDEN_FIELDS, "player", num_players)
    return Layout(get_observation_layout(num_players, fouls).fields + hidden)
