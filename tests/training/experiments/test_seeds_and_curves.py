"""Several seeds of one experiment, and their curves."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import user_code
from run_kit import FIXTURES, load_checkpoint, read_weights

from battle_pairs_env import Rules
from battle_pairs_env._util.user_code import UserCodeError
from battle_pairs_env.cli import main
from battle_pairs_env.jobs.provenance import record_provenance
from battle_pairs_env.policies.tensor_files import read_tensors, write_tensors
from battle_pairs_training import load_curves, plot_curves, train, train_seeds
from battle_pairs_training.experiments.seeds import parse_seeds

SMALL_RUN = {"variant": "mini", "games": 32, "steps": 4000, "evaluations": 2, "quiet": True}


@pytest.mark.parametrize("text", ["0-2,5", "0 - 2, 5", "0\u20132 5", "0,1,2,5,1"])
def test_seeds_may_be_typed_in_several_ways(text):
    assert parse_seeds(text) == [0, 1, 2, 5]


@pytest.mark.parametrize("seeds", ["", "3-1", "a", "-1", "0-99999999999", [0.5], 3])
def test_other_seeds_are_refused(seeds):
    with pytest.raises(ValueError, match="seed"):
        parse_seeds(seeds)


def get_legend(*directories):
    (axes,) = plot_curves(load_curves(*directories)).axes
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_a_seed_that_raises_or_crashes_stops_no_other_and_each_equals_a_single_run(tmp_path):
    def fail_two_seeds(learner, metrics):  # a local function, as a notebook's is
        if learner.config.seed == 1 and learner.iteration == 3:
            raise RuntimeError("simulated failure")
        if learner.config.seed == 2:
            os._exit(7)

    sweep = tmp_path / "sweep"
    with pytest.raises(UserCodeError, match=r"seed 1 failed, as did 1 more of 3") as caught:
        train_seeds(sweep, "0-2", callback=fail_two_seeds, **SMALL_RUN)
    assert "in fail_two_seeds" in str(caught.value.__cause__)
    assert "status 7" in json.loads((sweep / "sweep.json").read_text())["failures"]["2"]["error"]
    assert get_legend(sweep) == ["sweep (1 of 3 runs, 2 failed)"]
    with pytest.raises(ValueError, match="not empty"):
        train_seeds(sweep, "0-2", **SMALL_RUN)
    runs = train_seeds(sweep, resume=True, quiet=True)
    assert get_legend(sweep) == ["sweep (3 runs)"]
    assert len({read_weights(run.folder) for run in runs}) == 3
    single_run = train(tmp_path / "single", seed=1, **SMALL_RUN)
    assert read_weights(runs[1].folder) == read_weights(single_run.folder)
    assert runs[1].agent.weights == single_run.agent.weights


def test_an_interrupted_sweep_saves_and_resumes_with_its_own_options_and_code(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    Path("scale.py").write_text("SCALE = 1\n")
    Path("hooks.py").write_text(
        "import os, signal, time\n"
        "from scale import SCALE\n"
        "def reward(step): return SCALE * step.reward\n"
        "def interrupt(learner, metrics):\n"
        "    if learner.iteration == 1:\n"
        "        os.kill(os.getppid(), signal.SIGTERM)\n"
        "        time.sleep(1.5)\n"
    )
    code = {"reward_function": "hooks.py:reward"}
    with pytest.raises(KeyboardInterrupt, match=r"in sweep.* `resume=True`"):
        train_seeds(
            "sweep", "0-1", network="mlp", callback="hooks.py:interrupt", **code, **SMALL_RUN
        )
    assert [path.parent.name for path in Path("sweep").glob("*/weights.safetensors")] == ["seed_0"]
    for options, expected_message in [
        ({}, "give `reward_function` again"),
        (code | {"variant": "house"}, "lay_off_on_own: False, now True"),
        (code | {"entropy": 0.5}, r"entropy: .*, now 0.5"),
        (code | {"steps": 8000}, "steps: 4000, now 8000"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            train_seeds("sweep", resume=True, **options)
    Path("scale.py").write_text("SCALE = 2\n")
    with pytest.raises(ValueError, match="reward_function import scale changed"):
        train_seeds("sweep", resume=True, **code)
    Path("scale.py").write_text("SCALE = 1\n")
    first, second = train_seeds("sweep", resume=True, quiet=True, **code)
    assert second.rules == first.rules == Rules.of("mini")
    assert second.agent.weights.network == "mlp"
    assert 4000 <= second.steps < 5000


def test_a_sweep_of_release_2_opens_and_resumes_with_its_own_options(tmp_path):
    sweep = shutil.copytree(FIXTURES / "release_2" / "sweep", tmp_path / "sweep")
    assert get_legend(sweep) == ["sweep (2 runs, 1 unfinished)"]
    with pytest.raises(ValueError, match="network: 'mlp', now 'ranks'"):
        train_seeds(sweep, "0-2", resume=True, network="ranks")
    assert main(["train", f"--out={sweep}", "--resume"]) == 0
    assert get_legend(sweep) == ["sweep (2 runs)"]
    runs = train_seeds(sweep, "0-2", resume=True, quiet=True)
    assert {(run.rules, run.agent.weights.network) for run in runs} == {(Rules.of("house"), "mlp")}
    assert min(run.steps for run in runs) >= 400_000
    assert get_legend(sweep) == ["sweep (3 runs)"]


@pytest.mark.slow
def test_a_network_from_a_file_comes_back_from_its_worker(tmp_path):
    (tmp_path / "my_base.py").write_text(Path(user_code.__file__).read_text())
    (tmp_path / "net.py").write_text("from my_base import Net\nclass Mine(Net): pass\n")
    options = SMALL_RUN | {"steps": 1, "evaluations": 0, "network": f"{tmp_path}/net.py:Mine"}
    (run,) = train_seeds(tmp_path / "runs", [0], **options)
    assert type(run.agent.module).__name__ == "Mine"


def test_curves_are_grouped_by_what_differs_and_drawn_with_intervals(tmp_path):
    runs = {
        (width, seed): train(tmp_path / f"={width}_{seed}", width=width, seed=seed, **SMALL_RUN)
        for width in (8, 16)
        for seed in (0, 1)
    }
    rows = load_curves(tmp_path)
    assert len(rows) == 4 * 3 * 4
    last = {(r["width"], r["seed"]): r["share"] for r in rows if r["opponent"] == "random"}
    assert last == {key: run.history[-1]["shares"]["random"] for key, run in runs.items()}
    (axes,) = plot_curves(rows, "random").axes
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    assert labels == ["width=16 (2 runs)", "width=8 (2 runs)"]
    first = np.mean([runs[16, seed].history[0]["shares"]["random"] for seed in (0, 1)])
    assert axes.lines[0].get_ydata()[0] == pytest.approx(first)
    assert len(axes.collections) == 2

    figure_path, table = tmp_path / "curves.png", tmp_path / "curves.csv"
    assert main(["plot", str(tmp_path), f"--out={figure_path}", f"--csv={table}"]) == 0
    assert figure_path.read_bytes().startswith(b"\x89PNG")
    with table.open(newline="") as file:
        assert [float(row["share"]) for row in csv.DictReader(file)] == [r["share"] for r in rows]


def test_a_directory_without_runs_is_refused(tmp_path):
    with pytest.raises(ValueError, match="holds no run"):
        load_curves(tmp_path)


def copy_run(directory, seed, rules=None, code=None, **options):
    """Write the checkpoint of a fixture's run again, with other settings."""
    path = FIXTURES / "release_2" / "sweep" / "seed_0" / "checkpoint.safetensors"
    saved_rules, tensors, header = read_tensors(path, "a checkpoint", 2)
    metadata = {key: header[key] for key in load_checkpoint(path.parent).state}
    metadata["config"] = header["config"] | options | {"seed": seed}
    metadata["provenance"] = record_provenance({"reward_function": code} if code else {})
    directory.mkdir(parents=True)
    write_tensors(
        directory / path.name, "a checkpoint", 2, rules or saved_rules, tensors, **metadata
    )


@pytest.mark.parametrize("prefix", ["seed", "run"])
@pytest.mark.parametrize(
    "difference", [{"rules": Rules.of("mini")}, {"network": "gru"}, {"code": lambda step: 1}]
)
def test_runs_of_other_rules_networks_or_functions_are_not_pooled(tmp_path, prefix, difference):
    options = {"reward_function": "<<lambda>>", "code": lambda step: 0}
    for seed in range(3):
        copy_run(tmp_path / f"{prefix}_{seed}", seed, **options | (difference if seed == 2 else {}))
    assert [label.rpartition("(")[2] for label in get_legend(tmp_path)] == ["2 runs)", "1 run)"]


def test_a_run_counts_once_under_two_paths_and_as_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_run(Path("runs/first"), 0)
    shutil.copytree("runs/first", "runs/backup")
    Path("link").symlink_to("runs")
    assert get_legend("runs", tmp_path / "runs", "link", "runs/../runs") == ["all runs (1 run)"]
