"""A user's own network, loss, reward and callback, in Python and on the command line."""

import io
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import user_code
from integration_kit import get_global_rng_state
from user_code import Lstm, Net, compute_wait_loss, subtract_step_cost

from battle_pairs_env import BatchEnv, Rules, load_agent
from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import evaluate
from battle_pairs_env.policies.networks.gru import GRU
from battle_pairs_training import Config, Learner, train
from battle_pairs_training.run import loop
from battle_pairs_training.run.checkpoints import Checkpoint

FILE = user_code.__file__
SMALL = {"games": 32, "steps": 6000, "evaluations": 0, "quiet": True}
RULES = Rules()


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_GAMES_AFTER", 100)
    monkeypatch.chdir(tmp_path)


def read_weights_bytes(run_directory):
    return Path(run_directory, "weights.safetensors").read_bytes()


@pytest.mark.parametrize("network", [Net, "gru"])
@pytest.mark.slow
def test_a_module_learns_and_its_file_plays_as_it_did(network):
    run = train("run", network=network, steps=100_000, evaluations=0, quiet=True)
    result = evaluate(run.agent, "random", games=1000)
    assert result.share.low > 0.75
    loaded = load_agent("run", RULES, network=None if network == "gru" else network)
    assert evaluate(loaded, "random", games=1000).share == result.share


@pytest.mark.parametrize("network", [Net, Lstm, "gru"])
def test_resuming_with_a_pool_and_hooks_gives_the_unbroken_runs_weights(network):
    code = {
        "network": network,
        "extra_loss": compute_wait_loss,
        "reward_function": subtract_step_cost,
    }
    options = SMALL | code | {"pool_share": 0.5, "snapshots": 2, "kl": 0.1, "kl_every": 2}
    before = get_global_rng_state()
    train("unbroken", **options)
    assert get_global_rng_state() == before

    def interrupt(learner, metrics):
        if learner.iteration == 3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train("broken", callback=interrupt, **options)
    assert read_weights_bytes("broken") != read_weights_bytes("unbroken")
    train("broken", resume=True, quiet=True, **code)
    assert read_weights_bytes("broken") == read_weights_bytes("unbroken")


def test_an_update_sees_a_recurrent_policy_as_the_rollout_did():
    """With no learning, any difference means that the unrolled states were other ones."""
    config = Config(network=Lstm, learning_rate=0, games=32, pool_share=0.5, opponents="random")
    learner = Learner(Rules.of("fouls"), config)
    for parameter in learner.model.parameters():
        parameter.data *= 8
    assert learner.iterate(0)["approx_kl"] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("network", ["ranks", "mlp", Net])
def test_an_extra_loss_moves_the_policy_its_way(network):
    def measure_wait_probability(sign):
        def compute_loss(batch):
            assert torch.allclose(batch.log_probabilities.exp().sum(1), torch.ones(1), atol=1e-4)
            assert batch.masks.gather(1, batch.actions[:, None]).all()
            assert batch.features.shape == (len(batch.values), RULES.num_features)
            return sign * 10 * compute_wait_loss(batch)

        learner = Learner(
            RULES, Config(steps=10_000, games=32, network=network, extra_loss=compute_loss)
        )
        list(learner.until_steps())
        step = BatchEnv(200, seed=0).reset()
        return learner.agent().probabilities(step)[step.action_mask.sum(-1) > 1][:, 0].mean()

    assert measure_wait_probability(+1) < 0.1 < 0.9 < measure_wait_probability(-1)


def test_a_reward_function_replaces_the_rewards():
    run = train("run", reward_function=lambda step: -step.reward, steps=60_000, quiet=True)
    assert evaluate(run.agent, "random", games=1000).share.high < 0.4


def test_the_callback_gets_each_iterations_metrics():
    all_metrics = []
    options = SMALL | {"evaluations": 2, "callback": lambda _, metrics: all_metrics.append(metrics)}
    run = train("run", **options)
    assert (
        len(all_metrics) == Checkpoint.load(Path("run/checkpoint.safetensors")).state["iteration"]
    )
    assert all_metrics[-1]["steps"] == run.steps
    assert all_metrics[-1]["share/patient"] == run.history[-1]["shares"]["patient"]
    assert all(
        0 < metrics["approx_kl"] < 1 and metrics["explained_variance"] < 1
        for metrics in all_metrics
    )


