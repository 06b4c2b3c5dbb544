"""The best response as an agent. It computes its belief from its history, and searches from it."""

import numpy as np
from numba import int64

from battle_pairs_env._util.arrays import Masks, Observations, Probabilities
from battle_pairs_env.agents.base import RecurrentAgent
from battle_pairs_env.agents.continuity import is_first_tick
from battle_pairs_env.agents.scripted import ScriptedAgent
from battle_pairs_env.compiler.decorators import atomic_kernel
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.evaluation.exact.beliefs import update_belief_on_draw, update_belief_on_move
from battle_pairs_env.evaluation.exact.best_response import Search, compute_gap
from battle_pairs_env.evaluation.exact.bounds import Bounds
from battle_pairs_env.evaluation.exact.graph import (
    AGENT,
    NUM_ACTIONS,
    RESPONDER,
    ROOT,
    Graph,
    get_child_node,
    get_draws,
    get_legal_bits,
    remove_laid_cards,
)
from battle_pairs_env.evaluation.exact.hands import BASE
from battle_pairs_env.rules import Rules

#: A tick of a history has each seat's last action, and then the responder's hand.
_HAND = 2
_UNUSED = -1


@atomic_kernel  # copies of an agent share `search`
def _find_responses(
    graph: Graph, bounds: Bounds, search: Search, weights: Array, histories: Array, out: Array
) -> None:
    """Write the id of each row's best response, unless its history has probability 0."""
    prior, zero = search.priors[0], int64(0)
    for row, history in enumerate(histories):
        node_index, kept_hand, length = int64(ROOT), zero, len(weights)
        for agent in range(length):
            prior[agent].hand, prior[agent].agent, prior[agent].weight = 0, agent, weights[agent]
        for tick in range(len(history) - 1):
            node, hand = graph.nodes[node_index], int64(history[tick, _HAND])
            drawn_cards, is_possible = hand - kept_hand, False
            for draw in get_draws(graph, node, RESPONDER, kept_hand):
                is_possible |= draw.hand == drawn_cards
            response, action = int64(history[tick + 1, RESPONDER]), int64(history[tick + 1, AGENT])
            if not is_possible:
                break
            if response == _UNUSED:
                search.responses[0] = _UNUSED
                compute_gap(graph, bounds, search, node_index, kept_hand, drawn_cards, length, zero)
                if search.responses[0] != _UNUSED:
                    out[row] = graph.actions[search.responses[0]].id
                break
            if not get_legal_bits(graph, node, RESPONDER, hand) >> response & 1:
                break
            move, belief = (response, action), search.beliefs[0]
            length = update_belief_on_draw(
                graph,
                bounds,
                node,
                kept_hand,
                drawn_cards,
                prior[:length],
                search.weights,
                belief,
                False,
            )
            length = update_belief_on_move(
                graph, bounds, node, hand, belief[:length], move, prior, False
            )
            if length == 0:
                break
            node_index = get_child_node(graph, node, move)
            kept_hand = remove_laid_cards(graph, hand, response)


class BestResponseAgent(RecurrentAgent):
    """Its recurrent state is its history, as int16 [rows, ticks, 3]."""

    def __init__(
        self, rules: Rules, graph: Graph, bounds: Bounds, search: Search, weights: Array
    ) -> None:
        super().__init__(rules, name="best response")
        self._solution = graph, bounds, search, weights
        self._ranks = np.unique(rules.deck)

    def initial_state(self, rows: int) -> Array:
        return np.full((rows, 2 * len(self.rules.deck) + 2, 3), _UNUSED, np.int16)

    def policy(  # type: ignore[override]
        self, observations: Observations, masks: Masks, state: Array
    ) -> tuple[Probabilities, Array]:
        # A finished game may repeat its last observation.
        ticks = np.count_nonzero(state[:, :-1, RESPONDER] != _UNUSED, axis=1)
        state, rows = state.copy(), np.arange(len(state))
        for seat in (RESPONDER, AGENT):
            size, rank, penalty_count = (
                observations[:, self.layout.at(f"seat_{seat}.{name}")]
                for name in ("last_size", "last_rank", "broken_rules")
            )
            actions = np.where(size, 3 * self._ranks.searchsorted(rank - 1) + size, 0)
            was_masked = penalty_count > (state[..., seat] >= NUM_ACTIONS).sum(1)
            state[rows, ticks, seat] = actions + NUM_ACTIONS * was_masked
        counts = observations[:, self.layout["hand"]][:, self._ranks]
        is_complete = (ticks == 0) == is_first_tick(observations, self.rules)
        hands = counts @ BASE ** np.arange(len(self._ranks))
        state[rows, ticks, _HAND] = np.where(is_complete, hands, _UNUSED)

        actions = ScriptedAgent(self.rules, "patient").choose(observations, masks)
        rows = np.flatnonzero(masks.sum(1) > 1)
        responses = actions[rows]
        _find_responses(*self._solution, state[rows], responses)
        # Under other rules, a response may be masked.
        actions[rows] = np.where(masks[rows, responses], responses, actions[rows])
        return np.eye(self.rules.num_actions)[actions], state
