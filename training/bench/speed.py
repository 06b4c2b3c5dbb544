"""The speed of training on one core."""

import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from battle_pairs_env.bench.interfaces import EVERY_RULES
from battle_pairs_env.bench.timing import Row, pin_to_one_core
from battle_pairs_env.evaluation import evaluate
from battle_pairs_env.internal import limit_threads

from ..config import Config
from ..ppo import Learner
from ..run import launch


def measure_train() -> Iterator[Row]:
    """`train --seconds 20` on one core."""
    with pin_to_one_core(), tempfile.TemporaryDirectory() as directory:
        run = launch.train(directory, quiet=True, seconds=20)
    yield Row("speed", run.steps / run.seconds, "steps/s", "evaluations included")
    for name in ("patient", "random"):
        share = run.results[name].share
        yield Row(f"win rate against {name}", 100 * share.mean, "%", f"{share:.1%}")


def measure_sb3_train() -> Iterator[Row]:
    """The Stable-Baselines3 recipe on one core."""
    from .. import sb3_selfplay

    with pin_to_one_core(), limit_threads(1):
        sb3_selfplay.train(1, network="mlp")  # compiles
        model, env_seconds = sb3_selfplay.make_model(network="mlp"), 0.0

        def wrap_with_timer(method: Callable[..., Any]) -> Callable[..., Any]:
            def call(*arguments: Any, **keywords: Any) -> Any:
                nonlocal env_seconds
                start = time.perf_counter()
                result = method(*arguments, **keywords)
                env_seconds += time.perf_counter() - start
                return result

            return call

        for name in ("step", "env_method"):
            setattr(model.env, name, wrap_with_timer(getattr(model.env, name)))
        start = time.perf_counter()
        model.learn(sb3_selfplay.SAMPLES)
        seconds = time.perf_counter() - start
    yield Row("training time", seconds, "s", f"{model.num_timesteps:,} steps")
    yield Row("of that, in sb3_vec_env", 100 * env_seconds / seconds, "%")
    share = evaluate(model, "builtin:random").share
    yield Row("win rate against random", 100 * share.mean, "%", f"{share:.1%}")


def measure_training_speed(learner: Learner, seconds: float) -> tuple[float, float]:
    """Return steps and decisions per second, after one iteration that is not timed."""
    learner.iterate(0)
    steps, decisions, start = learner.steps, 0.0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        decisions += learner.iterate(0)["decisions"]
    return (learner.steps - steps) / elapsed, decisions / elapsed


def measure_train_variants(round_seconds: float) -> Iterator[Row]:
    """Training speed on one core, for each variant and number of players."""
    with pin_to_one_core(), limit_threads(1):
        for label, rules in EVERY_RULES.items():
            rate, _ = measure_training_speed(Learner(rules, Config()), 5 * round_seconds)
            yield Row(label, rate, "steps/s")
