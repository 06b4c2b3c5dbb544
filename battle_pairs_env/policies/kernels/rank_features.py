"""Inputs and outputs of the network that shares weights across ranks.

Ranks of one value differ only in their *situation*: how many cards the seat holds, has laid and
sees in front of the others. The network reads how many ranks are in each situation, which is a
sum of one shared embedding per rank. It outputs one logit for each *action class*: a size
of lay-down in a situation, at a value. Actions of one class are equally likely.

Saved weights depend on every position here: a change needs a new weights format version.
"""

import numpy as np
from numba import int64

from battle_pairs_env.actions import (
    DOUBLE_UP,
    HIGH_RANK,
    LOW_RANK,
    NUM_ORDINARY_ACTIONS,
    SINGLE,
    WAIT,
)
from battle_pairs_env.cards import COPIES_PER_RANK, NUM_RANKS, PENALTY, RANK_VALUES
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.observations.layout import SEAT_LAYOUT, get_observation_layout
from battle_pairs_env.policies.kernels.reading import (
    HAND_OFFSET,
    SEAT_SIZE,
    SEATS_OFFSET,
    count_table_cards,
)

#: For each rank, 0, 1 or 2 for a value of 5, 10 or 15 points.
VALUE_CLASS = np.unique(RANK_VALUES, return_inverse=True)[1]
_NUM_VALUE_CLASSES = 3

# (cards held, laid by the seat, laid by the others). In situation 0 all four are on the table.
_LAID_CASES = ((0, 0), (2, 0), (0, 2), (3, 0), (0, 3), (2, 1), (1, 2))
SITUATIONS = [
    (held, *table) for table in _LAID_CASES for held in range(COPIES_PER_RANK + 1 - sum(table))
]
NUM_SITUATIONS = 1 + len(SITUATIONS)
_SITUATION_INDEX = np.zeros((8, 8, 8), np.uint8)
_SITUATION_INDEX[tuple(np.transpose(SITUATIONS))] = range(1, NUM_SITUATIONS)

# (situation, size), for each lay-down that can ever be legal.
_MOVES = [
    (situation, size)
    for size in (2, 1, 3)
    for situation, (held, laid, laid_by_others) in enumerate(SITUATIONS, 1)
    if held >= size and (size > 1 or laid + laid_by_others)
]
_MOVE_INDEX: Array = np.zeros((NUM_SITUATIONS, 4), np.uint8)
_MOVE_INDEX[tuple(np.transpose(_MOVES))] = range(len(_MOVES))
_NUM_PAIR_MOVES = sum(size == 2 for _, size in _MOVES)
_ORDINARY_CLASS_COUNT = 1 + _NUM_VALUE_CLASSES * len(_MOVES)
_DOUBLE_CLASSES_OFFSET = _ORDINARY_CLASS_COUNT + DOUBLE_UP - NUM_ORDINARY_ACTIONS

_LAYOUT = get_observation_layout(2, True)
_FLAGS_OFFSET = _LAYOUT.at("must_play")
_PILE_COUNT_OFFSET, _HAND_COUNT_OFFSET = map(SEAT_LAYOUT.at, ("pile_count", "hand_count"))
_EARNED_OFFSET, _BROKEN_RULES_OFFSET = map(SEAT_LAYOUT.at, ("earned", "broken_rules"))
_LAST_SIZE_OFFSET, _LAST_RANK_OFFSET = map(SEAT_LAYOUT.at, ("last_size", "last_rank"))
_EYED_SEAT_OFFSET = _LAYOUT.at("eyed_seat") - _LAYOUT.at("eyed_hand")
_INPUTS_PER_SEAT, _FOUL_SCALARS = 11, 7
_SEAT_INPUTS_OFFSET = _NUM_VALUE_CLASSES * NUM_SITUATIONS + 3


def count_action_classes(fouls: bool) -> int:
    return _DOUBLE_CLASSES_OFFSET + 1 + _NUM_PAIR_MOVES**2 if fouls else _ORDINARY_CLASS_COUNT


def count_inputs(num_players: int, fouls: bool) -> int:
    foul_inputs = 2 * NUM_SITUATIONS + _FOUL_SCALARS
    return _SEAT_INPUTS_OFFSET + _INPUTS_PER_SEAT * num_players + foul_inputs * fouls


