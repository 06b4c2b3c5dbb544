"""Bayesian updates of the responder's beliefs.

A *belief* is an array of entries: a weight for each agent and agent's hand that is consistent with
the responder's history and `hand`. A *pruned* belief omits the states where every response is safe.
"""

from typing import Any

import numpy as np
from numba import int64

from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.rng import get_random_bits
from battle_pairs_env.evaluation.exact.bounds import Bounds, write_response_bounds
from battle_pairs_env.evaluation.exact.graph import (
    AGENT,
    NUM_ACTIONS,
    RESPONDER,
    Graph,
    Move,
    get_child_afterstate,
    get_choices,
    get_draws,
    get_first_state_index,
    get_hands,
    get_legal_bits,
    get_state_index,
    remove_laid_cards,
)

# Numba compiles a function again for each integer type, so all indices are int64.
BELIEF_ENTRY = np.dtype([("hand", "i8"), ("agent", "i8"), ("weight", "f8")])
_RESOLUTION = 2.0**40  # beliefs are equal if their probabilities agree to one part in this


@inline_jit
def update_belief_on_draw(
    graph: Graph,
    bounds: Bounds,
    node: Any,
    kept_hand: int,
    drawn_cards: int,
    prior: Array,
    weights: Array,
    out: Array,
    prune: bool,
) -> int:
    """Write the posterior after the responder's draw to `out`, and return its length.

    With `prune`, it is 0 if one response is safe in all its states.
    `weights` [hand, agent] is zeroed scratch.
    """
    tables, hand, unsafe_bits = graph.hands, kept_hand + drawn_cards, 0
    first_state = get_first_state_index(graph, node, hand)
    for entry in prior:
        draw_slot = tables.slot_indices[node.cards - kept_hand - entry.hand, drawn_cards]
        weight = entry.weight * tables.slots[draw_slot].probability
        if weight > 0:
            for agent_draw in get_draws(graph, node, AGENT, hand + entry.hand):
                state = get_state_index(graph, node, (hand, entry.hand + agent_draw.hand))
                bits = bounds.unsafe_bits[state, entry.agent]
                if bits if prune else graph.reached_states[state, entry.agent]:
                    unsafe_bits |= bits
                    weights[state - first_state, entry.agent] += weight * agent_draw.probability
    if prune and not unsafe_bits:
        return 0
    entry_count = 0
    for index, slot in enumerate(get_hands(graph, node, AGENT, hand)):
        for agent in range(weights.shape[1]):
            entry = out[entry_count]
            entry.hand, entry.agent, entry.weight = slot.hand, agent, weights[index, agent]
            entry_count += entry.weight > 0
            weights[index, agent] = 0
    has_safe_response = unsafe_bits != get_legal_bits(graph, node, RESPONDER, hand)
    return 0 if prune and has_safe_response else entry_count


@inline_jit
def update_belief_on_move(
    graph: Graph,
    bounds: Bounds,
    node: Any,
    hand: int,
    belief: Array,
    move: Move,
    out: Array,
    prune: bool,
) -> int:
    """Write the posterior after `move` to `out`, and return its length."""
    entry_count = 0
    for entry in belief:
        for choice in get_choices(graph, node, entry.hand, entry.agent):
            if choice.action != move[AGENT]:
                continue
            afterstate = get_child_afterstate(graph, node, (hand, entry.hand), move)
            if not prune or bounds.reaches_unsafe[afterstate, entry.agent]:
                posterior = out[entry_count]
                posterior.hand = remove_laid_cards(graph, entry.hand, move[AGENT])
                posterior.agent, posterior.weight = entry.agent, entry.weight * choice.probability
                entry_count += 1
    return entry_count


@inline_jit
def normalise_belief(belief: Array, node_index: int, hand: int) -> tuple[float, Any, Any]:
    """Scale the weights to sum to 1. Return their previous sum, and a 128-bit memo key."""
    key, checksum = get_random_bits(node_index, hand << 32), get_random_bits(hand, node_index << 32)
    total_weight = 0.0
    for entry in belief:
        total_weight += entry.weight
    for entry in belief:
        entry.weight /= total_weight
        quantized_weight = int64(entry.weight * _RESOLUTION + 0.5)
        entry_id = entry.agent << 32 | entry.hand
        key += get_random_bits(get_random_bits(entry_id, 1), quantized_weight)
        checksum += get_random_bits(get_random_bits(quantized_weight, 2), entry_id)
    return total_weight, key, checksum


@inline_jit
def write_losses(
    graph: Graph, bounds: Bounds, node: Any, hand: int, belief: Array, values: Array, out: Array
) -> int:
    """Write to `out` a lower bound on each response's loss: its regret in the relaxed game.

    Return a bit for each action that the agent may play. `values` is scratch.
    """
    legal_bits, action_bits = get_legal_bits(graph, node, RESPONDER, hand), 0
    for response in range(NUM_ACTIONS):
        out[response] = 0.0 if legal_bits >> response & 1 else np.inf
    for entry in belief:
        hands = hand, entry.hand
        best, _ = write_response_bounds(graph, bounds, node, hands, entry.agent, values)
        for response in range(NUM_ACTIONS):  # an illegal response's value is stale, but finite
            out[response] += entry.weight * (best - values[response])
        for choice in get_choices(graph, node, entry.hand, entry.agent):
            action_bits |= 1 << choice.action
    return action_bits
