"""Legal actions and action masks.

`legal` has one bit for each ordinary action, and is laid out like rank counts: each rank's four
bits hold its single, pair and triplet, so that a few operations on the hand give all 39.
With fouls, two more 64-bit words follow, in the order of the action ids.
"""

import numpy as np

from battle_pairs_env.actions import (
    DOUBLE_UP,
    DRAW_EXTRA,
    EYE,
    NUM_ACTIONS_WITH_FOULS,
    NUM_ORDINARY_ACTIONS,
    PICK_UP_EARLY,
    WAIT,
)
from battle_pairs_env.cards import NUM_RANKS
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import (
    count_bits,
    gather,
    get_all_seats,
    get_seat,
    get_seat_count,
    make_bit_writer,
    reduce_any,
    reduce_or,
    where,
)
from battle_pairs_env.compiler.types import Array, PerSeat
from battle_pairs_env.core.bits import (
    RANK_OFFSETS,
    find_nth_set_bit,
    flag_ranks_at_least,
    flags_to_bit_set,
)
from battle_pairs_env.core.state import GameRecord, Seats, has_fouls, is_counting_down

_WAIT_BIT = 44  # a bit that no rank uses
WAIT_BIT = 1 << _WAIT_BIT
# An even split keeps the sign bits clear, so that `find_nth_set_bit` cannot overflow.
_FOULS_PER_WORD = (NUM_ACTIONS_WITH_FOULS - NUM_ORDINARY_ACTIONS) // 2
_ORDINARY_BITS = np.concatenate([[_WAIT_BIT], RANK_OFFSETS, RANK_OFFSETS + 1, RANK_OFFSETS + 2])
_FOUL_BITS = np.arange(_FOULS_PER_WORD)
_BIT_OF_ACTION = np.concatenate([_ORDINARY_BITS, 64 + _FOUL_BITS, 128 + _FOUL_BITS])
_ACTION_OF_BIT = np.zeros(3 * 64, np.uint8)
_ACTION_OF_BIT[_BIT_OF_ACTION] = np.arange(NUM_ACTIONS_WITH_FOULS)
_write_ordinary = make_bit_writer(_ORDINARY_BITS.tolist())
_write_fouls = make_bit_writer(_FOUL_BITS.tolist())


@inline_jit
def update_legal_actions(game: GameRecord) -> bool:
    """Compute every seat's legal actions. Return whether any seat has a lay-down."""
    seats = get_all_seats(game)
    # `^` removes the seat's own sets. If a rival has a set of that rank too, no card of it is left.
    open_sets = reduce_or(seats.sets) ^ where(game.rules.lay_off_on_own, 0, seats.sets)
    singles = flag_ranks_at_least(seats.hand, 1) & open_sets
    pairs, triplets = flag_ranks_at_least(seats.hand, 2), flag_ranks_at_least(seats.hand, 3)
    lay_downs = singles | pairs << 1 | triplets << 2
    waiting = where(lay_downs, where(game.stalled, 0, WAIT_BIT), WAIT_BIT)
    set_legal_actions(seats, lay_downs | waiting)
    if is_counting_down(game):
        seats.legal = where(seats.face_down, WAIT_BIT, seats.legal)
        _allow_foul_actions(seats, PICK_UP_EARLY, seats.face_down)
    elif has_fouls(game):
        _allow_fouls(game)
    return reduce_any(lay_downs)


@inline_jit
def _allow_fouls(game: GameRecord) -> None:
    seats = get_all_seats(game)
    may_foul = may_wait(seats)
    _allow_foul_actions(seats, DRAW_EXTRA, may_foul & (seats.pile_count > 0))
    for offset in range(get_seat_count(game) - 1):
        _allow_foul_actions(seats, EYE + offset, may_foul)
    hand = where(may_foul, seats.hand, 0)
    pairs = flags_to_bit_set(flag_ranks_at_least(hand, 2))
    fours = flags_to_bit_set(flag_ranks_at_least(hand, 4))
    action = DOUBLE_UP
    for low in range(NUM_RANKS):
        partners = ((pairs >> low) & ~1) | ((fours >> low) & 1)  # second pairs, of rank >= low
        _allow_foul_actions(seats, action, where(pairs & (1 << low), partners, 0))
        action += NUM_RANKS - low


@inline_jit
def _allow_foul_actions(seats: Seats, first_action: int, bits: PerSeat) -> None:
    """Allow the foul action `first_action + k` for each bit k that is set in `bits`."""
    offset = first_action - NUM_ORDINARY_ACTIONS
    if offset < _FOULS_PER_WORD:
        seats.legal_fouls |= (bits << offset) & ((1 << _FOULS_PER_WORD) - 1)
        seats.more_legal_fouls |= bits >> (_FOULS_PER_WORD - offset)
    else:
        seats.more_legal_fouls |= bits << (offset - _FOULS_PER_WORD)


@inline_jit
def set_legal_actions(seats: Seats, ordinary: PerSeat) -> None:
    """Allow the ordinary actions whose bits are set, and no fouls."""
    seats.legal = ordinary
    seats.legal_fouls = seats.more_legal_fouls = 0


@inline_jit
def is_legal(seats: Seats, action: PerSeat) -> PerSeat:
    bit = gather(_BIT_OF_ACTION, action)
    word = where(bit < 64, seats.legal, where(bit < 128, seats.legal_fouls, seats.more_legal_fouls))
    return (word >> (bit & 63)) & 1


@inline_jit
def may_wait(seats: Seats) -> PerSeat:
    return (seats.legal >> _WAIT_BIT) & 1


@inline_jit
def can_lay_down(seats: Seats) -> PerSeat:
    return (seats.legal & ~WAIT_BIT) != 0


@inline_jit
def get_fallback_action(seats: Seats) -> PerSeat:
    """Return the substitute for a masked action: WAIT if legal, else the lowest lay-down."""
    action = WAIT
    while reduce_any(is_legal(seats, action) == 0):
        action += is_legal(seats, action) == 0
    return action


@inline_jit
def count_legal_actions(seats: Seats) -> PerSeat:
    foul_count = count_bits(seats.legal_fouls) + count_bits(seats.more_legal_fouls)
    return count_bits(seats.legal) + foul_count


@inline_jit
def get_nth_legal_action(seats: Seats, index: PerSeat) -> PerSeat:
    """Return the legal action at `index` in bit order, which differs from action id order."""
    start, word = 0, seats.legal
    for next_word in (seats.legal_fouls, seats.more_legal_fouls):
        in_next_word = (next_word != 0) & (index >= count_bits(word))
        start, index = start + 64 * in_next_word, index - where(in_next_word, count_bits(word), 0)
        word = where(in_next_word, next_word, word)
    return gather(_ACTION_OF_BIT, start + find_nth_set_bit(word, index))


@inline_jit
def get_num_actions(game: GameRecord) -> int:
    return NUM_ACTIONS_WITH_FOULS if has_fouls(game) else NUM_ORDINARY_ACTIONS


@inline_jit
def write_mask(game: GameRecord, i: int, words: Array, row: int) -> None:
    """Write seat `i`'s mask to one row of `words`, an int64 view of int8 [rows, actions]."""
    seat = get_seat(game, i)
    offset = row * get_num_actions(game) // 8
    _write_ordinary(words, offset, seat.legal)
    if has_fouls(game):
        offset += NUM_ORDINARY_ACTIONS // 8
        _write_fouls(words, offset, seat.legal_fouls)
        _write_fouls(words, offset + _FOULS_PER_WORD // 8, seat.more_legal_fouls)
