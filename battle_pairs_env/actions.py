"""Action ids, their lookup tables and their descriptions."""

from itertools import combinations_with_replacement

import numpy as np

from battle_pairs_env._util.checks import check_int
from battle_pairs_env.cards import NUM_RANKS, RANKS

WAIT = 0
SINGLE = 1  # plus the rank, as for PAIR and TRIPLET
PAIR = SINGLE + NUM_RANKS
TRIPLET = PAIR + NUM_RANKS
NUM_ORDINARY_ACTIONS = TRIPLET + NUM_RANKS

PICK_UP_EARLY = NUM_ORDINARY_ACTIONS
DRAW_EXTRA = PICK_UP_EARLY + 1
EYE = DRAW_EXTRA + 1  # plus 0, 1 or 2 for the seat at offset 1, 2 or 3
DOUBLE_UP = EYE + 3  # plus the index of the two ranks in DOUBLES
DOUBLES = tuple(combinations_with_replacement(range(NUM_RANKS), 2))
NUM_ACTIONS_WITH_FOULS = DOUBLE_UP + len(DOUBLES)

FOULS = ("ere_cards", "quick_handing", "maxed_out", "eyeing_cards", "doubling_up")
NO_FOUL, ERE_CARDS, QUICK_HANDING, MAXED_OUT, EYEING_CARDS, DOUBLING_UP = range(1 + len(FOULS))

#: Indexed by [in the countdown, action]: the foul that a legal action commits, or NO_FOUL.
FOUL_BY_ACTION = np.full((2, NUM_ACTIONS_WITH_FOULS), NO_FOUL, np.uint8)
FOUL_BY_ACTION[1, SINGLE:NUM_ORDINARY_ACTIONS] = QUICK_HANDING
FOUL_BY_ACTION[:, PICK_UP_EARLY], FOUL_BY_ACTION[:, DRAW_EXTRA] = ERE_CARDS, MAXED_OUT
FOUL_BY_ACTION[:, EYE:DOUBLE_UP], FOUL_BY_ACTION[:, DOUBLE_UP:] = EYEING_CARDS, DOUBLING_UP

#: The rank indices of the cards that each action lays.
CARDS_LAID: tuple[tuple[int, ...], ...] = (
    (),
    *((rank,) * size for size in (1, 2, 3) for rank in range(NUM_RANKS)),
    *((),) * (DOUBLE_UP - NUM_ORDINARY_ACTIONS),
    *((low, low, high, high) for low, high in DOUBLES),
)
#: The lowest and the highest rank that each action lays, or 0. Only a doubling up has two.
LOW_RANK, HIGH_RANK = (
    np.array([reduce(cards, default=0) for cards in CARDS_LAID], np.uint8) for reduce in (min, max)
)

_DESCRIPTIONS = (
    "wait",
    *(f"{kind} {rank}" for kind in ("single", "pair of", "triplet of") for rank in RANKS),
    "pick up the hand early",
    "draw an extra card",
    *(f"eye the hand {offset} on" for offset in ("1 place", "2 places", "3 places")),
    *(f"double up {RANKS[low] * 2} and {RANKS[high] * 2}" for low, high in DOUBLES),
)


def describe_action(action: int) -> str:
    """Return the description of an action id, such as "pair of 9"."""
    return _DESCRIPTIONS[check_int("action", action, 0, NUM_ACTIONS_WITH_FOULS - 1)]


def make_masked_action_error(seat: str, action: int) -> ValueError:
    """Build the error for `illegal_action="raise"`. It omits the reason, which could leak cards."""
    return ValueError(f"the mask forbids action {action} ({describe_action(action)}) for {seat}")
