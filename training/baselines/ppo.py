"""Self-play PPO: the built-in trainer."""

from typing import Any

from battle_pairs_env import Rules
from battle_pairs_env.cards import DECK_SIZE
from battle_pairs_env.evaluation.suite import Report
from battle_pairs_env.runtime.results import Result

from ..config import Config
from ..ppo import Learner

#: A list holds choices, and a pair is a range that is searched on a log scale.
OPTIMIZER_SPACE: dict[str, Any] = {
    "learning_rate": (2e-3, 3e-2),
    "head_start": [4, 1],
    "gae_lambda": [0.9, 0.7, 1.0],
    "games": [128, 64],
}
SEARCH_SPACE = OPTIMIZER_SPACE | {"entropy": (0.01, 0.7), "final_entropy": (0.002, 0.1)}


def train(rules: Rules, steps: int, seed: int, report: Report, **options: Any) -> None:
    """`options` are fields of `Config`. The iteration that overruns the budget is not reported."""
    learner = make_learner(rules, steps=steps, seed=seed, **options)
    for _ in learner.until_steps():
        if learner.steps <= steps:
            report(learner.steps, learner.agent())


def make_learner(rules: Rules, games: int = 128, **options: Any) -> Learner:
    return Learner(rules, Config(games=scale_games(games, rules), **options))


def scale_games(games: int, rules: Rules) -> int:
    """`games` is for the full deck. A small one has shorter games, and gets more in proportion."""
    return games * DECK_SIZE // len(rules.deck)


def count_steps(result: Result) -> int:
    """Count every seat's ticks, including those of the method's own frozen policies."""
    return int(result.ticks.sum()) * result.won.shape[1]
