"""`sb3_vec_env` against the contract of Stable-Baselines3's VecEnv."""

import gc
import pickle

import numpy as np
import pytest
from integration_kit import Spy, get_global_rng_state, sample_from_masks

from battle_pairs_env import BatchEnv, Rules, load_agent, sb3_vec_env
from battle_pairs_env.observations.validation import to_compact_observations

vec_env = pytest.importorskip("stable_baselines3.common.vec_env", reason="needs the [train] extra")


def iterate_steps(env, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        yield env.step(sample_from_masks(env.env_method("action_masks"), rng))


@pytest.mark.parametrize("opponents", [None, "patient"])
@pytest.mark.parametrize("num_players", [2, 3])
def test_steps_equal_batch_env_and_keep_terminal_observations(opponents, num_players):
    """SuperSuit #232: the last observation must not be lost to the autoreset."""
    env = sb3_vec_env(8, num_players=num_players, opponents=opponents, observation_mode="dict")
    batch, rng = BatchEnv(8, num_players=num_players), np.random.default_rng(0)
    patient, games = load_agent("patient", batch.rules), np.arange(8).repeat(env.num_envs // 8)
    env.seed(5)
    observations, step, comparisons = env.reset(), batch.reset(5), []
    for _ in range(80):
        learner_index = games, env.seats
        comparisons.append(
            (observations["observation"], batch.features(step.observation[learner_index]))
        )
        comparisons.append((observations["action_mask"], step.action_mask[learner_index]))
        comparisons.append((env.action_masks(), step.action_mask[learner_index]))
        actions = patient.act(step)
        actions[learner_index] = sample_from_masks(step.action_mask[learner_index], rng)
        observations, rewards, dones, infos = env.step(actions[learner_index])
        step = batch.step(actions)
        comparisons += [(rewards, step.reward[learner_index]), (dones, step.done[games])]
        for game, seat, done, info in zip(*learner_index, dones, infos, strict=True):
            if done:
                terminal_observation = info.pop("terminal_observation")
                assert terminal_observation in env.observation_space
                final = batch.features(step.final_observation[game, seat])
                comparisons += [
                    (terminal_observation["observation"], final),
                    (terminal_observation["action_mask"], np.eye(40)[0]),
                ]
                result = step.result[game].infos(False)[seat]
                assert info == result | {"TimeLimit.truncated": False, "is_success": result["won"]}
            else:
                assert info == {}
                info["written by a wrapper"] = True
    assert len(comparisons) > 5 * 80 + 16  # games did end
    # Compared only now, to detect a reused buffer.
    assert all(np.array_equal(actual, expected) for actual, expected in comparisons)


def test_infos_of_earlier_steps_are_never_modified_or_reused():
    env = sb3_vec_env(8, seed=0)
    env.reset()
    history = []
    for step_index, (*_, infos) in enumerate(iterate_steps(env, 60)):
        for info in infos:
            assert "step" not in info
            info["step"] = step_index
        history.append(infos)
    assert [[info["step"] for info in infos] for infos in history] == [[i] * 16 for i in range(60)]
    assert len({id(info) for infos in history for info in infos}) == 60 * 16
    history[-1][0]["unpicklable"] = lambda: None
    assert pickle.loads(pickle.dumps(env)).step(np.zeros(16, int))[0].shape == (16, 80)


def test_infos_trigger_no_garbage_collection():
    """The three countdown ticks cannot end a game, so all 10,000 infos of a step are empty."""
    env, actions = sb3_vec_env(5000, variant="fouls", seed=0), np.zeros(10_000, int)
    env.reset()
    infos = [env.step(actions)[3] for _ in range(2)][-1]
    gc.collect()
    before = gc.get_stats()
    infos = env.step(actions)[3]
    assert gc.isenabled()
    assert gc.get_stats() == before
    assert infos == [{}] * 10_000


def test_copies_and_adjacent_seeds_have_distinct_deals():
    """SuperSuit #89: vectorised copies must not share their deals, nor runs 0 and 1."""

    def collect_deals(seed):
        env = sb3_vec_env(32)
        env.seed(seed)
        return [game.tobytes() for _ in range(2) for game in env.reset().reshape(32, -1)]

    assert collect_deals(0) == collect_deals(0)
    assert (
        len({*collect_deals(0), *collect_deals(1), *collect_deals(None), *collect_deals(None)})
        == 4 * 64
    )


def test_seed_reseeds_opponents_and_preserves_global_rng_state():
    def collect_observations(**kwargs):
        env = sb3_vec_env(8, opponents=["random", "greedy"], **kwargs)
        if not kwargs:
            env.seed(None)
            env.seed(1)
        env.reset()
        return [step[0].tolist() for step in iterate_steps(env, 50)]

    before = get_global_rng_state()
    assert (
        collect_observations()
        == collect_observations()
        == collect_observations(seed=1)
        != collect_observations(seed=2)
    )
    assert get_global_rng_state() == before


def test_opponent_never_receives_learner_observations():
    spy = Spy(Rules())
    env = sb3_vec_env(8, opponents=spy, seed=0)
    learner_observations = {
        row.tobytes() for row in to_compact_observations(env.reset(), spy.layout)
    }
    for observations, *_ in iterate_steps(env, 50):
        learner_observations |= {
            row.tobytes() for row in to_compact_observations(observations, spy.layout)
        }
    assert spy.shown
    assert learner_observations.isdisjoint(spy.shown)


@pytest.mark.parametrize("mode", ["flat", "dict"])
def test_vec_monitor_and_vec_normalize_process_terminal_infos(mode):
    raw, inner = (sb3_vec_env(8, observation_mode=mode, seed=0) for _ in range(2))
    env = vec_env.VecNormalize(vec_env.VecMonitor(inner, info_keywords=("won",)), clip_obs=1e9)
    raw.reset()
    env.reset()
    outcomes = []
    for raw_step, (_, _, dones, infos) in zip(
        iterate_steps(raw, 80), iterate_steps(env, 80), strict=True
    ):
        assert ["episode" in info for info in infos] == dones.tolist()
        for env_index in np.flatnonzero(dones):
            expected = env.normalize_obs(raw_step[3][env_index]["terminal_observation"])
            np.testing.assert_equal(infos[env_index]["terminal_observation"], expected)
            outcomes.append(infos[env_index]["episode"]["r"])
    assert set(np.round(outcomes, 4)) - {0} == {-1, 1}


@pytest.mark.parametrize("opponents", [None, "random"])
def test_rejected_steps_and_pickling_preserve_state(opponents):
    env = sb3_vec_env(4, opponents=opponents, illegal_action="raise", seed=0)
    with pytest.raises(RuntimeError, match="reset"):
        env.step(np.zeros(env.num_envs, int))
    env.reset()
    clone, ones = pickle.loads(pickle.dumps(env)), np.ones(env.num_envs, int)
    for actions in (ones, ones * 40, -ones, ones * 0.5, ones[1:] * 0, None):
        with pytest.raises(ValueError, match="action"):
            env.step(actions)
    for original_step, clone_step in zip(
        iterate_steps(env, 50), iterate_steps(clone, 50), strict=True
    ):
        assert (original_step[0] == clone_step[0]).all()


def test_attribute_access_and_invalid_calls():
    env = sb3_vec_env(2, num_players=3, seed=0)
    env.reset()
    assert env.has_attr("action_masks")
    assert not env.has_attr("missing")
    assert env.get_attr("rules", [0, 5]) == [Rules(num_players=3)] * 2
    assert np.array_equal(env.env_method("action_masks", indices=4), env.action_masks()[4:5])
    env.set_attr("label", "mine")
    assert env.get_attr("label") == ["mine"] * 6
    invalid_calls = {
        "share": lambda: env.set_attr("label", "other", 0),
        "options": lambda: env.set_options({"deal": []}),
        "opponents": lambda: env.add_opponent("random"),
        "num_games": lambda: sb3_vec_env(0),
        "observation_mode": lambda: sb3_vec_env(observation_mode="pixels"),
    }
    for expected_message, call in invalid_calls.items():
        with pytest.raises(ValueError, match=expected_message):
            call()
    with pytest.raises(TypeError, match="unknown setting 'autoreset'"):
        sb3_vec_env(autoreset=False)


def test_each_sub_env_is_rendered_from_its_seat():
    text_env, image_env = (
        sb3_vec_env(1, render_mode=mode, seed=0) for mode in ("ansi", "rgb_array")
    )
    batch = BatchEnv(1, seed=0)
    for env in (text_env, image_env, batch):
        env.reset()
    assert text_env.env_method("render") == [batch.game(0).describe(seat) for seat in range(2)]
    assert (image_env.render() == np.concatenate(image_env.get_images())).all()
