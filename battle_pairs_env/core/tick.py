"""One tick: every seat acts on the table as it stood, and then the end is checked.

Randomness enters only through the order of the piles and through `catches`, so a solver can
enumerate both.
"""

import numpy as np

from battle_pairs_env.actions import (
    CARDS_LAID,
    DOUBLE_UP,
    ERE_CARDS,
    EYE,
    EYEING_CARDS,
    FOUL_BY_ACTION,
    HIGH_RANK,
    LOW_RANK,
    MAXED_OUT,
    NO_FOUL,
    NUM_ACTIONS_WITH_FOULS,
    WAIT,
)
from battle_pairs_env.cards import BLITZ_BONUS
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import (
    extract_lane,
    gather,
    get_all_seats,
    get_seat_count,
    get_seat_indices,
    reduce_any,
    reduce_sum,
    where,
)
from battle_pairs_env.compiler.types import Array, PerSeat
from battle_pairs_env.core.bits import count_next_cards, make_rank_counts
from battle_pairs_env.core.legality import (
    WAIT_BIT,
    get_fallback_action,
    is_legal,
    set_legal_actions,
    update_legal_actions,
)
from battle_pairs_env.core.rng import draw_fraction, fraction_to_float
from battle_pairs_env.core.scoring import compute_lay_down_points, has_blitz
from battle_pairs_env.core.state import (
    BLOCKED,
    DEAD_HEAT,
    OUT,
    GameRecord,
    has_fouls,
    has_gone_out,
    is_counting_down,
)

# Packed, so that one gather reads both.
_SIZE_AND_RANK = np.array([len(cards) for cards in CARDS_LAID]) << 4 | LOW_RANK


@inline_jit
def draw_catches(game: GameRecord) -> int:
    """Return one bit for each seat that will be caught if it commits a foul on this tick.

    The draws do not depend on the actions, so games with equal seeds get equal catches.
    """
    catches = 0
    if has_fouls(game):
        for i in range(get_seat_count(game)):
            catches |= (fraction_to_float(draw_fraction(game)) < game.rules.catch_probability) << i
    return catches


@inline_jit
def play_tick(game: GameRecord, actions: Array | tuple[int, ...], catches: int) -> None:
    """Play one action per seat. Legality was fixed before the tick, so order cannot matter."""
    seats, action = get_all_seats(game), 0
    for i in range(get_seat_count(game)):
        action = where(get_seat_indices(game) == i, actions[i], action)
    masked = 1 - is_legal(seats, action)
    if reduce_any(masked):
        seats.broken_rules += masked
        action = where(masked, get_fallback_action(seats), action)
    if has_fouls(game):
        action = _commit_fouls(game, action, (catches >> get_seat_indices(game)) & 1)
    _apply_lay_downs(game, action)
    _finish_tick(game)


@inline_jit
def _apply_lay_downs(game: GameRecord, action: PerSeat) -> None:
    """Lay each action's cards, if it has any, and refill the hands."""
    seats, size_and_rank = get_all_seats(game), gather(_SIZE_AND_RANK, action)
    size, rank = size_and_rank >> 4, size_and_rank & 15
    seats.last_size, seats.last_rank = size, where(size, rank + 1, 0)
    if has_fouls(game):
        second_pair, other_rank = where(action >= DOUBLE_UP, 2, 0), gather(HIGH_RANK, action)
        seats.last_other_rank = where(second_pair, other_rank + 1, 0)
        _put_on_table(game, rank, size - second_pair)
        _put_on_table(game, other_rank, second_pair)
        # A hand that was over the limit draws fewer cards than it laid.
        missing = game.rules.hand_size - seats.hand_count
        _draw_cards(game, where((size > 0) & (missing > 0), missing, 0))
    else:
        _put_on_table(game, rank, size)
        _draw_cards(game, size)


@inline_jit
def _put_on_table(game: GameRecord, rank: PerSeat, size: PerSeat) -> None:
    seats = get_all_seats(game)
    seats.earned += compute_lay_down_points(game, rank, size)
    seats.hand -= make_rank_counts(rank, size)
    seats.hand_count -= size
    seats.laid += make_rank_counts(rank, size)
    seats.sets |= make_rank_counts(rank, size > 1)


@inline_jit
def _draw_cards(game: GameRecord, requested_count: PerSeat) -> None:
    seats = get_all_seats(game)
    count = where(requested_count < seats.pile_count, requested_count, seats.pile_count)
    seats.hand += count_next_cards(game.cards, seats.top, count)
    seats.hand_count += count
    seats.top += count
    seats.pile_count -= count


@inline_jit
def _commit_fouls(game: GameRecord, action: PerSeat, catches: PerSeat) -> PerSeat:
    """Apply the fouls in legal actions. Return the actions, with a wait for each caught one."""
    seats = get_all_seats(game)
    row_offset = is_counting_down(game) * NUM_ACTIONS_WITH_FOULS
    seats.foul = foul = gather(FOUL_BY_ACTION, row_offset + action)
    seats.caught = where(catches, foul, NO_FOUL)
    seats.fouls_committed += _get_foul_increment(foul)
    seats.fouls_caught += _get_foul_increment(seats.caught)
    seats.broken_rules += seats.caught != NO_FOUL
    uncaught = where(catches, NO_FOUL, foul)
    seats.face_down &= uncaught != ERE_CARDS
    seats.eyeing = where(uncaught == EYEING_CARDS, action - EYE + 1, 0)
    _draw_cards(game, uncaught == MAXED_OUT)
    return where(seats.caught, WAIT, action)


@inline_jit
def _get_foul_increment(foul: PerSeat) -> PerSeat:
    """Return 1 in the foul's byte of a counter, or 0 for NO_FOUL."""
    return (1 << (8 * foul)) >> 8


@inline_jit
def _finish_tick(game: GameRecord) -> None:
    """Advance the counters, update the legal actions and check whether the game has ended."""
    seats, in_countdown = get_all_seats(game), is_counting_down(game)
    game.ticks += 1
    game.stalled = not (reduce_any(seats.last_size) | in_countdown)
    if in_countdown:
        game.countdown -= 1
        seats.face_down &= game.countdown > 0
    anyone_can_play = update_legal_actions(game)
    if reduce_any(has_gone_out(seats)) or not (anyone_can_play or in_countdown):
        num_out = extract_lane(reduce_sum(has_gone_out(seats)), 0)
        game.ending = BLOCKED if num_out == 0 else OUT if num_out == 1 else DEAD_HEAT
        seats.earned += BLITZ_BONUS * has_blitz(game)
        set_legal_actions(seats, WAIT_BIT)  # learners sample from the final mask too
