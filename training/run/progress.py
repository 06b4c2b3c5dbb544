"""A run's live output: progress, evaluations or the learning curve, and TensorBoard scalars."""

import sys
import time
from pathlib import Path
from typing import Any, TextIO, cast

from rich.console import Console
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from battle_pairs_env.internal import (
    Bar,
    CellOutput,
    PlainConsole,
    add_path_to_errors,
    get_running_cell,
)
from battle_pairs_env.jobs.signals import StopFlag

from ..ppo import Learner
from .curve import render_curve_png

#: The minimum interval between two redraws of the curve, because each delays the training.
_CURVE_SECONDS = 2


class Monitor:
    """Writes to the terminal or the notebook, and to TensorBoard."""

    def __init__(self, bar: Bar, console: Console, run_directory: Path, learner: Learner) -> None:
        self._bar, self._console, self._rules = bar, console, learner.rules
        self._log_directory = run_directory.absolute() / "tensorboard"  # never parsed as a URL
        # This supersedes the events that a killed run logged after its last checkpoint.
        purge_step = learner.steps + 1 if learner.steps else None
        self._writer: Any = SummaryWriter(self._log_directory, purge_step=purge_step)
        self._curve = None if console.quiet or get_running_cell() is None else CellOutput()
        self._next_redraw_time = 0.0

    def log_iteration(self, progress: float, steps: int, metrics: dict[str, float]) -> None:
        """Log one iteration's metrics."""
        self._bar.update(progress, f"{steps:,} steps")
        self._log_scalars("train", metrics, steps)

    def log_evaluation(self, history: list[dict[str, Any]]) -> None:
        """Log the last entry of the history."""
        entry = history[-1]
        self._log_scalars("share", entry["shares"], entry["steps"])
        if not self._curve:
            shares = "  ".join(f"{name} {share:5.1%}" for name, share in entry["shares"].items())
            self._console.print(f"{entry['seconds']:5.1f} s  against  {shares}")
        elif time.monotonic() >= self._next_redraw_time:
            self._redraw_curve(history)

    def finish_run(self, history: list[dict[str, Any]]) -> None:
        """End the run's output: close the log and, in a notebook, show the final curve."""
        with add_path_to_errors(self._log_directory):
            self._writer.close()
        self._redraw_curve(history)

    def _log_scalars(self, group: str, scalars: dict[str, float], steps: int) -> None:
        """Log each scalar as `group/name`, in one event: `add_scalar` writes one event each."""
        values = [Summary.Value(tag=f"{group}/{k}", simple_value=v) for k, v in scalars.items()]
        with add_path_to_errors(self._log_directory):
            self._writer.file_writer.add_summary(Summary(value=values), steps)

    def _redraw_curve(self, history: list[dict[str, Any]]) -> None:
        if self._curve and history:
            png = render_curve_png(history, self._rules, dpi=80)
            self._curve.show({"image/png": png}, raw=True)
            self._next_redraw_time = time.monotonic() + _CURVE_SECONDS


class _StoppingStream:
    """A text stream that records a write error and sets `stop`, instead of raising."""

    def __init__(self, stream: TextIO, stop: StopFlag) -> None:
        self._stream, self._stop = stream, stop
        self.error: OSError | None = None

    def write(self, text: str) -> None:
        """Write and flush."""
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            self.error = error
            self._stop.set()

    def flush(self) -> None:
        """Do nothing, because `write` has flushed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def make_stopping_console(stop: StopFlag, quiet: bool) -> Console:
    """Return a console on stdout, which sets `stop` if a write fails."""
    return PlainConsole(
        file=cast(Any, sys.stdout and _StoppingStream(sys.stdout, stop)),
        quiet=quiet,
        soft_wrap=True,  # never inserts a line break into a path
        # In a notebook, plain text can be read in every preview.
        force_jupyter=False,
        force_terminal=None if get_running_cell() is None else False,
    )
