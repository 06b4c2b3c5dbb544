"""The two runners of `bench time_to_strength`. Each ends its process once its agent is strong.

This module imports nothing heavy, so that each runner pays only for its own imports.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

GOAL, _CHECK_GAMES = 0.45, 4_000


class _ThresholdMonitor:
    def __init__(self) -> None:
        self._checks, self._seconds_checking = 0, 0.0

    def check_agent(self, get_agent: Callable[[], Any]) -> None:
        """At the goal, print the time at which it would have come without the checks, and exit."""
        start = time.time()
        from battle_pairs_env.evaluation import evaluate

        self._checks += 1
        result = evaluate(get_agent(), "builtin:patient", games=_CHECK_GAMES, seed=self._checks)
        if result.share.mean >= GOAL:
            print(start - self._seconds_checking, file=sys.stderr)
            raise SystemExit
        self._seconds_checking += time.time() - start


_monitor = _ThresholdMonitor()


def check_learner(learner: Any, metrics: dict[str, float]) -> None:
    """The callback for `battle-pairs train`."""
    _monitor.check_agent(learner.agent)


def train_maskable_ppo(seed: int) -> None:
    from .. import sb3_selfplay

    sb3_selfplay.speed_up_torch()
    model = sb3_selfplay.make_model(seed, "mlp")
    while model.num_timesteps < 10 * sb3_selfplay.SAMPLES:
        model.learn(1, reset_num_timesteps=False)
        _monitor.check_agent(lambda: model)
    raise RuntimeError(f"MaskablePPO did not reach {GOAL:.0%}")
