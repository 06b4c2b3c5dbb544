"""The solver's game graph, and the functions that index it.

A *node* is a public state or, if an agent is recurrent, a public history. Public states that differ
only in the last tick's lay-downs share a *position*, and so their *moves*: one action for each
seat, which lead to another node. Undrawn cards are exchangeable, so a node and the two hands make a
Markov *state*. An *afterstate* is a node with the hands as they were before the draw, and a *row*
is a node with one seat's hand. None of these three is stored: each is an index into arrays.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from battle_pairs_env.compiler.decorators import inline_jit, view_jit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.evaluation.exact.hands import (
    HandPair,
    HandTables,
    get_hand_slots,
    get_pair_index,
    list_hand_slots,
)

RESPONDER, AGENT = 0, 1
type Move = tuple[int, int]  # the responder's action and the agent's
#: The index of the deal's node, position and afterstate.
ROOT = 0
#: The solver's actions are a wait, and then three lay-downs for each of up to five ranks. The
#: fallback for a masked action is stored as `NUM_ACTIONS + action`.
NUM_ACTIONS = 16

ACTION = np.dtype([("id", "i8"), ("cards", "i8"), ("last_size", "i8"), ("last_rank", "i8")])
# An `_offset` is added to a slot or a pair index, to give an index into the array that it names.
NODE = np.dtype(
    [
        ("position", "i4"),
        ("cards", "i4"),  # the code of the cards that are not on the table
        ("hand_sizes", "i1", 2),  # each seat's hand size
        ("kept_sizes", "i1", 2),  # each seat's hand size before the draw
        ("state_offset", "i4"),
        ("afterstate_offset", "i4"),
        ("policy_offset", "i4"),
        ("parent", "i4"),  # in a tree, the previous node
        ("actions", "i2", 2),  # each seat's action on the last tick
    ]
)
POSITION = np.dtype(
    [
        ("payoff", "f8"),  # the responder's outcome, if the game ends here
        ("level", "i8"),  # topological order: every move increases it
        ("legal_offset", "i4", 2),
        ("moves", "i4", 2 * NUM_ACTIONS),  # for each of the agent's actions, a row of `moves`
    ]
)
POLICY_RANGE = np.dtype([("first", "i4"), ("end", "i4")])
CHOICE = np.dtype([("action", "i1"), ("probability", "f8")])


class Graph(NamedTuple):
    hands: HandTables
    #: Each action's id in the engine, and the cards that it lays.
    actions: Array
    nodes: Array
    positions: Array
    #: [position]: a game record with arbitrary hands.
    games: Array
    #: [row, the responder's action]: the next node.
    moves: Array
    #: By position, seat and hand: a bit for each legal action.
    legal_bits: Array
    #: [the agent's row, agent]: its slice of `choices`.
    policies: Array
    choices: Array
    #: [state or afterstate, agent]: whether it is reachable and, for a state, non-terminal.
    reached_states: Array
    reached_afterstates: Array


def get_levels(graph: Graph, nodes: Any = slice(None)) -> Array:
    return graph.positions["level"][graph.nodes["position"][nodes]]


def list_rows(graph: Graph, nodes: Array, seat: int) -> tuple[Array, Array]:
    """Return the node and the hand's slot for each of the seat's rows at `nodes`."""
    cards, sizes = graph.nodes["cards"][nodes], graph.nodes["hand_sizes"][nodes, seat]
    indices, slots = list_hand_slots(graph.hands, cards, sizes)
    return nodes[indices], slots


@view_jit
def get_hands(graph: Graph, node: Any, seat: int, excluded: int = 0) -> Array:
    """Return the slots of the seat's possible hands, without the `excluded` cards."""
    return get_hand_slots(graph.hands, node.cards - excluded, node.hand_sizes[seat])


@view_jit
def get_kept_hands(graph: Graph, node: Any, seat: int, excluded: int = 0) -> Array:
    return get_hand_slots(graph.hands, node.cards - excluded, node.kept_sizes[seat])


@view_jit
def get_draws(graph: Graph, node: Any, seat: int, excluded: int) -> Array:
    size = node.hand_sizes[seat] - node.kept_sizes[seat]
    return get_hand_slots(graph.hands, node.cards - excluded, size)


@inline_jit
def get_state_index(graph: Graph, node: Any, hands: HandPair) -> int:
    pair_index = get_pair_index(graph.hands, node.cards, hands, node.hand_sizes[AGENT])
    return node.state_offset + pair_index


@inline_jit
def get_first_state_index(graph: Graph, node: Any, responder_hand: int) -> int:
    """The states with `responder_hand` are consecutive, in the order of the agent's hands."""
    slot = graph.hands.slot_indices[node.cards, responder_hand]
    return node.state_offset + graph.hands.pair_offsets[slot, node.hand_sizes[AGENT]]


@inline_jit
def get_afterstate_index(graph: Graph, node: Any, hands: HandPair) -> int:
    pair_index = get_pair_index(graph.hands, node.cards, hands, node.kept_sizes[AGENT])
    return node.afterstate_offset + pair_index


@inline_jit
def get_legal_bits(graph: Graph, node: Any, seat: int, hand: int) -> int:
    offset = graph.positions[node.position].legal_offset[seat]
    return int64(graph.legal_bits[offset + graph.hands.slot_indices[node.cards, hand]])


@inline_jit
def get_policy_range(graph: Graph, node: Any, hand: int, agent: int) -> Any:
    return graph.policies[node.policy_offset + graph.hands.slot_indices[node.cards, hand], agent]


@view_jit
def get_choices(graph: Graph, node: Any, hand: int, agent: int) -> Array:
    """Return the agent's actions of positive probability, with those probabilities."""
    policy = get_policy_range(graph, node, hand, agent)
    return graph.choices[policy.first : policy.end]


@inline_jit
def get_child_node(graph: Graph, node: Any, move: Move) -> int:
    response, action = move
    return int64(graph.moves[graph.positions[node.position].moves[action], response])


@inline_jit
def remove_laid_cards(graph: Graph, hand: int, action: int) -> int:
    return hand - graph.actions[action % NUM_ACTIONS].cards


@inline_jit
def get_child_afterstate(graph: Graph, node: Any, hands: HandPair, move: Move) -> int:
    responder_hand = remove_laid_cards(graph, hands[RESPONDER], move[RESPONDER])
    agent_hand = remove_laid_cards(graph, hands[AGENT], move[AGENT])
    child = graph.nodes[get_child_node(graph, node, move)]
    return get_afterstate_index(graph, child, (responder_hand, agent_hand))
