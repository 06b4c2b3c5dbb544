"""Weights that are marked greedy play their highest legal output, also after saving."""

from dataclasses import replace

import numpy as np
import pytest
from evaluation_kit import make_random_network

from battle_pairs_env import BatchEnv, Rules, gym_env, load_agent
from battle_pairs_env.agents.weights import Weights
from battle_pairs_env.evaluation import evaluate

RULES = Rules.of("house")


def test_a_saved_dqn_keeps_its_win_rate(tmp_path):
    model = pytest.importorskip("stable_baselines3").DQN(
        "MlpPolicy", gym_env(rules=RULES), buffer_size=1, seed=0
    )
    layers = [(layer.weight, layer.bias) for layer in model.q_net.q_net[::2]]
    Weights(RULES, "mlp", layers, greedy=True).save(tmp_path / "greedy.safetensors")
    Weights(RULES, "mlp", layers).save(tmp_path / "sampling.safetensors")
    expected, greedy, sampling = (
        evaluate(agent, "greedy", RULES, games=2000).share
        for agent in (model, tmp_path / "greedy.safetensors", tmp_path / "sampling.safetensors")
    )
    assert greedy == expected
    assert not expected.low < sampling.mean < expected.high


def test_a_greedy_rank_network_plays_the_highest_legal_logit_of_its_module():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = pytest.importorskip("battle_pairs_env.agents.networks").RankNetwork(RULES)
    batch = BatchEnv(256, rules=RULES, seed=0)
    step, agent = batch.reset(), load_agent(network.weights(greedy=True), RULES)
    for _ in range(8):
        logits = network(torch.tensor(batch.features(step.observation)))[0].numpy(force=True)
        expected = np.where(step.action_mask, logits, -np.inf).argmax(-1)
        np.testing.assert_array_equal(agent.act(step), expected)
        np.testing.assert_array_equal(agent.probabilities(step), np.eye(40)[expected])
        step = batch.step(batch.sample_actions())


def test_greedy_is_saved_compared_and_validated(tmp_path):
    weights = make_random_network(RULES).weights
    replace(weights, greedy=True).save(tmp_path)
    assert Weights.load(tmp_path) == replace(weights, greedy=True) != weights
    with pytest.raises(ValueError, match="greedy must be True or False"):
        replace(weights, greedy="no")
