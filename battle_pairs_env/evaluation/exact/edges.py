"""The graph as a list of edges in topological order, for passes with a policy in both seats.

A *vertex* is a state or an afterstate, for one of the agents. An edge is a move or a pair of draws,
and its probability is the product of one *factor* for each seat.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from battle_pairs_env._util.arrays import Floats, Masks, Observations
from battle_pairs_env.compiler.decorators import inline_jit, kernel
from battle_pairs_env.compiler.lanes import find_lowest_bit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.evaluation.exact.engine import observe_rows
from battle_pairs_env.evaluation.exact.graph import (
    AGENT,
    RESPONDER,
    Graph,
    get_afterstate_index,
    get_child_afterstate,
    get_draws,
    get_hands,
    get_kept_hands,
    get_legal_bits,
    get_levels,
    get_policy_range,
    get_state_index,
    list_rows,
)
from battle_pairs_env.policies.weights import get_observation_keys

_EDGE = np.dtype([("source", "u4"), ("target", "u4"), ("own", "u4"), ("other", "u4")])
#: The arrays of a pass take about 4 GB at these limits.
_MAX_VERTICES, _MAX_EDGES = 40_000_000, 100_000_000


class EdgeList(NamedTuple):
    #: `own` indexes the responder's factors: `draws`, then the nonzero entries of `masks`.
    #: `other` indexes the agents' factors: `draws`, then `graph.choices`.
    edges: Array
    draws: Floats
    #: [vertex]: the responder's outcome in a terminal state, else 0.
    payoffs: Floats
    #: [state]: the index into `observations`, or their count if the state is terminal.
    #: The afterstates follow the states, and the first ones are the deal for each agent.
    state_rows: Array
    #: The responder's distinct observations, sorted by their bytes, and their masks.
    observations: Observations
    masks: Masks

    def sum_by_row(self, vertex_values: Floats) -> Array:
        state_values = vertex_values[: len(self.state_rows)]
        return np.bincount(self.state_rows, state_values)[: len(self.masks)]

    def to_table(self, factors: Floats, rows: Array) -> Floats:
        """Return the responder's `factors` for `rows`, as [rows, actions] with 0 where masked."""
        return factors[index_factors(self.masks, len(self.draws))[rows]] * self.masks[rows]


def index_factors(masks: Masks, offset: int) -> Array:
    """Return each legal action's index into the responder's factors, shaped like `masks`."""
    return masks.cumsum(dtype=np.int32).reshape(masks.shape) + (offset - 1)


@kernel
def propagate_reach(edges: Array, own: Array, other: Array, sources: Array, targets: Array) -> None:
    """Add each edge's flow to `targets`. If that is `sources`, it gets the reach probabilities."""
    for edge in edges:
        targets[edge.target] += sources[edge.source] * own[edge.own] * other[edge.other]


@kernel
def propagate_values(
    edges: Array, own: Array, other: Array, reach: Array, values: Array, gradient: Array
) -> None:
    """Back up `values`, and add each own factor's reach-weighted action value to `gradient`."""
    for index in range(len(edges) - 1, -1, -1):
        edge = edges[index]
        value = other[edge.other] * values[edge.target]
        values[edge.source] += own[edge.own] * value
        gradient[edge.own] += reach[edge.source] * value


@inline_jit
def _add_edge(out: Array, count: int, source: int, target: int, own: int, other: int) -> int:
    if count < len(out):
        edge = out[count]
        edge.source, edge.target, edge.own, edge.other = source, target, own, other
    return count + 1


