"""The loop around PPO's iterations: the budget, evaluations and saves."""

import time
from pathlib import Path
from typing import Any, cast

from battle_pairs_env.internal import get_code_name, show_progress_bar, wrap_user_errors
from battle_pairs_env.jobs.provenance import RESUME_ADVICE
from battle_pairs_env.jobs.signals import StopFlag, handle_stop_signals
from battle_pairs_env.policies.modules import check_reloadable
from battle_pairs_env.policies.weights import CHECKPOINT_FILE, WEIGHTS_FILE, ModuleWeights

from ..config import BUILTIN_NETWORKS
from ..hooks import load_hook
from ..ppo import Learner
from ..saved_options import Setup
from .checkpoints import Checkpoint
from .directory import CURVE_FILE, RESULTS_FILE, write_json
from .learner_state import capture_checkpoint
from .progress import Monitor, make_stopping_console
from .results import Run, evaluate_against_scripts, make_results_table, save_results

_GAMES_DURING, _GAMES_AFTER = 1_000, 20_000
#: With the iteration in progress, a kill then loses less than a tenth of the budget.
_SAVES_PER_RUN = 20


class TrainingLoop:
    """Spends what is left of a learner's budget, after `checkpoint` if the run is resumed."""

    def __init__(
        self,
        directory: Path,
        learner: Learner,
        setup: Setup,
        checkpoint: Checkpoint | None,
        quiet: bool,
    ) -> None:
        self._directory, self._learner, self._setup = directory, learner, setup
        self._seconds: float = checkpoint.state["seconds"] if checkpoint else 0.0
        self._history: list[dict[str, Any]] = checkpoint.state["history"] if checkpoint else []
        self._callback = load_hook(learner.config.callback)
        self._is_writer = learner.group.rank == 0
        self._stop = StopFlag()
        self._console = make_stopping_console(self._stop, quiet or not self._is_writer)
        self._monitor: Monitor | None = None

    def run(self) -> Run:
        """Train and save. Raise KeyboardInterrupt if the run was asked to stop early."""
        learner, directory, console = self._learner, self._directory, self._console
        with handle_stop_signals(self._stop.set):
            self._save(with_weights=False)  # a disk that is full shows now, and not at the end
            console.print(f"Training into {directory}. The first run compiles the engine.")
            with show_progress_bar(f"{learner.steps:,} steps", console) as bar:
                if self._is_writer:
                    self._monitor = Monitor(bar, console, directory, learner)
                finished = self._spend_budget()
            self._save(with_weights=learner.steps > 0)
        if self._monitor:
            self._monitor.finish_run(self._history)
        if not finished:
            message = f"Stopped and saved at {learner.steps:,} steps in {directory}."
            if error := getattr(console.file, "error", None):
                raise OSError(error.errno, f"{error.strerror} on the standard output. {message}")
            raise KeyboardInterrupt(f"{message} {RESUME_ADVICE}" * self._is_writer)
        agent, results = learner.agent(), dict[str, Any]()
        run = Run(
            directory, learner.rules, learner.steps, self._seconds, self._history, results, agent
        )
        if self._is_writer:
            results |= evaluate_against_scripts(agent, _GAMES_AFTER, seed=0, quiet=console.quiet)
            save_results(run, self._setup)
            console.print(make_results_table(results), f"The agent is in {directory}", sep="\n")
        return run

    def _spend_budget(self) -> bool:
        """Return whether all of it was spent."""
        learner, config, group = self._learner, self._learner.config, self._learner.group
        progress = config.progress(learner.steps, self._seconds)
        learner.warm_up()  # compiling is not charged to the budget
        self._evaluate()
        started, saved_at = time.perf_counter() - self._seconds, self._seconds
        (stop,) = group.sum(self._stop.is_set)
        while progress < 1 and not stop:
            metrics = learner.iterate(progress)
            # All ranks must make the same decisions, so they all use rank 0's clock.
            elapsed = time.perf_counter() - started if self._is_writer else 0
            self._seconds, stop = group.sum(elapsed, self._stop.is_set)
            before, progress = progress, config.progress(learner.steps, self._seconds)
            if self._monitor:
                self._monitor.log_iteration(progress, learner.steps, metrics)
            if _crosses_multiple(before, progress, config.evaluations):
                self._evaluate()
            overdue = self._seconds - saved_at >= config.checkpoint_seconds
            if progress < 1 and (overdue or _crosses_multiple(before, progress, _SAVES_PER_RUN)):
                self._save(with_weights=True)
                saved_at = self._seconds
            if self._callback is not None:
                self._run_callback(metrics)
        return progress >= 1 and not stop

    def _run_callback(self, metrics: dict[str, float]) -> None:
        metrics = metrics | {"steps": self._learner.steps, "seconds": self._seconds}
        if self._history and self._history[-1]["steps"] == self._learner.steps:
            metrics |= {f"share/{name}": rate for name, rate in self._history[-1]["shares"].items()}
        with wrap_user_errors(f"the callback {get_code_name(self._callback)}"):
            self._callback(self._learner, metrics)

    def _evaluate(self) -> None:
        steps = self._learner.steps
        if not (self._monitor and self._learner.config.evaluations):
            return
        # Other deals than the final table's, and new ones each time.
        results = evaluate_against_scripts(self._learner.agent(), _GAMES_DURING, seed=steps + 1)
        if not self._history or self._history[-1]["steps"] < steps:
            shares = {name: result.share.mean for name, result in results.items()}
            self._history.append({"steps": steps, "seconds": self._seconds, "shares": shares})
            self._monitor.log_evaluation(self._history)

    def _save(self, with_weights: bool) -> None:
        if not self._is_writer:
            return
        learner, directory = self._learner, self._directory
        weights = learner.model.capture_weights()  # raises if training diverged, before any write
        if learner.config.network not in BUILTIN_NETWORKS:
            check_reloadable(learner.config.network, cast(ModuleWeights, weights))
        state = {"seconds": self._seconds, "history": self._history}
        capture_checkpoint(learner, self._setup, **state).save(directory / CHECKPOINT_FILE)
        write_json(directory / "config.json", self._setup.to_json())
        if with_weights:
            for name in (RESULTS_FILE, CURVE_FILE):  # they describe the previous weights
                (directory / name).unlink(missing_ok=True)
            weights.save(directory / WEIGHTS_FILE)


def _crosses_multiple(before: float, after: float, interval_count: int) -> bool:
    """Whether the progress has passed a multiple of 1 / `interval_count`."""
    return int(after * interval_count) > int(before * interval_count)
