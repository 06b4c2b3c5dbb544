import csv
import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from evaluation_kit import make_random_network

from battle_pairs_env import Rules, evaluation
from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import evaluate, exact_exploitability, matches

MINI = Rules.of("mini")
COMMANDS = ("evaluate --games 10", "tournament --games 10", "exploit")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty directory. Return its stdout, or its one-line error."""

    def run_command(line, *extra_arguments, status=0):
        assert main([*line.split(), *extra_arguments]) == status
        out, error = capsys.readouterr()
        assert len(error.splitlines()) == (status != 0)
        return error if status else out

    monkeypatch.chdir(tmp_path)
    return run_command


def save_run(name):
    Path(name).mkdir()
    make_random_network(MINI).weights.save(Path(name) / "weights.safetensors")
    return f"./{name}" if name.startswith("-") else name


def read_csv(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_evaluate_reports_the_same_values_in_every_format(run):
    line = "evaluate careful random patient --games 600 --seed 4 --players 3"
    expected = [
        evaluate("careful", opponent, games=600, seed=4, num_players=3)
        for opponent in ("random", "patient")
    ]
    output = run(line)
    assert "classic, 3 players" in output
    assert all(f"{result.share:.2%}" in output for result in expected)
    document = json.loads(run(line, "--json", "--csv", "new/out.CSV"))
    assert document["evaluations"] == [asdict(result) for result in expected]
    assert Rules(**document["rules"]) == expected[0].rules
    rows = {(row["opponent"], row["measure"]): row for row in read_csv("new/out.CSV")}
    assert float(rows["patient", "outcome"]["low"]) == expected[1].outcome.low < 0
    assert rows["random", "ended_blocked"]["num_players"] == "3"


def test_tournament_prints_and_writes_everything(run):
    line, expected = (
        "tournament --games 200",
        evaluation.tournament(["greedy", "careful", "patient"], games=200),
    )
    assert f"{expected.ratings['patient']:+.0f}" in run(line)
    document = json.loads(run(line, "--json", "--csv", "out.csv", "--heat-map", "map.png"))
    assert document.items() >= asdict(expected).items()
    measures = Counter(row["measure"] for row in read_csv("out.csv"))
    assert measures == {"rating": 4, "share": 12, "nash_weight": 4, "nash_average": 4}
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_a_wide_table_is_not_truncated(run):
    assert run("tournament --games 10" + " greedy" * 14).count("50.0%") >= 14 * 13


def test_exploit_is_exact_on_a_small_deck(run):
    assert "0.325368" in run("exploit patient --variant mini")
    document = json.loads(run("exploit", save_run("mine"), "--json", "--csv", "out.csv"))
    assert document["method"] == "exact"
    assert document["exploitability"] == exact_exploitability("mine", MINI)
    assert float(read_csv("out.csv")[0]["mean"]) == document["exploitability"]


@pytest.mark.parametrize(
    ("options", "steps"),
    [("", 10_000_000), ("--variant mini --learned", 10_000_000), ("--variant mini --steps 5", 5)],
)
def test_exploit_otherwise_reports_a_lower_bound_with_its_budget(run, monkeypatch, options, steps):
    def fake_training(agent, rules, steps, games, seed):
        scripts = {"from_scratch": "random", "from_target": "patient"}
        matches_by_start = {
            name: evaluate(script, agent, games=games, seed=seed)
            for name, script in scripts.items()
        }
        best, copy = matches_by_start["from_target"], evaluate(agent, agent, games=games)
        return SimpleNamespace(steps=steps, exploiters=matches_by_start, best=best, copy=copy)

    module = SimpleNamespace(learned_exploitability=fake_training)
    monkeypatch.setitem(sys.modules, "battle_pairs_training.exploiter", module)
    line = f"exploit greedy --games 100 {options}"
    assert f"lower bound, from {steps:,} steps" in run(line)
    document = json.loads(run(line, "--json", "--csv", "out.csv"))
    assert (document["method"], document["steps"]) == ("learned", steps)
    assert document["lower_bound"] == document["exploiters"]["from_target"]["outcome"]
    assert float(read_csv("out.csv")[0]["low"]) == document["lower_bound"]["low"]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_run_directory_supplies_its_rules(run, command):
    directory = save_run("mine")
    assert "Rules: mini, 2 players" in run(f"{command} {directory}")
    assert "made for other rules" in run(f"{command} {directory} --variant house", status=2)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", ["=1+1", " @SUM(A1)", "+[red]:smile:\x1b[2J", '\t=a;"b",\n=c'])
def test_names_are_printed_literally(run, command, name):
    output = run(f"{command} --csv out.csv", save_run(name))
    sanitized_name = name.translate(dict.fromkeys(b"\x1b\t\n", " "))
    assert sanitized_name.strip() in output
    assert "\x1b" not in output
    assert {row["agent"] for row in read_csv("out.csv")} - {"random"} == {f"'{sanitized_name}"}


@pytest.mark.parametrize("command", COMMANDS)
def test_paths_are_checked_before_the_computation(run, command, monkeypatch):
    line = f"{command} patient --variant mini --csv"
    Path("kept.csv").write_text("mine")
    Path("directory.csv").mkdir()
    with monkeypatch.context() as patch:
        for module, name in (
            (matches, "evaluate"),
            (evaluation, "tournament"),
            (evaluation, "exact_exploitability"),
        ):
            patch.setattr(module, name, lambda *_, **__: pytest.fail("the computation started"))
        assert "exists" in run(line, "kept.csv", status=2)
        assert "is a directory" in run(line, "directory.csv", "--overwrite", status=2)
        assert "not a writable directory" in run(line, "kept.csv/under/out.csv", status=2)
        assert "must end in .csv" in run(line, "out.xlsx", status=2)
        assert "must end in .png" in run("tournament --heat-map map.txt", status=2)
    assert Path("kept.csv").read_text() == "mine"
    run(line, "kept.csv", "--overwrite")
    assert read_csv("kept.csv")[0]["agent"]


def test_a_file_created_during_the_computation_is_kept(run, monkeypatch):
    def create_file_and_evaluate(*arguments, **keywords):
        Path("out.csv").write_text("another run's")
        return evaluate(*arguments, **keywords)

    monkeypatch.setattr(matches, "evaluate", create_file_and_evaluate)
    assert "exists" in run("evaluate greedy --games 10 --csv out.csv", status=2)
    assert Path("out.csv").read_text() == "another run's"


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("evaluate greedy nobody", "'nobody' is neither an agent"),
        ("evaluate greedy --games 0", "games must be"),
        ("evaluate .", "cannot read"),
        ("tournament random", "besides random"),
        ("tournament --seed -1", "seed must be"),
        ("exploit patient --exact", "up to 5 ranks"),
        ("exploit patient --exact --learned", "not allowed with"),
        ("exploit patient --exact --steps 5", "not allowed with --exact"),
        ("exploit search --variant mini", "no exact probabilities"),
    ],
)
def test_invalid_input_prints_a_one_line_error(run, line, expected_message):
    assert expected_message in run(line, status=2)
