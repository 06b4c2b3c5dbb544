"""A seed fixes a run, and a resumed run repeats an unbroken one."""

import subprocess
import sys

import pytest
from run_kit import (
    SMALL,
    read_files,
    read_saved_iteration,
    read_weights,
    train_until_interrupted,
    wait_for_iteration,
)

from battle_pairs_env import Rules, load_agent, sb3_vec_env
from battle_pairs_env.cli import main
from battle_pairs_env.policies.weights import CHECKPOINT_FILE
from battle_pairs_training import train

ALL_STATE = SMALL | {
    "pool_share": 0.5,
    "snapshots": 2,
    "kl": 0.1,
    "kl_every": 3,
    "critic": "state",
}


def test_a_seed_fixes_the_weights(tmp_path):
    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        train(tmp_path / name, seed=seed, **ALL_STATE)
    assert (
        read_weights(tmp_path / "a") == read_weights(tmp_path / "b") != read_weights(tmp_path / "c")
    )


@pytest.mark.parametrize(("policy_lag", "iteration_count"), [(0, 5), (1, 12), (1, 13), (1, 16)])
def test_ctrl_c_saves_and_resuming_gives_the_unbroken_runs_weights(
    tmp_path, policy_lag, iteration_count
):
    options = ALL_STATE | ({"policy_lag": 1, "steps": 30_000} if policy_lag else {})
    train(tmp_path / "unbroken", **options)
    train_until_interrupted(tmp_path / "broken", iteration_count, **options)
    assert read_saved_iteration(tmp_path / "broken") == iteration_count
    train(tmp_path / "broken", resume=True, quiet=True)
    assert read_weights(tmp_path / "broken") == read_weights(tmp_path / "unbroken")


def test_a_killed_run_resumes_to_the_unbroken_runs_weights(tmp_path):
    options = {"games": 32, "steps": 150_000, "evaluations": 0, "checkpoint_seconds": 0}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "battle_pairs_env", "train", "--out", tmp_path / "killed"]
    with subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL) as process:
        wait_for_iteration(tmp_path / "killed", 3, process)
        process.kill()
    assert not (tmp_path / "killed" / "results.json").exists()
    train(tmp_path / "killed", resume=True, quiet=True, checkpoint_seconds=30)
    train(tmp_path / "unbroken", quiet=True, **options | {"checkpoint_seconds": 30})
    assert read_weights(tmp_path / "killed") == read_weights(tmp_path / "unbroken")


def test_resume_refuses_a_directory_that_is_no_run_or_is_damaged(tmp_path):
    for name in ("notes.txt", ".lock"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match="no checkpoint"):
        train(tmp_path, resume=True)
    assert [*read_files(tmp_path).values()] == [b"mine"] * 2
    checkpoint = train(tmp_path / "run", **SMALL).folder / CHECKPOINT_FILE
    checkpoint.write_bytes(checkpoint.read_bytes()[:-10])
    with pytest.raises(ValueError, match="cannot read"):
        train(tmp_path / "run", resume=True)


def test_resuming_needs_no_opponents_files(tmp_path):
    rival = train(tmp_path / "rival", **SMALL).folder
    options = SMALL | {"opponents": f"{rival}, greedy", "pool_share": 0.5}
    train(tmp_path / "unbroken", **options)
    train_until_interrupted(tmp_path / "broken", 2, **options)
    moved = rival.rename(tmp_path / "moved")
    for overrides in ({}, options, {"opponents": [moved, "greedy"]}):
        train(tmp_path / "broken", resume=True, **{"quiet": True} | overrides)
        assert read_weights(tmp_path / "broken") == read_weights(tmp_path / "unbroken")
    for others in (["champion", "greedy"], [moved, "patient"], ["greedy"]):
        with pytest.raises(ValueError, match=r"other settings \(opponents"):
            train(tmp_path / "broken", resume=True, opponents=others)


def test_a_rule_flag_on_resume_changes_only_its_own_setting(tmp_path):
    train(tmp_path, Rules.of("house"), **SMALL)
    assert main(["train", "--out", str(tmp_path), "--resume", "--players", "2"]) == 0


@pytest.mark.parametrize("network", ["mlp", "gru"])
def test_agent_objects_that_are_loaded_again_are_not_changes(tmp_path, network):
    trained = train(tmp_path / "trained", network=network, **SMALL).folder
    options = SMALL | {"games": 8, "steps": 1200}

    def load_agents():
        opponents = [load_agent(name, Rules()) for name in (trained, "champion")]
        return {"opponents": opponents, "start_from": opponents[0], "network": network}

    train(tmp_path / "unbroken", **options, **load_agents())
    train_until_interrupted(tmp_path / "broken", 2, **options, **load_agents())
    train(tmp_path / "broken", resume=True, **options, **load_agents())
    assert read_weights(tmp_path / "broken") == read_weights(tmp_path / "unbroken")


def test_a_stable_baselines3_opponent_is_compared_by_its_weights(tmp_path):
    from sb3_contrib import MaskablePPO

    def make_options(seed):
        model = MaskablePPO("MlpPolicy", sb3_vec_env(2), seed=seed)
        return SMALL | {"steps": 1, "opponents": model}

    train(tmp_path, **make_options(0))
    train(tmp_path, resume=True, **make_options(0))
    with pytest.raises(ValueError, match=r"opponents\[0\].* changed"):
        train(tmp_path, resume=True, **make_options(1))
