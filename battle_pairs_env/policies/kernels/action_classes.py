"""The class of every action, found without a mask, for the rank network as a torch module."""

import numpy as np
from numba import int64

from battle_pairs_env.actions import (
    DOUBLE_UP,
    HIGH_RANK,
    LOW_RANK,
    NUM_ACTIONS_WITH_FOULS,
    NUM_ORDINARY_ACTIONS,
    SINGLE,
    WAIT,
)
from battle_pairs_env.cards import NUM_RANKS
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import find_lowest_bit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.policies.kernels.rank_features import get_action_class
from battle_pairs_env.policies.kernels.reading import HAND_OFFSET, count_table_cards

#: The offset of an action for which the seat lacks the cards. Its probability is exactly 0.
_IMPOSSIBLE_OFFSET = -1e4
_NEGATIVE_LOGS = -np.log(np.arange(1, NUM_ACTIONS_WITH_FOULS, dtype=np.float32))


@inline_jit
def classify_actions_row(
    row: int, observations: Array, num_players: int, classes: Array, offsets: Array
) -> None:
    """Write each action's class into zeroed `classes`, and what to add to that class's logit.

    The actions of a class share its probability. They are all legal or all masked, so their count
    holds under any mask.
    """
    observation, row_classes, possible_lay_downs = observations[row], classes[row], 0
    for rank in range(NUM_RANKS):
        held = observation[HAND_OFFSET + rank]
        has_set = count_table_cards(observation, num_players, rank) > 0
        sizes = ((held >= 1) & has_set) | (held >= 2) << NUM_RANKS | (held >= 3) << 2 * NUM_RANKS
        possible_lay_downs |= sizes << SINGLE + rank
    for action in range(len(row_classes)):
        offsets[row, action] = _IMPOSSIBLE_OFFSET
    remaining = possible_lay_downs
    while remaining:
        action, remaining = find_lowest_bit(remaining), remaining & remaining - 1
        row_classes[action] = get_action_class(observation, num_players, action)
    for action in range(NUM_ORDINARY_ACTIONS, len(row_classes)):
        low, high = int64(LOW_RANK[action]), int64(HIGH_RANK[action])
        held = min(observation[HAND_OFFSET + low], observation[HAND_OFFSET + high])
        if action < DOUBLE_UP or held >= (4 if low == high else 2):
            row_classes[action] = get_action_class(observation, num_players, action)
    offsets[row, WAIT], remaining = 0, possible_lay_downs
    while remaining:
        action, remaining = find_lowest_bit(remaining), remaining & remaining - 1
        offsets[row, action] = _compute_offset(row_classes, action)
    for action in range(NUM_ORDINARY_ACTIONS, len(row_classes)):
        if row_classes[action]:  # only waiting has class 0
            offsets[row, action] = _compute_offset(row_classes, action)


@inline_jit
def _compute_offset(row_classes: Array, action: int) -> float:
    count = 0
    for other in range(len(row_classes)):
        count += row_classes[other] == row_classes[action]
    return _NEGATIVE_LOGS[count - 1]
