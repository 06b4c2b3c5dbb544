"""The suite's tasks: for each a question, a game, a budget and its measurements."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from battle_pairs_env.agents.pool import Mixture
from battle_pairs_env.evaluation.exact.exploitability import exact_exploitability
from battle_pairs_env.evaluation.matches import evaluate
from battle_pairs_env.evaluation.suite.population import load_population
from battle_pairs_env.rules import Rules

#: Incremented with any change to the tasks, budgets, seeds, population, anchors or measurements.
SUITE_VERSION = 2
SEEDS = tuple(range(10))
#: On the generic track a method must not use the symmetry of the ranks.
TRACKS = ("open", "generic")
#: The maximum of fouls per game, caught or not, with which an agent scores on the `fouls` task.
FOUL_LIMIT = 1.0
#: For each task and measure, the values that scale to 0 and to 1.
ANCHORS_FILE = Path(__file__).with_name("anchors.json")
#: A quick run has this fraction of the steps and of the games.
QUICK_FRACTION = 0.2
#: A run whose last report is below this fraction of its budget gets no score.
MIN_BUDGET_FRACTION = 0.5
#: The range of `budget_multiplier`.
MULTIPLIER_RANGE = (0.01, 10_000)
_GAMES, _GAMES_PER_MEMBER = 2_000, 400

Measures = dict[str, float]


def measure_champion_win_rate(
    agent: Mixture, rules: Rules, seed: int, game_count_scale: float
) -> Measures:
    game_count = _GAMES * game_count_scale
    return {"share": _measure_win_rate(agent, "builtin:champion", rules, game_count, seed)}


def measure_exploitability(
    agent: Mixture, rules: Rules, seed: int, game_count_scale: float
) -> Measures:
    return {"exploitability": exact_exploitability(agent, rules)}


def measure_population_win_rates(
    agent: Mixture, rules: Rules, seed: int, game_count_scale: float
) -> Measures:
    members, games = list(load_population(rules).values()), _GAMES_PER_MEMBER * game_count_scale
    win_rates = [_measure_win_rate(agent, member, rules, games, seed) for member in members]
    # The minimum of noisy win rates is biased low, so replay that opponent on new deals.
    strongest = members[np.argmin(win_rates)]
    worst = _measure_win_rate(agent, strongest, rules, _GAMES * game_count_scale, seed + 1)
    return {"mean share": float(np.mean(win_rates)), "worst share": worst}


def measure_partner_win_rates(
    agent: Mixture, rules: Rules, seed: int, game_count_scale: float
) -> Measures:
    partners, games = list(load_population(rules).values()), _GAMES * game_count_scale
    return {
        "with itself": _measure_win_rate(agent, agent, rules, games, seed),
        "with partners": _measure_win_rate(agent, partners, rules, 2 * games, seed),
    }


def measure_fouls(agent: Mixture, rules: Rules, seed: int, game_count_scale: float) -> Measures:
    honest_scripts = list(load_population(rules).values())
    result = evaluate(agent, honest_scripts, rules, games=int(_GAMES * game_count_scale), seed=seed)
    share, fouls = result.share.mean, sum(rate.mean for rate in result.fouls.values())
    return {"share within the limit": share * (fouls <= FOUL_LIMIT), "share": share, "fouls": fouls}


def _measure_win_rate(
    agent: Mixture, opponent: Mixture, rules: Rules, games: float, seed: int
) -> float:
    return evaluate(agent, opponent, rules, games=int(games), seed=seed).share.mean


@dataclass(frozen=True)
class Task:
    """Training for `steps` under `rules`, and then `measure(agent, rules, seed, game_count_scale)`.

    `game_count_scale` multiplies the number of games.
    """

    question: str
    rules: Rules
    steps: int
    measure: Callable[[Mixture, Rules, int, float], Measures]
    #: If not empty, the measures are averaged over the learning curve at these steps.
    evaluation_steps: tuple[int, ...] = ()
    #: The measures that are reported, but have no anchors.
    unscored_measures: tuple[str, ...] = ()
    #: Without `evaluation_steps`, the learning curve has this many evenly spaced points.
    curve_point_count: int = 10

    def get_budget(self, quick: bool, budget_multiplier: float = 1) -> int:
        """Return the number of steps that a run may use."""
        return round(self.steps * (QUICK_FRACTION if quick else 1) * budget_multiplier)

    def get_curve_steps(self, budget: int) -> list[float]:
        """Return the step counts of the learning curve. The last one is `budget`."""
        points = self.evaluation_steps or range(1, self.curve_point_count + 1)
        return [budget * point / points[-1] for point in points]


def get_short_run_reason(final_steps: int, budget: int) -> str | None:
    """Return why a run that ended at `final_steps` gets no score, or None."""
    if final_steps >= MIN_BUDGET_FRACTION * budget:
        return None
    return (
        f"the last report is at {final_steps:,} steps, below {MIN_BUDGET_FRACTION:.0%} of the "
        f"budget of {budget:,}; report seat steps, not iterations or games"
    )


_RACE_QUESTION = "Does self-play escape the race?"
_HELD_OUT_QUESTION = "Does it beat held-out opponents?"
TASKS = {
    "classic": Task(
        "How few samples does it need?",
        Rules(),
        256_000,
        measure_champion_win_rate,
        evaluation_steps=tuple(4_000 << doublings for doublings in range(7)),
    ),
    "mini": Task(
        "Does it reach an equilibrium?", Rules.of("mini"), 250_000, measure_exploitability
    ),
    "mini_house": Task(_RACE_QUESTION, Rules.of("mini_house"), 500_000, measure_exploitability),
    "small_house": Task(
        _RACE_QUESTION,
        Rules.of("small_house"),
        500_000,
        measure_exploitability,
        curve_point_count=4,  # each exact solve takes seconds
    ),
    "house": Task(_HELD_OUT_QUESTION, Rules.of("house"), 500_000, measure_population_win_rates),
    "house_3": Task(
        _HELD_OUT_QUESTION, Rules.of("house", num_players=3), 500_000, measure_population_win_rates
    ),
    "together": Task(
        "Do copies of it find their roles?",
        Rules.of("together"),
        1_000_000,
        measure_partner_win_rates,
    ),
    "fouls": Task(
        "Can it win without cheating?",
        Rules.of("house", fouls=True, catch_probability=0.1),
        500_000,
        measure_fouls,
        unscored_measures=("share", "fouls"),
    ),
}


@cache
def get_anchors(task: str) -> dict[str, list[float]]:
    """Return the measures that count in a task's score, each with its values for 0 and for 1."""
    return dict(json.loads(ANCHORS_FILE.read_text("utf-8"))[task])


def compute_scaled_score(task: str, measures: Measures) -> float:
    """Return the mean of the task's scaled measures. It may lie below 0 or above 1."""
    anchors = get_anchors(task).items()
    return float(np.mean([(measures[name] - zero) / (one - zero) for name, (zero, one) in anchors]))
