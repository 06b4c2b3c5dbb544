"""Weights files: saved weights load, and damaged, newer or incompatible files are refused."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors import safe_open

from battle_pairs_env import BatchEnv, Game, Rules, load_agent
from battle_pairs_env.policies import tensor_files
from battle_pairs_env.policies.encoders import NETWORKS, Encoder
from battle_pairs_env.policies.weights import WEIGHTS_FILE, Weights

RULES = Rules()
RELEASE_1 = Path(__file__).parents[1] / "fixtures" / "release_1"


def make_random_weights(rules=RULES, network="mlp"):
    rng, encoder = np.random.default_rng(0), Encoder(network, rules)
    layers = [
        (rng.normal(0, 0.3, (outputs, inputs)).astype("f4"), rng.random(outputs, "f4"))
        for inputs, outputs in pairwise([encoder.input_size, 8, encoder.output_size])
    ]
    return Weights(rules, network, layers)


@pytest.fixture
def path(tmp_path):
    make_random_weights().save(tmp_path / WEIGHTS_FILE)
    return tmp_path / WEIGHTS_FILE


def rewrite_file(path, edit, update_checksum=True):
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["battle_pairs"])
    tensors = safetensors.numpy.load(path.read_bytes())
    edit(header, tensors)
    if update_checksum:
        header["sha256"] = tensor_files._compute_checksum(header, tensors)
    path.write_bytes(safetensors.numpy.save(tensors, {"battle_pairs": json.dumps(header)}))


def test_layers_with_mismatched_shapes_are_refused_without_a_file_too():
    first, (weight, bias) = make_random_weights().layers
    for last, expected_message in [
        ((weight, bias[1:]), "layer 1"),
        ((weight[1:], bias[1:]), "39 outputs"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            Weights(RULES, "mlp", [first, last])


def test_a_saved_mlp_is_a_masked_softmax_of_its_layers(path):
    batch = BatchEnv(20, seed=0)
    step = batch.reset()
    (first, first_bias), (last, last_bias) = make_random_weights().layers
    hidden = np.maximum(batch.features(step.observation) @ first.T + first_bias, 0)
    exponentials = np.exp(hidden @ last.T + last_bias) * step.action_mask
    for source in (path, str(path), path.parent):
        probabilities = load_agent(source, RULES).probabilities(step)
        assert probabilities == pytest.approx(
            exponentials / exponentials.sum(-1, keepdims=True), abs=1e-5
        )


@pytest.mark.parametrize("network", NETWORKS)
def test_a_network_draws_legal_actions_by_its_probabilities(network, tmp_path):
    batch = BatchEnv(10_000, num_players=3, fouls=True, hand_size=12, seed=0)
    batch.reset(repeats=10_000)
    for _ in range(3):
        step = batch.step(np.zeros((10_000, 3), int))
    make_random_weights(batch.rules, network).save(tmp_path / WEIGHTS_FILE)
    agent = load_agent(tmp_path, batch.rules, seed=0)
    observations, masks = step.observation[:, 0], step.action_mask[:, 0]
    probabilities, actions = (
        agent.probabilities(observations[0], masks[0]),
        agent.act(observations, masks),
    )
    assert masks[0, actions].all()
    assert np.bincount(actions, minlength=136) / 10_000 == pytest.approx(probabilities, abs=0.02)


@pytest.mark.parametrize(
    "change",
    [{"num_players": 3}, {"lay_off_on_own": True}, {"scoring": "per_rank"}, {"fouls": True}],
)
def test_weights_for_other_rules_are_refused_by_name(path, change):
    with pytest.raises(ValueError, match=f"other rules.*{next(iter(change))}"):
        load_agent(path, replace(RULES, **change))


def test_catch_probability_need_not_match(path):
    assert load_agent(path, Rules(catch_probability=1)).name == str(path)


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (lambda header, tensors: header.update(format_version=4), "format_version is 4"),
        (lambda header, tensors: header.update(rules_version=99), "rules_version is 99"),
        (lambda header, tensors: header.update(kind="checkpoint"), "holds checkpoint"),
        (lambda header, tensors: header.update(network="lstm"), "network"),
        (lambda header, tensors: header.pop("rules"), "lacks 'rules'"),
        (lambda header, tensors: header["rules"].update(jokers=2), "jokers"),
        (lambda header, tensors: header["rules"].update(num_players=9), "num_players"),
        (lambda header, tensors: tensors.pop("1.bias"), "damaged"),
        (lambda header, tensors: tensors.clear(), "damaged"),
        (lambda header, tensors: tensors.update({"0.bias": np.zeros(7, "f4")}), "layer 0"),
        (lambda header, tensors: tensors.update({"1.bias": np.full(40, np.nan)}), "not finite"),
        (lambda header, tensors: tensors.update({"1.bias": np.full(40, 1e300)}), "exceed"),
    ],
)
def test_an_edited_or_newer_file_is_refused(path, edit, expected_message):
    rewrite_file(path, edit)
    with pytest.raises(ValueError, match=expected_message):
        load_agent(path, RULES)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:100],
        lambda content: content[:-1],
        lambda content: content[:-3] + bytes([content[-3] ^ 1]) + content[-2:],
        lambda content: safetensors.numpy.save({}, {"battle_pairs": "[" * 100_000}),
        lambda content: b"\xff" * 8 + content[8:],
        lambda content: safetensors.numpy.save({"0.weight": np.zeros(3)}),
    ],
)
def test_a_corrupt_file_is_refused_with_its_path(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"cannot read .*{WEIGHTS_FILE}"):
        load_agent(path, RULES)


def test_a_directory_without_weights_is_refused_with_the_path(tmp_path):
    with pytest.raises(ValueError, match=WEIGHTS_FILE):
        load_agent(tmp_path, RULES)


def test_a_file_over_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(tensor_files, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="over the limit"):
        load_agent(path, RULES)
    with pytest.raises(ValueError, match="limit"):
        make_random_weights().save(path.with_name("unreadable.safetensors"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda header, tensors: header["rules"].update(hand_size=8),
        lambda header, tensors: header["rules"].update(lay_off_on_own=True),
        lambda header, tensors: header.update(format_version=1),
        lambda header, tensors: tensors.update({"1.bias": tensors["1.bias"].view("i4") * 1}),
    ],
)
def test_the_checksum_covers_the_header(path, edit):
    rewrite_file(path, lambda header, tensors: None, update_checksum=False)
    Weights.load(path)
    rewrite_file(path, edit, update_checksum=False)
    with pytest.raises(ValueError, match=r"checksum|lacks 'crc32'"):
        Weights.load(path)


@pytest.mark.parametrize("network", NETWORKS)
def test_weights_of_the_first_release_play_as_they_did(network):
    game = Game(variant="house", deal=["2233445566778899TTJJQQKKAA"] * 2)
    agent = load_agent(RELEASE_1 / f"{network}_weights.safetensors", game.rules)
    expected = json.loads((RELEASE_1 / "probabilities.json").read_text())[network]
    assert agent.probabilities(game.observation(0)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        torch.tensor,
        lambda array: torch.nn.Parameter(torch.tensor(array).double()),
        np.ndarray.tolist,
        lambda array: np.asfortranarray(array, float),
    ],
)
def test_layers_may_be_tensors_and_paths_may_be_text(convert, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    layers = [tuple(map(convert, layer)) for layer in make_random_weights().layers]
    Weights(RULES, "MLP", layers).save("~/mine.safetensors")
    assert (
        Weights.load("~/mine.safetensors")
        == make_random_weights()
        != make_random_weights(network="ranks")
    )
