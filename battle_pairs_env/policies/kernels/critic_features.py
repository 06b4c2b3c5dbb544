"""Extra inputs for a centralised critic: all hands and piles, with weights shared across ranks."""

from itertools import product

import numpy as np
from numba import int64

from battle_pairs_env.cards import COPIES_PER_RANK, NUM_RANKS
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.observations.layout import HIDDEN_FIELDS, Layout
from battle_pairs_env.policies.kernels.rank_features import (
    NUM_SITUATIONS,
    SITUATIONS,
    VALUE_CLASS,
    get_situation_index,
)
from battle_pairs_env.policies.kernels.reading import SEAT_SIZE, SEATS_OFFSET, count_table_cards

# A rank's case: (its situation, cards in the seat's pile, cards in the other hands).
_HIDDEN_CASES = [
    (situation, in_pile, in_other_hands)
    for situation, counts in enumerate(SITUATIONS, 1)
    for in_pile, in_other_hands in product(range(COPIES_PER_RANK + 1), repeat=2)
    if sum(counts) + in_pile + in_other_hands <= COPIES_PER_RANK
]
_CASE_INDEX = np.zeros((NUM_SITUATIONS, 8, 8), np.uint8)
_CASE_INDEX[tuple(np.transpose(_HIDDEN_CASES))] = range(1, 1 + len(_HIDDEN_CASES))
#: Four sums per case, over its ranks: their number, their value class, and how near the top their
#: cards lie in this seat's pile and in the other piles.
NUM_CRITIC_INPUTS = 4 * (1 + len(_HIDDEN_CASES))
_HIDDEN = Layout(HIDDEN_FIELDS)
_HIDDEN_SIZE = _HIDDEN.size
_PILE_OFFSET = _HIDDEN.at("pile")
_ORDER_OFFSET = _HIDDEN.at("pile_order")
_ORDER_SIZE = _HIDDEN.at("face_down") - _ORDER_OFFSET


@inline_jit
def _get_input_index(state: Array, num_players: int, seat: int, rank: int) -> int:
    """The first of the four inputs for the case that `rank` is in, as `seat` sees it."""
    hidden_start, in_hands = len(state) - num_players * _HIDDEN_SIZE, 0
    for i in range(num_players):
        in_hands += state[hidden_start + i * _HIDDEN_SIZE + rank]
    held = int64(state[hidden_start + seat * _HIDDEN_SIZE + rank])
    in_pile = state[hidden_start + seat * _HIDDEN_SIZE + _PILE_OFFSET + rank]
    laid = int64(state[SEATS_OFFSET + SEAT_SIZE * seat + rank])
    situation = get_situation_index(held, laid, count_table_cards(state, num_players, rank))
    return 4 * _CASE_INDEX[situation, in_pile & 7, (in_hands - held) & 7]


@inline_jit
def encode_critic_row(
    row: int, states: Array, seat_rows: Array, num_players: int, inputs: Array
) -> None:
    """Fill zeroed `inputs` [rows, NUM_CRITIC_INPUTS] from `states` [games, state_size].

    `seat_rows` holds `num_players * game + seat` for each row.
    """
    state, seat = states[seat_rows[row] // num_players], seat_rows[row] % num_players
    out = inputs[row]
    for rank in range(NUM_RANKS):
        index = _get_input_index(state, num_players, seat, rank)
        out[index] += 0.5
        out[index + 1] += 0.5 * VALUE_CLASS[rank]
    for i in range(num_players):
        order = len(state) - (num_players - i) * _HIDDEN_SIZE + _ORDER_OFFSET
        for depth in range(_ORDER_SIZE):
            if state[order + depth] == 0:
                break
            index = _get_input_index(state, num_players, seat, state[order + depth] - 1)
            out[index + 2 + (i != seat)] += 2 / (2 + depth)  # a deeper card counts for less
