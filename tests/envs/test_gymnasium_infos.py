"""Gymnasium's infos have the same keys on every step, and hold only numbers."""

import gymnasium
import numpy as np
import pytest

from battle_pairs_env import ENDINGS, FOULS, gym_env
from battle_pairs_env.cards import RANKS

KEYS = {"action_mask", "score", "won", "ending", "broken_rules", "blitz", "dead_ranks"}
#: Four players and a small deck give dead ranks and every ending within a few games.
SETTINGS = {"opponents": "random", "num_players": 4, "ranks": "9QKA", "hand_size": 3}


def get_schema(info):
    return {
        key: (type(value), np.shape(value), np.asarray(value).dtype) for key, value in info.items()
    }


def assert_matches_result(info, result):
    """Compare a numeric info with `Game.results`, which has strings and dicts."""
    decoded = {key: info[key] for key in result}
    decoded["ending"] = ENDINGS[info["ending"]]
    decoded["dead_ranks"] = "".join(r for i, r in enumerate(RANKS) if info["dead_ranks"] >> i & 1)
    for key in decoded.keys() - KEYS:
        decoded[key] = dict(zip(FOULS, info[key], strict=True))
    assert decoded == result


@pytest.mark.parametrize("fouls", [False, True])
def test_single_env_infos_have_a_constant_schema_and_match_results(fouls):
    env, final_infos = gym_env(fouls=fouls, **SETTINGS), []
    env.action_space.seed(0)
    initial = get_schema(env.reset(seed=0)[1])
    assert initial.keys() == KEYS | ({"fouls_committed", "fouls_caught"} if fouls else set())
    assert all(dtype.kind in "bi" for _, _, dtype in initial.values())
    while len(final_infos) < 40:
        *_, terminated, _, info = env.step(env.action_space.sample())
        assert get_schema(info) == initial
        if terminated:
            assert_matches_result(info, env.game.results()[env.seat])
            final_infos.append(info)
            info = env.reset()[1]
        assert not any(np.any(info[key]) for key in info.keys() - {"action_mask"})
    assert all(any(np.any(info[key]) for info in final_infos) for key in initial.keys() - {"blitz"})


def test_truncated_game_info_has_no_result():
    env = gym_env(max_cycles=1)
    initial = env.reset(seed=0)[1]
    *_, truncated, info = env.step(1)
    assert truncated
    assert get_schema(info) == get_schema(initial)
    assert info["ending"] == info["broken_rules"] == 0


@pytest.mark.parametrize("fouls", [False, True])
def test_vector_infos_equal_sync_vector_infos(fouls):
    """The first game of a seed is the same in both, if the opponents are deterministic."""
    settings = SETTINGS | {"opponents": "greedy", "fouls": fouls}
    native_env, sync_env = (
        gymnasium.make_vec("BattlePairs-v0", 1, mode, **settings)
        for mode in ("vector_entry_point", "sync")
    )
    native_env.action_space.seed(0)
    for seed in range(30):
        infos, expected, terminated = (
            native_env.reset(seed=seed)[1],
            sync_env.reset(seed=seed)[1],
            [False],
        )
        while True:
            assert get_schema(infos) == get_schema(expected)
            np.testing.assert_equal(infos, expected)
            if terminated[0]:
                break
            actions = native_env.action_space.sample()
            (*_, terminated, _, infos), expected = (
                native_env.step(actions),
                sync_env.step(actions)[4],
            )


def test_only_terminated_games_have_results():
    envs = gymnasium.make_vec("BattlePairs-v0", 16, **SETTINGS)
    envs.reset(seed=0)
    steps = [envs.step(np.zeros(16, int)) for _ in range(20)]  # an earlier step must not change
    assert any(0 < terminated.sum() < 16 for _, _, terminated, _, _ in steps)
    for _, _, terminated, _, infos in steps:
        assert ((infos["ending"] > 0) == terminated).all()
        assert not infos["score"][~terminated].any()
