"""An equilibrium over observations, by magnetic mirror descent with exact action values.

Both seats share one table. The magnet follows the policy, which removes the bias of a fixed one,
and an optimistic step damps cycles. Observations give imperfect recall, for which the method has no
guarantee, so the exact best response certifies each result.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from battle_pairs_env._util.arrays import Floats
from battle_pairs_env._util.checks import check_float, check_int
from battle_pairs_env.agents.scripted import RandomAgent
from battle_pairs_env.agents.tabular import TabularAgent
from battle_pairs_env.compiler.decorators import kernel
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.evaluation.exact import exploitability
from battle_pairs_env.evaluation.exact.edges import (
    EdgeList,
    index_factors,
    list_edges,
    propagate_reach,
    propagate_values,
)
from battle_pairs_env.evaluation.exact.engine import observe_rows
from battle_pairs_env.evaluation.exact.graph import AGENT, Graph, list_rows
from battle_pairs_env.evaluation.exact.graph_builder import build_graph
from battle_pairs_env.evaluation.exact.hands import expand_ranges
from battle_pairs_env.policies.weights import TabularWeights, get_observation_keys
from battle_pairs_env.rules import Rules

_STEP_SIZE, _TEMPERATURE, _MAGNET_RATE = 1.0, 0.1, 0.05
#: Every legal action keeps a probability, so every observation has action values.
_MIN_LOGIT = -20.0
_CHECK_INTERVAL = 50
#: The margin for rounding the table to float32.
_ROUNDING_ERROR = 1e-7
_ENTRY = np.dtype([("logit", "f8"), ("magnet", "f8"), ("value", "f8")])


@dataclass(frozen=True)
class Equilibrium:
    """The result of `solve_equilibrium`."""

    #: Save it with `agent.weights.save(path)`.
    agent: TabularAgent
    #: `exact_exploitability(agent, rules)`.
    exploitability: float
    #: Whether `exploitability` is within the tolerance.
    converged: bool
    #: The number of iterations that were run.
    iterations: int


@kernel
def _update_policy(
    entries: Array, boundaries: Array, reach: Array, gradient: Array, policy: Array
) -> None:
    """Take one step in each row, whose legal actions lie between consecutive `boundaries`."""
    for row in range(len(reach)):
        start, end, max_logit, total = boundaries[row], boundaries[row + 1], -np.inf, 0.0
        for index in range(start, end):
            entry, value = entries[index], gradient[index] / reach[row]
            step = 2 * value - entry.value + _TEMPERATURE * entry.magnet
            entry.logit = (entry.logit + _STEP_SIZE * step) / (1 + _STEP_SIZE * _TEMPERATURE)
            entry.value, max_logit = value, max(max_logit, entry.logit)
        for index in range(start, end):
            entry = entries[index]
            entry.logit = max(entry.logit - max_logit, _MIN_LOGIT)
            entry.magnet += _MAGNET_RATE * (entry.logit - entry.magnet)
            policy[index] = np.exp(entry.logit)
            total += policy[index]
        for index in range(start, end):
            policy[index] /= total


def _get_choice_factors(graph: Graph, edge_list: EdgeList) -> Array:
    """Return, for each of `graph.choices`, the responder's factor for the same decision."""
    # The agent's rows are allocated in the order of the nodes.
    nodes, slots = list_rows(graph, np.arange(len(graph.nodes)), AGENT)
    observations = observe_rows(graph, AGENT, nodes, graph.hands.slots["hand"][slots]).observations
    keys = get_observation_keys(edge_list.observations)
    rows, choices = expand_ranges(graph.policies["first"][:, 0], graph.policies["end"][:, 0])
    rows = keys.searchsorted(get_observation_keys(observations))[rows[choices.argsort()]]
    factors = index_factors(edge_list.masks, len(edge_list.draws))
    return factors[rows, graph.actions["id"][graph.choices["action"]]]


def _iterate_policies(edge_list: EdgeList) -> Iterator[Floats]:
    """Yield each iteration's policy, in one reused array. Its factors are shared by both seats."""
    edges, offset, counts = edge_list.edges, len(edge_list.draws), edge_list.masks.sum(1)
    factors = np.concatenate([edge_list.draws, (1 / counts).repeat(counts)])
    boundaries = np.cumulative_sum(counts, include_initial=True)
    entries = np.zeros(boundaries[-1], _ENTRY)
    while True:
        reach, gradient = np.zeros_like(edge_list.payoffs), np.zeros(len(factors))
        reach[len(edge_list.state_rows)] = 1
        propagate_reach(edges, factors, factors, reach, reach)
        propagate_values(edges, factors, factors, reach, edge_list.payoffs.copy(), gradient)
        row_reach = edge_list.sum_by_row(reach)
        _update_policy(entries, boundaries, row_reach, gradient[offset:], factors[offset:])
        yield factors


def solve_equilibrium(
    rules: Rules, tolerance: float = 1e-3, *, max_iterations: int = 5000
) -> Equilibrium:
    """Return a tabular agent whose exact exploitability is at most `tolerance`.

    If `max_iterations` do not reach it, this warns, and returns the least exploitable agent found
    with `converged=False`. `rules` must have two players, no fouls and at most four ranks.
    """
    exploitability.require_supported_rules(rules, exploitability.MAX_FAST_RANKS)
    tolerance = check_float("tolerance", tolerance, 0, 1)
    max_iterations = check_int("max_iterations", max_iterations, 1)
    with exploitability.show_solver_progress("Solving", True) as bar:
        graph = build_graph([RandomAgent(rules)], rules, bar.subdivide(0, 0))
        edge_list = list_edges(graph)
        choice_factors, offset = _get_choice_factors(graph, edge_list), len(edge_list.draws)
        other_factors = np.concatenate([np.arange(offset), choice_factors])
        edge_list.edges["other"] = other_factors[edge_list.edges["other"]]
        min_value, fraction, target = np.inf, 0.0, max(tolerance - _ROUNDING_ERROR, 0)
        for iteration, factors in enumerate(_iterate_policies(edge_list), 1):
            bar.update(max(fraction, iteration / max_iterations))
            if iteration % _CHECK_INTERVAL and iteration < max_iterations:
                continue
            graph.choices["probability"] = factors[choice_factors]
            value = exploitability.solve_graph(graph, rules, np.ones(1), lambda _: None).value
            if value < min_value:
                min_value, best_factors = value, factors.copy()
            if min_value <= target or iteration == max_iterations:
                break
            fraction = np.log(min_value) / np.log(min(min_value, target + _ROUNDING_ERROR) / 2)
            bar.update(fraction, f"Exploitability {min_value:.2g}")
        counts = edge_list.masks.sum(1)
        rows = np.flatnonzero(counts >= min(2, counts.max()))  # a table cannot be empty
        table = edge_list.to_table(best_factors, rows)
        weights = TabularWeights(rules, edge_list.observations[rows], table)
        agent = TabularAgent(weights, name="equilibrium")
        value = exploitability.exact_exploitability(agent, rules)
        bar.update(1, f"Exploitability {value:.2g}")
    if value > tolerance:
        message = (
            f"exploitability is {value:.3g} after `max_iterations={iteration}`, "
            f"above `tolerance={tolerance:g}`"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Equilibrium(agent, value, value <= tolerance, iteration)
