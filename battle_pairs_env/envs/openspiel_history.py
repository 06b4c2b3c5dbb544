"""A history of the OpenSpiel game, and resampling it from one seat's information state."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyspiel
from numba import int64

from battle_pairs_env.cards import RANKS, format_ranks
from battle_pairs_env.compiler.decorators import inline_jit, kernel
from battle_pairs_env.compiler.lanes import get_seat, get_seat_count
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.dealing import start_game
from battle_pairs_env.core.legality import get_num_actions
from battle_pairs_env.core.observing import write_observations
from battle_pairs_env.core.rng import draw_fraction, draw_uniform_index, fraction_to_float
from battle_pairs_env.core.state import PLAYING, GameRecord, has_fouls
from battle_pairs_env.core.tick import play_tick
from battle_pairs_env.envs.openspiel_chance import Deal
from battle_pairs_env.game import Game
from battle_pairs_env.observations.layout import get_observation_layout

#: The Markov chain's number of steps, as a multiple of the number of distinct moves.
_SWEEP_COUNT = 12


@dataclass(frozen=True)
class Node:
    """A point in a history. It is immutable, so OpenSpiel's clones may share it."""

    deal: Deal
    game: Game | None = None
    #: Every seat's compact observations before each tick, the next one included.
    observations: tuple[tuple[bytes, ...], ...] = ()
    #: Every seat's actions on each tick, including a tick whose catches are pending.
    actions: tuple[tuple[int, ...], ...] = ()
    #: The seats whose fouls on this tick await a chance outcome, and those already caught.
    pending_seats: tuple[int, ...] = ()
    caught: tuple[int, ...] = ()

    @classmethod
    def from_deal(cls, deal: Deal) -> Node:
        if deal.outcomes:
            return cls(deal)
        game = Game(deal.rules, seed=0, deal=deal.holdings)
        return cls(deal, game, (_observe(game),))

    def __deepcopy__(self, memo: Any) -> Node:
        return self

    @cached_property
    def player(self) -> Any:
        if self.game is None or self.pending_seats:
            return pyspiel.PlayerId.CHANCE
        return pyspiel.PlayerId.TERMINAL if self.game.done else pyspiel.PlayerId.SIMULTANEOUS

    def play_tick(self, caught_seats: Any) -> Node:
        """Return the node after the last actions, with the fouls of `caught_seats` caught."""
        assert self.game is not None
        game, seats = self.game.copy(), range(self.deal.rules.num_players)
        game.step(self.actions[-1], [seat in caught_seats for seat in seats])
        return Node(self.deal, game, (*self.observations, _observe(game)), self.actions)

    def list_caught_seats(self, tick: int) -> list[int]:
        """Return the seats whose fouls were caught on `tick`."""
        # Without fouls, this slice lies past the end of an observation, and so is empty.
        field = get_observation_layout(self.deal.rules.num_players, True)["caught"]
        return [seat for seat, foul in enumerate(self.observations[tick + 1][0][field]) if foul]


def _observe(game: Game) -> tuple[bytes, ...]:
    layout = get_observation_layout(game.rules.num_players, game.rules.fouls)
    return tuple(map(bytes, (game.observations()[0] / layout.scale).astype(np.uint8)))


def resample_history(node: Node, seat: int, key: int) -> tuple[str, list[list[int]]]:
    """Return the `Deal.cards` and actions of a history with the same information state for `seat`.

    `Game.resample` fits only the last observation, and rejection sampling rarely fits them all.
    So this runs a Metropolis chain over the cards and the hidden fouls, from the true history.
    """
    assert node.game is not None
    rules, ticks, records = node.deal.rules, range(len(node.actions)), node.game.copy().record
    records["rng_state"], deck_size = key, len(rules.deck)
    history = np.array([*map(RANKS.index, node.deal.cards), *chain(*node.actions)])
    catches = np.array([sum(1 << i for i in node.list_caught_seats(tick)) for tick in ticks], int)
    observations = np.array([np.frombuffer(row[seat], np.int64) for row in node.observations])
    evidence = seat, node.deal.sizes, observations, catches, int(records["ending"][0])
    move_count = deck_size**2 + rules.fouls * (len(history) - deck_size) * rules.num_actions
    words = np.empty((rules.num_players, observations.shape[1]), np.int64)
    _run_chain(records, history, history.copy(), evidence, words, _SWEEP_COUNT * move_count)
    *holdings, actions = np.split(history, np.cumsum(node.deal.sizes))
    for holding in holdings:
        holding[: rules.hand_size].sort()
    return format_ranks(history[:deck_size]), actions.reshape(-1, rules.num_players).tolist()


@kernel
def _run_chain(
    games: Array, history: Array, proposal: Array, evidence: Any, words: Array, step_count: int
) -> None:
    """Update `history`, the cards and then the actions. `proposal` starts as a copy of it."""
    game, likelihood = games[0], 0.0
    for _ in range(step_count):
        new_likelihood = _compute_likelihood(game, proposal, evidence, words)
        if new_likelihood > likelihood * fraction_to_float(draw_fraction(game)):
            likelihood, source, target = new_likelihood, proposal, history
        else:
            source, target = history, proposal
        for index in range(len(history)):
            target[index] = source[index]
        _apply_random_move(game, proposal, evidence[0])
        while _draw_index(game, 4) == 0:  # single moves do not connect all histories
            _apply_random_move(game, proposal, evidence[0])


@inline_jit
def _apply_random_move(game: GameRecord, history: Array, seat: int) -> None:
    """Swap two cards; or, with fouls, change an action of another seat or swap it with its next."""
    deck_size, seat_count = int64(game.deck_size), get_seat_count(game)
    first, second = _draw_index(game, deck_size), _draw_index(game, deck_size)
    if has_fouls(game) and len(history) > deck_size and _draw_index(game, 2):
        tick = _draw_index(game, (len(history) - deck_size) // seat_count)
        other_seat = (seat + 1 + _draw_index(game, seat_count - 1)) % seat_count
        first = second = deck_size + tick * seat_count + other_seat
        if first + seat_count < len(history) and _draw_index(game, 2):
            second += seat_count
        else:
            history[first] = _draw_index(game, get_num_actions(game))
    history[first], history[second] = history[second], history[first]


@inline_jit
def _compute_likelihood(game: GameRecord, history: Array, evidence: Any, words: Array) -> float:
    """Replay `history`. Return 0 if it contradicts `evidence`, or else P(its uncaught fouls)."""
    seat, sizes, observations, catches, ending = evidence
    likelihood, seat_count = 1.0, get_seat_count(game)
    for index in range(game.deck_size):
        game.cards[index] = history[index]
    for i in range(seat_count):
        get_seat(game, i).pile_count = sizes[i]
    start_game(game)
    for tick in range(len(observations)):
        if tick:
            play_tick(game, history[game.deck_size + (tick - 1) * seat_count :], catches[tick - 1])
        write_observations(game, words)
        for index in range(words.shape[1]):
            if words[seat, index] != observations[tick, index]:
                return 0.0
        if game.ending != (ending if tick == len(catches) else PLAYING):
            return 0.0
        for i in range(seat_count):
            if get_seat(game, i).foul != get_seat(game, i).caught:
                likelihood *= 1 - game.rules.catch_probability
    return likelihood


@inline_jit
def _draw_index(game: GameRecord, count: int) -> int:
    return draw_uniform_index(draw_fraction(game), count)[0]
