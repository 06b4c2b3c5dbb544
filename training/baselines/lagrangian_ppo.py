"""Reward-constrained policy optimisation, RCPO (Tessler et al., 2019), with PPO.

A Lagrange multiplier on each foul rises while there are too many. One critic learns the penalised
reward, where the PPO-Lagrangian of Ray et al. (2019) has a second critic for the cost.
"""

from typing import Any

from battle_pairs_env import Rules, Step
from battle_pairs_env.evaluation.suite import FOUL_LIMIT, Report

from . import ppo

SEARCH_SPACE = ppo.SEARCH_SPACE | {"multiplier_rate": (1e-3, 0.1), "target": [0.5, 0.25, 0.75]}


def train(
    rules: Rules,
    steps: int,
    seed: int,
    report: Report,
    multiplier_rate: float = 0.01,
    target: float = 0.5,
    **options: Any,
) -> None:
    """It aims at the fraction `target` of the limit, since other opponents bring other fouls."""
    multiplier = 0.0

    def compute_penalised_rewards(step: Step) -> Any:
        return (step.reward - multiplier * step.cost) / (1 + multiplier)

    learner = ppo.make_learner(
        rules, steps=steps, seed=seed, reward_function=compute_penalised_rewards, **options
    )
    for _ in learner.until_steps():
        fouls = learner.rollout.result.fouls_committed.sum(-1).mean()
        # The cap keeps the many fouls of a new policy from setting a price that lasts all run.
        excess = min(fouls - target * FOUL_LIMIT, FOUL_LIMIT)
        multiplier = max(0, multiplier + multiplier_rate * excess)
        if learner.steps <= steps:
            report(learner.steps, learner.agent())
