"""Splitting an agent's loss against a reference by decision, by tick and by kind of action."""

from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Floats
from battle_pairs_env._util.checks import check_int, make_seed_sequence
from battle_pairs_env.actions import CARDS_LAID, NUM_ORDINARY_ACTIONS
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.agents.loading import AgentLike, find_shipped_file, load_agent, resolve_rules
from battle_pairs_env.evaluation.analysis.report import Analysis
from battle_pairs_env.evaluation.exact import exploitability as solver
from battle_pairs_env.evaluation.exact.action_values import ActionValues, compute_action_values
from battle_pairs_env.evaluation.exact.equilibrium import solve_equilibrium
from battle_pairs_env.replay import Replay, record_game
from battle_pairs_env.rules import Rules

#: Indexed by the number of cards that an action lays.
_ACTION_KINDS = ("wait", "single", "pair", "triplet")
_MAX_DEALS, _MAX_DECISIONS = 200, 100


def analyze_agent(
    agent: AgentLike,
    rules: Rules | None = None,
    *,
    reference: AgentLike | None = None,
    decisions: int = 5,
    seed: int | None = 0,
    **settings: Any,
) -> Analysis:
    """Compute exactly where `agent` loses value when it plays against `reference`.

    Args:
        agent: anything that `load_agent` accepts, if it is stateless and plays only legal actions.
        rules: as for `evaluate`; with two players, no fouls and at most four ranks.
        reference: another such agent. None is the equilibrium, which is solved if none is shipped.
        decisions: how many of the costliest decisions the page shows, up to 100.
        seed: selects the game that the page shows.
    """
    rules = resolve_rules([agent, reference], rules, **settings)
    solver.require_supported_rules(rules, solver.MAX_FAST_RANKS)
    decisions = check_int("decisions", decisions, 0, _MAX_DECISIONS)
    seeds = make_seed_sequence(seed).generate_state(_MAX_DEALS).tolist()
    if isinstance(agent := load_agent(agent, rules), RecurrentAgent):
        raise ValueError(f"{agent.name} is recurrent, so its decisions cannot be listed")
    response = solver.compute_best_response(agent, rules)
    if reference is None:
        is_shipped = find_shipped_file(rules, "equilibrium") is not None
        reference = "builtin:equilibrium" if is_shipped else solve_equilibrium(rules).agent
    reference = load_agent(reference, rules)
    table = compute_action_values(agent, reference, rules, continuation=reference)
    policy = reference.probabilities(table.observations, table.action_masks)
    # The performance difference lemma: these losses sum to the outcome that `agent` gives up.
    differences = policy - table.action_probabilities
    visit_losses = np.nansum(differences * table.action_values, 1)
    return Analysis(
        agent=agent.name,
        reference=reference.name,
        rules=rules,
        exploitability=response.value,
        reference_exploitability=solver.exact_exploitability(reference, rules),
        table=table,
        reference_probabilities=policy,
        losses=visit_losses * table.reach_probabilities,
        loss_by_tick=visit_losses @ table.tick_probabilities,
        loss_by_kind=_split_loss_by_kind(table, differences),
        replay=_find_won_game(response.agent, agent, seeds),
        decisions=decisions,
    )


def _split_loss_by_kind(table: ActionValues, differences: Floats) -> dict[tuple[str, str], float]:
    """Move each action's excess probability to the actions with a deficit, in proportion."""
    kinds = np.eye(len(_ACTION_KINDS))[list(map(len, CARDS_LAID[:NUM_ORDINARY_ACTIONS]))]
    values = np.nan_to_num(table.action_values)
    excess, deficit = (-differences).clip(min=0), differences.clip(min=0)
    excess *= (table.reach_probabilities / deficit.sum(1).clip(min=1e-12))[:, None]
    losses = (excess @ kinds).T @ (deficit * values @ kinds)
    losses -= (excess * values @ kinds).T @ (deficit @ kinds)
    return {(_ACTION_KINDS[i], _ACTION_KINDS[j]): float(x) for (i, j), x in np.ndenumerate(losses)}


def _find_won_game(responder: Agent, agent: Agent, seeds: list[int]) -> Replay | None:
    """Prefer a deal that `responder` wins from both seats: the cards did not decide it."""

    def is_sole_winner(replay: Replay, seat: int) -> bool:
        return not (replay.results() or [])[1 - seat]["won"]

    won_game = None
    for seed in seeds:
        if is_sole_winner(replay := record_game([responder, agent], seed=seed), 0):
            if is_sole_winner(record_game([agent, responder], seed=seed), 1):
                return replay
            won_game = won_game or replay
    return won_game
