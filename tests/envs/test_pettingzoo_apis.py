"""PettingZoo's own tests, the contracts that other libraries rely on, and the AEC view."""

from functools import partial
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from engine_kit import RECORD_LAYOUTS, sample_legal_actions, to_builtin_values
from pettingzoo import test as suite
from pettingzoo.utils import aec_to_parallel

from battle_pairs_env import Rules, battle_pairs_v0

# The suite's warnings do not apply: hands may be face down, and masks come in a Dict.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo.test")


@pytest.mark.parametrize("observation_mode", ["dict", "flat"])
@pytest.mark.parametrize(("num_players", "fouls"), RECORD_LAYOUTS)
def test_pettingzoo_conformance_tests_pass(num_players, fouls, observation_mode):
    kwargs = {"num_players": num_players, "fouls": fouls, "observation_mode": observation_mode}
    aec = partial(battle_pairs_v0.env, **kwargs)
    parallel = partial(battle_pairs_v0.parallel_env, **kwargs)
    suite.api_test(aec(), num_cycles=30)
    suite.parallel_api_test(parallel(), num_cycles=200)
    suite.parallel_api_test(aec_to_parallel(aec()), num_cycles=200)
    suite.seed_test(aec, num_cycles=30)
    suite.parallel_seed_test(parallel, num_cycles=30)
    suite.state_test(aec(), parallel())


def test_pettingzoo_max_cycles_test_passes():
    # It does not seed, and needs four ticks, which the countdown guarantees.
    module = SimpleNamespace(
        env=partial(battle_pairs_v0.env, variant="fouls"),
        parallel_env=partial(battle_pairs_v0.parallel_env, variant="fouls"),
    )
    suite.max_cycles_test(module)


@pytest.mark.parametrize("make_env", [battle_pairs_v0.env, battle_pairs_v0.parallel_env])
def test_both_apis_expose_their_rules_and_cached_spaces(make_env):
    env = make_env(variant="house", render_mode="ansi")
    assert env.rules == env.unwrapped.rules == Rules(lay_off_on_own=True)
    assert env.observation_space("player_0") is env.observation_space("player_0")
    assert env.action_space("player_0") is not env.action_space("player_1")
    env.reset(seed=0, options={"unknown": 1})
    assert env.render() == env.game.describe()
    assert env.state() in env.state_space


def test_max_cycles_may_be_assigned_and_truncates_without_a_result():
    env = battle_pairs_v0.env(variant="fouls")
    env.max_cycles = 1
    env.reset(seed=0)
    env.step(0), env.step(0)
    _, _, terminated, truncated, info = env.last()
    assert (terminated, truncated, list(info)) == (False, True, ["action_mask"])


def test_step_outputs_are_not_reused_and_the_last_is_complete():
    env, rng = battle_pairs_v0.parallel_env(), Random(0)
    steps = [env.reset(seed=0)]
    snapshots = [to_builtin_values(steps[0])]
    while env.agents:
        steps.append(env.step(sample_legal_actions(steps[-1][-1], rng)))
        snapshots.append(to_builtin_values(steps[-1]))
    env.reset()
    assert to_builtin_values(steps) == snapshots
    assert [list(output) for output in steps[-1]] == [env.possible_agents] * 5
    observation, info = steps[-1][0]["player_1"], steps[-1][-1]["player_1"]
    assert observation in env.observation_space("player_1")
    assert observation["action_mask"].tolist() == [1] + [0] * 39
    assert [type(value) for value in info.values()] == [np.ndarray, int, bool, str, int, bool, str]


def test_flat_observations_are_the_features_with_the_mask_in_infos():
    observations, _ = battle_pairs_v0.parallel_env().reset(seed=0)
    flat, infos = battle_pairs_v0.parallel_env(observation_mode="flat").reset(seed=0)
    for agent, observation in observations.items():
        assert to_builtin_values(observation) == to_builtin_values(
            {"observation": flat[agent], **infos[agent]}
        )


@pytest.mark.parametrize(("num_players", "fouls"), RECORD_LAYOUTS)
def test_aec_trajectory_equals_parallel_trajectory(num_players, fouls):
    rules, rng = Rules(num_players, fouls=fouls), Random(0)
    aec, parallel = battle_pairs_v0.env(rules=rules), battle_pairs_v0.parallel_env(rules=rules)
    for seed in (0, None, None):
        aec.reset(seed)
        observations, infos = parallel.reset(seed)
        zero_rewards, all_false = dict.fromkeys(infos, 0), dict.fromkeys(infos, False)
        step_outputs = observations, zero_rewards, all_false, all_false, infos
        while aec.agents:
            actions = (
                sample_legal_actions(step_outputs[-1], rng)
                if parallel.agents
                else dict.fromkeys(infos)
            )
            for turn, (agent, action) in enumerate(actions.items()):
                # Each seat observes the start of the tick, regardless of earlier seats' actions.
                assert aec.agent_selection == agent
                assert to_builtin_values(aec.last()) == to_builtin_values(
                    [output[agent] for output in step_outputs]
                )
                assert (aec.state() == parallel.state()).all()
                assert not turn or not any(aec.rewards.values())
                aec.step(action)
            if parallel.agents:
                step_outputs = parallel.step(actions)
                assert aec.rewards == step_outputs[1]
        assert not parallel.agents


def test_reset_clears_pending_actions():
    env, fresh_env = battle_pairs_v0.env(), battle_pairs_v0.env()
    env.reset(seed=1)
    env.step(39)
    for aec_env in (env, fresh_env):
        aec_env.reset(seed=0)
        aec_env.step(0), aec_env.step(0)
    assert (env.state() == fresh_env.state()).all()


def test_supersuit_wraps_the_aec_view():
    supersuit = pytest.importorskip("supersuit")
    env = battle_pairs_v0.env(observation_mode="flat")
    env = supersuit.agent_indicator_v0(supersuit.frame_stack_v2(env, 2))
    env.reset(seed=0)
    for agent in env.agent_iter():
        observation, _, terminated, _, info = env.last()
        assert observation.shape == env.observation_space(agent).shape == (2 * 80 + 2,)
        env.step(None if terminated else info["action_mask"].argmax())
    assert info["ending"]
