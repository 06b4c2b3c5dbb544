"""Agents with memory, mixtures, other networks and playing together, small and large."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from battle_pairs_env import Rules
from battle_pairs_env.agents.networks import RankNetwork
from battle_pairs_env.bench import jobs
from battle_pairs_env.bench.headline import STEPS
from battle_pairs_env.bench.timing import Job, Row, compare_rates, pin_to_one_core
from battle_pairs_env.evaluation import evaluate
from battle_pairs_env.internal import limit_threads

from ..config import Config
from ..ppo import Learner
from .speed import measure_training_speed

_GAMES = (100, 10_000)
_TRAINING: dict[str, tuple[str, dict[str, Any]]] = {
    "the defaults": ("classic", {}),
    "--network mlp": ("classic", {"network": "mlp"}),
    "--network gru": ("classic", {"network": "gru"}),
    "--network with RankNetwork as a user's module": ("classic", {"network": RankNetwork}),
    "--width 512": ("classic", {"width": 512}),
    "--critic state": ("classic", {"critic": "state"}),
    "--pool-share 0.5": ("classic", {"pool_share": 0.5}),
    "--variant together": ("together", {}),
}


def measure_features(round_seconds: float) -> Iterator[Row]:
    """Evaluating, stepping and training with each kind of agent, on one core."""
    with pin_to_one_core(), limit_threads(1):
        classic, together = Rules(), Rules.of("together")
        agents: dict[str, tuple[Any, Rules]] = {
            "the champion": ("builtin:champion", classic),
            "a GRU": (Learner(classic, Config(network="gru")).agent(), classic),
            "a mixture of two scripts and the champion": (
                ["greedy", "patient", "champion"],
                classic,
            ),
            "the champion of together": ("builtin:champion", together),
        }
        for name, (agent, rules) in agents.items():
            for games in _GAMES:
                match = Job(partial(evaluate, agent, "builtin:patient", rules, games=games), games)
                rates = compare_rates(
                    {0: match, 1: jobs.make_gym_vector_job(rules, games, agent)}, round_seconds, 3
                )
                yield Row(f"evaluate {name}", rates[0], "games/s", f"{games:,} games")
                yield Row(f"Gymnasium vector against {name}", rates[1], STEPS, f"{games:,} games")
        for name, (variant, options) in _TRAINING.items():
            for games in _GAMES:
                learner = Learner(Rules.of(variant), Config(games=games, **options))
                rate = measure_training_speed(learner, 5 * round_seconds)[0]
                yield Row(f"train, {name}", rate, "steps/s", f"{games:,} games")
