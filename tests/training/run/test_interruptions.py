"""Runs that are stopped, killed, or out of memory or disk."""

import os
import signal
import subprocess
import sys

import pytest
from run_kit import (
    SMALL,
    call_before_each_iteration,
    load_checkpoint,
    read_files,
    read_saved_iteration,
    read_weights,
)

from battle_pairs_env import Rules, load_agent
from battle_pairs_env.evaluation import evaluate
from battle_pairs_env.jobs.signals import StopFlag, handle_stop_signals
from battle_pairs_training import train


def test_a_failed_write_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    train(tmp_path, **SMALL)
    before = read_files(tmp_path)

    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        train(tmp_path, resume=True, steps=50_000, quiet=True)
    assert read_files(tmp_path) == before


RESOURCE_LIMIT_SCRIPT = """
import resource, sys
from pathlib import Path
from battle_pairs_env.cli import main
from battle_pairs_training import Config, train
from battle_pairs_training.ppo import Learner
from battle_pairs_env import Rules
Learner(Rules(), Config()).warm_up()
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.{}, ({},) * 2)
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("limit", "options", "expected_message"),
    [
        (("RLIMIT_AS", "used + 400_000_000"), "--games 65536", "memory: lower --games (now 65536)"),
        (("RLIMIT_FSIZE", 10_000), "", "checkpoint.safetensors"),
        (("RLIMIT_FSIZE", 40_000), "--width 1 --games 1 --steps 1000000", "tensorboard"),
    ],
)
def test_running_out_of_memory_or_disk_names_the_cause(tmp_path, limit, options, expected_message):
    script = RESOURCE_LIMIT_SCRIPT.format(*limit)
    command = [sys.executable, "-c", script, "train", "--out", tmp_path]
    process = subprocess.run([*command, *options.split()], capture_output=True, text=True)
    *earlier_lines, last_line = process.stderr.splitlines()
    assert process.returncode == 2
    assert expected_message in last_line
    # The thread of TensorBoard's writer also prints a traceback.
    assert not earlier_lines or expected_message == "tensorboard"


def test_a_closed_terminal_saves_unless_under_nohup(tmp_path):
    script = (
        "import signal, sys; from battle_pairs_training import ppo, train\n"
        "iterate = ppo.Learner.iterate\n"
        "def send_sighup(self, progress):\n"
        "    if self.iteration == 2: signal.raise_signal(signal.SIGHUP)\n"
        "    return iterate(self, progress)\n"
        "ppo.Learner.iterate = send_sighup\n"
        "signal.signal(signal.SIGHUP, signal.SIG_IGN)\n"
        "train('nohup', steps=20_000, evaluations=0)\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "train('closed', steps=10**9, evaluations=0)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (tmp_path / "nohup" / "results.json").exists()
    assert read_saved_iteration(tmp_path / "closed") == 3
    assert read_weights(tmp_path / "closed")


def test_a_closed_pipe_saves(tmp_path):
    command = [sys.executable, "-m", "battle_pairs_env", "train", "--out", tmp_path]
    options = ["--steps", "50000000", "--evaluations", "10000"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, *options], **pipes) as process:
        for _ in range(6):
            process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert read_saved_iteration(tmp_path) >= 4
    assert evaluate(tmp_path, "random", games=2000).share.low > 0.55


def test_a_kill_would_lose_under_a_tenth_and_never_leave_untrained_weights(tmp_path, monkeypatch):
    unsaved_steps = []

    def inspect_directory(learner):
        saved = load_checkpoint(tmp_path).state["steps"]
        unsaved_steps.append(learner.steps - saved)
        if not saved:
            with pytest.raises(ValueError, match="no trained weights yet"):
                load_agent(tmp_path, Rules())

    call_before_each_iteration(monkeypatch, inspect_directory)
    train(tmp_path, **SMALL | {"steps": 100_000})
    assert 0 < max(unsaved_steps) < 8_000


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_a_signal_saves_and_stops(name, tmp_path, monkeypatch):
    def send_signal(learner):
        if learner.iteration == 2:
            assert signal.getsignal(signal.Signals[name]) is not signal.SIG_DFL
            signal.raise_signal(signal.Signals[name])

    call_before_each_iteration(monkeypatch, send_signal)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, **SMALL | {"steps": 10**6})
    assert read_saved_iteration(tmp_path) == 3
    assert signal.getsignal(signal.Signals[name]) is signal.SIG_DFL


def test_a_programs_own_sigusr2_handler_is_kept():
    received = []
    previous_handler = signal.signal(signal.SIGUSR2, lambda number, _: received.append(number))
    with handle_stop_signals((stop := StopFlag()).set):
        signal.raise_signal(signal.SIGUSR2)
    signal.signal(signal.SIGUSR2, previous_handler)
    assert (received, stop.is_set) == ([signal.SIGUSR2], False)


def test_a_signal_at_any_line_of_the_handler_does_not_deadlock():
    script = (
        "import signal, sys\n"
        "from battle_pairs_env.jobs.signals import StopFlag, handle_stop_signals\n"
        "def send_signal(frame, event, argument):\n"
        "    signal.raise_signal(signal.SIGTERM)\n"
        "    return send_signal\n"
        "with handle_stop_signals((stop := StopFlag()).set):\n"
        "    sys.settrace(send_signal)\n"
        "    signal.raise_signal(signal.SIGINT)\n"
        "    sys.settrace(None)\n"
        "assert stop.is_set"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
