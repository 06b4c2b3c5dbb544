"""Queries agents on the graph's rows.

A recurrent agent is reduced to a policy over public histories and its current hand: the mean over
its private histories, weighted by their probabilities. No opponent can tell the two apart, because
the chance of the other seat's cards depends only on which cards the agent has had, not their order.
"""

import sys
from typing import Any

import numpy as np
from scipy.special import factorial

from battle_pairs_env._util.arrays import Indices, Masks, Observations, Probabilities
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.agents.neural import NeuralAgent
from battle_pairs_env.agents.recurrent_states import RecurrentStateStore
from battle_pairs_env.agents.scripted import RandomAgent, ScriptedAgent
from battle_pairs_env.agents.tabular import TabularAgent
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.evaluation.exact.engine import Rows
from battle_pairs_env.evaluation.exact.graph import AGENT, NUM_ACTIONS, Graph
from battle_pairs_env.evaluation.exact.hands import BASE, expand_ranges, list_hand_slots

MAX_RECURRENT_RANKS = 3
_FACTORIALS = factorial(np.arange(BASE))
_REPEATED_ROWS = 1000
_TOLERANCE = 1e-4  # float32 networks round differently in batches of different shapes


def _sample_repeated_rows(row_count: int, sample_size: int) -> Indices:
    return np.resize(np.random.default_rng(0).permutation(row_count), sample_size)


def _require_equal_outputs(agent: Agent, first: Probabilities, second: Probabilities) -> None:
    if abs(first - second).max() > _TOLERANCE:
        raise ValueError(
            f"{agent.name} returned different outputs for one observation, so it has no exact "
            "probabilities; a stochastic agent must return a probability for each action"
        )


def query_agent(agent: Agent, observations: Observations, masks: Masks) -> Probabilities:
    """Query a stateless agent on the rows that have a choice.

    An agent of unknown type is queried again, shuffled, to detect a stochastic `policy`.
    """
    probabilities, rows = masks.astype(np.float64), np.flatnonzero(_has_choice(masks))
    if len(rows):
        probabilities[rows] = agent.checked_policy(observations[rows], masks[rows])
        if type(agent) not in (NeuralAgent, TabularAgent, RandomAgent, ScriptedAgent):
            rows = rows[_sample_repeated_rows(len(rows), max(len(rows), _REPEATED_ROWS))]
            repeated_probabilities = agent.checked_policy(observations[rows], masks[rows])
            _require_equal_outputs(agent, probabilities[rows], repeated_probabilities)
    return probabilities


def _has_choice(masks: Masks) -> Array:
    return np.einsum("ij->i", masks) > 1  # several times faster than `sum`


def _to_solver_actions(graph: Graph, rows: Rows, probabilities: Probabilities) -> Array:
    """Return [rows, 2 * NUM_ACTIONS], in which all masked actions count as the fallback."""
    ids, weights = graph.actions["id"], np.zeros((len(probabilities), 2 * NUM_ACTIONS))
    weights[:, : len(ids)] = probabilities.take(ids, 1) * rows.masks.take(ids, 1)
    fallbacks = np.arange(len(weights)), NUM_ACTIONS + rows.records["fallback"]
    weights[fallbacks] = np.einsum("ij,ij->i", probabilities, 1 - rows.masks)
    return weights


class Policy:
    """A stateless agent's policy."""

    #: The memory that it holds.
    byte_count = 0

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def query_rows(self, graph: Graph, rows: Rows) -> Array:
        """Return the probability of each of the solver's actions."""
        return _to_solver_actions(graph, rows, query_agent(self.agent, *rows[1:]))


