"""The information visible to one observer. Every renderer and front end reads only this."""

from collections.abc import Sequence
from dataclasses import dataclass

from battle_pairs_env._util.checks import check_int
from battle_pairs_env._util.names import make_seat_names
from battle_pairs_env.actions import describe_action
from battle_pairs_env.game import Game
from battle_pairs_env.observations.decoding import SeatState


@dataclass(frozen=True)
class SeatView:
    seat: int
    name: str
    state: SeatState
    #: Its uncaught foul on the last tick, if that is visible to the observer.
    uncaught_foul: str | None
    #: The observer's seat, if the observer sees this hand because it has just eyed it.
    eyed_by: int | None
    won: bool
    blitz: bool

    @property
    def last_event(self) -> str:
        """A description of the seat's visible action on the last tick, or ""."""
        if self.state.caught:
            return f"got caught: {self.state.caught.replace('_', ' ')}"
        if self.uncaught_foul:
            return f"got away with {self.uncaught_foul.replace('_', ' ')}"
        return f"laid {format_cards(self.state.last_laid)}" if self.state.last_laid else ""

    @property
    def points_text(self) -> str:
        """The score, formatted with U+2212 as the minus sign."""
        return f"{self.state.points} points".replace("-", "\N{MINUS SIGN}")

    @property
    def notes(self) -> list[str]:
        """Labels for an eyed hand, the blitz bonus and penalties."""
        count = self.state.broken_rules
        penalties = f"{count} penalt{'y' if count == 1 else 'ies'}"
        eyed = [f"hand eyed by seat {self.eyed_by}"] * (self.eyed_by is not None)
        return eyed + ["blitz"] * self.blitz + [penalties] * bool(count)


@dataclass(frozen=True)
class TableView:
    """The table as `seat` sees it, with that seat first in `seats`. None shows every hand."""

    seat: int | None
    seats: tuple[SeatView, ...]
    ticks: int
    countdown: int
    stalled: bool
    ending: str | None
    dead_ranks: str
    goal: str
    #: Whether a recording stops here, before the game's end.
    unfinished: bool = False

    @property
    def status(self) -> str:
        """A short description of the game's phase, or of its ending."""
        if self.ending:
            reason = _ENDING_DESCRIPTIONS[self.goal][self.ending]
            dead_cards = format_cards(self.dead_ranks)
            return f"{reason}; dead cards: {dead_cards}" if dead_cards else reason
        if self.unfinished:
            return "unfinished: the recording stops here"
        if self.countdown:
            return f"countdown: {self.countdown}"
        return "no card was laid, so whoever can play must" if self.stalled else ""

    @property
    def banner(self) -> tuple[str, str]:
        """A heading and the line below it. Either may be ""."""
        if self.goal == "together" and not self.ending:
            return "Playing together", self.status or "everyone wins if any seat goes out"
        return self.winners_text, self.status

    @property
    def winners_text(self) -> str:
        """A sentence that names the winners, or "" while the game is in progress."""
        if self.goal == "together" and self.ending:
            return "Everyone wins" if self.seats[0].won else "Everyone loses"
        winners = sorted((view.seat, view.name) for view in self.seats if view.won)
        if len(winners) > 1:
            *first, last = (str(seat) for seat, _ in winners)
            return f"Seats {', '.join(first)} and {last} share the win"
        return "".join(f"Won by {name} in seat {seat}" for seat, name in winners)


_ENDING_DESCRIPTIONS = {
    "win": {
        "out": "went out first",
        "dead_heat": "dead heat: most points among those that went out",
        "blocked": "blocked: nobody can play, so points decide",
    },
    "together": {
        "out": "a seat went out",
        "dead_heat": "several seats went out",
        "blocked": "blocked: nobody can play, and nobody went out",
    },
}


def format_cards(cards: str) -> str:
    """Format a card string for display: "TT" as "10 10"."""
    return " ".join(cards).replace("T", "10")


def format_action(action: int) -> str:
    """Return `describe_action(action)` with the rank T displayed as 10."""
    return describe_action(action).replace("TT", "10 10").replace("T", "10")


def make_table_view(
    game: Game, seat: int | None = None, names: Sequence[str] | None = None
) -> TableView:
    """Return the view of `game` from `seat`. None shows everything but the piles' cards."""
    if not isinstance(game, Game):
        raise ValueError(f"game must be a Game, such as env.game, not {game!r:.80}")
    num_players = game.rules.num_players
    seat = None if seat is None else check_int("seat", seat, 0, num_players - 1)
    view, all_names = game.view(seat), make_seat_names(names, num_players)
    results = game.results() if game.done else [{}] * num_players
    fouls = game.last_fouls
    seats = []
    for seat_offset, state in enumerate(view.seats):
        index = ((seat or 0) + seat_offset) % num_players
        foul = fouls[index] if not state.caught and seat in (None, index) else None
        won, blitz = (results[index].get(key, False) for key in ("won", "blitz"))
        eyed_by = seat if seat != index and state.hand is not None else None
        seats.append(SeatView(index, all_names[index], state, foul, eyed_by, won, blitz))
    ending, dead_ranks = results[0].get("ending"), results[0].get("dead_ranks", "")
    phase = game.ticks, view.countdown, view.stalled
    return TableView(seat, tuple(seats), *phase, ending, dead_ranks, game.rules.goal)
