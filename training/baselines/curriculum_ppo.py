"""PPO that first learns without lay-offs on its own sets, where racing is not a local optimum."""

from dataclasses import replace
from typing import Any

from battle_pairs_env import Rules
from battle_pairs_env.evaluation.suite import Report

from . import ppo

SEARCH_SPACE = ppo.SEARCH_SPACE | {"entropy": (0.005, 0.1), "first_share": [0.3, 0.6]}
DEFAULTS = {"gae_lambda": 1.0, "entropy": 0.02}


def train(
    rules: Rules, steps: int, seed: int, report: Report, first_share: float = 0.3, **options: Any
) -> None:
    """The first rules get `first_share` of the budget. `options` are fields of `Config`."""
    options = DEFAULTS | options | {"seed": seed}
    first_rules = replace(rules, lay_off_on_own=False)
    first = ppo.make_learner(first_rules, steps=int(first_share * steps), **options)
    for _ in first.until_steps():
        pass
    # Large first steps would undo what has been learned.
    second = ppo.make_learner(rules, steps=steps - first.steps, **options | {"head_start": 1})
    second.model.load_state_dict(first.model.state_dict())
    for _ in second.until_steps():
        if (spent_steps := first.steps + second.steps) <= steps:
            report(spent_steps, second.agent())