class HistoryPolicy(Policy):
    """A recurrent agent's policy on a tree. Query its rows in ascending order."""

    agent: RecurrentAgent

    def __init__(self, agent: RecurrentAgent) -> None:
        super().__init__(agent)
        self._tick = self._history_count = 0
        #: For each batch of this tick: the next recurrent states, and three arrays of *branches*.
        #: A branch is a history and an action. It has a key, an index into the states and a weight.
        self._batches: list[tuple[Any, ...]] = []
        #: The same for the previous tick, concatenated. The keys are sorted.
        self._previous: list[Any] = []

    def query_rows(self, graph: Graph, rows: Rows) -> Array:
        indices, weights, states = self._list_histories(graph, rows)
        histories = rows.select(indices)
        probabilities, states = self._advance_states(histories, states)
        probabilities = _to_solver_actions(graph, histories, probabilities)
        parents, actions = np.nonzero(probabilities > 0)
        # The floor keeps a possible history from underflowing to 0.
        weights = np.maximum(weights[parents] * probabilities[parents, actions], 1e-300)
        records = histories.records[parents]
        keys = _get_branch_keys(graph, records["node"], records["hand"], actions)
        order = keys.argsort()
        batch = states, keys[order], self._history_count + parents[order], weights[order]
        self._batches.append(batch)
        self._history_count += len(indices)
        self.byte_count += 2 * sum(array.nbytes for array in batch)  # concatenation copies them
        totals = np.zeros((len(rows.masks), 2 * NUM_ACTIONS))
        np.add.at(totals, (indices[parents], actions), weights)
        return totals / totals.sum(1, keepdims=True)

    def _list_histories(self, graph: Graph, rows: Rows) -> tuple[Array, Array, Any]:
        """Return the row index, weight and recurrent state of each history that leads to a row."""
        nodes, hands = graph.nodes[rows.records["node"]], rows.records["hand"]
        tick = graph.positions["level"][nodes["position"][0]]
        if tick == 0:
            return np.arange(len(nodes)), _get_draw_weights(hands), None
        if tick > self._tick:
            self._previous.clear()
            self._previous += map(_concatenate, zip(*self._batches, strict=True))
            self._tick, self._history_count, self._batches = tick, 0, []
            self.byte_count = sum(array.nbytes for array in self._previous)
        states, keys, histories, weights = self._previous
        indices, slots = list_hand_slots(graph.hands, hands, nodes["kept_sizes"][:, AGENT])
        kept_hands, actions = graph.hands.slots["hand"][slots], nodes["actions"][indices, AGENT]
        parent_hands = kept_hands + graph.actions["cards"][actions % NUM_ACTIONS]
        queries = _get_branch_keys(graph, nodes["parent"][indices], parent_hands, actions)
        draws, branches = expand_ranges(keys.searchsorted(queries), keys.searchsorted(queries + 1))
        draw_weights = _get_draw_weights(hands[indices] - kept_hands)
        return indices[draws], weights[branches] * draw_weights[draws], states[histories[branches]]

    def _advance_states(self, histories: Rows, states: Any) -> tuple[Probabilities, Any]:
        """Advance each state by one tick. Some are advanced twice, to detect a stochastic agent."""
        count = len(histories.masks)
        rows = np.concatenate([np.arange(count), _sample_repeated_rows(count, _REPEATED_ROWS)])
        store = RecurrentStateStore(len(rows), None if states is None else states[rows])
        inputs = np.arange(len(rows)), *histories.select(rows)[1:]
        probabilities = store.compute_probabilities(self.agent, *inputs)
        _require_equal_outputs(self.agent, probabilities[rows[count:]], probabilities[count:])
        has_choice = _has_choice(histories.masks)[:, None]
        return np.where(has_choice, probabilities[:count], histories.masks), store.states[:count]


def _concatenate(arrays: Any) -> Any:
    return (sys.modules["torch"].cat if hasattr(arrays[0], "detach") else np.concatenate)(arrays)


def _get_draw_weights(draws: Array) -> Array:
    """Return weights proportional to the number of orders of each draw's cards."""
    counts = draws[:, None] // BASE ** np.arange(MAX_RECURRENT_RANKS) % BASE
    return 1 / _FACTORIALS[counts].prod(1)


def _get_branch_keys(graph: Graph, nodes: Array, hands: Array, actions: Array) -> Array:
    slots = graph.hands.slot_indices[graph.nodes["cards"][nodes], hands].astype(np.int64)
    return (graph.nodes["policy_offset"][nodes] + slots) * 2 * NUM_ACTIONS + actions
