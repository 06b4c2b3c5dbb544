"""From a network's logits to an action.

A network outputs one logit for each *action class*, and every action has one class. For the "mlp"
network the two are the same; for "ranks", equivalent actions share a class. Only about three of
some fifty classes are legal at a time, so each row lists those, and the softmax covers them alone.

    logits          [rows, output_size]
    classes         [rows, actions]  each row's legal classes, in its first `class_counts[row]`
    class_slots     [rows, actions]  1 + the index of an action's class in that list; 0 if illegal
    probabilities   [rows, actions]  scratch space for the softmax, in the order of that list
"""

import math

from numba import int64

from battle_pairs_env.actions import NUM_ORDINARY_ACTIONS
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import find_lowest_bit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.rng import draw_uniform_index, get_fraction_at
from battle_pairs_env.policies.kernels.rank_features import get_action_class
from battle_pairs_env.policies.kernels.reading import pack_mask_bits
from battle_pairs_env.policies.kernels.sampling import sample_weighted_index


@inline_jit
def list_legal_classes_row(
    row: int,
    observations: Array,
    mask_words: Array,
    num_players: int,
    by_rank: bool,
    classes: Array,
    class_counts: Array,
    class_slots: Array,
) -> None:
    """Fill `classes`, `class_counts` and the zeroed `class_slots` for one row.

    Without `by_rank`, every action is a class of its own.
    """
    row_classes, size = classes[row], 0
    for first in range(0, len(row_classes), NUM_ORDINARY_ACTIONS):
        legal = pack_mask_bits(mask_words[row], first)
        while legal:
            action = first + find_lowest_bit(legal)
            legal &= legal - 1
            action_class = (
                get_action_class(observations[row], num_players, action) if by_rank else action
            )
            index = 0
            while index < size and row_classes[index] != action_class:
                index += 1
            row_classes[index], class_slots[row, action] = action_class, index + 1
            size += index == size
    class_counts[row] = size


@inline_jit
def _write_softmax(logits: Array, row_classes: Array, probabilities: Array) -> None:
    max_logit = logits[row_classes[0]]
    for action_class in row_classes:
        max_logit = max(max_logit, logits[action_class])
    total = 0.0
    for index in range(len(row_classes)):
        probabilities[index] = math.exp(logits[row_classes[index]] - max_logit)
        total += probabilities[index]
    for index in range(len(row_classes)):
        probabilities[index] /= total


@inline_jit
def _count_actions(class_slots: Array, index: int) -> int:
    """How many actions share the legal class at `index`."""
    count = 0
    for action in range(len(class_slots)):
        count += class_slots[action] == index + 1
    return count


@inline_jit
def sample_action_row(
    row: int,
    logits: Array,
    classes: Array,
    class_counts: Array,
    class_slots: Array,
    key: Array,
    probabilities: Array,
    actions: Array,
    action_probabilities: Array,
) -> None:
    """Sample a legal class, and then one of its actions, uniformly. `key` has one element."""
    size = int64(class_counts[row])
    _write_softmax(logits[row], classes[row, :size], probabilities[row])
    index = sample_weighted_index(probabilities[row, :size], get_fraction_at(key[0], 2 * row))
    action_count = _count_actions(class_slots[row], index)
    skip, _ = draw_uniform_index(get_fraction_at(key[0], 2 * row + 1), action_count)
    action = 0  # the loop passes `skip` of the class's actions and stops at the next
    for earlier in range(class_slots.shape[1] - 1):
        skip -= class_slots[row, earlier] == index + 1
        action += skip >= 0
    actions[row], action_probabilities[row] = action, probabilities[row, index] / action_count


@inline_jit
def write_probabilities_row(
    row: int,
    logits: Array,
    classes: Array,
    class_counts: Array,
    class_slots: Array,
    probabilities: Array,
    out: Array,
) -> None:
    """Fill zeroed `out` with each action's probability under `sample_action_row`."""
    _write_softmax(logits[row], classes[row, : int64(class_counts[row])], probabilities[row])
    for action in range(class_slots.shape[1]):
        index = int64(class_slots[row, action]) - 1
        if index >= 0:
            out[row, action] = probabilities[row, index] / _count_actions(class_slots[row], index)
