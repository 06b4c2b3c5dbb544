"""Copies and forks of an unseeded object have independent random streams."""

import copy
import os
import pickle

import gymnasium
import numpy as np
import pytest
from engine_kit import to_builtin_values

from battle_pairs_env import (
    BatchEnv,
    Game,
    Rules,
    battle_pairs_v0,
    gym_env,
    load_agent,
    sb3_vec_env,
)
from battle_pairs_env.play import Session

MASKS = np.ones((200, 40), np.int8)


def sample_deal(instance):
    instance.reset()
    return instance.state()


def sample_seats(env):
    return [(env.reset(), env.seat)[1] for _ in range(40)]


def sample_actions(agent):
    return agent.act(np.zeros((200, 80), np.uint8), MASKS)


def make_vector_env():
    return gymnasium.make_vec("BattlePairs-v0", 40, opponents="random")


CASES = {
    "batch": (lambda: BatchEnv(4), sample_deal),
    "game": (Game, sample_deal),
    "parallel": (battle_pairs_v0.parallel_env, sample_deal),
    "aec": (battle_pairs_v0.env, sample_deal),
    "gym deals": (gym_env, lambda env: env.reset()[0]),
    "gym seats": (gym_env, sample_seats),
    "vector seats": (make_vector_env, lambda env: (env.reset(), env.pool.seats)[1]),
    "vector opponents": (
        make_vector_env,
        lambda env: (env.reset(), sample_actions(env.pool.agents[0]))[1],
    ),
    "sb3": (lambda: sb3_vec_env(4), lambda env: env.reset()),
    "random": (lambda: load_agent("random", Rules()), sample_actions),
    "champion": (lambda: load_agent("champion", Rules()), sample_actions),
    "session": (lambda: Session("random"), lambda game: (game.new_game(), game.game.holdings)[1]),
}


def sample_in_fork(sample, instance):
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writer, repr(to_builtin_values(sample(instance))).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        output = pipe.read()
    os.waitpid(child, 0)
    assert output
    return output


COPY_SAMPLERS = {
    "deepcopy": lambda sample, instance: repr(to_builtin_values(sample(copy.deepcopy(instance)))),
    "pickle": lambda sample, instance: repr(
        to_builtin_values(sample(pickle.loads(pickle.dumps(instance))))
    ),
    "fork": sample_in_fork,
}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("is_used", [False, True], ids=["new", "is_used"])
@pytest.mark.parametrize("method", COPY_SAMPLERS)
@pytest.mark.parametrize("case", CASES)
def test_unseeded_copies_have_distinct_random_streams(case, method, is_used):
    factory, sample = CASES[case]
    sample(factory())  # compiles before the fork
    original = factory()
    if is_used:
        sample(original)
    assert len({COPY_SAMPLERS[method](sample, original) for _ in range(3)}) == 3


def test_copy_of_an_unseeded_game_in_progress_continues_identically():
    def finish_game(env):
        steps = [env.step(0)]
        while not steps[-1][2]:
            steps.append(env.step(0))
        return to_builtin_values(steps)

    env = gym_env("random", variant="fouls")
    env.reset()
    assert finish_game(copy.deepcopy(env)) == finish_game(env)
