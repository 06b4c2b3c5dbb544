"""Points, winners and outcomes."""

from typing import Any

from battle_pairs_env.cards import COPIES_PER_RANK, FOUR_OF_A_KIND_BONUS, PENALTY, RANK_VALUES
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import (
    get_all_seats,
    get_seat_count,
    reduce_max,
    reduce_sum,
    where,
)
from battle_pairs_env.compiler.types import PerSeat
from battle_pairs_env.core.bits import get_rank_count, make_rank_counts
from battle_pairs_env.core.state import BLOCKED, GameRecord, Seats, has_gone_out
from battle_pairs_env.rules import GOALS, SCORINGS

_PER_RANK = SCORINGS.index("per_rank")
_TOGETHER = GOALS.index("together")
_CANNOT_WIN = -(1 << 15)  # below any score
#: Each rank's point value, as rank counts.
_VALUES = sum(make_rank_counts(rank, value) for rank, value in enumerate(RANK_VALUES))


@inline_jit
def scores_per_rank(game: GameRecord) -> bool:
    return game.rules.scoring == _PER_RANK


@inline_jit
def compute_lay_down_points(game: GameRecord, rank: PerSeat, size: PerSeat) -> PerSeat:
    """Return the points that laying `size` cards of `rank` would score now."""
    seats = get_all_seats(game)
    before = get_rank_count(seats.laid, rank)
    scored_ranks = where(scores_per_rank(game), seats.laid, seats.sets)
    value = where(get_rank_count(scored_ranks, rank), 0, get_rank_count(_VALUES, rank))
    return where(size, value + where(before + size == COPIES_PER_RANK, FOUR_OF_A_KIND_BONUS, 0), 0)


@inline_jit
def has_blitz(game: GameRecord) -> PerSeat:
    """Whether a seat has emptied hand and pile while no other has laid a card."""
    seats = get_all_seats(game)
    return has_gone_out(seats) & (reduce_sum(seats.laid != 0) == 1)


@inline_jit
def get_points(seats: Seats) -> PerSeat:
    return seats.earned - PENALTY * seats.broken_rules


@inline_jit
def is_cooperative(game: GameRecord) -> bool:
    return game.rules.goal == _TOGETHER


@inline_jit
def find_winners(game: GameRecord) -> tuple[PerSeat, PerSeat]:
    """Return whether each seat has won, and the number of winners that split the win.

    Most points win: among the seats that went out, or else among all. Together, every seat has the
    whole win unless the game is blocked.
    """
    seats, together = get_all_seats(game), is_cooperative(game)
    score = where((game.ending == BLOCKED) | has_gone_out(seats), get_points(seats), _CANNOT_WIN)
    won = where(together, game.ending != BLOCKED, score == reduce_max(score))
    return won, where(together, 1, reduce_sum(won))


@inline_jit
def compute_seat_outcome(won: Any, winners: Any, num_sides: float) -> Any:
    """Return the outcome for a win share of `won / winners`. Python may call this too."""
    return (num_sides * won - winners) / (winners * (num_sides - 1))


@inline_jit
def compute_outcome(game: GameRecord) -> PerSeat:
    """Return each seat's outcome of a finished game: 1 for a sole winner."""
    won, winners = find_winners(game)
    num_sides = 2.0 if is_cooperative(game) else float(get_seat_count(game))
    return compute_seat_outcome(won, winners, num_sides)
