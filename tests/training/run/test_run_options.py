"""Each option of a run acts, or is refused."""

from dataclasses import fields

import pytest
import torch
from run_kit import (
    POOL,
    SMALL,
    call_before_each_iteration,
    read_saved_iteration,
    read_weights,
    train_until_interrupted,
)

from battle_pairs_env import Rules, load_agent
from battle_pairs_env.cli import main
from battle_pairs_training import train
from battle_pairs_training.config import Config


def test_a_budget_in_seconds_is_spent(tmp_path):
    run = train(tmp_path, seconds=0.3, games=32, evaluations=0, quiet=True)
    assert run.seconds >= 0.3
    assert run.steps > 0


@pytest.mark.parametrize(
    "options",
    [
        ["--players", "5"],
        ["--seconds", "-1"],
        ["--variant", "poker"],
        ["--opponents", "nobody"],
        ["--start-from", "nobody"],
        ["--kl-every", "77"],
    ],
)
def test_bad_options_print_one_line_and_make_no_directory(tmp_path, capsys, options):
    assert main(["train", "--out", str(tmp_path / "parent" / "run"), *options]) == 2
    error = capsys.readouterr().err
    assert error.count("\n") == 1
    assert options[1] in error
    assert not list(tmp_path.iterdir())


def test_a_value_of_the_wrong_type_is_a_usage_error(tmp_path, capsys):
    assert main(["train", "--out", str(tmp_path / "run"), "--steps", "many"]) == 2
    assert "--steps" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_checkpoint_too_large_to_open_is_refused_at_the_start(tmp_path, capsys):
    assert main(["train", "--out", str(tmp_path / "run"), "--width=4096", "--depth=5"]) == 2
    assert "limit is 1,024 MiB; lower --width or --depth" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_opponents_and_start_from_may_be_objects(tmp_path):
    def choose_lowest(observation):
        return observation["action_mask"].argmax()

    champion = load_agent("champion", Rules.of("mini"))
    options = SMALL | {"opponents": [choose_lowest, "greedy", champion], "start_from": champion}
    assert train(tmp_path, **options).rules == Rules.of("mini")
    with pytest.raises(ValueError, match=r"opponents=<choose_lowest>.*give `opponents` again"):
        train(tmp_path, resume=True)
    assert train(tmp_path, resume=True, **options | {"steps": 14_000}).steps >= 14_000


#: For each option: what else it needs, and a value other than its default.
CHANGES = [
    *[({}, {name: 3}) for name in ("seed", "width", "depth", "games", "duplicates", "epochs")],
    *[({}, {name: 0.1}) for name in ("learning_rate", "gae_lambda", "value_weight", "entropy")],
    *[({}, {name: 0.1}) for name in ("final_entropy", "barrier", "kl")],
    ({}, {"steps": 9000}),
    ({}, {"network": "mlp"}),
    ({}, {"critic": "state"}),
    ({}, {"start_from": "greedy"}),
    ({"reward": "outcome"}, {"reward": "shaped"}),
    ({}, {"minibatches": 2}),
    ({}, {"clip": 1e-4}),
    ({}, {"head_start": 2}),
    ({"steps": 60_000}, {"policy_lag": 1}),
    ({"kl": 0.1}, {"kl_every": 2}),
    ({}, {"pool_share": 0.03}),
    ({"pool_share": 1}, {"pool_share": 0.9}),
    ({}, {"opponents": "random"}),
    (POOL, {"opponents": ["random", "greedy"]}),
    (POOL, {"snapshots": 0}),
    (POOL | {"snapshots": 20, "steps": 60_000}, {"snapshots": 40}),
]
# These are tested by what they do.
TESTED_ELSEWHERE = {"seconds", "device", "threads", "evaluations", "checkpoint_seconds"}
TESTED_ELSEWHERE |= {"loss_function", "extra_loss", "reward_function", "callback"}


def test_every_option_has_a_test():
    changed_names = {name for _, change in CHANGES for name in change}
    assert changed_names | TESTED_ELSEWHERE == {field.name for field in fields(Config)}


@pytest.mark.parametrize(("base", "change"), CHANGES, ids=str)
@pytest.mark.slow
def test_every_option_changes_the_weights(base, change, tmp_path):
    for name, options in (("base", base), ("changed", base | change)):
        train(tmp_path / name, **SMALL | {"steps": 6000} | options)
    assert read_weights(tmp_path / "base") != read_weights(tmp_path / "changed")


@pytest.mark.parametrize("network", ["ranks", "gru"])
def test_threads_and_checkpoint_seconds_act(tmp_path, monkeypatch, network):
    observed = []

    def record_threads(learner):
        unsaved = learner.iteration - read_saved_iteration(tmp_path)
        observed.append((learner.env.device.threads, torch.get_num_threads(), unsaved))

    call_before_each_iteration(monkeypatch, record_threads)
    options = SMALL | {"steps": 10**6}  # a short run saves after every iteration anyway
    train_until_interrupted(
        tmp_path, 3, threads=2, network=network, checkpoint_seconds=0, **options
    )
    assert set(observed) == {(2, 2, 0)}
