"""Interquartile means of a suite's runs, as in Agarwal et al. (2021), with 95% intervals."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Floats
from battle_pairs_env._util.checks import check_choice
from battle_pairs_env.evaluation.intervals import Estimate, estimate_interquartile_mean
from battle_pairs_env.evaluation.suite.tasks import (
    TASKS,
    compute_scaled_score,
    get_anchors,
    get_short_run_reason,
)


@dataclass(frozen=True)
class Summary:
    """One method's interquartile means over seeds, with 95% intervals."""

    name: str
    track: str
    quick: bool
    #: For each task that has a scored run, the scaled score.
    scores: dict[str, Estimate]
    #: The same tasks' measures, before scaling.
    measures: dict[str, dict[str, Estimate]]
    #: The number of scored seeds of each of those tasks.
    seeds: dict[str, int]
    #: Over all runs of all tasks. None unless every task has equally many, and no run failed.
    overall: Estimate | None
    #: A line for each distinct reason why a run has no score, and for each allowed change.
    problems: list[str]
    #: For each task that has any, the number of seeds without a score.
    failures: dict[str, int] = field(default_factory=dict)
    #: Whether the runs come from several versions of the code, through `allow_changes`.
    has_mixed_code: bool = False
    budget_multiplier: float = 1
    #: For each task in `scores`, its scored runs in the order of their seeds.
    runs: dict[str, list[dict[str, Any]]] = field(default_factory=dict, repr=False, compare=False)

    @property
    def label(self) -> str:
        """Such as "ppo (generic)"."""
        notes = f", {self.budget_multiplier:g}x budget" * (self.budget_multiplier != 1)
        notes += ", quick" * self.quick + ", mixed code" * self.has_mixed_code
        return f"{self.name} ({self.track}{notes})"

    def format_seed_count(self, task: str) -> str:
        """Return such as "10 seeds" or "8 of 10 failed"; or "" for a task without runs."""
        scored, failed = self.seeds.get(task, 0), self.failures.get(task, 0)
        if failed:
            return f"{failed} of {scored + failed} failed"
        return f"{scored} seed{'s' * (scored > 1)}" if scored else ""

    def list_scores(self, task: str) -> list[float]:
        """Return the scaled score of each of the task's scored runs."""
        return [compute_scaled_score(task, run["measures"]) for run in self.runs[task]]

    def estimate_curve(self, task: str) -> dict[float, dict[str, Estimate]]:
        """Return the measures at each point of the learning curve, by the seeds' mean steps."""
        budget = TASKS[task].get_budget(self.quick, self.budget_multiplier)
        curves = [run["curve"] for run in self.runs.get(task, ()) if run.get("curve")]
        # A resumed file of release 0.1 also has runs with only their last point.
        curves, estimates = [curve for curve in curves if len(curve) > 1] or curves, {}
        for min_steps in [*TASKS[task].get_curve_steps(budget)[:-1], math.inf] if curves else ():
            points = [next((p for p in curve if p[0] >= min_steps), curve[-1]) for curve in curves]
            steps, measures = zip(*points, strict=True)
            estimates[fmean(steps)] = _estimate_measures(task, measures)
        return estimates


def summarise(results: dict[str, Any]) -> Summary:
    """Summarise what `run_suite` or `load_results` returned."""
    runs, failed_seeds = defaultdict(list), defaultdict(list)
    failures = defaultdict[str, int](int)
    multiplier = results.get("budget_multiplier", 1)
    for run in sorted(results["runs"], key=lambda run: ([*TASKS].index(run["task"]), run["seed"])):
        task, reason = run["task"], run.get("error") or run.get("refused")
        if not reason and run.get("curve"):  # release 0.1 scored runs of any length
            budget = TASKS[task].get_budget(results["quick"], multiplier)
            reason = get_short_run_reason(run["curve"][-1][0], budget)
        if reason:
            failed_seeds[task, str(reason)].append(str(run["seed"]))
            failures[task] += 1
        else:
            runs[task].append(run)
    measures = {task: [run["measures"] for run in runs[task]] for task in runs}
    scores = {task: [compute_scaled_score(task, run) for run in measures[task]] for task in runs}
    seeds = {task: len(runs[task]) for task in runs}
    is_complete = len(seeds) == len(TASKS) and len(set(seeds.values())) == 1 and not failures
    changes = results.get("provenance", {}).get("allowed_changes", [])
    return Summary(
        name=results["name"],
        track=results["track"],
        quick=results["quick"],
        scores={
            task: estimate_interquartile_mean(scores[task], extremes=(0, 1)) for task in scores
        },
        measures={task: _estimate_measures(task, measures[task]) for task in runs},
        seeds=seeds,
        overall=estimate_interquartile_mean(*scores.values()) if is_complete else None,
        problems=[
            f"{task} has no score for seed {', '.join(task_seeds)}: {reason}"
            for (task, reason), task_seeds in failed_seeds.items()
        ]
        + [f"resumed after a change: {change}" for change in changes],
        failures=dict(failures),
        has_mixed_code=bool(changes),
        budget_multiplier=multiplier,
        runs=dict(runs),
    )


def get_score_matrix(results: dict[str, Any], tasks: Iterable[str] | None = None) -> Floats:
    """Return the scaled scores in the shape (seeds, tasks), as rliable takes them.

    `tasks` selects the columns. None is those that were run, in the order of `TASKS`.
    """
    summary = summarise(results)
    tasks = filter(summary.format_seed_count, TASKS) if tasks is None else tasks
    names = [check_choice("a task", task, TASKS) for task in tasks]
    counts = {summary.seeds.get(name) for name in names}
    if len(counts) != 1 or None in counts or summary.failures.keys() & names:
        found = {name: summary.format_seed_count(name) or "no runs" for name in names}
        raise ValueError(f"`tasks` need equally many runs, and no failures; got {found}")
    return np.array([summary.list_scores(name) for name in names]).T


def _estimate_measures(task: str, runs: Sequence[dict[str, float]]) -> dict[str, Estimate]:
    estimates, anchors = {}, get_anchors(task)
    for name in (*anchors, *TASKS[task].unscored_measures):
        zero, one = anchors.get(name, (0, 1))
        value = estimate_interquartile_mean([run[name] for run in runs], extremes=(zero, one))
        high = value.high if name == "fouls" else min(value.high, 1)
        estimates[name] = replace(value, low=max(value.low, 0), high=high)
    return estimates
