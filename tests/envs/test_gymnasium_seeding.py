"""`np_random` and `np_random_seed` fix the games, as they do in CartPole."""

import copy

import gymnasium
import numpy as np
import pytest

from battle_pairs_env import battle_pairs_v0, gym_env

SETTINGS = {"opponents": ["random", "greedy"], "variant": "fouls"}
FACTORIES = {
    "CartPole": lambda: gymnasium.make("CartPole-v1"),
    "CartPole vector": lambda: gymnasium.make_vec("CartPole-v1", 3),
    "single": lambda: gymnasium.make("BattlePairs-v0", **SETTINGS),
    "vector": lambda: gymnasium.make_vec("BattlePairs-v0", 3, **SETTINGS),
}


@pytest.fixture(params=FACTORIES)
def make_env(request):
    return FACTORIES[request.param]


def play_first_ticks(env, seed=None):
    """Return the first observations, which depend on deal, seats, opponents and catches."""
    env.reset(seed=seed)
    wait = np.zeros(env.action_space.shape, int)[()]
    return [env.step(wait)[0].tolist() for _ in range(5)]


@pytest.mark.parametrize("earlier_seed", ["unused", None, 0])
def test_assigned_generator_determines_the_games(make_env, earlier_seed):
    def play_games(seed):
        env = make_env()
        if earlier_seed != "unused":
            play_first_ticks(env, earlier_seed)
        env.np_random = np.random.default_rng(seed)
        return [play_first_ticks(env), play_first_ticks(env)]

    first = play_games(1)
    assert first == play_games(1) != play_games(2)
    assert first[0] != first[1]


def test_restored_generator_state_reproduces_the_next_game(make_env):
    env = make_env()
    env.np_random = np.random.default_rng(0)
    play_first_ticks(env)
    state, game = env.np_random.bit_generator.state, play_first_ticks(env)
    env.np_random.bit_generator.state = state
    assert play_first_ticks(env) == game


@pytest.mark.parametrize("read_first", [False, True])
def test_np_random_seed_reproduces_unseeded_games(make_env, read_first):
    env = make_env()
    seed = env.np_random_seed if read_first else None
    games = [play_first_ticks(env), play_first_ticks(env)]
    assert seed in (None, env.np_random_seed)
    assert [play_first_ticks(env, env.np_random_seed), play_first_ticks(env)] == games
    assert play_first_ticks(make_env()) != games[0]


def test_reset_seed_overrides_an_assigned_generator(make_env):
    env, fresh = make_env(), make_env()
    env.np_random = np.random.default_rng(0)
    assert [play_first_ticks(env, 5), play_first_ticks(env)] == [
        play_first_ticks(fresh, 5),
        play_first_ticks(fresh),
    ]
    assert env.np_random_seed == 5


@pytest.mark.parametrize("kind", ["single", "vector"])
def test_unseeded_copy_reports_a_new_seed(kind):
    env = FACTORIES[kind]()
    play_first_ticks(env)
    clone = copy.deepcopy(env)
    game = play_first_ticks(clone)
    assert clone.np_random_seed != env.np_random_seed
    assert play_first_ticks(env, clone.np_random_seed) == game


def test_vector_seed_keyword_seeds_the_first_reset():
    env = gymnasium.make_vec("BattlePairs-v0", 3, seed=7, **SETTINGS)
    assert env.np_random_seed == 7
    assert (
        play_first_ticks(copy.deepcopy(env))
        == play_first_ticks(env)
        == play_first_ticks(FACTORIES["vector"](), 7)
    )


def test_seed_gives_the_same_deals_as_pettingzoo():
    single, parallel = gym_env(), battle_pairs_v0.parallel_env()
    for seed in (3, None):
        single.reset(seed=seed)
        parallel.reset(seed=seed)
        assert single.game.holdings == parallel.game.holdings
