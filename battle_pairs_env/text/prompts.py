"""The rules and one seat's observation, as text for a language model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Masks, Observations
from battle_pairs_env.actions import describe_action
from battle_pairs_env.cards import (
    BLITZ_BONUS,
    COPIES_PER_RANK,
    FOUR_OF_A_KIND_BONUS,
    PENALTY,
    RANK_VALUES,
    RANKS,
)
from battle_pairs_env.observations.decoding import SeatState, read_observation
from battle_pairs_env.observations.validation import to_action_masks
from battle_pairs_env.rules import Rules, require_rules

#: Incremented whenever the wording of a prompt changes, because a model's results depend on it.
PROMPT_VERSION = 1
#: Appended to a prompt after an unreadable reply.
RETRY_NOTICE = "\nYour last reply did not name exactly one action. Copy one of the legal actions."

_RULES = """\
You are playing Battle Pairs, a card game for {rules.num_players} players.
The deck has {copies} cards of each rank. The ranks and their points: {values}.
The whole deck is dealt. Each player holds {rules.hand_size} cards, hidden from the others, and \
the rest are in face-down piles, one for each player.
There are no turns. On each tick all players act at once, and each waits or lays cards on the table:
- a pair or a triplet of one rank, which is a set; or
- a single card that matches a set of {set_owner}.
After you lay cards, your hand refills from your pile. After a tick on which no card was laid, you \
may not wait if you can lay cards.
{scoring} Cards added to your own set score nothing, but all four of a rank in front of you score \
{four_bonus} more. Laying all your cards before anyone else lays one scores {blitz_bonus} more. \
An illegal action costs {penalty} points.
{goal}"""
_SCORING = {
    "per_lay_down": "A set, or a single on another player's set, scores its rank's points once.",
    "per_rank": "The first cards that you lay of a rank score its points once; later ones do not.",
}
_GOALS = {
    "win": "The first player to lay all their cards, hand and pile, wins. If several do so on the "
    "same tick, the one of them with most points wins. If nobody can lay a card, the player with "
    "most points wins. Equal points share the win.",
    "together": "You all win as soon as any player has laid all their cards, hand and pile. You "
    "all lose if nobody can lay a card before that. Points do not affect the result.",
}
_FOULS = """\
The game opens with three countdown ticks, on which hands lie face down and you may always wait. \
You may commit fouls. In the countdown you may pick up the hand early, and then lay cards early. \
After it, whenever you may wait, you may instead draw an extra card, eye another hand to see it on \
the next tick, or double up by laying two pairs at once. Each foul is caught with probability \
{rules.catch_probability:g}; it then has no effect, costs {penalty} points and is known to all."""


def format_rules(rules: Rules) -> str:
    """Return the rules of the game under these settings, addressed to one seat."""
    ranks = require_rules(rules).ranks
    values = [f"{rank} scores {RANK_VALUES[RANKS.index(rank)]}" for rank in ranks]
    paragraphs = [_RULES, _FOULS] if rules.fouls else [_RULES]
    if rules.num_players > 2 or rules.fouls:
        paragraphs.append(f"{_list_seat_names(rules)[1]} sits 1 place on from you.")
    return "\n".join(paragraphs).format(
        rules=rules,
        copies=COPIES_PER_RANK,
        values=", ".join(values).replace("T ", "T (ten) "),
        set_owner="any player, including you" if rules.lay_off_on_own else "another player",
        scoring=_SCORING[rules.scoring],
        four_bonus=FOUR_OF_A_KIND_BONUS,
        blitz_bonus=BLITZ_BONUS,
        penalty=PENALTY,
        goal=_GOALS[rules.goal],
    )


def format_prompt(observation: Any, rules: Rules, action_mask: Any = None) -> str:
    """Return all that one seat observes, and its legal actions. `format_rules` goes before it.

    Args:
        observation: one seat's observation dict; or its features or compact integers.
        rules: such as `env.rules`.
        action_mask: required if `observation` is not a dict that contains it.
    """
    decoded, names = read_observation(observation, rules), _list_seat_names(rules)
    if action_mask is None and isinstance(observation, Mapping):
        action_mask = observation.get("action_mask")
    if action_mask is None:
        raise ValueError("a flat observation needs its mask: pass action_mask=info['action_mask']")
    replies = list_legal_replies(to_action_masks(action_mask, (rules.num_actions,))[0])
    seats = list(zip(names, decoded.seats, strict=True))
    # Fields that vary least come first, so that prompts share long prefixes in a key-value cache.
    lines = ["Choose your next action. Write exactly one action, in square brackets."]
    lines += [f"{name}: {_format_seat(seat)}." for name, seat in seats]
    lines += [f"Countdown ticks left: {decoded.countdown}."] * bool(decoded.countdown)
    events = [f"{name} laid {' '.join(seat.last_laid)}" for name, seat in seats if seat.last_laid]
    events += [f"{name} got caught ({seat.caught})" for name, seat in seats if seat.caught]
    events += ["no card was laid"] * decoded.stalled
    lines += [f"Last tick: {', '.join(events).replace('_', ' ')}."] * bool(events)
    lines += [f"{name} holds: {' '.join(seat.hand)}" for name, seat in seats[1:] if seat.hand]
    hand = decoded.seats[0].hand
    lines.append(f"Your hand: {'face down' if hand is None else ' '.join(hand) or 'empty'}")
    return "\n".join([*lines, f"Legal actions: {' '.join(replies)}"])


def format_full_prompts(observations: Observations, masks: Masks, rules: Rules) -> list[str]:
    """Return what a model is sent for each row: the rules, a blank line and the prompt."""
    rules_text, rows = format_rules(rules), zip(observations, masks, strict=True)
    return [f"{rules_text}\n\n{format_prompt(row, rules, mask)}" for row, mask in rows]


def list_legal_replies(action_mask: Any) -> list[str]:
    """Return the reply for each legal action, such as "[pair of K]", in the order of their ids."""
    return [f"[{describe_action(action)}]" for action in np.flatnonzero(action_mask).tolist()]


def _list_seat_names(rules: Rules) -> list[str]:
    role = "Partner" if rules.goal == "together" else "Opponent"
    others = [f"{role} {seat_offset}" for seat_offset in range(1, rules.num_players)]
    return ["You", *(others if len(others) > 1 else [role])]


def _format_seat(seat: SeatState) -> str:
    laid = [f"set {' '.join(cards)}" for cards in seat.sets]
    laid += [f"single {card}" for card in seat.singles]
    parts = [
        f"{', '.join(laid) or 'nothing'} on the table",
        f"{seat.hand_count} in hand",
        f"{seat.pile_count} in pile",
        f"{seat.points} points",
    ]
    return "; ".join(parts + [f"broken rules: {seat.broken_rules}"] * bool(seat.broken_rules))
