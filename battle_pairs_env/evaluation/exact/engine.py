"""Runs the engine on game records that stand for public states, with any hands substituted."""

from typing import NamedTuple

import numpy as np

from battle_pairs_env._util.arrays import Indices, Masks, Observations
from battle_pairs_env.actions import NUM_ORDINARY_ACTIONS
from battle_pairs_env.compiler.decorators import inline_jit, kernel
from battle_pairs_env.compiler.lanes import extract_lane, get_seat
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.legality import (
    get_fallback_action,
    is_legal,
    update_legal_actions,
    write_mask,
)
from battle_pairs_env.core.observing import write_observations
from battle_pairs_env.core.scoring import compute_outcome
from battle_pairs_env.core.state import BLOCKED, PLAYING, GameRecord
from battle_pairs_env.core.tick import play_tick
from battle_pairs_env.evaluation.exact.graph import AGENT, NUM_ACTIONS, RESPONDER, Graph
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.rules import Rules
from battle_pairs_env.runtime.records import make_blank_game

LAYOUT = get_observation_layout(2, False)
_WORD_COUNT = LAYOUT.size // 8
_ROW = np.dtype(
    [
        ("node", "i4"),
        ("hand", "i4"),
        ("legal_bits", "i4"),
        ("fallback", "i4"),  # the solver's action that replaces a masked one
    ]
)


class Rows(NamedTuple):
    """One seat's view of each of several combinations of a node and a hand."""

    records: Array
    observations: Observations
    masks: Masks

    def select(self, indices: Indices) -> Rows:
        return Rows._make(array.take(indices, 0) for array in self)


@inline_jit
def _set_hands(game: GameRecord, responder_counts: int, agent_counts: int) -> None:
    get_seat(game, RESPONDER).hand, get_seat(game, AGENT).hand = responder_counts, agent_counts
    update_legal_actions(game)


def make_root_game(rules: Rules) -> Array:
    """Return the record of a deal. Only its counts matter, so no card is dealt."""
    game = make_blank_game(rules)
    game["seats"]["hand_count"] = rules.hand_size
    game["seats"]["pile_count"] = len(rules.deck) // 2 - rules.hand_size
    return game


@kernel
def play_moves(games: Array, action_ids: Array, laid_counts: Array, payoffs: Array) -> None:
    """Play one tick in each game, with hands that hold only the cards of `laid_counts`.

    The action id -1 is a masked action. `payoffs` gets the outcome if the game ends there.
    """
    for row in range(len(games)):
        game, action_id = games[row], max(action_ids[row, AGENT], 0)
        _set_hands(game, laid_counts[row, RESPONDER], laid_counts[row, AGENT])
        while action_ids[row, AGENT] < 0 and is_legal(get_seat(game, AGENT), action_id):
            action_id += 1  # all masked actions are equivalent, so use the first
        play_tick(game, (action_ids[row, RESPONDER], action_id), 0)
        # Whether a game is blocked depends on the hands, and these are arbitrary.
        game.ending = BLOCKED if game.ending == PLAYING else game.ending
        payoffs[row] = extract_lane(compute_outcome(game), RESPONDER)
        game.ending = PLAYING


@kernel
def _write_rows(
    games: Array,
    nodes: Array,
    actions: Array,
    counts: Array,
    seat: int,
    rows: Array,
    words: Array,
    masks: Array,
) -> None:
    """The last two rows of `words` are scratch."""
    for index in range(len(rows)):
        row = rows[index]
        game = games[nodes[row.node].position]
        for seat_index in range(2):
            last_action = actions[nodes[row.node].actions[seat_index] % NUM_ACTIONS]
            get_seat(game, seat_index).last_size = last_action.last_size
            get_seat(game, seat_index).last_rank = last_action.last_rank
        _set_hands(game, counts[row.hand], counts[row.hand])
        write_observations(game, words[len(rows) :])
        for column in range(_WORD_COUNT):
            words[index, column] = words[len(rows) + seat, column]
        write_mask(game, seat, masks, index)
        fallback_id = get_fallback_action(get_seat(game, seat))
        for action in range(len(actions)):
            row.legal_bits |= is_legal(get_seat(game, seat), actions[action].id) << action
            row.fallback += action * (actions[action].id == fallback_id)


def observe_rows(graph: Graph, seat: int, nodes: Array, hands: Array | int) -> Rows:
    """Return what `seat` observes at each of `nodes` when it holds the corresponding hand."""
    rows = np.zeros(len(nodes), _ROW)
    rows["node"], rows["hand"] = nodes, hands
    words = np.empty((len(rows) + 2, _WORD_COUNT), np.int64)
    masks = np.empty((len(rows), NUM_ORDINARY_ACTIONS // 8), np.int64)
    tables = graph.games, graph.nodes, graph.actions, graph.hands.rank_counts
    _write_rows(*tables, seat, rows, words, masks)
    return Rows(rows, words[:-2].view(np.uint8), masks.view(np.int8))
