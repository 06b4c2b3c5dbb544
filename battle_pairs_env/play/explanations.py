"""Messages that explain an illegal action or a final score. The engine computes both."""

from collections.abc import Sequence
from itertools import pairwise

from battle_pairs_env import actions
from battle_pairs_env.cards import BLITZ_BONUS, COPIES_PER_RANK, PENALTY, format_ranks
from battle_pairs_env.observations.decoding import DecodedObservation, SeatState
from battle_pairs_env.render.table_view import TableView, format_cards
from battle_pairs_env.rules import Rules


def explain_illegal_action(action: int, view: DecodedObservation, rules: Rules) -> str:
    """Return the reason why the mask forbids `action`, using only the seat's own `view`."""
    user_seat, cards = view.seats[0], format_ranks(actions.CARDS_LAID[action])
    if action == actions.WAIT:
        return "No card was laid on the last tick and you have a lay-down, so you may not wait."
    if action >= rules.num_actions:
        if cards and len(set(cards)) == 1:
            return "Four of a kind takes two lay-downs: lay a pair or a triplet first."
        if cards:
            return "You may make only one lay-down a tick."
        return "That is a foul, and this game is played without fouls."
    if action == actions.PICK_UP_EARLY:
        return "Your hand is picked up already."
    if action >= actions.NUM_ORDINARY_ACTIONS and view.countdown:
        return "That foul is possible only after the countdown."
    if action >= actions.NUM_ORDINARY_ACTIONS and view.must_play:
        return "No card was laid on the last tick, so you must make an ordinary lay-down."
    if action == actions.DRAW_EXTRA:
        return "Your pile is empty."
    if actions.DRAW_EXTRA < action < actions.DOUBLE_UP:
        return f"With {rules.num_players} players, no other hand lies that many places on."
    if user_seat.hand is None:
        return "Your hand lies face down until the countdown ends."
    for symbol in dict.fromkeys(cards):
        if (held := user_seat.hand.count(symbol)) < cards.count(symbol):
            return f"You hold {'only' if held else 'no'} {format_cards(symbol * held or symbol)}."
    if any(cards in laid for laid in user_seat.sets):
        return "A single may go only on another seat's pair or triplet, not on your own."
    rank = format_cards(cards)
    return f"A single must match a pair or triplet on the table, and there is none of {rank}."


def explain_points(tables: Sequence[TableView]) -> list[str]:
    """Return one score breakdown per seat, from the `tables` of every tick of a game."""
    lines = []
    for index, seat_view in enumerate(tables[-1].seats):
        history = [table.seats[index] for table in tables]
        items = [
            _explain_lay_down(previous.state, current.state, BLITZ_BONUS * current.blitz)
            for previous, current in pairwise(history)
            if current.state.last_laid
        ]
        if seat_view.blitz:
            items.append(f"blitz (+{BLITZ_BONUS})")
        if count := seat_view.state.broken_rules:
            items.append(f"{count} broken rule{'s' * (count > 1)} (-{PENALTY * count})")
        total = f"{seat_view.name} (seat {seat_view.seat}): {seat_view.state.points} points"
        lines.append(f"{total} from {', '.join(items)}" if items else total)
    return lines


def _explain_lay_down(previous: SeatState, current: SeatState, bonus: int) -> str:
    penalties = PENALTY * (current.broken_rules - previous.broken_rules)
    gain, laid = current.points - previous.points + penalties - bonus, current.last_laid
    notes = [f"+{gain}"]
    if any(symbol * COPIES_PER_RANK in current.sets for symbol in laid):
        notes.append("makes four of a kind")
    elif not gain:
        notes.append("rank already scored")
    return f"{format_cards(laid)} ({': '.join(notes)})"
