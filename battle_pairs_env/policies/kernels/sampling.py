"""Drawing actions by their weights, and finding the seats that have only one legal action."""

import math

from battle_pairs_env.compiler.decorators import inline_jit, kernel
from battle_pairs_env.compiler.lanes import find_lowest_bit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.rng import fraction_to_float, get_fraction_at

#: Written instead of an action when the seat has more than one legal action.
HAS_CHOICE = -1
_LOWEST_BIT_OF_EACH_BYTE = 0x0101010101010101


@inline_jit
def sample_weighted_index(weights: Array, fraction: int) -> int:
    """An index drawn in proportion to its weight, and never one of weight 0."""
    total = 0.0
    for weight in weights:
        total += weight
    target, running, index = fraction_to_float(fraction) * total, 0.0, 0
    for offset in range(len(weights) - 1):
        running += weights[offset]
        index += running <= target
    return index


@inline_jit
def sample_weighted_row(row: int, weights: Array, key: int, choices: Array) -> None:
    """Sample `choices[row]` from unnormalised `weights` [rows, actions]."""
    choices[row] = sample_weighted_index(weights[row], get_fraction_at(key, row))


@inline_jit
def find_forced_action_row(row: int, mask_words: Array, actions: Array) -> None:
    """Write the one legal action, or HAS_CHOICE."""
    total = position = 0
    for offset in range(mask_words.shape[1]):
        word = mask_words[row, offset]
        total += word
        if word:
            position = 8 * offset + find_lowest_bit(word) // 8
    # A word is eight mask bytes of 0 or 1, so the bytes of `total` are counts that add up to the
    # number of legal actions. That number is 1 if `total` has a single set bit (x & -x keeps only
    # the lowest), and that bit is the lowest of its byte, which rules out a count of 2, 4, 8 or 16.
    is_one = total == total & -total and total & _LOWEST_BIT_OF_EACH_BYTE
    actions[row] = position if is_one else HAS_CHOICE


@kernel
def find_choice_rows(
    mask_words: Array, seating: Array, agent: int, actions: Array, rows: Array
) -> int:
    """Run `find_forced_action_row` on an agent's seats. List and count those with a choice."""
    count = 0
    for row in range(len(seating)):
        if seating[row] == agent:
            find_forced_action_row(row, mask_words, actions)
            rows[count] = row
            count += actions[row] == HAS_CHOICE
    return count


@inline_jit
def normalize_row(row: int, weights: Array) -> None:
    """Make probabilities sum to exactly 1. If they are not probabilities, make the first NaN."""
    row_weights, total, is_negative = weights[row], 0.0, False
    for offset in range(len(row_weights)):
        total += row_weights[offset]
        is_negative |= row_weights[offset] < 0
    scale = 1 / total if abs(total - 1) < 1e-3 and not is_negative else math.nan
    for offset in range(len(row_weights)):
        row_weights[offset] *= scale
