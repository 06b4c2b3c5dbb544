"""Stable-Baselines3 models as agents."""

import pickle

import gymnasium
import numpy as np
import pytest
from integration_kit import get_global_rng_state, sample_from_masks

pytest.importorskip("sb3_contrib", reason="needs the [train] extra")

import torch
from sb3_contrib import ARS, QRDQN, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, unwrap_vec_normalize

from battle_pairs_env import BatchEnv, Player, Rules, gym_env, load_agent, sb3_vec_env
from battle_pairs_env.envs.sb3 import SnapshotOpponents
from battle_pairs_env.evaluation import evaluate

RULES = Rules()


@pytest.fixture(scope="module")
def sample_inputs():
    """Features and masks from the middle of many games."""
    batch = BatchEnv(100, seed=0)
    batch.reset()
    for _ in range(5):
        step = batch.step(batch.sample_actions())
    return batch.features(step.observation).reshape(200, -1), step.action_mask.reshape(200, -1)


def train_model(algorithm, mode="flat", wrap=lambda env: env):
    policy = "MlpPolicy" if mode == "flat" else "MultiInputPolicy"
    size_options = {"buffer_size": 500} if algorithm in (DQN, QRDQN) else {"n_steps": 16}
    env = wrap(sb3_vec_env(2, observation_mode=mode))
    return algorithm(policy, env, learning_rate=0.01, seed=0, **size_options).learn(128)


def compute_model_probabilities(model, observation, masks):
    """Return the model's distribution, renormalized over the legal actions."""
    with torch.no_grad():
        inputs = model.policy.obs_to_tensor(observation)[0]
        probabilities = model.policy.get_distribution(inputs).distribution.probs.numpy() * masks
    return probabilities / probabilities.sum(-1, keepdims=True)


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("algorithm", [MaskablePPO, PPO, A2C, TRPO])
@pytest.mark.parametrize("mode", ["flat", "dict"])
def test_actor_critics_give_their_true_probabilities(algorithm, mode, sample_inputs):
    model, (features, masks) = train_model(algorithm, mode), sample_inputs
    model_inputs = features if mode == "flat" else {"observation": features, "action_mask": masks}
    for spec in (model, model.policy):
        probabilities = load_agent(spec, RULES).probabilities(features, masks)
        assert probabilities == pytest.approx(
            compute_model_probabilities(model, model_inputs, masks), abs=1e-5
        )
        assert not probabilities[masks == 0].any()


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_q_networks_play_their_best_legal_action(algorithm, sample_inputs):
    model, (features, masks) = train_model(algorithm), sample_inputs
    agent, greedy_actions = load_agent(model, RULES), model.predict(features, deterministic=True)[0]
    assert (agent.act(features, np.ones_like(masks)) == greedy_actions).all()
    assert masks[np.arange(200), agent.act(features, masks)].all()


@pytest.mark.parametrize("policy", ["MlpPolicy", "LinearPolicy"])
@pytest.mark.filterwarnings("ignore:Evaluation environment is not wrapped")
def test_ars_plays_its_best_legal_action(policy, sample_inputs):
    model, (features, masks) = (
        ARS(policy, gym_env(), 2, zero_policy=False, seed=0).learn(1),
        sample_inputs,
    )
    agent, greedy_actions = load_agent(model, RULES), model.predict(features)[0]
    assert len(set(greedy_actions)) > 1
    assert (agent.act(features, np.ones_like(masks)) == greedy_actions).all()
    assert masks[np.arange(200), agent.act(features, masks)].all()


def test_the_agent_is_a_frozen_copy_with_an_independent_random_stream(sample_inputs):
    model = train_model(MaskablePPO)
    rng_state = get_global_rng_state()
    agent = load_agent(model, RULES, seed=1)
    actions, probabilities = agent.act(*sample_inputs), agent.probabilities(*sample_inputs)
    assert (actions == load_agent(model, RULES, seed=1).act(*sample_inputs)).all()
    assert (actions != load_agent(model, RULES, seed=2).act(*sample_inputs)).any()
    assert get_global_rng_state() == rng_state
    model.learn(64)
    assert (pickle.loads(pickle.dumps(agent)).probabilities(*sample_inputs) == probabilities).all()
    assert (load_agent(model, RULES).probabilities(*sample_inputs) != probabilities).any()


