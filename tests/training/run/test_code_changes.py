"""Resuming refuses changed code, and a network that a later load could not reproduce."""

import json
from functools import partial
from pathlib import Path

import pytest
import torch
from run_kit import SMALL, load_checkpoint, read_files, read_weights, train_until_interrupted
from user_code import Net

from battle_pairs_env import Rules, load_agent
from battle_pairs_env.cli import main
from battle_pairs_training import load_curves, train

SOURCE = """
from torch import nn
from user_code import Net as BaseNet

def reward(step): return step.reward
def loss(batch): return batch.values.square().mean()
def opponent(observation): return observation["action_mask"].argmax()
class Net(BaseNet): pass
class OtherNet(BaseNet): pass
other_reward, other_loss, other_opponent = reward, loss, opponent
"""
FLAGS = ["train", "--out=run", "--games=16", "--evaluations=1", "--steps=2000"]


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)


@pytest.mark.parametrize(
    ("option", "name", "other_name"),
    [
        ("reward_function", "reward", "other_reward"),
        ("extra_loss", "loss", "other_loss"),
        ("loss_function", "loss", "other_loss"),
        ("network", "Net", "OtherNet"),
        ("opponents", "opponent", "other_opponent"),
    ],
)
def test_other_or_edited_code_is_refused_unless_allowed(option, name, other_name, capsys):
    flag = f"--{option.replace('_', '-')}"
    assert main([*FLAGS, flag, f"mine.py:{name}"]) == 0
    resume, files = [*FLAGS, "--resume", "--steps=4000"], read_files(Path("run"))
    assert main([*resume, flag, f"mine.py:{other_name}"]) == 2
    assert f"{name}, now {other_name}" in capsys.readouterr().err
    Path("mine.py").write_text(SOURCE + "open('ran', 'w').close()")
    assert main(resume) == 2
    assert f"give {flag} again" in capsys.readouterr().err
    assert not Path("ran").exists()
    assert main([*resume, flag, f"mine.py:{name}"]) == 2
    change = f"{option}{'[0]' * (option == 'opponents')} source of {name} changed"
    assert change in capsys.readouterr().err
    assert read_files(Path("run")) == files

    assert main([*resume, flag, f"mine.py:{name}", "--allow-changes"]) == 0
    Path("mine.py").rename("moved.py")
    assert main([*resume, flag, f"moved.py:{name}"]) == 0
    for file in ("config.json", "results.json"):
        assert json.loads(Path("run", file).read_text())["provenance"]["allowed_changes"] == [
            change
        ]


def test_a_sweep_resumes_without_seeds_and_records_an_allowed_change(capsys):
    flags = [*FLAGS, "--reward-function=mine.py:reward"]
    assert main([*flags, "--seeds=4"]) == 0
    Path("mine.py").write_text(SOURCE.replace("step.reward", "-step.reward"))
    assert main([*flags, "--resume", "--steps=4000"]) == 2
    assert (change := "reward_function source of reward changed") in capsys.readouterr().err
    assert main([*flags, "--resume", "--steps=4000", "--allow-changes"]) == 0
    assert sorted(path.name for path in Path("run").iterdir()) == ["seed_4", "sweep.json"]
    checkpoint = load_checkpoint("run/seed_4")
    assert checkpoint.state["steps"] >= 4000
    assert checkpoint.setup.provenance["allowed_changes"] == [change]
    assert {row["group"] for row in load_curves("run")} == {"run (mixed code)"}


def test_a_bound_argument_is_a_change_but_a_functions_own_log_is_not():
    def scale_reward(step, scale):
        calls.append(scale)
        return scale * step.reward

    calls = []
    train_until_interrupted("run", 2, reward_function=partial(scale_reward, scale=1), **SMALL)
    train("run", resume=True, reward_function=partial(scale_reward, scale=1), **SMALL)
    with pytest.raises(ValueError, match=r"reward_function\(scale\): 1, now 2"):
        train("run", resume=True, reward_function=partial(scale_reward, scale=2))


class UnsavedProjection(Net):
    def __init__(self, rules):
        super().__init__(rules)
        self.projection = torch.randn(rules.num_features, rules.num_features)

    def forward(self, features):
        return super().forward(features @ self.projection)


def test_a_random_tensor_outside_the_state_dict_is_refused_before_training():
    with pytest.raises(ValueError, match=r"later load .* would fail.*register_buffer"):
        train("run", network=UnsavedProjection, callback=pytest.fail, **SMALL)
    assert not Path("run").exists()


def test_another_activation_is_refused_even_with_allow_changes():
    def make_network(activation):
        network = Net(Rules())
        network.trunk[-1] = activation()
        return network

    train_until_interrupted("run", 2, network=make_network(torch.nn.Tanh), **SMALL)
    files, options = read_files(Path("run")), {"network": make_network(torch.nn.ReLU)}
    with pytest.raises(ValueError, match=r"cannot resume run .*network"):
        train("run", resume=True, **options)
    with pytest.raises(ValueError, match="does not reproduce the outputs"):
        train("run", resume=True, allow_changes=True, **options)
    assert read_files(Path("run")) == files
    train("run", resume=True, network=make_network(torch.nn.Tanh), quiet=True)


class StatefulNet(Net):
    """Its bfloat16 buffer and its extra state both change in training, and affect its outputs."""

    def __init__(self, rules):
        super().__init__(rules)
        self.register_buffer("offset", torch.rand(rules.num_features, dtype=torch.bfloat16))
        self.update_count = 0

    def get_extra_state(self):
        return {"update_count": self.update_count}

    def set_extra_state(self, state):
        self.update_count = state["update_count"]

    def forward(self, features):
        if self.training:
            self.update_count += 1
            self.offset *= 0.99
        return super().forward(features + self.offset + 0.001 * self.update_count)


def test_bfloat16_buffers_and_extra_state_train_and_resume():
    options = SMALL | {"network": StatefulNet, "pool_share": 0.5, "kl": 0.1, "kl_every": 2}
    trained = train("unbroken", **options).agent.module
    train_until_interrupted("broken", 3, **options)
    train("broken", resume=True, **options)
    assert read_weights("broken") == read_weights("unbroken")
    loaded = load_agent("broken", Rules(), network=StatefulNet).module
    assert loaded.update_count == trained.update_count > 0
    assert loaded.offset.dtype == torch.bfloat16
    assert loaded.offset.equal(trained.offset)