class Faulty(Net):
    """It works until `fault` is set."""

    fault = None

    def forward(self, features):
        outputs = super().forward(features)
        return Faulty.fault(*outputs) if Faulty.fault else outputs


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        (lambda logits, values: (logits[:, 1:], values), r"logits of shape \(\d+, 40\)"),
        (lambda logits, values: (logits, values[:, None]), "values of shape"),
        (lambda logits, values: logits, "logits and values"),
        (lambda logits, values: (logits * np.nan, values), "logits with NaN"),
        (lambda logits, values: (logits + (0 * logits).sqrt(), values), "NaN"),  # in the gradient
        (lambda logits, values: 1 / 0, r"ZeroDivisionError.*test_user_code.py, line"),
    ],
)
def test_a_faulty_network_is_named_and_the_last_checkpoint_survives(
    fault, expected_message, monkeypatch
):
    def inject_fault(learner, metrics):
        if learner.iteration == 3:
            monkeypatch.setattr(Faulty, "fault", fault)

    with pytest.raises(ValueError, match=f"network Faulty.*{expected_message}"):
        train("broken", network=Faulty, callback=inject_fault, **SMALL)
    monkeypatch.setattr(Faulty, "fault", None)
    train("broken", resume=True, network=Faulty, quiet=True)
    train("unbroken", network=Faulty, **SMALL)
    assert read_weights_bytes("broken") == read_weights_bytes("unbroken")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"extra_loss": lambda batch: batch.values}, "loss <lambda> must return a scalar"),
        ({"extra_loss": lambda batch: torch.zeros(())}, "with a gradient"),
        (
            {"extra_loss": lambda batch: batch.values.sum() * np.nan},
            "loss <lambda> returned a value with NaN",
        ),
        (
            {"loss_function": lambda batch: batch.values.sum() * np.nan},
            "loss <lambda> returned a value",
        ),
        ({"reward_function": lambda step: step.reward[0]}, r"must return shape \(32, 2\)"),
        ({"reward_function": lambda step: step.reward * np.nan}, "reward function <lambda>.*NaN"),
        ({"callback": lambda learner: None}, "the callback <lambda> raised TypeError"),
        ({"network": torch.nn.ReLU}, "must return logits and values"),
        ({"network": lambda rules: 3}, "must make a torch module"),
        ({"network": Net, "width": 8}, "does nothing without a built-in network"),
        ({"network": "missing.py:Net"}, "missing.py"),
        ({"network": f"{FILE}:Nett"}, "no attribute 'Nett'"),
    ],
)
def test_other_faults_are_named(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        train("run", **SMALL | options)


def test_a_module_that_is_passed_is_not_changed():
    net = Net(RULES)
    before = net.policy.weight.clone()
    agent = train("run", network=net, **SMALL).agent
    assert net.policy.weight.equal(before)
    assert not agent.module.policy.weight.equal(before)


def test_files_never_run_the_code_that_they_name(capsys):
    Path("net.py").write_text("open('ran', 'w').close()\nfrom user_code import *\n")
    flags = ["--steps=1", "--games=16", "--evaluations=0", "--opponents=net.py:Highest"]
    assert main(["train", "--out=run", "--network=net.py:Net", *flags]) == 0
    Path("ran").unlink()
    with Path("net.py").open("a") as file:
        file.write("# an edited file is loaded again\n")
    for line, remedy in [
        ("evaluate run", "run@FILE.py:Net"),
        ("train --out=run --resume", "give --network again"),
        ("train --config=run/config.json", "pass --network yourself"),
        (f"train --config=run/config.json --network={FILE}:Net", "pass --opponents yourself"),
    ]:
        assert main(line.split()) == 2
        assert remedy in capsys.readouterr().err
    line = f"train --out=run --resume --allow-changes --network={FILE}:Net"
    assert main(line.split()) == 2
    assert "give --opponents again" in capsys.readouterr().err
    assert main(["plot", "run", "--opponent=nobody"]) == 2
    assert not Path("ran").exists()
    assert main(["evaluate", "run@net.py:Net", "--games=10"]) == 0
    assert Path("ran").exists()
    with pytest.raises(ValueError, match="saved from Net, and does not fit"):
        load_agent("run", RULES, network=Lstm)


@pytest.mark.parametrize("agent", [f"{FILE}:Highest", "user_code:lowest", f"{FILE}:Witness"])
@pytest.mark.parametrize(
    "line",
    [
        "evaluate {} {} random --mix --games=10",
        "evaluate {} random --table --games=10",
        "tournament {} --games=10",
        "exploit {} --variant=mini",
        "watch {} {} --out=game.html",
        "play {}",
        "train --steps=1 --games=16 --evaluations=0 --opponents={}",
    ],
)
def test_every_command_takes_code_for_an_agent(line, agent, monkeypatch):
    if line.startswith("exploit") and "Witness" in agent:
        line += " --steps=500 --games=10"
    monkeypatch.setattr(sys, "stdin", io.StringIO("quit\n"))
    assert main(line.replace("{}", agent).split()) == 0


def test_the_gru_unrolled_at_once_equals_its_ticks():
    rules = Rules()
    gru, features = GRU(rules), torch.rand(7, 5, rules.num_features)
    indices, state, ticks = (
        (features[..., 0] > 0.5).flatten().nonzero()[:, 0].flip(0),
        gru.initial_state(5),
        [],
    )
    for tick_features in features:
        *outputs, state = gru(tick_features, state)
        ticks.append(outputs)
    for unrolled, by_tick in zip(
        gru.unroll(features, indices), zip(*ticks, strict=True), strict=True
    ):
        assert torch.allclose(unrolled, torch.cat(by_tick)[indices], atol=1e-6)
