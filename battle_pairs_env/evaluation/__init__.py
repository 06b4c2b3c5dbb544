"""Agent evaluation: matches, tournaments and exact solutions."""

from battle_pairs_env.evaluation.analysis.losses import analyze_agent
from battle_pairs_env.evaluation.analysis.report import Analysis
from battle_pairs_env.evaluation.exact.action_values import ActionValues, compute_action_values
from battle_pairs_env.evaluation.exact.equilibrium import Equilibrium, solve_equilibrium
from battle_pairs_env.evaluation.exact.exploitability import (
    BestResponse,
    compute_best_response,
    exact_exploitability,
)
from battle_pairs_env.evaluation.exact.tree_size import GameTreeSize, count_game_tree
from battle_pairs_env.evaluation.intervals import Estimate
from battle_pairs_env.evaluation.matches import Evaluation, evaluate, evaluate_table
from battle_pairs_env.evaluation.tournaments import Tournament, tournament

__all__ = [
    "ActionValues",
    "Analysis",
    "BestResponse",
    "Equilibrium",
    "Estimate",
    "Evaluation",
    "GameTreeSize",
    "Tournament",
    "analyze_agent",
    "compute_action_values",
    "compute_best_response",
    "count_game_tree",
    "evaluate",
    "evaluate_table",
    "exact_exploitability",
    "solve_equilibrium",
    "tournament",
]
