"""Rewards, and the shaping potential. docs/shaping.md explains and measures the potential."""

from typing import Any

import numpy as np

from battle_pairs_env.cards import COPIES_PER_RANK, RANK_VALUES
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import (
    count_bits,
    get_all_seats,
    get_seat_count,
    reduce_max,
    reduce_sum,
    store_floats,
)
from battle_pairs_env.compiler.types import Array, PerSeat
from battle_pairs_env.core.bits import (
    ALL_RANK_FLAGS,
    counts_to_bytes,
    flag_ranks_at_least,
    make_rank_counts,
    sum_bytes,
)
from battle_pairs_env.core.scoring import (
    compute_outcome,
    get_points,
    is_cooperative,
    scores_per_rank,
)
from battle_pairs_env.core.state import PLAYING, GameRecord

#: The projected points that a seat loses for each card that it lays, and for each of its sets.
CARD_COST, SET_COST = 10, 20

#: A reward is `weight * (gamma * potential - previous potential)`. With `pays_outcome`, the
#: potential is `compute_potential`, and the final reward is `outcome - weight * previous
#: potential`. Otherwise it is the seat's points or, in `together`, the sum of all seats' points.
#: The floats hold float32 values, so that their products are exact, and the same on a GPU.
REWARD_CONFIG = np.dtype([("weight", "f8"), ("gamma", "f8"), ("pays_outcome", "i8")], align=True)

_POINT_UNIT = int(np.gcd.reduce(RANK_VALUES))
_RANK_UNITS = [value // _POINT_UNIT for value in RANK_VALUES]
#: Masks of the ranks whose value, in `_POINT_UNIT`s, has bit 0 or bit 1 set.
_VALUE_BIT_0, _VALUE_BIT_1 = (
    sum(make_rank_counts(rank, 15) for rank, units in enumerate(_RANK_UNITS) if units & bit)
    for bit in (1, 2)
)
_ALL_CARDS = COPIES_PER_RANK * ALL_RANK_FLAGS


@inline_jit
def _compute_table_cost(game: GameRecord) -> PerSeat:
    """Return the projected points that each seat has lost by the cards in front of it.

    A seat may expect to lay off every unlaid card of a rival's set. Only leads matter, so each seat
    is charged for the cards that it cannot score instead. `lay_off_on_own` changes nothing here,
    because a single on a seat's own set joins that set and does not score.
    """
    seats = get_all_seats(game)
    unlaid = _ALL_CARDS - reduce_sum(seats.laid)
    if scores_per_rank(game):
        forfeited = flag_ranks_at_least(unlaid, 1) & flag_ranks_at_least(seats.laid, 1)
    else:
        forfeited = unlaid & (3 * seats.sets)  # a set leaves at most 2 cards unlaid
    # A rank costs at most 14 units (a pair of aces), so all ranks fit one word of rank counts.
    units = (forfeited & _VALUE_BIT_0) + 2 * (forfeited & _VALUE_BIT_1)
    units += CARD_COST // _POINT_UNIT * seats.laid + SET_COST // _POINT_UNIT * seats.sets
    low, high = counts_to_bytes(units)
    return _POINT_UNIT * sum_bytes(low + high)


@inline_jit
def compute_potential(game: GameRecord) -> PerSeat:
    """Return each seat's unweighted shaping potential. It reads only public fields.

    It is the sum of the seat's leads in projected points over each other seat. In `together`,
    points are irrelevant, so it is the set cost of the seat with the fewest sets.
    """
    seats = get_all_seats(game)
    if is_cooperative(game):
        return reduce_max(-SET_COST * count_bits(seats.sets))
    projected = get_points(seats) - _compute_table_cost(game)
    return get_seat_count(game) * projected - reduce_sum(projected)


@inline_jit
def write_rewards(game: GameRecord, reward_config: Any, rewards: Array) -> None:
    """Write each seat's reward for the tick just played."""
    seats = get_all_seats(game)
    previous = current = seats.potential
    if not reward_config.pays_outcome:
        current = reduce_sum(get_points(seats)) if is_cooperative(game) else get_points(seats)
    elif reward_config.weight != 0:
        current = compute_potential(game)
    seats.potential = current
    if game.ending != PLAYING and reward_config.pays_outcome:
        reward = compute_outcome(game) - reward_config.weight * previous
    elif reward_config.gamma == 1:  # the default, which saves a conversion to float
        reward = reward_config.weight * (current - previous)
    else:
        reward = reward_config.weight * (reward_config.gamma * current - previous)
    store_floats(rewards, reward)
