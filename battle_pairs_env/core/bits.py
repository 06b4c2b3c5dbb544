"""Hands and other collections of cards, packed into one 64-bit integer.

*Rank counts* hold a number from 0 to 4 for every rank, in four bits each, so adding two of them
adds rank by rank. Ranks 0 to 7 take the low nibble of each byte and ranks 8 to 12 the high one,
so two masks turn the counts into one byte per rank. *Rank flags* are counts of 0 or 1.
"""

import numpy as np

from battle_pairs_env.cards import NUM_RANKS
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import (
    find_lowest_bit,
    gather_four,
    reduce_any,
    wrapping_product,
)
from battle_pairs_env.compiler.types import Array, PerSeat

_FOUR_ONES = 0x01010101
_LOW_NIBBLES = 0x0F0F0F0F0F0F0F0F
_BYTES_TO_BITS = 0x0102040810204080
_UNUSED_OFFSET = 60  # four bits that no rank uses
_BITS_PER_ROUND = 5  # one branch-free round is enough for nearly every `find_nth_set_bit` call


@inline_jit
def get_rank_offset(rank: PerSeat, ones: int = 1) -> PerSeat:
    """Return the bit offset of a rank's count. `ones=_FOUR_ONES` converts one rank per byte."""
    return (rank & (7 * ones)) << 3 | (rank & (8 * ones)) >> 1


RANK_OFFSETS = np.array([get_rank_offset(rank) for rank in range(NUM_RANKS)])
ALL_RANK_FLAGS = int((1 << RANK_OFFSETS).sum())


@inline_jit
def make_rank_counts(rank: PerSeat, count: PerSeat) -> PerSeat:
    """Return rank counts that hold `count` cards of one rank."""
    return count << get_rank_offset(rank)


@inline_jit
def count_next_cards(cards: Array, start: PerSeat, count: PerSeat) -> PerSeat:
    """Return the rank counts of `cards[start : start + count]`. Branch-free; `count` <= 4."""
    offsets = get_rank_offset(gather_four(cards, start), _FOUR_ONES)
    offsets |= (_UNUSED_OFFSET * _FOUR_ONES) << (8 * count)  # cards past `count` are dropped
    counts = 0
    for depth in range(4):
        counts += 1 << ((offsets >> (8 * depth)) & 63)
    return counts & ((1 << _UNUSED_OFFSET) - 1)


@inline_jit
def get_rank_count(counts: PerSeat, rank: PerSeat) -> PerSeat:
    return (counts >> get_rank_offset(rank)) & 15


@inline_jit
def flag_ranks_at_least(counts: PerSeat, min_count: int) -> PerSeat:
    """Return rank flags for the ranks with `min_count` cards or more."""
    # Adding 8 - min_count sets the top bit of a count if and only if count >= min_count.
    return ((counts + (8 - min_count) * ALL_RANK_FLAGS) >> 3) & ALL_RANK_FLAGS


@inline_jit
def counts_to_bytes(counts: PerSeat) -> tuple[PerSeat, PerSeat]:
    """Return two words with one byte per rank. The last three bytes of the second are zero."""
    return counts & _LOW_NIBBLES, (counts >> 4) & _LOW_NIBBLES


@inline_jit
def sum_bytes(word: PerSeat) -> PerSeat:
    """Return the sum of a word's eight bytes, which must be below 256."""
    for shift in (32, 16, 8):
        word += word >> shift
    return word & 255


@inline_jit
def bytes_to_bits(word: PerSeat) -> PerSeat:
    """Pack eight bytes of 0 or 1 into eight bits."""
    # The product adds shifted copies of the word, which put byte k's bit at position 56 + k.
    return (wrapping_product(word, _BYTES_TO_BITS) >> 56) & 255


@inline_jit
def flags_to_bit_set(flags: PerSeat) -> PerSeat:
    """Pack rank flags into 13 adjacent bits, lowest rank first."""
    low, high = counts_to_bytes(flags)
    return bytes_to_bits(low) | bytes_to_bits(high) << 8


@inline_jit
def find_nth_set_bit(bits: PerSeat, index: PerSeat) -> PerSeat:
    """Return the position of set bit number `index`, counting from 0."""
    while True:
        for skipped in range(_BITS_PER_ROUND):
            bits &= bits - (skipped < index)  # clears the lowest set bit, `index` times
        index -= _BITS_PER_ROUND
        if not reduce_any(index > 0):
            return find_lowest_bit(bits)
