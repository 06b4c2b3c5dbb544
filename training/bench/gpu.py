"""`battle-pairs bench gpu`."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import torch

from battle_pairs_env import BatchEnv, Rules
from battle_pairs_env.bench import jobs
from battle_pairs_env.bench.headline import LEDUC_JOBS, STEPS
from battle_pairs_env.bench.timing import Job, Row, compare_rates

from ..config import Config
from ..ppo import Learner

_STEPPING_GAME_COUNTS = (16_384, 131_072, 1_048_576)
_TRAINING_GAME_COUNTS = (16_384, 131_072)
_TICK_COUNT = 32  # between two waits for the GPU, as in the baselines' scan


def _make_stepping_jobs(games: int) -> dict[str, Job]:
    def play(step: Callable[[], object]) -> None:
        for _ in range(_TICK_COUNT):
            step()

    def make_job(call: Callable[[], object]) -> Job:
        def call_and_wait() -> None:
            call()
            torch.cuda.synchronize()

        return Job(call_and_wait, games * _TICK_COUNT)

    steps = {
        copy: jobs.make_batch_job(Rules(), games, device="cuda", copy=copy).call
        for copy in (True, False)
    }
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
        play(steps[False])
    eager_jobs = {f"copy={copy}": make_job(partial(play, step)) for copy, step in steps.items()}
    return {"CUDA graph": make_job(graph.replay)} | eager_jobs


def _make_training_job(network: str, games: int) -> Job:
    learner = Learner(Rules(), Config(device="cuda", network=network, games=games))
    for _ in range(3):  # the last of these captures the graphs
        learner.iterate(0.5)
    return Job(partial(learner.iterate, 0.5), learner.steps // learner.iteration)


def _has_jax_baselines() -> bool:
    if not all(map(find_spec, ("pgx", "nashbench", "optax"))):
        return False
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch needs memory too
    import jax

    return jax.default_backend() == "gpu"


def measure_gpu(round_seconds: float) -> Iterator[Row]:
    """Stepping and training on a GPU, beside Leduc poker in JAX."""
    BatchEnv(1, device="cuda")  # raises an error with the cause if there is none
    yield Row("GPU", None, note=torch.cuda.get_device_name())
    if not (has_baselines := _has_jax_baselines()):
        yield Row("baselines", None, note="not run: they need the [bench] extra and JAX for CUDA")
    for games in _STEPPING_GAME_COUNTS:
        entrants = _make_stepping_jobs(games)
        if has_baselines:
            entrants |= {name: make_job(games) for name, make_job in LEDUC_JOBS.items()}
        for name, rate in compare_rates(entrants, round_seconds).items():
            yield Row(f"step {games:,} games", rate, STEPS, name)
    for games in _TRAINING_GAME_COUNTS:
        entrants = {network: _make_training_job(network, games) for network in ("mlp", "ranks")}
        if has_baselines:
            from .pgx_ppo import make_pgx_ppo_job

            entrants["PPO in JAX on Pgx Leduc"] = make_pgx_ppo_job("leduc_holdem", games)
        for name, rate in compare_rates(entrants, round_seconds).items():
            yield Row(f"train {games:,} games", rate, "steps/s", name)
