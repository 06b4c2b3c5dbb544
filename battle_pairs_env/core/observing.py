"""Writing observations, masks and results. `observations/layout.py` names the fields."""

from battle_pairs_env.actions import FOULS
from battle_pairs_env.cards import NUM_RANKS
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import (
    gather,
    get_all_seats,
    get_seat,
    get_seat_count,
    get_seat_indices,
    scatter,
    where,
)
from battle_pairs_env.compiler.types import Array, PerSeat
from battle_pairs_env.core.bits import counts_to_bytes, get_rank_count
from battle_pairs_env.core.dealing import count_pile_ranks, find_dead_ranks
from battle_pairs_env.core.legality import can_lay_down, may_wait, write_mask
from battle_pairs_env.core.scoring import find_winners, get_points, has_blitz
from battle_pairs_env.core.state import GameRecord, has_fouls
from battle_pairs_env.observations.layout import (
    FOUL_FIELDS,
    HIDDEN_FIELDS,
    OBSERVER_FIELDS,
    SEAT_FIELDS,
    Layout,
)

type WordPair = tuple[PerSeat, PerSeat]
_OWN_WORDS, _SEAT_WORDS, _FOUL_WORDS = (
    Layout(fields).size // 8 for fields in (OBSERVER_FIELDS, SEAT_FIELDS, FOUL_FIELDS)
)
_PILE_ORDER_SIZE = next(field.size for field in HIDDEN_FIELDS if field.name == "pile_order")
_HIDDEN_SIZE = Layout(HIDDEN_FIELDS).size

# The columns of a seat's row of results. WINNERS is the winner count, or 0 for a loser.
SCORE, WINNERS, BLITZ, BROKEN_RULES, ENDING, TICKS, DEAD_RANKS, FOULS_COMMITTED = range(8)
NUM_FOULS = len(FOULS)
FOULS_CAUGHT = FOULS_COMMITTED + NUM_FOULS
RESULT_SIZE = FOULS_CAUGHT + NUM_FOULS


@inline_jit
def _pack_block(counts: PerSeat, first: PerSeat, second: PerSeat, third: PerSeat) -> WordPair:
    """Pack 16 bytes into two words: one byte per rank, then three more fields."""
    low, high = counts_to_bytes(counts)
    return low, high | first << 40 | second << 48 | third << 56


@inline_jit
def write_observations(game: GameRecord, words: Array) -> None:
    """Write every seat's observation. `words` is uint8 [seats, observation_size], as int64."""
    seats = get_all_seats(game)
    num_players, seat_indices = get_seat_count(game), get_seat_indices(game)
    fouls_start = _OWN_WORDS + _SEAT_WORDS * num_players
    width = fouls_start + _FOUL_WORDS * has_fouls(game)
    hand = where(seats.face_down, 0, seats.hand)
    own_block = _pack_block(hand, 1 - may_wait(seats), can_lay_down(seats), game.stalled)
    laid = _pack_block(seats.laid, seats.pile_count, seats.hand_count, seats.earned)
    sets = _pack_block(seats.sets, seats.broken_rules, seats.last_size, seats.last_rank)
    scatter(words, width * seat_indices, own_block)
    for seat_offset in range(num_players):
        observer = (seat_indices + num_players - seat_offset) % num_players
        scatter(words, width * observer + _OWN_WORDS + _SEAT_WORDS * seat_offset, laid + sets)
    if has_fouls(game):
        scatter(words, width * seat_indices + fouls_start, _pack_foul_block(game))


@inline_jit
def _pack_foul_block(game: GameRecord) -> tuple[PerSeat, ...]:
    """Return the `FOUL_FIELDS` of every seat's observation, as three words."""
    seats = get_all_seats(game)
    num_players, seat_indices = get_seat_count(game), get_seat_indices(game)
    eyed_hand = foul_bytes = 0
    for seat_offset in range(num_players):
        seat_index = (seat_indices + seat_offset) % num_players
        if seat_offset:
            hand = gather(game.seats.hand, seat_index)
            eyed_hand = where(seats.eyeing == seat_offset, hand, eyed_hand)
        other_rank = gather(game.seats.last_other_rank, seat_index)
        foul_bytes |= (gather(game.seats.caught, seat_index) | other_rank << 32) << 8 * seat_offset
    low, high = _pack_block(eyed_hand, seats.eyeing, game.countdown, seats.face_down)
    return low, high, foul_bytes


@inline_jit
def write_masks(game: GameRecord, words: Array) -> None:
    """Write every seat's action mask. `words` is int8 [seats, actions], as int64."""
    for i in range(get_seat_count(game)):
        write_mask(game, i, words, i)


@inline_jit
def write_hidden_fields(game: GameRecord, out: Array) -> None:
    """Write the `HIDDEN_FIELDS` of each seat in turn, as bytes."""
    for i in range(get_seat_count(game)):
        seat = get_seat(game, i)
        offset, pile = i * _HIDDEN_SIZE, count_pile_ranks(game, seat)
        for rank in range(NUM_RANKS):
            out[offset + rank] = get_rank_count(seat.hand, rank)
            out[offset + NUM_RANKS + rank] = get_rank_count(pile, rank)
        offset += 2 * NUM_RANKS
        for depth in range(_PILE_ORDER_SIZE):
            out[offset + depth] = game.cards[seat.top + depth] + 1 if depth < seat.pile_count else 0
        offset += _PILE_ORDER_SIZE
        out[offset], out[offset + 1] = seat.face_down, seat.eyeing


@inline_jit
def write_results(game: GameRecord, out: Array) -> None:
    """Write a finished game's result to `out`, which is [seats, RESULT_SIZE]."""
    seats, offset = get_all_seats(game), RESULT_SIZE * get_seat_indices(game)
    won, winners = find_winners(game)
    points = get_points(seats)
    scatter(out, offset + SCORE, (points, won * winners, has_blitz(game), seats.broken_rules))
    scatter(out, offset + ENDING, (game.ending, game.ticks, find_dead_ranks(game)))
    for kind in range(NUM_FOULS if has_fouls(game) else 0):
        scatter(out, offset + FOULS_COMMITTED + kind, ((seats.fouls_committed >> 8 * kind) & 255,))
        scatter(out, offset + FOULS_CAUGHT + kind, ((seats.fouls_caught >> 8 * kind) & 255,))
