"""Neural fictitious self-play (Heinrich and Silver, 2016), with masked PPO in place of DQN.

A response learns against the average policy and, in the `anticipation` share of games, against
itself. The average policy imitates a uniform sample of all the response's decisions, and is the
agent that is reported.
"""

from typing import Any

from battle_pairs_env import Rules
from battle_pairs_env.evaluation.suite import Report

from ..model import make_model
from . import ppo
from .reservoir import ReservoirLearner

SEARCH_SPACE = ppo.SEARCH_SPACE | {
    "anticipation": [0.1, 0.3, 0.6],
    "average_learning_rate": (1e-3, 2e-2),
}
_UPDATE_COUNT = 8  # of the average policy, per iteration


def train(
    rules: Rules,
    steps: int,
    seed: int,
    report: Report,
    anticipation: float = 0.1,
    average_learning_rate: float = 5e-3,
    **options: Any,
) -> None:
    """`options` are fields of the response's `Config`."""
    learner = ppo.make_learner(rules, seed=seed, pool_share=1 - anticipation, **options)
    average = ReservoirLearner(make_model(rules, learner.config, learner.env.device, seed), seed)
    agent, spent_steps = average.model.freeze_policy(), 0
    while spent_steps < steps:
        learner.iterate(spent_steps / steps, agent)
        rollout = learner.rollout
        spent_steps += ppo.count_steps(rollout.result)
        fields = rollout.observations, rollout.masks, rollout.actions
        average.add_rows(*(field[rollout.is_decision] for field in fields))
        average.fit_model(_UPDATE_COUNT, average_learning_rate)
        agent = average.model.freeze_policy()
        if spent_steps <= steps:
            report(spent_steps, agent)