def test_normalisation_is_applied_or_its_statistics_are_required(sample_inputs, tmp_path):
    model, (features, masks) = train_model(MaskablePPO, wrap=VecNormalize), sample_inputs
    expected = compute_model_probabilities(model, model.env.normalize_obs(features), masks)
    assert load_agent(model, RULES).probabilities(*sample_inputs) == pytest.approx(
        expected, abs=1e-5
    )
    model.save(tmp_path / "model.zip")
    model.env.save(tmp_path / "statistics")
    with pytest.raises(ValueError, match=r"VecNormalize\.load"):
        load_agent(MaskablePPO.load(tmp_path / "model.zip"), RULES)
    env = VecNormalize.load(tmp_path / "statistics", sb3_vec_env(2))
    agent = load_agent(MaskablePPO.load(tmp_path / "model.zip", env), RULES)
    assert agent.probabilities(*sample_inputs) == pytest.approx(expected, abs=1e-5)


def test_a_model_with_only_its_rewards_normalised_needs_no_statistics(sample_inputs, tmp_path):
    model = train_model(PPO, wrap=lambda env: VecNormalize(env, norm_obs=False))
    model.save(tmp_path / "model.zip")
    probabilities = load_agent(PPO.load(tmp_path / "model.zip"), RULES).probabilities(
        *sample_inputs
    )
    assert probabilities == pytest.approx(
        compute_model_probabilities(model, *sample_inputs), abs=1e-5
    )


def test_an_unusable_model_is_refused_with_the_cause(sample_inputs, tmp_path):
    model = train_model(PPO)
    model.save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match="could run code"):
        load_agent(tmp_path / "model.zip", RULES)
    with pytest.raises(ValueError, match="other rules"):
        load_agent(model, Rules(num_players=3))
    diverged = train_model(DQN)
    diverged.policy.load_from_vector(diverged.policy.parameters_to_vector() * np.nan)
    with pytest.raises(ValueError, match="diverge"):
        load_agent(diverged, RULES).act(*sample_inputs)


@pytest.mark.parametrize("algorithm", [MaskablePPO, DQN])
def test_a_normalised_model_loaded_with_an_unwrapped_environment_is_refused(algorithm, tmp_path):
    train_model(algorithm, wrap=VecNormalize).save(tmp_path / "model.zip")
    with pytest.raises(ValueError, match=r"VecNormalize\.load"):
        load_agent(algorithm.load(tmp_path / "model.zip", sb3_vec_env(2)), RULES)


def test_a_model_behind_gymnasiums_normaliser_is_refused():
    model = PPO("MlpPolicy", gymnasium.wrappers.NormalizeObservation(gym_env()))
    with pytest.raises(ValueError, match="rescales"):
        load_agent(model, RULES)


@pytest.mark.parametrize("make_env", [sb3_vec_env, gym_env])
def test_a_model_is_played_under_the_rules_that_it_learned(make_env, tmp_path):
    model = MaskablePPO("MlpPolicy", make_env(variant="mini"), n_steps=2, batch_size=2).learn(2)
    model.save(path := tmp_path / "model.zip")
    loaded = MaskablePPO.load(path), MaskablePPO.load(path, make_env(variant="mini"))
    for equivalent_model in (model, model.policy, *loaded):
        assert evaluate(equivalent_model, "random", games=2).rules == Rules.of("mini")
        with pytest.raises(ValueError, match=r"other rules \(ranks"):
            evaluate(equivalent_model, "random", variant="classic")


def test_ambiguous_rules_must_be_specified(tmp_path):
    train_model(PPO).save(path := tmp_path / "model.zip")
    other_rules_model, unlabelled_model = (
        PPO.load(path, sb3_vec_env(2, variant="house")),
        PPO.load(path),
    )
    unlabelled_model.action_space = gymnasium.spaces.Discrete(40)  # as the first release saved it
    for model in (other_rules_model, unlabelled_model):
        with pytest.raises(ValueError, match="say which to play"):
            evaluate(model, "random")
        assert evaluate(model, "random", variant="house", games=2).rules.lay_off_on_own


