"""Every run that an earlier release saved resumes whole."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from run_kit import FIXTURES, call_before_each_iteration, load_checkpoint

from battle_pairs_env import Rules, load_agent
from battle_pairs_env.policies.tensor_files import read_header
from battle_pairs_env.policies.weights import CHECKPOINT_FILE
from battle_pairs_training import read_config, train

RELEASE_1, RELEASE_2 = FIXTURES / "release_1", FIXTURES / "release_2"
USER_CODE = {
    "network": f"{RELEASE_2}/user_network.py:Net",
    "extra_loss": f"{RELEASE_2}/user_network.py:compute_wait_penalty",
}
#: By a checkpoint's file or directory, the options that it does not hold.
REQUIRED_OPTIONS = {
    "pool_checkpoint.safetensors": {
        "opponents": ["patient", RELEASE_1 / "mlp_weights.safetensors"]
    },
    "user_network": USER_CODE,
}
CHECKPOINTS = sorted(FIXTURES.glob(f"release_[12]/**/*{CHECKPOINT_FILE}"))
#: The layers of each network in the order of the flat Adam state, with their current names.
ADAM_LAYERS = {
    "mlp": {"actor.0": "layers.0", "actor.1": "policy", "critic.0": "value"},
    "ranks": {"actor.0": "layers.0", "actor.1": "policy.linear", "critic.0": "value"},
    "state": {"actor.0": "layers.0", "actor.1": "policy"}
    | {f"critic.{i}": f"critic.{i}" for i in (0, 1)},
    "gru": {f"module.{name}": name for name in ("layers.0", "cell", "policy", "value")},
    "user_network.py:Net": {f"module.{name}": name for name in ("trunk", "policy", "value")},
}


def convert_tensors(old_tensors, layers):
    """Return an old file's tensors under their current names, independently of the migration."""
    expected, offset = {}, 0
    for name, array in old_tensors.items():
        owner, _, key = name.partition("/")
        if owner in ("pool", "opponents"):
            expected[name.replace("/weight", ".weight").replace("/bias", ".bias")] = array
        elif owner != "adam":
            layer, _, part = key.rpartition(".")
            expected[f"{owner}/module.{layers[layer]}.{part}" if layer in layers else name] = array
    for layer in layers.values():
        suffixes = ("_ih", "_hh") if layer == "cell" else ("",)
        for name in (f"module.{layer}.{kind}{s}" for kind in ("weight", "bias") for s in suffixes):
            parameter = expected[f"model/{name}"]
            expected[f"adam/{name}/step"] = old_tensors["adam/step"]
            for key in ("exp_avg", "exp_avg_sq"):
                moments = old_tensors[f"adam/{key}"][offset : offset + parameter.size]
                expected[f"adam/{name}/{key}"] = moments.reshape(parameter.shape)
            offset += parameter.size
    assert offset == len(old_tensors["adam/exp_avg"])
    return expected


def test_every_fixture_is_found():
    assert len(CHECKPOINTS) == 8


@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: str(path.relative_to(FIXTURES)))
def test_a_checkpoint_resumes_whole_and_trains_on(path, tmp_path, monkeypatch):
    shutil.copy(path, tmp_path / CHECKPOINT_FILE)
    header, first_checkpoints = read_header(path), []
    options = REQUIRED_OPTIONS.get(path.name) or REQUIRED_OPTIONS.get(path.parent.name, {})

    def record_checkpoint(learner):  # a run saves its restored learner before it trains
        if not first_checkpoints:
            first_checkpoints.append(load_checkpoint(tmp_path))

    call_before_each_iteration(monkeypatch, record_checkpoint)
    steps = header["steps"] + 3000
    run = train(tmp_path, resume=True, steps=steps, quiet=True, **options)

    (restored,), config = first_checkpoints, header["config"]
    layers = ADAM_LAYERS["state" if config["critic"] == "state" else config["network"]]
    expected = convert_tensors(safetensors.numpy.load_file(path), layers)
    assert {name for name in restored.tensors if name.startswith("adam/")} <= expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(restored.tensors[name], array, name)
    for key in ("iteration", "steps", "snapshots_taken", "seconds", "history"):
        assert restored.state[key] == header[key]
    assert restored.state["pool_shares"] == header["pool_shares"] * bool(config["pool_share"])

    assert run.steps >= steps
    assert run.history[: len(header["history"])] == header["history"]
    name = f"model/module.{next(iter(layers.values()))}.weight"
    assert 0 < abs(load_checkpoint(tmp_path).tensors[name] - expected[name]).max() < 0.05


@pytest.mark.parametrize("name", ["gru", "pool", "state_critic", "user_network", "sweep/seed_0"])
def test_resuming_a_finished_run_keeps_its_policy(name, tmp_path):
    directory = shutil.copytree(RELEASE_2 / name, tmp_path / "run")
    options = REQUIRED_OPTIONS.get(name, {})
    rules = train(directory, resume=True, quiet=True, **options).rules
    old, new = (
        load_agent(path, rules, network=options.get("network")).weights.tensors()
        for path in (RELEASE_2 / name, directory)
    )
    np.testing.assert_equal({key: new[key] for key in old}, old)


def test_an_opponent_that_format_1_did_not_hold_must_be_named_again(tmp_path):
    shutil.copy(RELEASE_1 / "pool_checkpoint.safetensors", tmp_path / CHECKPOINT_FILE)
    with pytest.raises(ValueError, match="does not hold the opponent rival"):
        train(tmp_path, resume=True)


@pytest.mark.parametrize("name", ["gru", "pool", "state_critic", "user_network"])
def test_a_config_file_of_release_2_repeats_its_runs_options(name, tmp_path, monkeypatch):
    monkeypatch.chdir(RELEASE_2)  # its paths are relative
    saved = json.loads((RELEASE_2 / name / "config.json").read_text())
    code = {key: saved["config"][key] for key in REQUIRED_OPTIONS.get(name, {})}
    train(tmp_path, quiet=True, **read_config(name, **code))
    setup = load_checkpoint(tmp_path).setup
    assert setup.rules == Rules(**saved["rules"])
    assert setup.options == saved["config"] | {"loss_function": None}
