"""The benchmark suite: a fixed protocol that measures any training function."""

from battle_pairs_env.evaluation.suite.comparison import Comparison, compare_results
from battle_pairs_env.evaluation.suite.population import load_population
from battle_pairs_env.evaluation.suite.protocol import Report, TrainingFunction, run_task
from battle_pairs_env.evaluation.suite.results import load_baseline_results, load_results
from battle_pairs_env.evaluation.suite.runner import run_suite
from battle_pairs_env.evaluation.suite.summary import Summary, get_score_matrix, summarise
from battle_pairs_env.evaluation.suite.tasks import FOUL_LIMIT, SEEDS, SUITE_VERSION, TASKS, TRACKS

__all__ = [
    "FOUL_LIMIT",
    "SEEDS",
    "SUITE_VERSION",
    "TASKS",
    "TRACKS",
    "Comparison",
    "Report",
    "Summary",
    "TrainingFunction",
    "compare_results",
    "get_score_matrix",
    "load_baseline_results",
    "load_population",
    "load_results",
    "run_suite",
    "run_task",
    "summarise",
]
