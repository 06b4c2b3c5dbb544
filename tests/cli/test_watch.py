import io
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageSequence

from battle_pairs_env import Game, Replay, Rules, record_game
from battle_pairs_env.actions import EYE, PICK_UP_EARLY
from battle_pairs_env.cli import main
from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.policies.weights import Weights


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_watch(line):
    return main(["watch", *line.split()])


def test_a_page_for_one_seat_contains_no_hidden_information():
    rules = {"ranks": "2349KA", "hand_size": 4, "fouls": True, "catch_probability": 0}
    fair_game = Game(deal=["99KA22334499", "KK23AAA2344K"], **rules)
    # Another hand and other piles, two unseen fouls and other probabilities.
    foul_game = Game(deal=["99KA99443322", "KKAAA223344K"], **rules)
    fair = Replay.of(fair_game, [[0, 0], [0, 0], [0, 0], [0, 0]])
    foul = Replay.of(foul_game, [[0, PICK_UP_EARLY], [0, 0], [0, 0], [0, EYE]])
    probabilities = np.random.default_rng(0).dirichlet(np.full(136, 0.1), (2, 4, 2))
    probabilities[1, :, 0] = probabilities[0, :, 0]
    fair, foul = (
        replace(fair, probabilities=probabilities[0]),
        replace(foul, probabilities=probabilities[1]),
    )
    assert fair.viewer(0).to_html() == foul.viewer(0).to_html()
    assert fair.viewer(0).to_gif(scale=0.25) == foul.viewer(0).to_gif(scale=0.25)
    assert fair.viewer(1).to_html() != foul.viewer(1).to_html()


def test_a_gif_shows_each_tick():
    viewer = record_game("random", seed=0, variant="mini").viewer(1)
    gif = Image.open(io.BytesIO(viewer.to_gif(fps=2)))
    durations = []
    for frame, picture in zip(ImageSequence.Iterator(gif), viewer.draw_pictures(), strict=True):
        errors = np.abs(np.asarray(frame.convert("RGB"), np.int16) - picture.array())
        assert errors.max() < 48
        assert errors.mean() < 4
        durations.append(frame.info["duration"])
    assert durations == [500] * (len(durations) - 1) + [3000]


def test_a_game_without_ticks_is_one_frame():
    gif = Replay.of(Game(seed=0), []).viewer().to_gif(scale=0.25)
    assert Image.open(io.BytesIO(gif)).n_frames == 1


def test_a_notebook_output_is_small():
    assert len(record_game("patient", seed=0)._repr_html_()) < 60_000


def test_watch_writes_a_page_and_a_replay_and_then_loads_the_replay(tmp_path, capsys):
    assert run_watch("greedy random --variant mini --seed 3 --seat 1 --save-replay saved.json") == 0
    replay = record_game(["greedy", "random"], variant="mini", seed=3)
    assert Replay.load("saved.json") == replay
    assert (tmp_path / "game.html").read_text("utf-8") == replay.viewer(1).to_html()
    assert "game.html and saved.json" in capsys.readouterr().out
    assert run_watch("saved.json --out game.gif --scale 0.25") == 0
    assert (tmp_path / "game.gif").read_bytes() == replay.viewer().to_gif(scale=0.25)


@pytest.mark.parametrize("command", ["watch", "play"])
def test_a_trained_agent_supplies_its_rules(command, tmp_path, monkeypatch):
    rules = Rules.of("mini")
    encoder = Encoder("mlp", rules)
    sizes = pairwise((encoder.input_size, 8, 8, encoder.output_size))
    layers = [(np.zeros((m, n), np.float32), np.zeros(m, np.float32)) for n, m in sizes]
    Weights(rules, "mlp", layers).save(tmp_path / "mine.safetensors")
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert main([command, "mine.safetensors", "--save-replay", "game.json"]) == 0
    assert Replay.load("game.json").rules == rules


def test_watch_needs_no_arguments_and_keeps_existing_files(tmp_path):
    (tmp_path / "game.html").write_text("mine")
    assert run_watch("") == 0
    assert (tmp_path / "game.html").read_text() == "mine"
    assert (tmp_path / "game-2.html").read_text("utf-8").startswith("<!doctype html>")
    assert run_watch("--variant mini --out game.html --overwrite") == 0
    assert (tmp_path / "game.html").read_text("utf-8") != "mine"


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("--out old.html --save-replay new.json", "old.html exists"),
        ("--save-replay old.json", "old.json exists"),
        ("--save-replay old.html/new.json", "not a writable directory"),
        ("--out game.mp4", "must end in .html or .gif"),
        ("--out game.gif --scale 9", "scale"),
        ("--seat 2", "seat"),
        ("nobody", "neither an agent"),
        ("random random --players 3", "got 2 agents"),
        ("old.json", "not JSON"),
        ("missing.json", "missing.json"),
        ("old.json --players 3", "a replay determines the game"),
    ],
)
def test_watch_prints_a_one_line_error_and_writes_nothing(tmp_path, capsys, line, expected_message):
    for name in ("old.html", "old.json"):
        (tmp_path / name).write_text("mine")
    assert run_watch(line) == 2
    [message] = capsys.readouterr().err.splitlines()
    assert expected_message in message
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]
