"""One run of the suite: calling a training function, and scoring what it reports."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from battle_pairs_env._util.checks import check_choice, check_float, check_int
from battle_pairs_env.agents.base import RecurrentAgent
from battle_pairs_env.agents.pool import AgentPool, Mixture, list_mixture_entries, load_mixture
from battle_pairs_env.evaluation.exact.exploitability import get_unsupported_agent_reason
from battle_pairs_env.evaluation.suite.snapshots import load_snapshot, save_snapshot
from battle_pairs_env.evaluation.suite.tasks import (
    MULTIPLIER_RANGE,
    QUICK_FRACTION,
    TASKS,
    TRACKS,
    Measures,
    get_anchors,
    get_short_run_reason,
    measure_exploitability,
)
from battle_pairs_env.rules import Rules

_MAX_BUDGET_FRACTION = 1.05  # a trainer works in batches, and may finish the last one
#: An object that is reported repeatedly is copied once in this fraction of the budget, and at
#: every report within this fraction of the end.
_SNAPSHOT_INTERVAL = 0.005
#: A curve point that is not scored plays this fraction of the games.
_CURVE_GAME_FRACTION = 0.2
_EVALUATION_SEED = 1_000_003

Report = Callable[[int, Mixture], None]
#: Called as `train(rules, steps, seed, report)`. It calls `report(steps so far, agent)` during
#: training, and last with its final agent.
TrainingFunction = Callable[[Rules, int, int, Report], object]


def run_task(
    train: TrainingFunction,
    task_name: str,
    seed: int,
    track: str = "open",
    quick: bool = False,
    *,
    budget_multiplier: float = 1,
    curve: bool = True,
) -> dict[str, Any]:
    """Train once. Return the `measures`, and the learning `curve` of [steps, measures].

    A run that cannot be scored has the reason under `refused`, and no measures. `curve=False`
    measures only the points that the score depends on, which is faster for tuning.
    """
    name, track = check_choice("task", task_name, TASKS), check_choice("track", track, TRACKS)
    check_float("budget_multiplier", budget_multiplier, *MULTIPLIER_RANGE)
    budget = TASKS[name].get_budget(quick, budget_multiplier)
    recorder = _Recorder(name, seed, track, quick, budget, curve)
    train(TASKS[name].rules, budget, seed, recorder.report)
    return recorder.finish()


class _Recorder:
    """Receives the reports of one run."""

    def __init__(
        self, task_name: str, seed: int, track: str, quick: bool, budget: int, has_curve: bool
    ) -> None:
        self._task, self._track, self._budget = TASKS[task_name], track, budget
        self._scale = QUICK_FRACTION if quick else 1
        self._is_exact = self._task.measure is measure_exploitability
        has_curve = has_curve or bool(self._task.evaluation_steps)
        self._curve_steps = self._task.get_curve_steps(budget) if has_curve else []
        self._curve: list[list[Any]] = []
        self._run: dict[str, Any] = {"task": task_name, "seed": seed, "curve": self._curve}
        self._last_steps: int | None = None
        #: The steps and the members of the last report that was copied or measured.
        self._saved_steps, self._saved_members = 0, list[Any]()
        self._snapshot: bytes | None = None
        self._can_load_snapshots = False

    def report(self, steps: int, agent: Mixture) -> None:
        previous_steps, max_steps = self._last_steps or 0, int(self._budget * _MAX_BUDGET_FRACTION)
        self._last_steps = steps = check_int("the reported steps", steps, previous_steps, max_steps)
        is_repeat = bool(self._curve) and self._curve[-1][0] == steps
        passed_count = bisect_right(self._curve_steps, previous_steps)
        if is_repeat or bisect_right(self._curve_steps, steps) > passed_count:
            pool = load_mixture(agent, self._task.rules)
            is_recurrent = any(isinstance(member, RecurrentAgent) for member in pool.agents)
            if self._task.evaluation_steps or (self._is_exact and not is_recurrent):
                return self._measure(steps, pool)  # at full precision, so it can be the scored one
            if not self._is_exact:  # an exact solve of a recurrent agent is too slow for a curve
                self._measure(steps, pool, _CURVE_GAME_FRACTION)
        if not get_short_run_reason(steps, self._budget):  # it may be the last report
            self._save(steps, agent)

    def _save(self, steps: int, agent: Mixture) -> None:
        members = [
            # A bound method or a lambda is a new object each time that it is evaluated.
            [getattr(member, "__code__", member), getattr(member, "__self__", None)]
            for member, _ in list_mixture_entries(agent)
        ]
        identities = [[*map(id, parts)] for parts in members]
        interval = _SNAPSHOT_INTERVAL * self._budget
        next_steps = min(self._saved_steps + interval, self._budget - interval)
        is_recent = self._saved_steps < steps < next_steps
        if is_recent and identities == [[*map(id, parts)] for parts in self._saved_members]:
            return
        pool = load_mixture(agent, self._task.rules)
        try:
            self._snapshot = save_snapshot(pool)
            if not self._can_load_snapshots:
                self._can_load_snapshots = bool(load_snapshot(self._snapshot))
        except Exception:  # it holds a lock, a file or the like, so it cannot be measured later
            self._measure(steps, pool)
        self._saved_steps, self._saved_members = steps, members

    def _measure(self, steps: int, pool: AgentPool, game_fraction: float = 1) -> None:
        self._snapshot, self._saved_members = None, []
        for member in pool.agents:
            if self._track == "generic" and _uses_symmetry(member):
                raise ValueError("the rank network is not allowed on the generic track")
            if reason := self._is_exact and get_unsupported_agent_reason(member, self._task.rules):
                self._run["refused"] = reason
                return
        # A mixture's dict cannot hold one object twice, so each entry gets a copy.
        entries = zip(pool.agents, pool.weights, strict=True)
        mixture = {member.seeded(0): weight for member, weight in entries}
        seed = _EVALUATION_SEED + 2 * self._run["seed"]
        measures = self._task.measure(mixture, self._task.rules, seed, self._scale * game_fraction)
        if self._curve and self._curve[-1][0] == steps:  # the later one replaces the earlier
            self._curve.pop()
        self._curve.append([steps, measures])

    def finish(self) -> dict[str, Any]:
        if self._last_steps is None:
            raise ValueError("the training function never called report(steps, agent)")
        if reason := get_short_run_reason(self._last_steps, self._budget):
            return self._run | {"refused": reason}
        if self._snapshot:
            self._measure(self._saved_steps, load_snapshot(self._snapshot))
        if "refused" in self._run:
            return self._run
        if self._task.evaluation_steps:
            return self._run | {"measures": self._average_curve()}
        for point in self._curve[:-1]:  # not scored, so rounding only makes the file smaller
            point[1] = {name: round(value, 4) for name, value in point[1].items()}
        return self._run | {"measures": self._curve[-1][1]}

    def _average_curve(self) -> Measures:
        """The curve starts from random play, and is interpolated at the evaluation steps."""
        random_play = {name: zero for name, (zero, _) in get_anchors(self._run["task"]).items()}
        steps, points = zip((0, random_play), *self._curve, strict=True)
        return {
            name: float(np.interp(self._curve_steps, steps, [p[name] for p in points]).mean())
            for name in random_play
        }


def _uses_symmetry(agent: Any) -> bool:
    """This recognises only the package's own rank network."""
    sb3_policy = getattr(getattr(agent, "model", agent), "_policy", None)
    module = getattr(agent, "module", None) or sb3_policy
    class_names = {type(submodule).__name__ for submodule in getattr(module, "modules", tuple)()}
    network = getattr(getattr(agent, "weights", None), "network", None)
    return network == "ranks" or bool(class_names & {"RankFeatures", "RankHead"})
