"""An interactive game against agents, shared by the terminal and widget front ends."""

from collections.abc import Sequence
from typing import Any

from battle_pairs_env._util.arrays import Probabilities
from battle_pairs_env._util.checks import check_int
from battle_pairs_env._util.names import make_seat_names, sanitize_name
from battle_pairs_env.actions import FOUL_BY_ACTION, NO_FOUL, WAIT
from battle_pairs_env.agents.base import RecurrentAgent
from battle_pairs_env.agents.loading import AgentLike
from battle_pairs_env.agents.player import Player
from battle_pairs_env.agents.table import SeatAgents, load_seat_agents, resolve_table_rules
from battle_pairs_env.game import Game
from battle_pairs_env.play.explanations import explain_illegal_action, explain_points
from battle_pairs_env.play.move_parsing import parse_move
from battle_pairs_env.render.table_view import TableView, format_action, make_table_view
from battle_pairs_env.replay import Replay

USER_SEAT = 0  # all seats act simultaneously, so the choice of seat does not matter


class Session:
    """A game with the user in seat 0. Ticks on which that seat can only wait are auto-played.

    Args:
        opponents: one agent per other seat, or one for all, in any form that `load_agent`
            accepts. None is the champion, or `patient` where there is none for the rules.
        adviser: the agent that gives hints, with the same default. It sees only seat 0's view.
        seed: seeds the deals, the catches and the agents. None uses OS entropy.
        deal: for the first game, one string per seat: the hand, then the pile from the top down.
        settings: `rules`, or `variant` and its overrides. A list of opponents sets `num_players`.
    """

    def __init__(
        self,
        opponents: SeatAgents = None,
        *,
        adviser: AgentLike | None = None,
        seed: int | None = None,
        deal: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        self.rules = rules = resolve_table_rules(opponents, settings, user_seats=1)
        self.game = Game(rules, seed=seed, deal=deal)
        opponent_count = rules.num_players - 1
        self._opponents = load_seat_agents(opponents, rules, opponent_count, seed, "opponents")
        self._adviser = load_seat_agents(adviser, rules, 1, seed, "advisers")[0]
        opponent_names = (agent.name for agent in self._opponents)
        self.names = make_seat_names(["you", *opponent_names], rules.num_players)
        #: The event log since the user's last move, one line per tick.
        self.news: list[str] = []
        #: The finished or abandoned games in which the user moved, oldest first.
        self.replays: list[Replay] = []
        self._start_game()

    def new_game(self) -> None:
        """Deal a new game. The previous one stays in `replays`."""
        if self._has_user_moved and not self.game.done:
            self.replays.append(self.replay())
        self.game.reset()
        self._start_game()

    def _start_game(self) -> None:
        self._initial_game = self.game.copy()
        self._players = [Player(agent) for agent in self._opponents]
        self._adviser_player = Player(self._adviser)
        #: The adviser's action probabilities for this tick, computed on demand.
        self._hint_probabilities: Probabilities | None = None
        self._actions: list[list[int]] = []
        self._tables = [make_table_view(self.game, USER_SEAT, self.names)]
        self.news, self._has_user_moved = [], False
        self._play_forced_waits()

    @property
    def table(self) -> TableView:
        """The table from seat 0's view, without hidden cards."""
        return self._tables[-1]

    def moves(self) -> list[int]:
        """Return the user's legal action ids, or an empty list once the game is over."""
        return [] if self.game.done else self.game.legal_actions(USER_SEAT)

    def is_foul(self, action: int) -> bool:
        """Return whether a legal action risks a penalty."""
        return bool(FOUL_BY_ACTION[int(self.table.countdown > 0), action] != NO_FOUL)

    def play(self, move: str | int) -> None:
        """Play a typed move or an action id. An illegal one raises ValueError, with no penalty."""
        self._check_not_done()
        if isinstance(move, str):
            action = parse_move(move, self.rules.num_players)
        else:
            action = check_int("move", move, 0, self.rules.num_actions - 1)
        if action not in self.moves():
            raise ValueError(explain_illegal_action(action, self.game.view(USER_SEAT), self.rules))
        self.news, self._has_user_moved = [], True
        self._play_tick(action)
        self._play_forced_waits()

    def hint(self) -> str:
        """Return a description of the adviser's most probable action."""
        self._check_not_done()
        probabilities = self._query_adviser()
        best = int(probabilities.argmax())
        suffix = f" ({probabilities[best]:.0%} of the time)" if probabilities[best] < 0.995 else ""
        return f"Hint from {sanitize_name(self._adviser.name)}: {format_action(best)}{suffix}."

    def summary(self) -> list[str]:
        """Return a finished game's result, followed by each seat's score breakdown."""
        if not self.game.done:
            raise RuntimeError("the game is not over")
        return [f"{self.table.winners_text} ({self.table.status}).", *explain_points(self._tables)]

    def replay(self) -> Replay:
        """Return a replay of the game so far, including all hidden cards."""
        return Replay.of(self._initial_game, self._actions, self.names)

    def _query_adviser(self) -> Probabilities:
        if self._hint_probabilities is None:
            observation = self.game.observation(USER_SEAT)
            _, self._hint_probabilities = self._adviser_player.decide(observation)
        return self._hint_probabilities

    def _check_not_done(self) -> None:
        if self.game.done:
            raise ValueError("The game is over.")

    def _play_forced_waits(self) -> None:
        while self.moves() == [WAIT]:
            self._play_tick(WAIT, "you had nothing to lay")

    def _play_tick(self, action: int, note: str = "") -> None:
        if isinstance(self._adviser, RecurrentAgent):  # its recurrent state needs every observation
            self._query_adviser()
        self._hint_probabilities = None
        players = enumerate(self._players, USER_SEAT + 1)
        actions = [action, *(player.act(self.game.observation(seat)) for seat, player in players)]
        self.game.step(actions)
        self._actions.append(actions)
        self._tables.append(make_table_view(self.game, USER_SEAT, self.names))
        if self.game.done and self._has_user_moved:
            self.replays.append(self.replay())
        events = [note] * bool(note) + [
            f"{'you' if view.seat == USER_SEAT else f'seat {view.seat}'} {view.last_event}"
            for view in self.table.seats
            if view.last_event
        ]
        self.news.append(f"Tick {self.game.ticks}: {'; '.join(events) or 'no card was laid'}.")
