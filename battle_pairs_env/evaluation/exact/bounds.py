"""Solves the relaxed game, in which the responder knows the agent and observes its hand.

Its values are upper bounds on those of the real game. A response is *safe* in a state if it is
optimal there, and the bounds of all its successors are attainable without observing the hand.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from battle_pairs_env._util.progress import ProgressCallback
from battle_pairs_env.compiler.decorators import inline_jit, kernel
from battle_pairs_env.compiler.lanes import find_lowest_bit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.evaluation.exact.graph import (
    AGENT,
    NUM_ACTIONS,
    RESPONDER,
    Graph,
    get_afterstate_index,
    get_child_afterstate,
    get_choices,
    get_draws,
    get_first_state_index,
    get_hands,
    get_kept_hands,
    get_legal_bits,
    get_levels,
    get_state_index,
)
from battle_pairs_env.evaluation.exact.hands import HandPair

EPSILON = 1e-13
_BATCH_NODES = 4096


class Bounds(NamedTuple):
    #: [afterstate, agent]: the responder's mean outcome in the relaxed game.
    upper: Array
    #: [afterstate, agent]: whether it can lead to a state that has an unsafe response.
    reaches_unsafe: Array
    #: [state, agent]: a bit for each legal response that is not safe.
    unsafe_bits: Array


@inline_jit
def write_response_bounds(
    graph: Graph, bounds: Bounds, node: Any, hands: HandPair, agent: int, values: Array
) -> tuple[float, int]:
    """Write each legal response's upper bound. Return the maximum, and the unsafe responses."""
    legal_bits = remaining_bits = get_legal_bits(graph, node, RESPONDER, hands[RESPONDER])
    best_value, unsafe_bits = -np.inf, 0
    while remaining_bits:
        response = find_lowest_bit(remaining_bits)
        remaining_bits &= remaining_bits - 1
        value = 0.0
        for choice in get_choices(graph, node, hands[AGENT], agent):
            afterstate = get_child_afterstate(graph, node, hands, (response, int64(choice.action)))
            value += choice.probability * bounds.upper[afterstate, agent]
            unsafe_bits |= bounds.reaches_unsafe[afterstate, agent] << response
        values[response], best_value = value, max(best_value, value)
    while legal_bits:
        response, legal_bits = find_lowest_bit(legal_bits), legal_bits & (legal_bits - 1)
        unsafe_bits |= (values[response] < best_value - EPSILON) << response
    return best_value, unsafe_bits


@inline_jit
def _solve_states(
    graph: Graph, bounds: Bounds, node: Any, hand: int, upper: Array, offset: int, values: Array
) -> None:
    """Solve the states in which the responder has `hand`. `upper[0]` is for the state `offset`."""
    state = start = get_first_state_index(graph, node, hand)
    unsafe_union = 0
    for agent_slot in get_hands(graph, node, AGENT, hand):
        hands = hand, agent_slot.hand
        for agent in range(upper.shape[1]):
            value, bits = graph.positions[node.position].payoff, 0
            if graph.reached_states[state, agent]:
                value, bits = write_response_bounds(graph, bounds, node, hands, agent, values)
            upper[state - offset, agent], bounds.unsafe_bits[state, agent] = value, bits
            unsafe_union |= bits
        state += 1
    # If one response is safe in all these states, their bounds are attained under any belief.
    if unsafe_union != get_legal_bits(graph, node, RESPONDER, hand):
        bounds.unsafe_bits[start:state] = 0


@inline_jit
def _solve_afterstate(
    graph: Graph, bounds: Bounds, node: Any, hands: HandPair, upper: Array, offset: int
) -> None:
    afterstate, kept_cards = get_afterstate_index(graph, node, hands), hands[0] + hands[1]
    for agent in range(upper.shape[1]):
        if not graph.reached_afterstates[afterstate, agent]:
            continue
        value, unsafe_bits = 0.0, 0
        for draw in get_draws(graph, node, RESPONDER, kept_cards):
            for agent_draw in get_draws(graph, node, AGENT, kept_cards + draw.hand):
                next_hands = hands[RESPONDER] + draw.hand, hands[AGENT] + agent_draw.hand
                state = get_state_index(graph, node, next_hands)
                value += draw.probability * agent_draw.probability * upper[state - offset, agent]
                unsafe_bits |= bounds.unsafe_bits[state, agent]
        bounds.upper[afterstate, agent] = value
        bounds.reaches_unsafe[afterstate, agent] = unsafe_bits != 0


@kernel
def _solve_nodes(graph: Graph, bounds: Bounds, nodes: Array, upper: Array, values: Array) -> None:
    """`upper` is scratch for one node's states, and `values` for one state's responses."""
    for node_index in nodes:
        node = graph.nodes[node_index]
        slots = get_hands(graph, node, RESPONDER)
        offset = get_first_state_index(graph, node, slots[0].hand)
        for slot in slots:
            _solve_states(graph, bounds, node, slot.hand, upper, offset, values)
        for slot in get_kept_hands(graph, node, RESPONDER):
            for agent_slot in get_kept_hands(graph, node, AGENT, slot.hand):
                _solve_afterstate(graph, bounds, node, (slot.hand, agent_slot.hand), upper, offset)


def solve_bounds(graph: Graph, report: ProgressCallback) -> Bounds:
    """Compute the bounds by backward induction, from the highest level to the deal."""
    upper: Array = np.zeros(graph.reached_afterstates.shape)
    unsafe_bits = np.zeros(graph.reached_states.shape, np.uint16)
    bounds = Bounds(upper, np.zeros(upper.shape, bool), unsafe_bits)
    scratch = np.empty((graph.hands.max_pairs, upper.shape[1])), np.empty(NUM_ACTIONS)
    order = np.lexsort((graph.nodes["position"], -get_levels(graph)))
    for start in range(0, len(order), _BATCH_NODES):
        report(start / len(order))
        _solve_nodes(graph, bounds, order[start : start + _BATCH_NODES], *scratch)
    return bounds
