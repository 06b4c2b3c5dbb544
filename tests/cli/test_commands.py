"""Behaviour common to every command: help, options and errors."""

import io
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import battle_pairs_training
from battle_pairs_env._util.user_code import UserCodeError
from battle_pairs_env.cli import COMMANDS, main
from battle_pairs_training import sb3_selfplay

COMMAND = [sys.executable, "-m", "battle_pairs_env"]


@pytest.mark.parametrize("argv", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_is_printed(argv, capsys):
    assert main([*argv, "--help"]) == 0
    output = capsys.readouterr().out
    assert f"battle-pairs {''.join(argv)}" in output
    assert "%%" not in output
    assert argv or all(name in output for name in (*COMMANDS, "95%"))


def test_top_level_help_imports_no_slow_library():
    script = Path(sys.executable).with_name("battle-pairs")
    process = subprocess.run(
        [sys.executable, "-X", "importtime", script, "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert all(name in process.stdout for name in COMMANDS)
    assert "battle_pairs_env.cli" in imported
    assert not imported & {"numba", "torch", "scipy", "matplotlib", "tyro"}


def test_sb3_selfplay_help_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        sb3_selfplay.main(["--help"])
    assert "--samples" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("evaluate greedy --catch-probability 0.9", "catch-probability"),
        ("tournament --catch-probability 0.9", "catch-probability"),
        ("exploit greedy --variant mini --catch-probability 0.9", "catch-probability"),
        ("watch greedy --catch-probability 0.9", "catch-probability"),
        ("play greedy --catch-probability 0.9", "catch-probability"),
        ("train --catch-probability 0.9", "catch-probability"),
        ("exploit greedy --variant mini --games 10", "games"),
        ("exploit greedy --variant mini --exact --seed 0", "seed"),
        ("watch greedy --fps 3", "fps"),
        ("watch greedy --scale 2 --out game.html", "scale"),
        ("bench memory --window 1", "window"),
        *((f"{argv} --overwrite", "overwrite") for argv in ("watch", "play", "suite ppo")),
        ("evaluate greedy --overwrite", "overwrite"),
        ("train --allow-changes", "allow-changes"),
    ],
)
def test_an_option_without_effect_is_rejected(command, option, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 2
    error = capsys.readouterr().err
    assert option in error
    assert "does nothing" in error
    assert not list(tmp_path.iterdir())


def test_a_closed_stdout_exits_without_a_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    argv = ["evaluate", "greedy", "--games", "2", "--json"]
    process = subprocess.run([*COMMAND, *argv], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("argv", "expected_message"),
    [
        ([], "COMMAND"),
        (["trian"], "trian"),
        (["evaluate"], "AGENT"),
        (["evaluate", "greedy", "--gams", "2"], "--gams"),
        (["evaluate", "greedy", "--games", "many"], "many"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_usage_error_names_the_argument(argv, expected_message, encoding, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    assert main(argv) == 2
    assert expected_message in capsys.readouterr().err


def test_results_are_printed_on_an_ascii_stdout(tmp_path, monkeypatch):
    (tmp_path / "agent.py").write_text("def caf\u00e9(observation): return 0", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(buffer := io.BytesIO(), "ascii"))
    assert main(["evaluate", f"{tmp_path}/agent.py:caf\u00e9", "--games=2"]) == 0
    assert rb"caf\xe9" in buffer.getvalue()


def test_an_error_in_user_code_prints_its_traceback_and_then_the_message(monkeypatch, capsys):
    def compute_reward():
        return {}["missing_key"]

    def train(*arguments, **options):
        try:
            compute_reward()
        except KeyError as error:
            raise UserCodeError("the reward function raised KeyError") from error

    monkeypatch.setattr(battle_pairs_training, "train", train)
    assert main(["train"]) == 2
    *traceback_lines, message = capsys.readouterr().err.splitlines()
    assert any("in compute_reward" in line for line in traceback_lines)
    assert traceback_lines[-1] == "KeyError: 'missing_key'"
    assert message == "battle-pairs: error: the reward function raised KeyError"


@pytest.mark.parametrize(("function", "flags"), [("train", []), ("train_seeds", ["--seeds=0-1"])])
def test_allow_changes_is_passed_only_when_set(function, flags, monkeypatch):
    monkeypatch.setattr(battle_pairs_training, function, train := Mock())
    for extra_flags in ([], ["--allow-changes"]):
        assert main(["train", "--out=run", "--resume", *flags, *extra_flags]) == 0
    without_flag, with_flag = (call.kwargs for call in train.call_args_list)
    assert with_flag == without_flag | {"allow_changes": True} != without_flag


CALLBACK_WITH_OPEN_FILE = """
class Logger:
    def __init__(self):
        self.file = open("steps.txt", "w")

    def __call__(self, learner, metrics):
        print(metrics["steps"], file=self.file)

logger = Logger()
"""


def test_a_file_that_a_callback_leaves_open_is_flushed_at_exit(tmp_path):
    (tmp_path / "hooks.py").write_text(CALLBACK_WITH_OPEN_FILE)
    flags = "--variant=mini --steps=1 --games=8 --evaluations=0 --callback=hooks.py:logger"
    script = Path(sys.executable).with_name("battle-pairs")
    subprocess.run([script, "train", *flags.split()], cwd=tmp_path, check=True, capture_output=True)
    assert int((tmp_path / "steps.txt").read_text()) > 0
