"""The examples for TorchRL, Tianshou and RLlib, whose libraries are in requirements/heavy.txt.

They all set illegal_action="raise", so one masked action in training would fail the test.
"""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest

from battle_pairs_env import battle_pairs_v0
from battle_pairs_env.evaluation import evaluate

EXAMPLES = Path(__file__).parents[2] / "examples"


def import_or_skip(library):
    return pytest.importorskip(library, reason=f"needs {library}, from requirements/heavy.txt")


@pytest.fixture
def no_ray(monkeypatch):
    """Ray must never start, since it would then query cloud metadata addresses."""
    monkeypatch.setitem(os.environ, "RAY_ENABLE_AUTO_CONNECT", "0")
    ray = import_or_skip("ray")
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was asked to start"))
    yield
    assert not ray.is_initialized()


def assert_example_learns(name):
    policy = runpy.run_path(str(EXAMPLES / name))["train"]()
    result = evaluate(policy, "random", games=1000)
    assert result.share.low > 0.6
    assert result.broken_rules.mean == 0


def test_torchrl_example():
    import_or_skip("torchrl")
    assert_example_learns("torchrl_ppo.py")


@pytest.mark.parametrize("mode", ["flat", "dict"])
def test_torchrl_checks_both_observation_modes(mode):
    envs = import_or_skip("torchrl.envs")
    game = battle_pairs_v0.parallel_env(observation_mode=mode, illegal_action="raise")
    env = envs.PettingZooWrapper(game, categorical_actions=True, seed=0)
    envs.check_env_specs(env)
    assert env.rollout(200)["next", "done"][-1]


@pytest.mark.parametrize("trainer", ["train_mappo", "train_qmix"])
def test_torchrl_learns_to_play_together(trainer):
    import_or_skip("torchrl")
    example = runpy.run_path(str(EXAMPLES / "torchrl_together.py"))
    learned, baseline = (
        evaluate(agent, agent, example["RULES"], games=6000)
        for agent in (example[trainer](), "random")
    )
    assert learned.share.low > baseline.share.high
    assert learned.broken_rules.mean == 0


def test_torchrl_reads_the_state():
    envs = import_or_skip("torchrl.envs")
    game = battle_pairs_v0.parallel_env(variant="together", illegal_action="raise")
    env = envs.PettingZooWrapper(game, return_state=True, categorical_actions=True, seed=0)
    envs.check_env_specs(env)
    assert (env.rollout(5)["next", "state"][-1].numpy() == game.state()).all()


@pytest.mark.parametrize("mode", ["flat", "dict"])
def test_torchrl_makes_the_gymnasium_id(mode):
    envs = import_or_skip("torchrl.envs")
    env = envs.GymEnv("BattlePairs-v0", observation_mode=mode, categorical_action_encoding=True)
    envs.check_env_specs(env)
    assert env.rollout(200)["next", "terminated"][-1]


def test_tianshou_example():
    import_or_skip("tianshou")
    assert_example_learns("tianshou_dqn.py")


def test_tianshou_reads_the_masks_of_the_aec_view():
    env = import_or_skip("tianshou.env").PettingZooEnv(battle_pairs_v0.env(illegal_action="raise"))
    (observation, _), terminated = env.reset(seed=0), False
    while not terminated:
        observation, _, terminated, _, info = env.step(np.flatnonzero(observation["mask"])[-1])
    assert "ending" in info


@pytest.mark.usefixtures("no_ray")
def test_rllib_example():
    assert_example_learns("rllib_ppo.py")


@pytest.mark.usefixtures("no_ray")
def test_rllib_checks_the_environment():
    env = runpy.run_path(str(EXAMPLES / "rllib_ppo.py"))["BattlePairs"]()
    import_or_skip("ray.rllib.utils.pre_checks.env").check_multiagent_environments(env)
