"""Run directories: what they hold, and who may write to them."""

import json
import signal
from datetime import datetime
from types import SimpleNamespace

import pytest
from run_kit import SMALL, call_before_each_iteration, load_checkpoint, read_files, read_weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from battle_pairs_env import Rules, load_agent
from battle_pairs_env.cli import main
from battle_pairs_training import train
from battle_pairs_training.ppo import Learner
from battle_pairs_training.run import directory, launch


def test_the_command_leaves_an_agent_logs_a_curve_and_a_table(tmp_path, capsys):
    out = tmp_path / "[bold]my run"
    options = ["--steps", "20000", "--games", "32", "--evaluations", "2", "--variant", "House"]
    assert main(["train", "--out", str(out), *options]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("win rate", "patient", "95% intervals", "[bold]"))
    assert (out / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((out / "config.json").read_text())["rules"]["lay_off_on_own"] is True
    results = json.loads((out / "results.json").read_text())
    assert len(results["evaluations"]) == 4
    assert results["steps"] == results["curve"][-1]["steps"] >= 20_000
    logs = EventAccumulator(str(out / "tensorboard")).Reload()
    assert len(logs.Scalars("share/patient")) == 3
    assert logs.Scalars("train/entropy")
    assert load_agent(out, Rules.of("house")).rules == Rules.of("house")
    with pytest.raises(ValueError, match="lay_off_on_own"):
        load_agent(out, Rules())


def test_an_existing_run_is_never_changed_by_a_refused_call(tmp_path):
    first = train(tmp_path, **SMALL)
    before = read_files(tmp_path)
    for arguments, expected_message in [
        (SMALL, "not empty"),
        ({"resume": True, "width": 8}, "width: 64, now 8"),
        ({"resume": True, "rules": Rules(num_players=3)}, "num_players: 2, now 3"),
        ({"resume": True, "allow_changes": True, "policy_lag": 1}, "policy_lag: 0, now 1"),
        ({"allow_changes": True}, "does nothing without `resume=True`"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            train(tmp_path, **arguments)
    with pytest.raises(TypeError, match="unknown training option"):
        train(tmp_path, resume=True, widht=8)
    with (
        directory.lock_directory(tmp_path),
        pytest.raises(ValueError, match=r"another process.*delete .*\.lock"),
    ):
        train(tmp_path, resume=True)
    assert read_files(tmp_path) == before
    assert train(tmp_path, resume=True, steps=2 * first.steps, quiet=True).steps >= 2 * first.steps


@pytest.mark.parametrize("is_resumed", [True, False])
def test_of_two_runs_that_start_together_one_is_refused(tmp_path, monkeypatch, is_resumed):
    if is_resumed:
        train(tmp_path, **SMALL)

    def start_second_run(*arguments):
        with pytest.raises(ValueError, match="another process is writing"):
            train(tmp_path, resume=True, **SMALL | {"steps": 30_000})
        return Learner(*arguments)

    monkeypatch.setattr(launch, "Learner", start_second_run)
    train(tmp_path, resume=True, **SMALL | {"steps": 20_000})
    assert load_checkpoint(tmp_path).setup.options["steps"] == 20_000


def test_results_never_describe_older_weights(tmp_path, monkeypatch):
    train(tmp_path, **SMALL)
    before = read_weights(tmp_path)
    call_before_each_iteration(monkeypatch, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, resume=True, steps=10**6, quiet=True)
    assert read_weights(tmp_path) != before
    assert not [*tmp_path.glob("results.json"), *tmp_path.glob("curve.png")]


def test_runs_that_start_in_one_second_get_a_directory_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(directory, "datetime", SimpleNamespace(now=lambda: datetime(2027, 1, 1)))
    assert [main(["train", "--steps=1", "--evaluations=0"]) for _ in range(2)] == [0, 0]
    assert len(list(tmp_path.glob("runs/*/weights.safetensors"))) == 2


def test_what_a_killed_run_left_half_written_is_removed(tmp_path):
    for resume in (False, True):
        (tmp_path / ".config.json.12.partial").touch()
        train(tmp_path, resume=resume, **SMALL)
        assert not list(tmp_path.glob("*.partial"))
