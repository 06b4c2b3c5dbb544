"""The rank symmetry as torch modules and as a Stable-Baselines3 policy."""

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

from battle_pairs_env import BatchEnv, Game, Rules, load_agent, sb3_vec_env
from battle_pairs_env.agents.networks import RankNetwork
from battle_pairs_env.cards import RANKS
from battle_pairs_env.envs.sb3_policy import RankPolicy


def compute_probabilities(network, features, masks):
    logits = network(torch.as_tensor(features))[0].detach()
    return logits.masked_fill(torch.as_tensor(masks) == 0, -torch.inf).softmax(-1).numpy()


@pytest.mark.parametrize("rules", [Rules(), Rules.of("house", num_players=3), Rules.of("fouls")])
def test_the_module_is_the_trainers_network(rules):
    network, batch = RankNetwork(rules), BatchEnv(64, rules=rules, seed=0)
    agent, step = load_agent(network.weights(), rules), batch.reset()
    for _ in range(30):
        actual = compute_probabilities(network, batch.features(step.observation), step.action_mask)
        np.testing.assert_allclose(actual, agent.probabilities(step), atol=1e-5)
        step = batch.step(batch.sample_actions())


def test_renaming_ranks_of_one_value_renames_the_policy():
    renamed = "3456789" + "2" + "JQKT" + "A"
    game, network = Game(seed=3), RankNetwork(Rules())
    renamed_game = Game(
        deal=[cards.translate(str.maketrans(RANKS, renamed)) for cards in game.holdings]
    )
    new_action = [0, *(1 + 13 * size + RANKS.index(r) for size in range(3) for r in renamed)]
    while not game.done:
        expected, actual = (
            compute_probabilities(network, *state.observations()) for state in (game, renamed_game)
        )
        np.testing.assert_allclose(expected, actual[:, new_action], atol=1e-6)
        actions = [game.legal_actions(seat)[-1] for seat in range(2)]
        game.step(actions)
        renamed_game.step([new_action[action] for action in actions])


@pytest.mark.parametrize("mode", ["flat", "dict"])
def test_the_policy_trains_saves_and_plays_as_its_weights(mode, tmp_path):
    env = sb3_vec_env(8, variant="house", observation_mode=mode, illegal_action="raise")
    model = MaskablePPO(RankPolicy, env, n_steps=16, policy_kwargs={"width": 8}, seed=0)
    before = model.policy.network.weights()
    model.learn(128).save(tmp_path / "model.zip")
    after, step = model.policy.network.weights(), BatchEnv(64, rules=env.rules, seed=0).reset()
    assert after != before
    loaded = load_agent(MaskablePPO.load(tmp_path / "model.zip"), env.rules)
    expected = load_agent(after, env.rules).probabilities(step)
    np.testing.assert_allclose(loaded.probabilities(step), expected, atol=1e-5)


def test_normalised_observations_are_refused():
    with pytest.raises(ValueError, match="observation"):
        MaskablePPO(RankPolicy, VecNormalize(sb3_vec_env(8)), n_steps=16).learn(128)
