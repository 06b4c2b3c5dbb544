"""Enumerates the states that the responder can reach, and queries the agents' policies in them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numba import int64

from battle_pairs_env._util.arrays import Indices
from battle_pairs_env._util.progress import ProgressCallback
from battle_pairs_env.actions import PAIR, SINGLE, TRIPLET, WAIT
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.compiler.decorators import kernel
from battle_pairs_env.compiler.lanes import find_lowest_bit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.evaluation.exact import engine
from battle_pairs_env.evaluation.exact.best_response import MAX_MEMO_BYTES
from battle_pairs_env.evaluation.exact.graph import (
    ACTION,
    AGENT,
    CHOICE,
    NODE,
    NUM_ACTIONS,
    POLICY_RANGE,
    POSITION,
    RESPONDER,
    ROOT,
    Graph,
    get_afterstate_index,
    get_child_afterstate,
    get_choices,
    get_draws,
    get_hands,
    get_kept_hands,
    get_legal_bits,
    get_levels,
    get_policy_range,
    get_state_index,
    list_rows,
)
from battle_pairs_env.evaluation.exact.hands import (
    BASE,
    build_hand_tables,
    get_pair_range,
    get_slot_range,
)
from battle_pairs_env.evaluation.exact.policies import HistoryPolicy, Policy
from battle_pairs_env.policies.weights import get_observation_keys
from battle_pairs_env.rules import Rules

MAX_GIGABYTES = 8
#: One gigabyte is reserved for the interpreter and the agents.
_MAX_GRAPH_BYTES = (MAX_GIGABYTES - 1) * 10**9 - MAX_MEMO_BYTES
BATCH_ROWS = 8192
_PENDING_QUERY = -1  # in a policy's `first` field: reached, but not yet queried
_WAIT_BIT = 1


@kernel
def _mark_states(graph: Graph, nodes: Array, agent: int) -> None:
    """Mark the non-terminal states that the draws lead to from the reached afterstates."""
    for node_index in nodes:
        node = graph.nodes[node_index]
        for slot in get_kept_hands(graph, node, RESPONDER):
            for agent_slot in get_kept_hands(graph, node, AGENT, slot.hand):
                afterstate = get_afterstate_index(graph, node, (slot.hand, agent_slot.hand))
                if not graph.reached_afterstates[afterstate, agent]:
                    continue
                for draw in get_draws(graph, node, RESPONDER, slot.hand + agent_slot.hand):
                    hand = slot.hand + draw.hand
                    responder_bits = get_legal_bits(graph, node, RESPONDER, hand)
                    for agent_draw in get_draws(graph, node, AGENT, hand + agent_slot.hand):
                        agent_hand = agent_slot.hand + agent_draw.hand
                        legal_bits = responder_bits | get_legal_bits(graph, node, AGENT, agent_hand)
                        # A game ends when no seat has a lay-down, except at the deal.
                        if legal_bits > _WAIT_BIT or node_index == ROOT:
                            state = get_state_index(graph, node, (hand, agent_hand))
                            graph.reached_states[state, agent] = True
                            get_policy_range(graph, node, agent_hand, agent).first = _PENDING_QUERY


@kernel
def _mark_moves(graph: Graph, nodes: Array, response_bits: Array, has_children: bool) -> None:
    """Set a bit in `response_bits` [node, agent's action] for each move from a reached state.

    If `has_children`, these moves are already in the graph: mark their afterstates.
    """
    for index in range(len(nodes)):
        node = graph.nodes[nodes[index]]
        for slot in get_hands(graph, node, RESPONDER):
            legal_bits = get_legal_bits(graph, node, RESPONDER, slot.hand)
            for agent_slot in get_hands(graph, node, AGENT, slot.hand):
                hands = slot.hand, agent_slot.hand
                for agent in range(graph.policies.shape[1]):
                    if not graph.reached_states[get_state_index(graph, node, hands), agent]:
                        continue
                    for choice in get_choices(graph, node, agent_slot.hand, agent):
                        response_bits[index, choice.action] |= legal_bits
                        bits = legal_bits * has_children
                        while bits:
                            move = find_lowest_bit(bits), int64(choice.action)
                            afterstate = get_child_afterstate(graph, node, hands, move)
                            graph.reached_afterstates[afterstate, agent] = True
                            bits &= bits - 1


class _GraphBuilder:
    def __init__(self, rules: Rules, num_agents: int, is_tree: bool) -> None:
        lay_downs = [
            (first_action + rank, size * BASE**digit, size, rank + 1)
            for digit, rank in enumerate(sorted(set(rules.deck)))
            for size, first_action in enumerate((SINGLE, PAIR, TRIPLET), 1)
        ]
        game = engine.make_root_game(rules)
        self.graph = Graph(
            build_hand_tables(rules),
            actions=np.array([(WAIT, 0, 0, 0), *lay_downs], ACTION),
            nodes=np.zeros(0, NODE),
            positions=np.zeros(0, POSITION),
            games=np.zeros(0, game.dtype),
            moves=np.zeros((0, NUM_ACTIONS), np.int32),
            legal_bits=np.zeros(0, np.uint16),
            policies=np.zeros((0, num_agents), POLICY_RANGE),
            choices=np.zeros(0, CHOICE),
            reached_states=np.zeros((0, num_agents), bool),
            reached_afterstates=np.zeros((0, num_agents), bool),
        )
        self._is_tree = is_tree
        #: The index of each key. A new key gets the next index, also after `clear()`.
        self._indices: dict[str, dict[Any, int]] = {
            name: defaultdict(count().__next__) for name in ("nodes", "positions")
        }
        self._buffers = self.graph._asdict()
        root = np.zeros(1, NODE)
        root["cards"] = len(self.graph.hands.rank_counts) - 1
        self._add_nodes(root, np.zeros(1, POSITION), game)
        self.graph.reached_afterstates[ROOT] = True

    def expand_nodes(self, nodes: Indices, policies: Sequence[Policy]) -> None:
        """Query the policies and add the moves. `nodes` has all the nodes of its positions."""
        graph = self.graph
        positions, first_indices = np.unique(graph.nodes["position"][nodes], return_index=True)
        for seat, seat_nodes in ((RESPONDER, nodes[first_indices]), (AGENT, nodes)):
            row_nodes, slots = list_rows(graph, seat_nodes, seat)
            rows = engine.observe_rows(graph, seat, row_nodes, graph.hands.slots["hand"][slots])
            offsets = graph.positions["legal_offset"][graph.nodes["position"][row_nodes], seat]
            graph.legal_bits[offsets + slots] = rows.records["legal_bits"]
        policy_indices = graph.nodes["policy_offset"][row_nodes] + slots
        for agent, policy in enumerate(policies):
            _mark_states(self.graph, nodes, agent)
            is_pending = self.graph.policies["first"][policy_indices, agent] == _PENDING_QUERY
            if len(pending := np.flatnonzero(is_pending)):
                weights = policy.query_rows(self.graph, rows.select(pending))
                self._add_choices(agent, policy_indices[pending], weights)
        response_bits = np.zeros((len(nodes), 2 * NUM_ACTIONS), np.uint16)
        _mark_moves(self.graph, nodes, response_bits, False)
        position_bits = np.bitwise_or.reduceat(response_bits, first_indices)
        self._add_moves(positions, nodes[first_indices], position_bits)
        _mark_moves(self.graph, nodes, response_bits, True)

    def _add_choices(self, agent: int, indices: Indices, weights: Array) -> None:
        entries = np.flatnonzero(weights > 0)
        row_indices, actions = np.divmod(entries, 2 * NUM_ACTIONS)
        offsets = self._allocate("choices", np.bincount(row_indices))
        choices, policies = self.graph.choices[offsets[0] :], self.graph.policies[:, agent]
        choices["action"], choices["probability"] = actions, weights.take(entries)
        policies["first"][indices], policies["end"][indices] = offsets[:-1], offsets[1:]

    def _add_moves(self, positions: Array, nodes: Indices, response_bits: Array) -> None:
        """Add the moves in `response_bits`. `nodes` has one node of each of the `positions`."""
        indices, actions = np.nonzero(response_bits)
        move_rows = self._allocate("moves", np.ones_like(indices))[:-1]
        graph = self.graph
        graph.positions["moves"][positions[indices], actions] = move_rows
        bits = response_bits[indices, actions, None] >> np.arange(NUM_ACTIONS, dtype=np.uint16) & 1
        rows, responses = np.nonzero(bits)
        parents = graph.nodes[nodes[indices[rows]]]
        children, child_positions = np.zeros(len(rows), NODE), np.zeros(len(rows), POSITION)
        children["parent"] = nodes[indices[rows]]
        children["actions"] = np.column_stack([responses, actions[rows]])
        moves = graph.actions.take(children["actions"] % NUM_ACTIONS)
        children["cards"] = parents["cards"] - moves["cards"].sum(1)
        children["kept_sizes"] = parents["hand_sizes"] - moves["last_size"]
        games, payoffs = graph.games.take(parents["position"]), np.empty(len(rows))
        action_ids = np.where(children["actions"] < NUM_ACTIONS, moves["id"], -1)
        engine.play_moves(games, action_ids, graph.hands.rank_counts[moves["cards"]], payoffs)
        child_positions["payoff"] = payoffs
        child_positions["level"] = graph.positions["level"][parents["position"]] + 1
        child_indices = self._add_nodes(children, child_positions, games)
        self.graph.moves[move_rows[rows], responses] = child_indices

    def _add_nodes(self, nodes: Array, positions: Array, games: Array) -> Array:
        """Complete the nodes and their positions, and add the new ones. Return the node indices."""
        blank_nodes, indices, layout = np.zeros_like(nodes), np.arange(len(nodes)), engine.LAYOUT
        blank_nodes["position"] = indices
        graph = self.graph._replace(nodes=blank_nodes, games=games)
        public = engine.observe_rows(graph, RESPONDER, indices, 0).observations
        nodes["hand_sizes"] = public[:, [layout.at(f"seat_{seat}.hand_count") for seat in (0, 1)]]
        keys = get_observation_keys(public).tolist()
        if self._is_tree:  # only the positions in which a seat is out are shared
            for row in np.flatnonzero(nodes["hand_sizes"].all(1)).tolist():
                keys[row] = len(self.graph.positions), row
        else:
            laid_count = sum(public[:, layout[f"seat_{seat}.laid"]].sum(1) for seat in (0, 1))
            positions["level"] = 2 * laid_count + public[:, layout.at("stalled")]
        nodes["position"], new_rows = self._assign_indices("positions", keys)
        positions = positions.take(new_rows)
        for seat, sizes in enumerate(nodes["hand_sizes"][new_rows].T):
            slot_range = get_slot_range(graph.hands, nodes["cards"][new_rows], sizes)
            positions["legal_offset"][:, seat] = self._reserve("legal_bits", slot_range)
        self._append("positions", positions)
        self._append("games", games.take(new_rows))

        actions = nodes["actions"] % NUM_ACTIONS @ [1, NUM_ACTIONS]
        keys = (nodes["position"].astype(np.int64) * NUM_ACTIONS**2 + actions).tolist()
        indices, new_rows = self._assign_indices("nodes", keys)
        nodes = nodes.take(new_rows)
        cards, sizes, kept_sizes = nodes["cards"], nodes["hand_sizes"], nodes["kept_sizes"]
        states, afterstates = (get_pair_range(graph.hands, cards, s) for s in (sizes, kept_sizes))
        nodes["state_offset"] = self._reserve("reached_states", states)
        nodes["afterstate_offset"] = self._reserve("reached_afterstates", afterstates)
        slot_range = get_slot_range(graph.hands, cards, sizes[:, AGENT])
        nodes["policy_offset"] = self._reserve("policies", slot_range)
        self._append("nodes", nodes)
        return indices

    def _assign_indices(self, name: str, keys: list[Any]) -> tuple[Array, Indices]:
        """Return each key's index in an array, and the rows of `keys` that must be appended."""
        indices = np.fromiter(map(self._indices[name].__getitem__, keys), np.intp, len(keys))
        last_index = len(getattr(self.graph, name)) - 1
        maxima = np.maximum.accumulate(indices).clip(min=last_index)
        return indices, np.flatnonzero(np.diff(maxima, prepend=last_index))

    def _append(self, name: str, records: Array) -> None:
        start = self._allocate(name, np.array([len(records)]))[0]
        getattr(self.graph, name)[start:] = records

    def _reserve(self, name: str, ranges: Array) -> Array:
        """Allocate a block for each range of indices. Return the offsets to add to the indices."""
        return self._allocate(name, ranges[1] - ranges[0])[:-1] - ranges[0]

    def _allocate(self, name: str, counts: Array) -> Array:
        """Append blocks of `counts` zeroed rows to an array. Return the blocks' boundaries."""
        array, buffer = getattr(self.graph, name), self._buffers[name]
        boundaries = len(array) + np.cumulative_sum(counts, include_initial=True)
        if (length := boundaries[-1]) > len(buffer):
            buffer = np.zeros((2 * length, *array.shape[1:]), array.dtype)
            buffer[: len(array)], self._buffers[name] = array, buffer
        self.graph = self.graph._replace(**{name: buffer[:length]})
        return boundaries

    def list_batches(self, level: int) -> list[Indices]:
        """Return the level's nodes in which no seat is out, in batches of whole positions."""
        graph = self.graph
        nodes = np.flatnonzero((get_levels(graph) == level) & graph.nodes["hand_sizes"].all(1))
        nodes = nodes[np.argsort(graph.nodes["position"][nodes])]
        first_nodes = list_rows(graph, nodes, AGENT)[0][::BATCH_ROWS]
        starts = graph.nodes["position"][nodes].searchsorted(graph.nodes["position"][first_nodes])
        # All the parents of a node have one tick in a tree, and else one number of laid cards.
        if self._is_tree:
            self._indices["positions"].clear()
        if self._is_tree or level % 2 == 0:
            self._indices["nodes"].clear()
        return np.split(nodes, np.unique(starts))[1:]


def build_graph(agents: Sequence[Agent], rules: Rules, report: ProgressCallback) -> Graph:
    """Query each agent once per row. With a recurrent one it is a tree, whose levels are ticks."""
    policies = [HistoryPolicy(a) if isinstance(a, RecurrentAgent) else Policy(a) for a in agents]
    builder = _GraphBuilder(rules, len(agents), any(isinstance(a, RecurrentAgent) for a in agents))
    level_count = 2 * len(rules.deck) + 1
    for level in range(level_count):
        batches = builder.list_batches(level)
        for index, nodes in enumerate(batches):
            report((level + index / len(batches)) / level_count)
            builder.expand_nodes(nodes, policies)
            if _count_bytes(builder.graph) + sum(p.byte_count for p in policies) > _MAX_GRAPH_BYTES:
                raise ValueError(
                    f"the game against {', '.join(agent.name for agent in agents):.80} does not "
                    f"fit in the exact solver's {MAX_GIGABYTES} GB; memory grows with each "
                    "agent, each masked action that is played, and the size of a recurrent state"
                )
    return builder.graph


def _count_bytes(graph: Graph) -> int:
    """The bounds will add 9 bytes for each afterstate and 2 for each state."""
    bounds_bytes = 9 * graph.reached_afterstates.size + 2 * graph.reached_states.size
    return bounds_bytes + sum(array.nbytes for array in graph[1:])
