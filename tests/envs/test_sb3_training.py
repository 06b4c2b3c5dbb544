"""Stable-Baselines3's algorithms, callbacks and subprocesses on our environments."""

import subprocess
import sys

import numpy as np
import pytest
from integration_kit import get_global_rng_state, sample_from_masks

pytest.importorskip("sb3_contrib", reason="needs the [train] extra")

from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize

from battle_pairs_env import BatchEnv, Rules, gym_env, load_agent, sb3_vec_env
from battle_pairs_env.envs.sb3 import SnapshotOpponents
from battle_pairs_env.evaluation import evaluate
from battle_pairs_training import sb3_selfplay

SMALL_PPO = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "seed": 0}


def get_parameters(model):
    return model.policy.parameters_to_vector().tolist()


@pytest.mark.parametrize("num_players", [2, 3, 4])
@pytest.mark.parametrize("opponents", [None, "patient"])
def test_maskable_ppo_trains_and_evaluates_without_a_masked_action(num_players, opponents):
    """sb3-contrib #250 and #226: masks must hold in training and in the evaluation callback."""
    kwargs = {"num_players": num_players, "illegal_action": "raise"}
    env = VecNormalize(VecMonitor(sb3_vec_env(4, opponents=opponents, **kwargs)))
    eval_env = VecNormalize(
        VecMonitor(sb3_vec_env(4, opponents="random", **kwargs)), training=False
    )
    callback = MaskableEvalCallback(eval_env, eval_freq=64, n_eval_episodes=4, verbose=0)
    model = MaskablePPO("MlpPolicy", env, **SMALL_PPO).learn(64 * env.num_envs, callback)
    assert -1.001 < callback.last_mean_reward < 1.001
    assert model.ep_info_buffer


@pytest.mark.parametrize("algorithm", [MaskablePPO, PPO, DQN])
@pytest.mark.parametrize(("mode", "policy"), [("flat", "MlpPolicy"), ("dict", "MultiInputPolicy")])
@pytest.mark.parametrize("make_env", [gym_env, lambda **kwargs: sb3_vec_env(2, **kwargs)])
def test_each_algorithm_updates_parameters_deterministically(algorithm, mode, policy, make_env):
    hyperparameters = (
        {"buffer_size": 500, "learning_starts": 40, "seed": 0} if algorithm is DQN else SMALL_PPO
    )
    first, second = (
        algorithm(policy, make_env(observation_mode=mode), **hyperparameters).learn(64)
        for _ in range(2)
    )
    untrained = algorithm(policy, make_env(observation_mode=mode), **hyperparameters)
    assert get_parameters(first) == get_parameters(second) != get_parameters(untrained)


@pytest.mark.filterwarnings("error")
def test_gym_env_passes_sb3_check_env():
    check_env(gym_env())


@pytest.mark.parametrize("start_method", ["spawn", "forkserver"])
@pytest.mark.slow
def test_masks_and_snapshots_work_in_subprocesses(start_method):
    """sb3-contrib #49: masks must work in SubprocVecEnv."""
    env = make_vec_env(
        gym_env,
        env_kwargs={"illegal_action": "raise"},
        vec_env_cls=SubprocVecEnv,
        vec_env_kwargs={"start_method": start_method},
    )
    try:
        MaskablePPO("MlpPolicy", env, **SMALL_PPO).learn(
            128, SnapshotOpponents(every=64, weight=99)
        )
        assert get_action_masks(env).shape == (1, 40)
        assert env.get_attr("pool")[0].weights == [1, 99, 99]
    finally:
        env.close()


def test_snapshots_are_added_and_the_oldest_are_evicted():
    env = VecMonitor(sb3_vec_env(8, opponents="random", illegal_action="raise"))
    MaskablePPO("MlpPolicy", env, **SMALL_PPO).learn(1024, SnapshotOpponents(every=256, keep=2))
    pool = env.unwrapped.pool
    active_agents = [
        agent for agent, weight in zip(pool.agents, pool.weights, strict=True) if weight
    ]
    assert [agent.name for agent in active_agents] == [
        "random",
        "snapshot at 768",
        "snapshot at 1024",
    ]
    step = BatchEnv(8, seed=0).reset()
    assert (active_agents[1].probabilities(step) != active_agents[2].probabilities(step)).any()


def test_snapshots_preserve_rng_state():
    """Snapshots that are never sampled must leave a run exactly as it would be without them."""

    def train_model(callback):
        env = sb3_vec_env(8, opponents=["random", "greedy"])
        model = MaskablePPO("MlpPolicy", env, **SMALL_PPO).learn(768, callback)
        return get_parameters(model), get_global_rng_state()

    assert train_model(SnapshotOpponents(every=100, weight=0)) == train_model(None)


def test_snapshots_require_an_opponent_pool():
    with pytest.raises(ValueError, match="opponents="):
        MaskablePPO("MlpPolicy", sb3_vec_env(2), **SMALL_PPO).learn(1, SnapshotOpponents())


@pytest.fixture(scope="module")
def trained_model():
    return sb3_selfplay.train(300_000, illegal_action="raise")


def test_the_documented_recipe_beats_random(trained_model):
    """PettingZoo #1147: the tutorial's agent must really learn."""
    assert evaluate(trained_model, "random", games=4000).share.low > 0.85


def test_weights_load_without_pickle_in_another_python(trained_model, tmp_path):
    """Stable-Baselines3 #1122: a saved agent must not depend on the Python that pickled it."""
    sb3_selfplay.export_weights(trained_model).save(tmp_path / "weights.safetensors")
    batch, rng = BatchEnv(64, seed=0), np.random.default_rng(0)
    step = batch.reset()
    for _ in range(4):
        step = batch.step(sample_from_masks(step.action_mask, rng))
    np.savez(tmp_path / "inputs.npz", step.observation, step.action_mask)
    # Python reports every class that an unpickler looks up. Numba's own cache is read later.
    code = """
import sys, numpy as np
from battle_pairs_env import Rules, load_agent
unpickled = []
sys.addaudithook(lambda event, args: event == "pickle.find_class" and unpickled.append(args))
agent = load_agent(".", Rules())
assert not unpickled, unpickled
np.save("probabilities.npy", agent.probabilities(*np.load("inputs.npz").values()))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    expected = load_agent(trained_model, Rules()).probabilities(step)
    assert np.load(tmp_path / "probabilities.npy") == pytest.approx(expected, abs=1e-5)


def test_script_saves_a_model_and_rejects_a_non_empty_directory(tmp_path, capsys):
    args = ["--samples", "1", "--variant", "mini", "--out", str(tmp_path / "run")]
    sb3_selfplay.main(args)
    assert "against patient" in capsys.readouterr().out
    load_agent(tmp_path / "run", Rules.of("mini"))
    load_agent(MaskablePPO.load(tmp_path / "run" / "model.zip"), Rules.of("mini"))
    with pytest.raises(SystemExit, match="2"):
        sb3_selfplay.main(args)
    assert "not empty" in capsys.readouterr().err
