"""The race trap under other decks, hands and scoring rules: `python docs/studies/race.py`.

Repeat the command to resume. It ends by drawing docs/images/race.png.
"""

from itertools import product

import numpy as np
from matplotlib.figure import Figure
from results import RESULTS_DIRECTORY, load_study, record_entry

from battle_pairs_env import BatchEnv, Rules
from battle_pairs_env.actions import WAIT
from battle_pairs_env.cards import RANKS
from battle_pairs_env.evaluation import evaluate, exact_exploitability
from battle_pairs_env.evaluation.exact.exploitability import MAX_FAST_RANKS
from battle_pairs_env.rules import SCORINGS
from battle_pairs_training.baselines import baseline

HAND_SIZES = {"9KA": (3, 4), "9TKA": (4, 6), "6789TKA": (5, 8), RANKS: (6, 9)}
DECKS = [(ranks, hand_size) for ranks, sizes in HAND_SIZES.items() for hand_size in sizes]
REWARDS, STEPS, SEEDS = ("outcome", "shaped"), 250_000, range(5)
#: A policy races if it waits in less than this fraction of the decisions where it may.
MAX_WAIT_RATE = 0.05


def measure_wait_rate(agent):
    env = BatchEnv(500, rules=agent.rules, autoreset=False, seed=0)
    step, agent, waits = env.reset(), agent.seeded(0), []
    while not step.done.all():
        may_wait = (step.action_mask[..., WAIT] != 0) & (step.action_mask.sum(-1) > 1)
        actions = agent.act(step)
        waits.extend(actions[may_wait] == WAIT)
        step = env.step(actions)
    return round(float(np.mean(waits)), 4)


def train_agent(rules, reward, seed):
    agents = {}
    train = baseline("ppo", "generic", {"reward": reward})
    train(rules, STEPS, seed, lambda _, agent: agents.update(last=agent))
    return agents["last"]


def measure_rules(rules):
    is_exact = len(rules.ranks) <= MAX_FAST_RANKS
    share = evaluate("patient", "greedy", rules, games=40_000, seed=0).share.mean
    return {
        "exploitability": exact_exploitability("greedy", rules) if is_exact else None,
        "lower_bound": round(2 * share - 1, 4),
    } | {
        reward: [measure_wait_rate(train_agent(rules, reward, seed)) for seed in SEEDS]
        for reward in REWARDS
    }


def draw_race():
    study, positions = load_study("race"), np.arange(len(DECKS))
    figure = Figure(figsize=(7.5, 5), layout="constrained")
    grid = figure.subplots(2, len(SCORINGS), sharex=True, sharey="row")
    for (top, bottom), scoring in zip(grid.T, SCORINGS, strict=True):
        entries = [study[f"{ranks} {hand_size} {scoring}"] for ranks, hand_size in DECKS]
        bounds, exact = (
            np.array([entry[key] for entry in entries], float)
            for key in ("lower_bound", "exploitability")
        )
        top.bar(positions, bounds, color="0.7", label="lower bound, from patient")
        top.plot(positions, exact, "kD", label="exact")
        top.set(title=f'scoring="{scoring}"', ylim=(0, 1))
        for offset, reward, color in zip((-0.2, 0.2), REWARDS, ("#0072B2", "#E69F00"), strict=True):
            counts = [sum(rate < MAX_WAIT_RATE for rate in entry[reward]) for entry in entries]
            bars = bottom.bar(
                positions + offset, counts, 0.4, color=color, label=f"{reward} reward"
            )
            bottom.bar_label(bars, size=8)
        bottom.set_xticks(positions, [f"{4 * len(ranks)}\n{size}" for ranks, size in DECKS])
        bottom.set(xlabel="cards in the deck, and in a hand", ylim=(0, len(SEEDS) + 0.6))
    grid[0, 0].set_ylabel("exploitability of the racer")
    grid[1, 0].set_ylabel(f"PPO runs that race, of {len(SEEDS)}")
    handles = [handle for axes in grid[:, 0] for handle in axes.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    return figure


if __name__ == "__main__":
    for (ranks, hand_size), scoring in product(DECKS, SCORINGS):
        if (key := f"{ranks} {hand_size} {scoring}") not in load_study("race"):
            rules = Rules.of("house", ranks=ranks, hand_size=hand_size, scoring=scoring)
            record_entry("race", key, measure_rules(rules))
    draw_race().savefig(RESULTS_DIRECTORY.parent / "images" / "race.png", dpi=110)
