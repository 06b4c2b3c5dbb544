"""Each interface as a job: uniform legal play, with observations, masks and resets included."""

import random
from typing import Any

import gymnasium
import numpy as np

from battle_pairs_env import BatchEnv, Game, Rules
from battle_pairs_env.bench.timing import Job
from battle_pairs_env.envs.registry import GYMNASIUM_ID
from battle_pairs_env.policies.kernels.sampling import sample_weighted_row
from battle_pairs_env.runtime.cpu import CPU

_WARMUP_TICK_COUNT = 30  # so that the games are at different stages, as they are in use


def make_batch_job(rules: Rules, games: int, features: bool = False, **options: Any) -> Job:
    options.setdefault("copy", False)
    env = BatchEnv(games, rules=rules, seed=0, **options)
    env.reset()
    for _ in range(_WARMUP_TICK_COUNT):
        env.step(env.sample_actions())
    if features:
        return Job(lambda: env.features(env.step(env.sample_actions()).observation), games)
    return Job(lambda: env.step(env.sample_actions()), games)


def _sample_legal_action(observation: Any, num_actions: int, rng: random.Random) -> Any:
    if isinstance(observation, dict):
        return rng.choice(observation["action_mask"].nonzero()[0])
    return rng.randrange(num_actions)


def make_parallel_job(env: Any) -> Job:
    """Any PettingZoo parallel environment."""
    rng, (observations, _) = random.Random(0), env.reset(seed=0)
    size = int(env.action_space(env.agents[0]).n)

    def call() -> None:
        nonlocal observations
        if not env.agents:
            observations, _ = env.reset()
        observations = env.step(
            {a: _sample_legal_action(observations[a], size, rng) for a in env.agents}
        )[0]

    return Job(call)


def make_game_job(rules: Rules, observed: bool) -> Job:
    state, rng, seats = Game(rules, seed=0), random.Random(0), range(rules.num_players)

    def call() -> None:
        if state.done:
            state.reset()
        if observed:
            state.observations()
        state.step([rng.choice(state.legal_actions(seat)) for seat in seats])

    return Job(call)


def make_action_sampler() -> Any:
    """Return a function from masks [rows, actions] to a uniform legal action for each row."""
    keys = random.Random(0)

    def sample(masks: Any) -> Any:
        actions = np.empty(len(masks), np.int64)
        CPU.run(sample_weighted_row, len(masks), masks.view(np.int8), keys.getrandbits(63), actions)
        return actions

    return sample


def make_gym_vector_job(rules: Rules, games: int, opponents: Any = "builtin:patient") -> Job:
    env: Any = gymnasium.make_vec(GYMNASIUM_ID, games, opponents=opponents, rules=rules)
    sample = make_action_sampler()
    env.reset(seed=0)
    return Job(lambda: env.step(sample(env.action_masks())), games)


def make_vec_env_job(env: Any, games: int) -> Job:
    """Any Stable-Baselines3 `VecEnv` over our game, with dict observations."""
    sample, observations = make_action_sampler(), env.reset()

    def call() -> None:
        nonlocal observations
        observations = env.step(sample(observations["action_mask"]))[0]

    return Job(call, games)
