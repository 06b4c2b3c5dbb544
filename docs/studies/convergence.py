"""The game-theoretic baselines on a deck of two ranks: `python docs/studies/convergence.py`."""

import numpy as np
from results import load_study, record_entry

from battle_pairs_env import Rules
from battle_pairs_env.agents.pool import list_mixture_entries
from battle_pairs_env.evaluation import (
    compute_action_values,
    exact_exploitability,
    solve_equilibrium,
)
from battle_pairs_training.baselines import baseline

RULES = Rules.of("house", ranks="9A", hand_size=3)
NAMES, SEEDS = ("nashpg", "rnad", "escher", "psro", "nfsp"), range(3)
EVALUATION_STEPS = 10_000, 50_000, 200_000


def measure_run(name, seed, equilibrium):
    reports = [(0, "random")]
    train = baseline(name, "generic", {"games": 32})
    train(RULES, EVALUATION_STEPS[-1], seed, lambda *report: reports.append(report))
    agents = [[agent for steps, agent in reports if steps <= stop][-1] for stop in EVALUATION_STEPS]
    outcome = sum(
        weight * compute_action_values(member, equilibrium, RULES).value
        for member, weight in list_mixture_entries(agents[-1])
    )
    return [*(exact_exploitability(agent, RULES) for agent in agents), outcome]


def tabulate_convergence():
    openspiel = {name: f"{x:z.3f}" for name, x in load_study("openspiel_check").items()}
    rows = [
        [f"`{name}`", *(f"{x:z.3f}" for x in np.mean(runs, 0)), openspiel.get(name, "")]
        for name, runs in load_study("convergence").items()
    ]
    step_labels = [f"{steps // 1000}k" for steps in EVALUATION_STEPS]
    return ["Baseline", *step_labels, "Outcome", "OpenSpiel"], rows


if __name__ == "__main__":
    equilibrium = solve_equilibrium(RULES, tolerance=1e-4).agent
    for name in NAMES:
        record_entry("convergence", name, [measure_run(name, seed, equilibrium) for seed in SEEDS])
