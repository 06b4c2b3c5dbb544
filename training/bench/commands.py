"""Whole commands, timed as a user waits for them."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from battle_pairs_env.bench.timing import Row, pin_to_one_core

from . import threshold

_PYTHON = sys.executable
_PROGRAM = _PYTHON, "-m", "battle_pairs_env"
_TWO_RANKS = _PYTHON, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"
_ROUNDS = 5


@contextmanager
def _run_command(command: Sequence[str]) -> Iterator[tuple[Path, str]]:
    """Run the command in a new directory. Yield the directory and the standard error."""
    with tempfile.TemporaryDirectory() as directory:
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        if process.returncode:
            raise ValueError(f"{' '.join(command)} failed: {process.stderr[-500:]}")
        yield Path(directory), process.stderr


def _time_command(command: Sequence[str]) -> float:
    start = time.perf_counter()
    with _run_command(command):
        return time.perf_counter() - start


def measure_commands() -> Iterator[Row]:
    """Two commands on one core, each beside the least that it must do, in turn."""
    for arguments, baseline_code in (("--help", "pass"), ("train --steps 100000", "import torch")):
        pair = (*_PROGRAM, *arguments.split()), (_PYTHON, "-c", baseline_code)
        with pin_to_one_core():
            _time_command(pair[0])  # compiles
            rounds = [[*map(_time_command, pair)] for _ in range(_ROUNDS)]
        candidate, baseline = map(statistics.median, zip(*rounds, strict=True))
        note = f'{candidate / baseline:.1f}x python -c "{baseline_code}"'
        yield Row(f"battle-pairs {arguments}", candidate, "s", note)


def _time_to_goal(command: Sequence[str]) -> float:
    start = time.time()
    with _run_command(command) as (_, errors):
        return float(errors.split()[-1]) - start


def measure_time_to_strength() -> Iterator[Row]:
    """From starting Python to 45% against patient, on one core, as the median of five seeds."""
    callback = f"{threshold.__name__}:{threshold.check_learner.__name__}"

    def time_seed(seed: int) -> list[float]:
        candidate = *_PROGRAM, "train", "--seed", str(seed), "--callback", callback
        code = f"from {threshold.__name__} import train_maskable_ppo; train_maskable_ppo({seed})"
        return [_time_to_goal(candidate), _time_to_goal((_PYTHON, "-c", code))]

    with pin_to_one_core():
        time_seed(0)  # compiles
        times = [*zip(*map(time_seed, range(_ROUNDS)), strict=True)]
    for name, seconds in zip(("battle-pairs train", "MaskablePPO"), times, strict=True):
        note = ", ".join(f"{s:.1f}" for s in seconds)
        yield Row(f"to 45%: {name}", statistics.median(seconds), "s", note)
    candidate, baseline = map(statistics.median, times)
    yield Row("train is sooner by", baseline / candidate, "x")


@contextmanager
def _occupy_core() -> Iterator[None]:
    with subprocess.Popen([_PYTHON, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def _measure_steps_per_second(launcher: Sequence[str], options: str) -> float:
    arguments = f"-m battle_pairs_env train --out run --seconds 6 --evaluations 1 {options}".split()
    with _run_command([*launcher, *arguments]) as (directory, _):
        last = json.loads((directory / "run/results.json").read_text("utf-8"))["curve"][-1]
    return last["steps"] / last["seconds"]


def measure_busy() -> Iterator[Row]:
    """One run on two cores: idle ones, and then beside a process that keeps one busy."""
    setups = {
        "train": ((_PYTHON,), ""),
        "train --policy-lag 1": ((_PYTHON,), "--policy-lag 1"),
        "two ranks under torchrun": (_TWO_RANKS, ""),
    }
    rates: dict[tuple[str, bool], list[float]] = {}
    for _ in range(3):
        for is_busy in (False, True):
            with _occupy_core() if is_busy else nullcontext():
                for name, setup in setups.items():
                    rates.setdefault((name, is_busy), []).append(_measure_steps_per_second(*setup))
    alone = statistics.median(rates["train", False])
    for (name, is_busy), run_rates in rates.items():
        rate, label = statistics.median(run_rates), name + ", beside a busy process" * is_busy
        yield Row(label, rate, "steps/s", f"{rate / alone:.2f}x train alone")
