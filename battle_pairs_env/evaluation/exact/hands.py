"""Lookup tables that index every hand that can be drawn from a subset of a small deck.

A multiset of cards is a *code*: a base-5 number with one digit per rank, so multisets add and
subtract as integers. A *slot* indexes one combination of available `cards` and a `hand` from them.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from battle_pairs_env.cards import COPIES_PER_RANK
from battle_pairs_env.compiler.decorators import inline_jit, view_jit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.bits import make_rank_counts
from battle_pairs_env.rules import Rules

type HandPair = tuple[int, int]  # the responder's code and the agent's
BASE = COPIES_PER_RANK + 1
_BINOMIALS = np.array([[comb(n, k) for k in range(21)] for n in range(21)])
#: `probability` is that of drawing the hand, among those of its size.
_SLOT = np.dtype([("hand", "i8"), ("probability", "f8")])


class HandTables(NamedTuple):
    #: Sorted by available cards, then by hand size. Slot 0 is a sentinel with probability 0.
    slots: Array
    #: [cards, hand]: the slot, or 0 if `hand` is not a subset of `cards`.
    slot_indices: Array
    #: [cards, size]: the first slot of that size. The last column ends the largest size.
    first_slot: Array
    #: [slot, size]: the number of second hands of that size, summed over all earlier slots.
    pair_offsets: Array
    #: [code]: the same cards as the engine's rank counts.
    rank_counts: Array
    #: The maximum number of hands of one size, and of hand pairs of two sizes.
    max_hands: int
    max_pairs: int


def build_hand_tables(rules: Rules) -> HandTables:
    """Return the tables for hands of up to `rules.hand_size` cards."""
    ranks, size_count = sorted(set(rules.deck)), rules.hand_size + 1
    digits = np.indices((BASE,) * len(ranks)).reshape(len(ranks), -1)[::-1].T
    code_sizes = digits.sum(1)
    cards = hand = np.zeros(1, np.int64)
    combinations, (available, drawn) = np.ones(1), np.tril_indices(BASE)
    for _ in ranks:
        cards = np.add.outer(BASE * cards, available).ravel()
        hand = np.add.outer(BASE * hand, drawn).ravel()
        combinations = np.multiply.outer(combinations, _BINOMIALS[available, drawn]).ravel()
    group_keys = cards * size_count + code_sizes[hand]
    valid_indices = np.flatnonzero(code_sizes[hand] < size_count)
    order = valid_indices[np.argsort(group_keys[valid_indices], kind="stable")]
    cards, hand = cards[order], hand[order]

    slots = np.zeros(1 + len(order), _SLOT)
    slots["hand"][1:] = hand
    slots["probability"][1:] = combinations[order] / _BINOMIALS[code_sizes[cards], code_sizes[hand]]
    slot_indices = np.zeros((len(digits), len(digits)), np.int32)
    slot_indices[cards, hand] = np.arange(1, len(slots))
    all_group_keys = np.add.outer(np.arange(len(digits)) * size_count, np.arange(size_count + 1))
    first_slot = 1 + np.searchsorted(group_keys[order], all_group_keys).astype(np.int32)
    pair_offsets = np.zeros((len(slots) + 1, size_count), np.int32)
    np.diff(first_slot)[cards - hand].cumsum(0, out=pair_offsets[2:])
    max_pairs = np.diff(pair_offsets[first_slot[-1]], axis=0).max()
    rank_counts = digits @ [make_rank_counts(rank, 1) for rank in ranks]
    tables = slots, slot_indices, first_slot, pair_offsets, rank_counts
    return HandTables(*tables, int(np.diff(first_slot).max()), int(max_pairs))


@view_jit
def get_hand_slots(tables: HandTables, cards: int, size: int) -> Array:
    """Return the slots of all hands of `size` cards that can be drawn from `cards`."""
    return tables.slots[tables.first_slot[cards, size] : tables.first_slot[cards, size + 1]]


@inline_jit
def get_pair_index(tables: HandTables, cards: int, pair: HandPair, second_size: int) -> int:
    """Index a pair of hands. Pairs with the same `cards` and hand sizes are consecutive."""
    undrawn = cards - pair[0]
    offset = tables.slot_indices[undrawn, pair[1]] - tables.first_slot[undrawn, second_size]
    return tables.pair_offsets[tables.slot_indices[cards, pair[0]], second_size] + offset


def get_slot_range(tables: HandTables, cards: Array, sizes: Array) -> Array:
    """Return [2, rows]: the half-open range of the slots of each size."""
    return tables.first_slot[cards, np.stack([sizes, sizes + 1])]


def get_pair_range(tables: HandTables, cards: Array, sizes: Array) -> Array:
    """Return [2, rows]: the half-open range of `get_pair_index` for each pair of sizes."""
    return tables.pair_offsets[get_slot_range(tables, cards, sizes[:, 0]), sizes[:, 1]]


def expand_ranges(starts: Array, ends: Array) -> tuple[Array, Array]:
    """Concatenate half-open ranges. Return the index of each element's range, and the element."""
    counts = ends - starts
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) + (ends - counts.cumsum())[indices]


def list_hand_slots(tables: HandTables, cards: Array, sizes: Array) -> tuple[Array, Array]:
    """`get_hand_slots` for arrays. Return an index into `cards`, and a slot, for each hand."""
    return expand_ranges(*get_slot_range(tables, cards, sizes))
