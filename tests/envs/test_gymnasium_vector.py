"""The native vector environment, through `gymnasium.make_vec`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import NormalizeObservation, RecordEpisodeStatistics
from integration_kit import sample_from_masks

from battle_pairs_env import read_observation
from battle_pairs_env.envs.gym import BattlePairsVectorEnv


def make_env(game_count=16, **kwargs):
    return gymnasium.make_vec("BattlePairs-v0", game_count, **kwargs)


def iterate_steps(env, count, seed=0):
    rng = np.random.default_rng(0)
    env.reset(seed=seed)
    for _ in range(count):
        yield env.step(sample_from_masks(env.unwrapped.action_masks(), rng))


@pytest.mark.parametrize("mode", ["flat", "dict"])
@pytest.mark.filterwarnings("error")
def test_vector_env_is_native_and_respects_its_spaces(mode):
    env = make_env(observation_mode=mode, illegal_action="raise")
    assert isinstance(env, BattlePairsVectorEnv)
    assert env.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    for observations, rewards, terminations, truncations, infos in iterate_steps(env, 60):
        assert observations in env.observation_space
        assert rewards.shape == terminations.shape == (16,)
        assert not truncations.any()
        assert (infos["action_mask"] == env.action_masks()).all()
        assert infos["action_mask"].any(-1).all()


def test_next_step_autoreset_ignores_the_action():
    env, rng = make_env(opponents="greedy", illegal_action="raise"), np.random.default_rng(0)
    env.reset(seed=0)
    previous_dones, episode_count = np.zeros(16, bool), 0
    for _ in range(100):
        actions = np.where(
            previous_dones, 1, sample_from_masks(env.action_masks(), rng)
        )  # 1 would be masked
        observations, rewards, terminations, _, infos = env.step(actions)
        assert not rewards[previous_dones].any()
        for observation in observations[previous_dones]:
            view = read_observation(observation, env.rules)
            assert not view.stalled
            assert [seat.pile_count for seat in view.seats] == [17, 17]
        for game in np.flatnonzero(terminations):
            view = read_observation(observations[game], env.rules)
            assert view.seats[0].points == infos["score"][game]
            episode_count += 1
        previous_dones = terminations
    assert episode_count > 16


def test_autoreset_game_is_rendered_at_tick_zero():
    env = make_env(render_mode="ansi")
    previous_dones = np.zeros(16, bool)
    for _, _, terminations, _, _ in iterate_steps(env, 60):
        assert all(text.startswith("Tick 0\n") for text in np.array(env.render())[previous_dones])
        previous_dones = terminations


def test_info_schema_equals_sync_vector_schema():
    def get_terminal_infos(mode):
        env = make_env(4, vectorization_mode=mode, variant="fouls")
        env.action_space.seed(0)
        env.reset(seed=0)
        while not (step := env.step(env.action_space.sample()))[2].any():
            pass
        return step[4]

    def get_schema(infos):
        return {
            key: get_schema(value) if isinstance(value, dict) else (value.dtype, value.shape)
            for key, value in infos.items()
        }

    assert get_schema(get_terminal_infos("vector_entry_point")) == get_schema(
        get_terminal_infos("sync")
    )


def test_record_episode_statistics_reports_outcomes():
    env, episode_count = (
        NormalizeObservation(RecordEpisodeStatistics(make_env(opponents="random"))),
        0,
    )
    for _, _, terminations, _, infos in iterate_steps(env, 100):
        for game in np.flatnonzero(terminations):
            assert round(infos["episode"]["r"][game], 4) in (
                (1, 0) if infos["won"][game] else (-1,)
            )
            episode_count += 1
    assert episode_count > 16


def test_seed_determines_trajectories():
    def collect_observations(seed):
        return [step[0].tolist() for step in iterate_steps(make_env(opponents="random"), 50, seed)]

    assert collect_observations(0) == collect_observations(0) != collect_observations(1)


def test_self_play_and_reset_options_are_rejected():
    with pytest.raises(ValueError, match="opponents"):
        make_env(opponents=None)
    with pytest.raises(ValueError, match="options"):
        make_env().reset(options={"reset_mask": np.ones(16, bool)})


@pytest.mark.parametrize("max_episode_steps", [None, -1, 1, 4, 110])
@pytest.mark.parametrize("settings", [{"variant": "mini", "fouls": True}, {"num_players": 3}])
def test_seed_list_and_step_limit_match_sync_vector_env(settings, max_episode_steps):
    seeds, rng = [7, 0, 7, 2**70], np.random.default_rng(0)
    options = {"max_episode_steps": max_episode_steps, "disable_env_checker": True}
    options |= {"opponents": ["greedy", "patient"], "illegal_action": "raise"}
    native, reference = (
        make_env(4, vectorization_mode=mode, **settings, **options)
        for mode in ("vector_entry_point", "sync")
    )
    outputs, truncation_count = native.reset(seed=seeds), 0
    np.testing.assert_equal(outputs, reference.reset(seed=seeds))
    for _ in range(80):
        actions = sample_from_masks(outputs[-1]["action_mask"], rng)
        outputs = native.step(actions)
        np.testing.assert_equal(outputs, reference.step(actions))
        truncation_count += outputs[3].sum()
    assert (truncation_count > 0) == (max_episode_steps in (1, 4))


def test_seed_list_fixes_random_opponents_and_accepts_none():
    def collect_observations(seed):
        return np.array(
            [step[0] for step in iterate_steps(make_env(2, opponents="random"), 9, seed)]
        )

    assert (collect_observations([1, 2]) == collect_observations(np.array([1, 2]))).all()
    first, second = (make_env(2).reset(seed=(1, None))[0] for _ in range(2))
    assert (first == second).all(1).tolist() == [True, False]


def test_invalid_seed_list_and_step_limit_are_rejected():
    for seeds, expected_message in (([1], "num_envs=2"), ([1, -1], "-1"), ([1, "2"], "'2'")):
        with pytest.raises(ValueError, match=expected_message):
            make_env(2).reset(seed=seeds)
    with pytest.raises(ValueError, match="max_episode_steps"):
        make_env(max_episode_steps=0)


def test_spec_has_a_limit_above_the_longest_game_and_recreates_the_environment():
    single_env = gymnasium.make("BattlePairs-v0", variant="fouls")
    assert single_env.spec.max_episode_steps > 2 * len(single_env.unwrapped.rules.deck) + 3
    assert gymnasium.make_vec(single_env.spec).rules.fouls
    assert gymnasium.make_vec(make_env(max_episode_steps=5).spec).max_episode_steps == 5
