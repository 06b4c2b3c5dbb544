"""ESCHER (McAleer et al., 2023): neural regret minimisation with no importance weights.

Seat 0 plays uniformly, and the others by regret matching. A history value network, which reads
every seat's observation, gives seat 0's regrets. The average of the others' policies is reported.
Both averages weight an iteration by its number, as in linear CFR. Unlike the paper, all seats share
the networks, each iteration continues from the last weights, and the value network has one output
per action and learns from the same games by Retrace, not from separate games by Monte Carlo.
"""

from typing import Any

import torch
from torch import Tensor, nn

from battle_pairs_env import BatchEnv, Rules, load_agent
from battle_pairs_env.evaluation.suite import Report

from ..adam import Adam
from ..config import Config
from ..model import Model, make_model
from . import ppo
from .reservoir import ReservoirLearner

SEARCH_SPACE = {
    "learning_rate": (1e-3, 3e-2),
    "value_learning_rate": (1e-3, 3e-2),
    "retrace_lambda": [0.9, 0.5, 1.0],
    "games": [128, 64],
    "update_count": [4, 2],
}


def compute_regret_loss(predictions: Tensor, masks: Tensor, regrets: Tensor) -> Tensor:
    return ((predictions - regrets).square() * masks).sum(1).mean()


def match_regrets(regrets: Tensor, masks: Tensor) -> Tensor:
    """Return a policy proportional to the positive regrets or, with none, the best legal action."""
    regrets = regrets.masked_fill(~masks, -torch.inf)
    weights = regrets.relu() + 1e-12 * (regrets == regrets.amax(1, keepdim=True))
    return weights / weights.sum(1, keepdim=True)


@torch.no_grad()
def play_games(env: BatchEnv, regret_model: Model, seed: int) -> tuple[list[Tensor], int]:
    """Return the five fields of `ticks`, each [ticks, games, seats, ...], and the step count."""
    step, ticks, sampler = env.reset(), [], load_agent("builtin:random", env.rules, seed=seed)
    while not step.done.all():
        observations, masks = torch.tensor(step.observation), torch.tensor(step.action_mask != 0)
        policies = masks.float()
        has_choice = policies.sum(2) > 1
        regrets, _ = regret_model(regret_model.compute_features(observations[has_choice]))
        policies[has_choice] = match_regrets(regrets, masks[has_choice])
        weights = policies.double()
        weights[:, 0] = masks[:, 0]
        actions = sampler.sample_from(weights.flatten(0, 1).numpy()).reshape(env.num_games, -1)
        step = env.step(actions)
        ticks.append((observations, masks, policies, *map(torch.tensor, (actions, step.reward))))
    return [*map(torch.stack, zip(*ticks, strict=True))], ppo.count_steps(step.result)


def compute_retrace_targets(
    rewards: Tensor, is_decision: Tensor, values: Tensor, played_values: Tensor, traces: Tensor
) -> Tensor:
    """The first two arguments are [ticks, games]. The others and the result are [decisions]."""
    returns, next_return = torch.empty_like(rewards), torch.zeros_like(rewards[0])
    offsets = torch.zeros_like(rewards).masked_scatter(is_decision, values - traces * played_values)
    traces = torch.ones_like(rewards).masked_scatter(is_decision, traces)
    for tick in reversed(range(len(rewards))):
        returns[tick] = rewards[tick] + next_return
        next_return = offsets[tick] + traces[tick] * returns[tick]
    return returns[is_decision]


def make_value_network(rules: Rules, seed: int) -> nn.Module:
    """Map all seats' features, which determine a history's value, to seat 0's action values."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        layers = nn.Linear(rules.num_players * rules.num_features, 64), nn.ReLU(), nn.Linear(64, 64)
        return nn.Sequential(*layers, nn.ReLU(), nn.Linear(64, rules.num_actions))


def train(
    rules: Rules,
    steps: int,
    seed: int,
    report: Report,
    learning_rate: float = 5e-3,
    value_learning_rate: float = 5e-3,
    retrace_lambda: float = 0.9,
    games: int = 128,
    update_count: int = 4,
    **options: Any,
) -> None:
    """Each network has `update_count` updates per iteration. `options` go to `make_model`."""
    env = BatchEnv(ppo.scale_games(games, rules), rules=rules, autoreset=False, seed=seed)
    models = [make_model(rules, Config(**options), env.device, seed) for _ in range(2)]
    for parameter in models[0].module.policy.parameters():
        nn.init.zeros_(parameter)  # equal regrets give a uniform first policy
    regret = ReservoirLearner(models[0], seed, compute_regret_loss)
    average = ReservoirLearner(models[1], seed)
    value_network = make_value_network(rules, seed)
    optimizer, spent_steps = Adam(value_network), 0
    while (decay := 1 - spent_steps / steps) > 0:
        fields, step_count = play_games(env, regret.model, seed + spent_steps)
        # Scaling a target weights it: regret matching and the softmax both normalise the mean.
        weight = (spent_steps := spent_steps + step_count) / steps
        has_choice = fields[1].sum(3, dtype=torch.uint8) > 1
        observations, masks, policies = (f[:, :, 1:][has_choice[:, :, 1:]] for f in fields[:3])
        average.add_rows(observations, masks, weight * policies)
        is_decision, rewards = has_choice[:, :, 0], fields[4][:, :, 0]
        observations, masks, policies, actions = (f[:, :, 0][is_decision] for f in fields[:4])
        histories = torch.as_tensor(env.features(fields[0][is_decision].numpy())).flatten(1)
        played = torch.arange(len(actions)), actions

        action_values = value_network(histories).detach()
        values = (policies * action_values).sum(1)
        traces = retrace_lambda * (policies[played] * masks.sum(1)).clamp(max=1)
        targets = compute_retrace_targets(
            rewards, is_decision, values, action_values[played], traces
        )
        for rows in (slice(start, None, update_count) for start in range(update_count)):
            predictions = value_network(histories[rows]).gather(1, actions[rows, None]).squeeze(1)
            optimizer.zero_grad()
            (predictions - targets[rows]).square().mean().backward()
            optimizer.step(decay * value_learning_rate)

        action_values = value_network(histories).detach()
        values = (policies * action_values).sum(1, keepdim=True)
        regret.add_rows(observations, masks, weight * (action_values - values))
        for learner in (regret, average):
            learner.fit_model(update_count, decay * learning_rate)
        if spent_steps <= steps:
            report(spent_steps, average.model.freeze_policy())