@inline_jit
def get_situation_index(held: int, laid: int, on_table: int) -> int:
    """A rank's situation, from the seat's cards held and laid, and all seats' cards laid."""
    return int64(_SITUATION_INDEX[held & 7, laid & 7, (on_table - laid) & 7])


@inline_jit
def _read_situation(observation: Array, num_players: int, rank: int) -> int:
    held, laid = int64(observation[HAND_OFFSET + rank]), int64(observation[SEATS_OFFSET + rank])
    return get_situation_index(held, laid, count_table_cards(observation, num_players, rank))


@inline_jit
def _read_points(observation: Array, offset: int) -> int:
    penalty = PENALTY * observation[offset + _BROKEN_RULES_OFFSET]
    return observation[offset + _EARNED_OFFSET] - penalty


@inline_jit
def encode_row(row: int, observations: Array, num_players: int, inputs: Array) -> None:
    """Fill zeroed `inputs` [rows, input_size] from `observations` [rows, observation_size]."""
    observation, out = observations[row], inputs[row]
    for rank in range(NUM_RANKS):
        situation = _read_situation(observation, num_players, rank)
        out[_NUM_VALUE_CLASSES * situation + VALUE_CLASS[rank]] += 0.5
    for flag in range(3):
        out[_SEAT_INPUTS_OFFSET - 3 + flag] = observation[_FLAGS_OFFSET + flag]
    for seat_offset in range(num_players):
        _encode_seat(
            observation, seat_offset, out[_SEAT_INPUTS_OFFSET + _INPUTS_PER_SEAT * seat_offset :]
        )
    if len(observation) > SEATS_OFFSET + SEAT_SIZE * num_players:
        _encode_fouls(
            observation, num_players, out[_SEAT_INPUTS_OFFSET + _INPUTS_PER_SEAT * num_players :]
        )


@inline_jit
def _encode_seat(observation: Array, seat_offset: int, out: Array) -> None:
    offset = SEATS_OFFSET + SEAT_SIZE * seat_offset
    pile = int64(observation[offset + _PILE_COUNT_OFFSET])
    size = int64(observation[offset + _LAST_SIZE_OFFSET])
    out[0], out[1], out[2] = pile / 8, min(pile, 4) / 4, pile == 0
    out[3] = observation[offset + _HAND_COUNT_OFFSET] / 4 - 1
    lead = _read_points(observation, SEATS_OFFSET) - _read_points(observation, offset)
    out[4] = lead / 16 if seat_offset else _read_points(observation, offset) / 64
    if size:
        out[4 + min(size, 3)] = 1
        out[8 + VALUE_CLASS[(observation[offset + _LAST_RANK_OFFSET] - 1) % NUM_RANKS]] = 1


@inline_jit
def _encode_fouls(observation: Array, num_players: int, out: Array) -> None:
    offset = SEATS_OFFSET + SEAT_SIZE * num_players
    for scalar in range(_FOUL_SCALARS):  # eyed_seat, countdown, face_down and each seat's caught
        out[scalar] = observation[offset + _EYED_SEAT_OFFSET + scalar] / 2
    for rank in range(NUM_RANKS):
        position = _FOUL_SCALARS + 2 * _read_situation(observation, num_players, rank)
        out[position] += observation[offset + rank] == 1
        out[position + 1] += observation[offset + rank] > 1


@inline_jit
def get_action_class(observation: Array, num_players: int, action: int) -> int:
    """The index of the logit that scores `action` in this observation."""
    if action == WAIT:
        return 0
    if NUM_ORDINARY_ACTIONS <= action < DOUBLE_UP:
        return _ORDINARY_CLASS_COUNT + action - NUM_ORDINARY_ACTIONS
    rank, other_rank = int64(LOW_RANK[action]), int64(HIGH_RANK[action])
    situation = _read_situation(observation, num_players, rank)
    if action < NUM_ORDINARY_ACTIONS:
        move = _MOVE_INDEX[situation, 1 + (action - SINGLE) // NUM_RANKS]
        return 1 + _NUM_VALUE_CLASSES * move + VALUE_CLASS[rank]
    if rank == other_rank:
        return _DOUBLE_CLASSES_OFFSET
    move = _MOVE_INDEX[situation, 2]
    other = _MOVE_INDEX[_read_situation(observation, num_players, other_rank), 2]
    return _DOUBLE_CLASSES_OFFSET + 1 + _NUM_PAIR_MOVES * min(move, other) + max(move, other)
