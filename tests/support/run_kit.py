"""Small training runs, and reading their directories."""

import signal
import time
from pathlib import Path

import pytest

from battle_pairs_env.policies.weights import CHECKPOINT_FILE
from battle_pairs_training import train
from battle_pairs_training.ppo import Learner
from battle_pairs_training.run.checkpoints import Checkpoint

SMALL = {"games": 32, "steps": 12_000, "evaluations": 0, "quiet": True}
POOL = {"pool_share": 0.5}
FIXTURES = Path(__file__).parents[1] / "fixtures"


def read_weights(run_directory):
    return Path(run_directory, "weights.safetensors").read_bytes()


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def load_checkpoint(run_directory):
    return Checkpoint.load(Path(run_directory, CHECKPOINT_FILE))


def read_saved_iteration(run_directory):
    exists = Path(run_directory, CHECKPOINT_FILE).exists()
    return load_checkpoint(run_directory).state["iteration"] if exists else 0


def wait_for_iteration(run_directory, iteration, process):
    while read_saved_iteration(run_directory) < iteration:
        assert process.poll() is None, "training ended early"
        time.sleep(0.02)


def call_before_each_iteration(monkeypatch, action):
    iterate = Learner.iterate

    def call_and_iterate(self, progress):
        if self.config.games == SMALL["games"]:  # not the warm-up
            action(self)
        return iterate(self, progress)

    monkeypatch.setattr(Learner, "iterate", call_and_iterate)


def train_until_interrupted(run_directory, iteration_count, **options):
    def interrupt(learner, metrics):
        if learner.iteration == iteration_count - 1:  # the run stops after the next one
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(run_directory, callback=interrupt, **options)
