"""Policy-space response oracles (Lanctot et al., 2017), with PPO as the oracle.

Each round trains a response to the Nash mixture of the policies so far. With more than two players,
the mixture solves the two-player game of one policy against copies of another, which approximates
the full meta-game.
"""

from itertools import permutations
from typing import Any

import numpy as np

from battle_pairs_env import Agent, BatchEnv, Rules
from battle_pairs_env.evaluation.nash import compute_nash_average
from battle_pairs_env.evaluation.suite import Report

from . import ppo

SEARCH_SPACE = ppo.SEARCH_SPACE | {"rounds": [5, 3, 8], "warm_start": [True, False]}
_PAYOFF_SHARE = 0.15  # of the budget


def train(
    rules: Rules,
    steps: int,
    seed: int,
    report: Report,
    rounds: int = 5,
    warm_start: bool = True,
    **options: Any,
) -> None:
    """With `warm_start` each response begins as the last one. `options` are fields of `Config`."""
    seeds = iter(np.random.SeedSequence(seed).generate_state((rounds + 2) ** 2).tolist())
    learner = ppo.make_learner(rules, seed=next(seeds), pool_share=1, **options)
    policies, mixture = [learner.agent()], {learner.agent(): 1.0}
    outcomes, spent_steps = np.zeros((rounds + 1, rounds + 1)), 0
    steps_per_pairing = _PAYOFF_SHARE * steps / (rounds * (rounds + 1))
    for new_index in range(1, rounds + 1):
        if not warm_start:
            learner = ppo.make_learner(rules, seed=next(seeds), pool_share=1, **options)
        # The response gets the rest of this round's steps, less 3% for batches that overrun.
        start, step_count = spent_steps, 0
        stop = 0.97 * steps * new_index / rounds - 2 * new_index * steps_per_pairing
        while not step_count or spent_steps + step_count < stop:
            learner.iterate((spent_steps - start) / (stop - start), mixture)
            spent_steps += (step_count := ppo.count_steps(learner.rollout.result))
        policies.append(learner.agent())
        games = max(1, int(steps_per_pairing * learner.env.num_games / step_count))
        # With more than two players, a pairing's outcome does not determine that of its reverse.
        for row, column in permutations(range(new_index + 1), 2):
            if new_index in (row, column):
                pairing = policies[row], policies[column]
                outcomes[row, column], step_count = _measure_outcome(*pairing, games, next(seeds))
                spent_steps += step_count
        # Playing together there is no zero-sum game to solve, and this is fictitious play.
        payoffs = outcomes[: new_index + 1, : new_index + 1] * (rules.goal == "win")
        weights = compute_nash_average(payoffs)[0]
        mixture = {policy: w for policy, w in zip(policies, weights, strict=True) if w > 1e-6}
        if spent_steps <= steps:
            report(spent_steps, mixture)


def _measure_outcome(agent: Agent, other: Agent, games: int, seed: int) -> tuple[float, int]:
    """Return the agent's mean outcome against copies of the other, and the steps that it took."""
    batch = BatchEnv(games, rules=agent.rules, reward="outcome", autoreset=False, seed=seed)
    agent, other = agent.seeded(seed + 1), other.seeded(seed + 2)
    step, total = batch.reset(), 0.0
    while not step.done.all():
        actions = other.act(step)
        actions[:, 0] = agent.act(step.observation[:, 0], step.action_mask[:, 0])
        step = batch.step(actions)
        total += float(step.reward[:, 0].sum())
    return total / games, ppo.count_steps(step.result)
