"""Exact reach probabilities and action values."""

from dataclasses import dataclass

import numpy as np

from battle_pairs_env._util.arrays import Floats, Masks, Observations, Probabilities
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.agents.loading import AgentLike
from battle_pairs_env.agents.pool import Mixture
from battle_pairs_env.evaluation.exact import exploitability
from battle_pairs_env.evaluation.exact.edges import (
    EdgeList,
    list_edges,
    propagate_reach,
    propagate_values,
)
from battle_pairs_env.evaluation.exact.graph_builder import BATCH_ROWS, build_graph
from battle_pairs_env.evaluation.exact.policies import query_agent
from battle_pairs_env.rules import Rules


@dataclass(frozen=True, eq=False)
class ActionValues:
    """One row for each observation with a choice that the agent reaches against the opponent."""

    #: [rows, observation_size], compact.
    observations: Observations
    #: [rows, actions].
    action_masks: Masks
    #: [rows]: the probability that a game has this observation. No game has it twice.
    reach_probabilities: Floats
    #: [rows, ticks]: `reach_probabilities` by the tick of the observation. The deal is tick 0.
    tick_probabilities: Floats
    #: [rows, actions]: the agent's policy.
    action_probabilities: Probabilities
    #: [rows, actions]: the mean outcome of the action and then the continuation. NaN if masked.
    action_values: Floats
    #: The agent's mean outcome against the opponent.
    value: float


def _query_factors(agent: Agent, edge_list: EdgeList) -> Floats:
    if isinstance(agent, RecurrentAgent):
        raise ValueError(
            f"{agent.name} has memory (a recurrent state), but action values are indexed by "
            "observation; only `opponent` may be recurrent"
        )
    factors = [edge_list.draws]
    for start in range(0, len(edge_list.masks), BATCH_ROWS):
        masks = edge_list.masks[start : start + BATCH_ROWS]
        probabilities = query_agent(agent, edge_list.observations[start:][: len(masks)], masks)
        if probabilities.any(where=masks == 0):
            raise ValueError(f"{agent.name} plays masked actions, which have no action values")
        factors.append(probabilities[masks != 0])
    return np.concatenate(factors)


def compute_action_values(
    agent: Mixture, opponent: Mixture, rules: Rules, continuation: AgentLike | None = None
) -> ActionValues:
    """Return the exact reach probabilities and action values of `agent` against `opponent`.

    Args:
        agent: a stateless agent that plays only legal actions, or a mixture of such agents.
        opponent: any agent or mixture that `compute_best_response` accepts.
        rules: for two players, without fouls, and with at most four ranks.
        continuation: the agent that plays the seat after each action. By default it is `agent`.
    """
    exploitability.require_supported_rules(rules, exploitability.MAX_FAST_RANKS)
    members, weights = exploitability.load_members(agent, rules)
    opponents, opponent_weights = exploitability.load_members(opponent, rules)
    later_agents = (
        [] if continuation is None else exploitability.load_members([continuation], rules)[0]
    )
    with exploitability.show_solver_progress("Computing action values", False) as bar:
        graph = build_graph(opponents, rules, bar.subdivide(0, 0.5))
        edge_list = list_edges(graph)
        edges, draws, payoffs, state_rows, observations, masks = edge_list
        other = np.concatenate([draws, graph.choices["probability"]])
        later_factors = [_query_factors(later_agent, edge_list) for later_agent in later_agents]
        tick_reach, factor_rows = np.zeros((2 * len(rules.deck), len(masks))), masks.nonzero()[0]
        flows, gradient = np.zeros((2, len(draws) + len(factor_rows)))
        value = 0.0
        for member, weight in zip(members, weights, strict=True):
            own, frontier = _query_factors(member, edge_list), np.zeros_like(payoffs)
            frontier[len(state_rows) :][: len(opponents)] = weight * opponent_weights
            reach, depth = np.zeros_like(payoffs), 0
            while frontier.any():  # each tick has two steps: the draws, and then the move
                reach += frontier
                if depth % 2 and (row_reach := edge_list.sum_by_row(frontier)).any():
                    tick_reach[depth // 2] += row_reach
                sources, frontier, depth = frontier, np.zeros_like(payoffs), depth + 1
                propagate_reach(edges, own, other, sources, frontier)
            flows[len(draws) :] += own[len(draws) :] * edge_list.sum_by_row(reach)[factor_rows]
            value += float(reach @ payoffs)
            later = later_factors[0] if later_factors else own
            propagate_values(edges, later, other, reach, payoffs.copy(), gradient)
    rows = np.flatnonzero(tick_reach.any(0) & (masks.sum(1) > 1))
    masks, tick_reach = masks[rows], np.trim_zeros(tick_reach[:, rows], "b", axis=0).T
    reach = tick_reach.sum(1)
    probabilities, values = (
        edge_list.to_table(sums, rows) / reach[:, None] for sums in (flows, gradient)
    )
    values[masks == 0] = np.nan
    return ActionValues(observations[rows], masks, reach, tick_reach, probabilities, values, value)
