"""The headline measurements, each beside its baseline environments."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from battle_pairs_env import BatchEnv, Rules, battle_pairs_v0, sb3_vec_env
from battle_pairs_env.bench import in_jax, jobs, other_libraries
from battle_pairs_env.bench.timing import Job, Row, compare_rates, pin_to_one_core

STEPS = "game steps/s"
_BATCH_SIZES = (1024, 4096, 16384)
_FIRST_STEP = """
from battle_pairs_env import battle_pairs_v0
env = battle_pairs_v0.parallel_env()
env.reset(seed=0)
env.step({agent: 0 for agent in env.agents})
"""

JobFactories = Mapping[str, Callable[..., Job]]
LEDUC_JOBS = {
    "Pgx Leduc": partial(in_jax.make_pgx_job, "leduc_holdem"),
    "nashbench Leduc": partial(in_jax.make_nashbench_job, "leduc_poker"),
}


def _compare_jobs(
    candidates: JobFactories,
    baselines: JobFactories,
    round_seconds: float,
    sizes: tuple[int, ...] = (),
) -> Iterator[Row]:
    """Time all the jobs on one core. With `sizes`, report each at its fastest batch size."""
    entries: dict[tuple[str, int], Job] = {}
    with pin_to_one_core():
        for name, make_job in {**candidates, **baselines}.items():
            try:
                entries |= {(name, size): make_job(size) for size in sizes} or {
                    (name, 0): make_job()
                }
            except ImportError as error:
                yield Row(name, None, note=f"not run: {error.name or error} is not installed")
        rates = compare_rates(entries, round_seconds)
    best = {name: (rate, size) for (name, size), rate in sorted(rates.items(), key=lambda x: x[1])}
    for name in filter(best.__contains__, {**candidates, **baselines}):
        rate, size = best[name]
        notes = [f"{size:,} games"] if size else []
        if name in candidates:
            notes += [
                f"{rate / best[other][0]:.1f}x {other}" for other in baselines if other in best
            ]
        yield Row(name, rate, STEPS, ", ".join(notes))


def measure_batch(round_seconds: float) -> Iterator[Row]:
    """Batched stepping on one core, against Pgx, nashbench, EnvPool and PufferLib."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    candidates = {
        f"BatchEnv, {n} players": partial(jobs.make_batch_job, Rules(num_players=n)) for n in (2, 4)
    }
    candidates["BatchEnv, 2 players, as float32"] = partial(
        jobs.make_batch_job, Rules(), features=True
    )
    baselines: JobFactories = {
        **LEDUC_JOBS,
        "Pgx Kuhn": partial(in_jax.make_pgx_job, "kuhn_poker"),
        "EnvPool Leduc": partial(other_libraries.make_envpool_job, "LeducHoldem-v1"),
        "EnvPool Kuhn": partial(other_libraries.make_envpool_job, "KuhnPoker-v1"),
        "PufferLib": other_libraries.make_triple_triad_job,
    }
    return _compare_jobs(candidates, baselines, round_seconds, _BATCH_SIZES)


def measure_jax(round_seconds: float) -> Iterator[Row]:
    """Inside jit(scan(vmap(step))) against Leduc, on one core and JAX's default device."""
    for games in (64, 4096, 16_384):
        yield from _compare_jobs(
            {"jax_env": in_jax.make_battle_pairs_job}, LEDUC_JOBS, round_seconds, (games,)
        )


def measure_single(round_seconds: float) -> Iterator[Row]:
    """One two-player game through Python, against PettingZoo and OpenSpiel."""
    candidates = {
        "parallel_env": lambda: jobs.make_parallel_job(battle_pairs_v0.parallel_env()),
        "Game": lambda: jobs.make_game_job(Rules(), observed=True),
    }
    baselines = {
        "PettingZoo rps": other_libraries.make_rock_paper_scissors_job,
        "OpenSpiel goofspiel": other_libraries.make_goofspiel_job,
    }
    return _compare_jobs(candidates, baselines, round_seconds)


def measure_sb3(round_seconds: float) -> Iterator[Row]:
    """Stable-Baselines3 vector environments, against SuperSuit over our own parallel_env."""

    def make_native_job(games: int) -> Job:
        return jobs.make_vec_env_job(sb3_vec_env(games, observation_mode="dict"), games)

    baselines = {"SuperSuit": partial(other_libraries.make_supersuit_job, Rules())}
    for games in (64, 256, 1024):
        yield from _compare_jobs(
            {"sb3_vec_env": make_native_job}, baselines, round_seconds, (games,)
        )


def measure_threads(round_seconds: float) -> Iterator[Row]:
    """Two threads against one."""
    for games in (100, 10_000, 20_000, 100_000, 1_000_000):
        rates = compare_rates(
            {n: jobs.make_batch_job(Rules(), games, threads=n) for n in (1, 2)}, round_seconds
        )
        yield Row(
            f"2 threads, {games:,} games", rates[2], STEPS, f"{rates[2] / rates[1]:.2f}x one thread"
        )


def measure_startup() -> Iterator[Row]:
    """From starting Python to the end of the first step."""
    with tempfile.TemporaryDirectory() as cache, pin_to_one_core():
        for label in ("first step, compiling", "first step, once compiled"):
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", _FIRST_STEP], env=environment, check=True)
            yield Row(label, time.perf_counter() - start, "s")


def measure_memory() -> Iterator[Row]:
    """Peak memory with buffers included, and growth over a long run."""
    for players in (2, 4):
        jobs.make_batch_job(Rules(num_players=players), 1)  # compiles, which also allocates
        for games in (10_000, 1_000_000):
            tracemalloc.start()
            env = BatchEnv(games, num_players=players, copy=False)
            env.reset()
            env.step(env.sample_actions())
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield Row(f"{players} players, {games:,} games", peak / games, "bytes per game")
    call = jobs.make_batch_job(Rules(), 100, copy=True).call
    tracemalloc.start()
    for _ in range(50_000):
        call()
    yield Row("kept after 50,000 steps of 100 games", tracemalloc.get_traced_memory()[0], "bytes")
    tracemalloc.stop()
