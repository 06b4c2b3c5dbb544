"""Other libraries' environments as jobs. Each raises ImportError if its library is missing."""

import contextlib
import random
import tempfile

import numpy as np

from battle_pairs_env import Rules, battle_pairs_v0
from battle_pairs_env.bench import jobs
from battle_pairs_env.bench.timing import Job


def make_triple_triad_job(games: int) -> Job:
    """PufferLib's card game in C. It has no mask, so most of the uniform actions do nothing."""
    # Importing PufferLib leaves a link in the working directory.
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        from pufferlib.ocean.tripletriad.tripletriad import TripleTriad

    env, rng = TripleTriad(games, report_interval=2**62), np.random.default_rng(0)
    env.reset(0)
    size = env.single_action_space.n
    return Job(lambda: env.step(rng.integers(size, size=games, dtype=np.int32)), games)


def make_envpool_job(name: str, games: int) -> Job:
    """EnvPool's poker in C++, with one worker thread. It observes both seats."""
    from envpool import make_gymnasium

    env = make_gymnasium(name, num_envs=games, num_threads=1, seed=0)
    sample = jobs.make_action_sampler()
    _, info = env.reset()

    def call() -> None:
        nonlocal info
        info = env.step(sample(info["legal_action_mask"]).astype(np.int32))[-1]

    return Job(call, games)


def make_rock_paper_scissors_job() -> Job:
    from pettingzoo.classic.rps import rps

    return jobs.make_parallel_job(rps.parallel_env())


def make_goofspiel_job() -> Job:
    """OpenSpiel's simultaneous card game, with each player's observation tensor computed."""
    import pyspiel

    game, rng = pyspiel.load_game("goofspiel"), random.Random(0)
    state, players = game.new_initial_state(), range(game.num_players())

    def call() -> None:
        nonlocal state
        if state.is_terminal():
            state = game.new_initial_state()
        while state.is_chance_node():
            state.apply_action(rng.choice(state.legal_actions()))
        for player in players:
            state.observation_tensor(player)
        state.apply_actions([rng.choice(state.legal_actions(player)) for player in players])

    return Job(call)


def make_supersuit_job(rules: Rules, games: int) -> Job:
    """Our own parallel environment, vectorised the usual way."""
    from supersuit import concat_vec_envs_v1, pettingzoo_env_to_vec_env_v1

    one = pettingzoo_env_to_vec_env_v1(battle_pairs_v0.parallel_env(rules=rules))
    return jobs.make_vec_env_job(
        concat_vec_envs_v1(one, games, base_class="stable_baselines3"), games
    )
