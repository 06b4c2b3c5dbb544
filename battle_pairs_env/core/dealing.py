"""Starting a game, and resampling the cards that one seat cannot see."""

from numba import int64

from battle_pairs_env.cards import NUM_RANKS
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import (
    extract_lane,
    get_all_seats,
    get_seat,
    get_seat_count,
    get_seat_indices,
    reduce_any,
    reduce_or,
    where,
)
from battle_pairs_env.compiler.types import PerSeat
from battle_pairs_env.core.bits import (
    ALL_RANK_FLAGS,
    count_next_cards,
    flag_ranks_at_least,
    flags_to_bit_set,
    get_rank_count,
)
from battle_pairs_env.core.legality import update_legal_actions
from battle_pairs_env.core.rng import (
    draw_fraction,
    draw_uniform_index,
    get_random_bits,
    shuffle_cards,
)
from battle_pairs_env.core.state import COUNTDOWN_TICKS, PLAYING, GameRecord, Seats, has_fouls

_MAX_RESAMPLE_ATTEMPTS = 10_000


@inline_jit
def deal_game(game: GameRecord) -> None:
    """Shuffle and start a game. Cards that do not divide evenly go to random seats."""
    num_players, deck_size = get_seat_count(game), int64(game.deck_size)
    shuffle_cards(game, game.cards, deck_size)
    extra_count = deck_size % num_players
    rotation = draw_uniform_index(draw_fraction(game), num_players)[0] if extra_count else 0
    has_extra_card = (get_seat_indices(game) + rotation) % num_players < extra_count
    get_all_seats(game).pile_count = deck_size // num_players + has_extra_card
    start_game(game)


@inline_jit
def start_game(game: GameRecord) -> None:
    """Start from the current order of `cards`. On entry, `pile_count` includes the hand."""
    seats, position = get_all_seats(game), 0
    for i in range(get_seat_count(game) - 1):
        position += where(get_seat_indices(game) > i, extract_lane(seats.pile_count, i), 0)
    seats.hand_count = game.rules.hand_size
    seats.pile_count -= game.rules.hand_size
    seats.top = _fill_hand(game, seats, position)
    seats.laid = seats.sets = seats.earned = seats.broken_rules = seats.potential = 0
    seats.last_size = seats.last_rank = seats.last_other_rank = 0
    seats.eyeing = seats.foul = seats.caught = seats.fouls_committed = seats.fouls_caught = 0
    seats.face_down = 1
    game.ticks, game.stalled, game.ending = 0, 0, PLAYING
    game.countdown = COUNTDOWN_TICKS if has_fouls(game) else 0
    update_legal_actions(game)


@inline_jit
def _fill_hand(game: GameRecord, seats: Seats, position: PerSeat) -> PerSeat:
    """Fill the hand from `cards[position:]`, and return the position after it."""
    seats.hand = _count_cards(game, position, seats.hand_count)
    return position + seats.hand_count


@inline_jit
def _count_cards(game: GameRecord, position: PerSeat, count: PerSeat) -> PerSeat:
    """Return the rank counts of `cards[position : position + count]`."""
    counts = 0
    while reduce_any(count):
        chunk = where(count < 4, count, 4)
        counts += count_next_cards(game.cards, position, chunk)
        position, count = position + chunk, count - chunk
    return counts


@inline_jit
def count_pile_ranks(game: GameRecord, seats: Seats) -> PerSeat:
    return _count_cards(game, seats.top, seats.pile_count)


@inline_jit
def find_dead_ranks(game: GameRecord) -> int:
    """Return one bit for each rank of which four seats hold one card each."""
    if get_seat_count(game) < 4:
        return 0
    seats = get_all_seats(game)
    holdings = seats.hand + count_pile_ranks(game, seats)
    missing_ranks = ALL_RANK_FLAGS ^ flag_ranks_at_least(holdings, 1)
    return flags_to_bit_set(ALL_RANK_FLAGS ^ extract_lane(reduce_or(missing_ranks), 0))


@inline_jit
def sees_hand(game: GameRecord, observer: int, i: int) -> bool:
    seat = get_seat(game, observer)
    if i == observer:
        return not seat.face_down
    return i == (observer + seat.eyeing) % get_seat_count(game)


@inline_jit
def resample_game(game: GameRecord, observer: int, key: int) -> None:
    """Resample all that `observer` cannot see. The result depends only on its view and `key`."""
    game.rng_state = get_random_bits(key, 0)
    unseen = game.deck
    for i in range(get_seat_count(game)):
        seat = get_seat(game, i)
        unseen -= seat.laid + seat.hand * sees_hand(game, observer, i)
        if i != observer:
            _clear_uncaught_fouls(game, seat)
    num_unseen = _write_cards(game, 0, unseen)
    _write_cards(game, num_unseen, game.deck - unseen)  # the next deal shuffles a whole deck
    for _ in range(_MAX_RESAMPLE_ATTEMPTS):
        shuffle_cards(game, game.cards, num_unseen)
        position = 0
        for i in range(get_seat_count(game)):
            seat = get_seat(game, i)
            if not sees_hand(game, observer, i):
                position = _fill_hand(game, seat, position)
            seat.top, position = position, position + seat.pile_count
        # Reject a deal in which nobody can play: the real game would have ended blocked,
        # unless that has not been checked yet.
        end_not_checked = game.ticks <= (COUNTDOWN_TICKS if has_fouls(game) else 0)
        if update_legal_actions(game) or end_not_checked:
            break


@inline_jit
def _write_cards(game: GameRecord, position: int, counts: int) -> int:
    """Write rank counts to `cards[position:]` as single cards, and return the end position."""
    for rank in range(NUM_RANKS):
        for _ in range(get_rank_count(counts, rank)):
            game.cards[position] = rank
            position += 1
    return position


@inline_jit
def _clear_uncaught_fouls(game: GameRecord, seat: Seats) -> None:
    """Clear the fouls that are hidden from the other seats."""
    seat.face_down = game.countdown > 0 and seat.earned == 0
    seat.eyeing, seat.foul, seat.fouls_committed = 0, seat.caught, seat.fouls_caught
