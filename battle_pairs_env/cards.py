"""Ranks, point values, and parsing and formatting card strings."""

import re
from collections.abc import Iterable

RANKS = "23456789TJQKA"
NUM_RANKS = len(RANKS)
COPIES_PER_RANK = 4
DECK_SIZE = COPIES_PER_RANK * NUM_RANKS
RANK_VALUES = (5,) * 8 + (10,) * 4 + (15,)
FOUR_OF_A_KIND_BONUS = 5
BLITZ_BONUS = 10
PENALTY = 10

MAX_TEXT_LENGTH = 1000
_SEPARATORS = re.compile(r"[\s,;\ufeff]+")


def parse_cards(text: object, label: str) -> list[int]:
    """Parse `text`, such as "99k" or "10, 10, A", to rank indices. `label` names it in errors."""
    if not isinstance(text, str):
        raise ValueError(f"{label} must be a string of cards such as '99KA', not {text!r:.80}")
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"{label} has {len(text)} characters; the limit is {MAX_TEXT_LENGTH}")
    symbols = _SEPARATORS.sub("", text.upper().replace("10", "T"))
    for symbol in symbols:
        if symbol not in RANKS:
            raise ValueError(
                f"{label} holds {symbol!r}, which is not a rank: use 2-9, T or 10, J, Q, K, A"
            )
    return [RANKS.index(symbol) for symbol in symbols]


def format_ranks(ranks: Iterable[int]) -> str:
    return "".join(RANKS[rank] for rank in ranks)


def format_rank_counts(counts: Iterable[int]) -> str:
    """Format per-rank card counts as a card string, lowest rank first."""
    return "".join(symbol * int(count) for symbol, count in zip(RANKS, counts, strict=True))
