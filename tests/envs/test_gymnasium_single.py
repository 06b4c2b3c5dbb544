"""`gym_env` and its registered id."""

import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from integration_kit import Spy, sample_from_masks

from battle_pairs_env import Rules, gym_env, load_agent
from battle_pairs_env.observations.validation import to_compact_observations


def play_game(env, seed=None):
    """Play a game's lowest legal actions, and return the learner's seat and trajectory."""
    observation, _ = env.reset(seed=seed)
    return [env.unwrapped.seat, observation.tolist(), *finish_game(env)]


def finish_game(env):
    transitions, terminated = [], False
    while not terminated:
        observation, reward, terminated, _, _ = env.step(env.unwrapped.action_masks().argmax())
        transitions.append((observation.tolist(), reward))
    return transitions


@pytest.mark.parametrize("mode", ["flat", "dict"])
@pytest.mark.filterwarnings("error")
def test_registered_env_passes_check_env(mode):
    env = gymnasium.make("BattlePairs-v0", opponents=["random", "patient"], observation_mode=mode)
    check_env(env.unwrapped, skip_render_check=True)
    assert env.get_wrapper_attr("action_masks")().dtype == bool


def test_gymnasium_make_imports_no_learning_library():
    code = (
        "import gymnasium, sys; gymnasium.make('battle_pairs_env:BattlePairs-v0');"
        "assert not {'torch', 'stable_baselines3', 'pyspiel'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("num_players", [2, 3, 4])
def test_each_seat_receives_only_its_observation_and_result(num_players):
    spy, rng, seats = Spy(Rules(num_players=num_players)), np.random.default_rng(0), set()
    env = gym_env(opponents=spy, num_players=num_players, illegal_action="raise")
    for seed in range(30):
        observation, info = env.reset(seed=seed)
        seats.add(env.seat)
        episode_return, terminated = 0, False
        while not terminated:
            features, masks = env.game.observations()
            assert (observation == features[env.seat]).all()
            assert observation.base is None  # a view would reach the other seats' rows
            assert (info["action_mask"] == masks[env.seat]).all()
            spy.shown.clear()
            observation, reward, terminated, _, info = env.step(
                sample_from_masks(env.action_masks(), rng)
            )
            episode_return += reward
            queried_seats = [s for s in range(num_players) if s != env.seat and masks[s].sum() > 1]
            assert spy.shown == [
                to_compact_observations(features[s], env.layout).tobytes() for s in queried_seats
            ]
        results = env.game.results()
        assert all(info[key] == results[env.seat][key] for key in ("score", "won", "blitz"))
        share = info["won"] / sum(result["won"] for result in results)
        assert episode_return == pytest.approx(
            (num_players * share - 1) / (num_players - 1), abs=1e-5
        )
    assert seats == set(range(num_players))


def test_seed_determines_deals_seats_and_opponent_actions():
    env = gym_env(["random", "greedy"])
    first = [play_game(env, np.int64(3)), play_game(env), play_game(env)]
    assert first == [play_game(env, 3), play_game(env), play_game(env)]
    assert first[0] != first[1]
    assert first[0] != play_game(env, 4)


def test_opponent_can_be_a_function():
    patient = load_agent("patient", Rules())
    assert play_game(gym_env(lambda observation: patient.act(observation)), 0) == play_game(
        gym_env("patient"), 0
    )


def test_rejected_calls_and_pickling_preserve_state():
    env = gym_env("random", illegal_action="raise")
    env.reset(seed=0)
    clone = pickle.loads(pickle.dumps(env))
    for action in (40, 1.5, None, 1):  # no single can be laid on an empty table
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    for kwargs in ({"options": {"deal": ["99", "KK"]}}, {"options": "deal"}, {"seed": -1}):
        with pytest.raises(ValueError, match=r"deal|seed"):
            env.reset(**kwargs)
    assert [finish_game(env), play_game(env)] == [finish_game(clone), play_game(clone)]


def test_fixed_deal_truncation_and_call_order():
    env = gym_env(ranks="KA", hand_size=2, max_cycles=1)
    for call in (env.action_masks, lambda: env.step(0)):
        with pytest.raises(RuntimeError, match="reset"):
            call()
    env.reset(options={"deal": ["KKAA", "AAKK"]})
    assert env.game.holdings == ["KKAA", "AAKK"]
    assert env.step(0)[2:4] == (False, True)
    with pytest.raises(RuntimeError, match="reset"):
        env.step(0)


def test_render_hides_other_hands_unless_show_all_hands():
    default_env, all_hands_env = (
        gym_env(render_mode="ansi"),
        gym_env(render_mode="ansi", show_all_hands=True),
    )
    for seed in range(8):
        default_env.reset(seed=seed)
        all_hands_env.reset(seed=seed)
        assert default_env.render() == default_env.game.describe(default_env.seat)
        assert all_hands_env.render() == default_env.game.describe()


def test_record_video_writes_a_frame_for_each_tick(tmp_path):
    moviepy = pytest.importorskip("moviepy", reason="RecordVideo needs moviepy")
    env = gym_env(ranks="KA", hand_size=4, render_mode="rgb_array")
    recorder = gymnasium.wrappers.RecordVideo(env, str(tmp_path / "videos"))
    play_game(recorder, 0)
    recorder.close()
    (video,) = (tmp_path / "videos").glob("*.mp4")
    with moviepy.VideoFileClip(str(video)) as clip:
        assert round(clip.duration * clip.fps) == env.game.ticks + 1