@kernel
def _write_edges(graph: Graph, nodes: Array, state_rows: Array, factors: Array, out: Array) -> int:
    """Write as many edges as fit in `out`, and return the number of all."""
    count, agent_count, slot_indices = int64(0), graph.policies.shape[1], graph.hands.slot_indices
    for node_index in nodes:
        node = graph.nodes[node_index]
        for slot in get_kept_hands(graph, node, RESPONDER):
            for agent_slot in get_kept_hands(graph, node, AGENT, slot.hand):
                afterstate = get_afterstate_index(graph, node, (slot.hand, agent_slot.hand))
                kept_cards = slot.hand + agent_slot.hand
                for draw in get_draws(graph, node, RESPONDER, kept_cards):
                    own = slot_indices[node.cards - kept_cards, draw.hand]
                    for agent_draw in get_draws(graph, node, AGENT, kept_cards + draw.hand):
                        other = slot_indices[node.cards - kept_cards - draw.hand, agent_draw.hand]
                        hands = slot.hand + draw.hand, agent_slot.hand + agent_draw.hand
                        target = get_state_index(graph, node, hands) * agent_count
                        source = len(state_rows) + afterstate * agent_count
                        for agent in range(agent_count):
                            if graph.reached_afterstates[afterstate, agent]:
                                count = _add_edge(
                                    out, count, source + agent, target + agent, own, other
                                )
        for slot in get_hands(graph, node, RESPONDER):
            for agent_slot in get_hands(graph, node, AGENT, slot.hand):
                hands = slot.hand, agent_slot.hand
                for agent in range(agent_count):
                    source = get_state_index(graph, node, hands) * agent_count + agent
                    policy = get_policy_range(graph, node, agent_slot.hand, agent)
                    is_reached = state_rows[source] < len(factors)
                    bits = is_reached * get_legal_bits(graph, node, RESPONDER, slot.hand)
                    while bits:
                        response, bits = find_lowest_bit(bits), bits & (bits - 1)
                        own = factors[state_rows[source], graph.actions[response].id]
                        for choice in range(policy.first, policy.end):
                            move = response, int64(graph.choices[choice].action)
                            afterstate = get_child_afterstate(graph, node, hands, move)
                            target = len(state_rows) + afterstate * agent_count + agent
                            other = len(graph.hands.slots) + choice
                            count = _add_edge(out, count, source, target, own, other)
    return count


def _check_count(name: str, count: int, max_count: int) -> int:
    if count > max_count:
        raise ValueError(
            f"the game has {count:,} {name}, and the exact solver lists up to {max_count:,}; "
            "each opponent in a mixture, and each masked action that is played, adds to them"
        )
    return count


def list_edges(graph: Graph) -> EdgeList:
    vertex_count = graph.reached_states.size + graph.reached_afterstates.size
    payoffs = np.zeros(_check_count("states", vertex_count, _MAX_VERTICES))
    # The states are stored by node, and then by the responder's hand.
    nodes, slots = list_rows(graph, np.arange(len(graph.nodes)), RESPONDER)
    offsets, sizes = graph.hands.pair_offsets, graph.nodes["hand_sizes"][nodes, AGENT]
    counts = (offsets[slots + 1, sizes] - offsets[slots, sizes]) * graph.policies.shape[1]
    is_reached = graph.reached_states.ravel()
    row_payoffs = graph.positions["payoff"][graph.nodes["position"][nodes]]
    payoffs[: len(is_reached)] = row_payoffs.repeat(counts) * ~is_reached

    rows, inverse = np.unique(np.arange(len(nodes)).repeat(counts)[is_reached], return_inverse=True)
    views = observe_rows(graph, RESPONDER, nodes[rows], graph.hands.slots["hand"][slots[rows]])
    keys = get_observation_keys(views.observations)
    _, first_rows, row_indices = np.unique(keys, return_index=True, return_inverse=True)
    _, observations, masks = views.select(first_rows)
    state_rows = np.full(len(is_reached), len(masks))
    state_rows[is_reached] = row_indices[inverse]

    draws = graph.hands.slots["probability"]
    order = np.lexsort((graph.nodes["position"], get_levels(graph)))
    arguments = graph, order, state_rows, index_factors(masks, len(draws))
    edge_count = _check_count("edges", _write_edges(*arguments, np.empty(0, _EDGE)), _MAX_EDGES)
    _write_edges(*arguments, edges := np.empty(edge_count, _EDGE))
    return EdgeList(edges, draws, payoffs, state_rows, observations, masks)
