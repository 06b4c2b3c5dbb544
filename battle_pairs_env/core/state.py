"""The state of one game: a fixed-size NumPy record, whose fields the classes here declare.

The number of players and the presence of fouls are part of the record's dtype. So Numba compiles
the rules once for each, and leaves out the code for fouls where they are off.
"""

from dataclasses import fields
from functools import cache
from typing import Any, Protocol

import numpy as np

from battle_pairs_env.cards import DECK_SIZE
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import make_seats_dtype
from battle_pairs_env.compiler.types import Array, PerSeat
from battle_pairs_env.rules import Rules

#: The endings, indexed by a batch's `result.ending`. None means that the game is in progress.
ENDINGS = (None, "out", "dead_heat", "blocked")
PLAYING, OUT, DEAD_HEAT, BLOCKED = range(len(ENDINGS))
COUNTDOWN_TICKS = 3


class _FoulFields(Protocol):
    """The fields of a seat that exist only with fouls. Otherwise they read as 0."""

    legal_fouls: PerSeat  # bits, as in legality.py
    more_legal_fouls: PerSeat
    face_down: PerSeat  # its hand has not been picked up
    eyeing: PerSeat  # the offset of the seat whose hand it sees, or 0
    foul: PerSeat  # the kind that it committed on the last tick, caught or not
    caught: PerSeat  # the same, if it was caught
    last_other_rank: PerSeat
    fouls_committed: PerSeat  # counts, one byte per kind of foul
    fouls_caught: PerSeat


class Seats(_FoulFields, Protocol):
    """One seat, or all of them as lanes. A field without a comment is as in an observation."""

    hand: PerSeat  # rank counts, as in bits.py
    laid: PerSeat  # rank counts
    sets: PerSeat  # rank flags
    legal: PerSeat  # bits, as in legality.py
    top: PerSeat  # the index in `cards` of the top of its pile
    pile_count: PerSeat
    hand_count: PerSeat
    earned: PerSeat
    broken_rules: PerSeat
    last_size: PerSeat
    last_rank: PerSeat
    potential: PerSeat  # the potential after the last tick; see rewards.py


class GameRecord(Protocol):
    """One game, as compiled code sees it."""

    seats: Any  # read it through `get_all_seats` or `get_seat`
    rules: Any  # the numeric fields of `Rules`, with a choice as its index
    rng_state: np.uint64
    deck: int  # rank counts
    cards: Array  # the deal, seat after seat
    deck_size: int
    ticks: int
    countdown: int
    stalled: int  # the last tick brought no card to the table
    ending: int


_RULE_DTYPES = {bool: "u1", int: "i4", float: "f8", str: "u1"}
#: The settings that the record holds. The others decide its dtype and its deck.
RECORDED_RULES = [f for f in fields(Rules) if f.name not in ("num_players", "fouls", "ranks")]


@cache
def get_game_dtype(num_players: int, fouls: bool) -> np.dtype[np.void]:
    base_fields, foul_fields = list(Seats.__annotations__), list(_FoulFields.__annotations__)
    used, empty = (base_fields + foul_fields, []) if fouls else (base_fields, foul_fields)
    rules = [(field.name, _RULE_DTYPES[field.metadata["type"]]) for field in RECORDED_RULES]
    rules.sort(key=lambda entry: np.dtype(entry[1]).itemsize)  # minimises padding
    game = [
        ("seats", make_seats_dtype(used, empty, num_players)),
        ("rules", np.dtype(rules, align=True)),
        ("rng_state", "u8"),
        ("deck", "i8"),
        ("cards", "u1", (DECK_SIZE + 4,)),  # a refill reads up to 4 past a pile's end
        *((name, "u1") for name in ("deck_size", "ticks", "countdown", "stalled", "ending")),
    ]
    return np.dtype(game, align=True)


@inline_jit
def has_fouls(game: GameRecord) -> bool:
    return len(game.seats.foul) > 0


@inline_jit
def is_counting_down(game: GameRecord) -> bool:
    return has_fouls(game) and game.countdown > 0


@inline_jit
def has_gone_out(seats: Seats) -> PerSeat:
    return (seats.hand_count | seats.pile_count) == 0