@pytest.mark.parametrize("mode", ["flat", "dict"])
@pytest.mark.parametrize(
    ("algorithm", "wrap"),
    [
        (RecurrentPPO, lambda env: env),
        (RecurrentPPO, lambda env: VecFrameStack(env, 2)),
        (MaskablePPO, lambda env: VecFrameStack(env, 3)),
        (PPO, lambda env: VecFrameStack(VecNormalize(env, training=False), 3)),
    ],
)
def test_a_stateful_model_plays_as_it_does_behind_its_wrappers(algorithm, wrap, mode):
    policy = ("Mlp" if mode == "flat" else "MultiInput") + "Lstm" * (algorithm is RecurrentPPO)
    env, unwrapped_env = wrap(sb3_vec_env(2, observation_mode=mode)), sb3_vec_env(2)
    if normalizer := unwrap_vec_normalize(env):
        (normalizer.obs_rms if mode == "flat" else normalizer.obs_rms["observation"]).mean += 0.3
    model = algorithm(f"{policy}Policy", env, seed=0)
    model.policy.action_net.weight.data *= 100
    player, rng = Player(load_agent(model, RULES)), np.random.default_rng(0)
    unwrapped_env.seed(0)
    model_inputs, raw_observations, done = env.reset(), unwrapped_env.reset(), np.ones(4, bool)
    state = (torch.zeros(1, 4, 256),) * 2
    for _ in range(60):
        masks = np.stack(unwrapped_env.env_method("action_masks"))
        if algorithm is RecurrentPPO:
            inputs, starts = model.policy.obs_to_tensor(model_inputs)[0], torch.tensor(done).float()
            distribution, state = model.policy.get_distribution(inputs, state, starts)
            expected = distribution.distribution.probs.detach().numpy() * masks
            expected /= expected.sum(-1, keepdims=True)
        else:
            expected = compute_model_probabilities(model, model_inputs, masks)
        player.reset(done)
        np.testing.assert_allclose(player.decide(raw_observations, masks)[1], expected, atol=1e-4)
        actions = sample_from_masks(masks, rng)
        model_inputs, (raw_observations, _, done, _) = (
            env.step(actions)[0],
            unwrapped_env.step(actions),
        )


@pytest.mark.parametrize("padding", ["reset", "zero"])
def test_gymnasiums_frame_stack_is_reproduced_with_its_padding(padding):
    env = gymnasium.wrappers.FrameStackObservation(gym_env(), 3, padding_type=padding)
    model = PPO("MlpPolicy", env, seed=0)
    model.policy.action_net.weight.data *= 100
    player, (frames, info) = Player(load_agent(model, RULES)), env.reset(seed=0)
    for _ in range(5):
        action, actual = player.decide(frames[-1], info["action_mask"])
        assert actual == pytest.approx(
            compute_model_probabilities(model, frames, info["action_mask"])[0], abs=1e-5
        )
        frames, *_, info = env.step(action)


class OpaquePolicy(BasePolicy):
    """Exposes only its actions, as SBX's policies do."""

    def _predict(self, observation, deterministic=False):
        return torch.zeros(len(observation), dtype=torch.long)


def test_a_model_with_unknown_internals_is_refused_at_once_and_can_be_wrapped(sample_inputs):
    model = PPO("MlpPolicy", gym_env())
    model.policy = OpaquePolicy(model.observation_space, model.action_space)
    with pytest.raises(ValueError, match=r"OpaquePolicy.*lambda") as error:
        load_agent(model, RULES)
    with pytest.raises(ValueError, match="OpaquePolicy"):
        model.learn(100, SnapshotOpponents(every=50))
    assert model.num_timesteps == 0
    function = eval(str(error.value).partition("such as ")[2], {"model": model})
    assert not load_agent(function, RULES).act(*sample_inputs).any()
