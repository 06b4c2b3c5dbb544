"""What each part of the trainer contributes: `python docs/studies/ablations.py`."""

from itertools import product

from results import record_entry

from battle_pairs_env import Rules
from battle_pairs_env.evaluation import evaluate, exact_exploitability
from battle_pairs_training import Config, Learner

#: For each variant, the steps and the number of seeds.
BUDGETS = {"classic": (60_000, 10), "house": (400_000, 5), "mini": (250_000, 5)}
CHANGES = {
    "the defaults": {},
    "--reward outcome": {"reward": "outcome"},
    "--reward points": {"reward": "points"},
    "--network mlp": {"network": "mlp"},
    "--duplicates 1": {"duplicates": 1},
    "--head-start 1": {"head_start": 1},
    "--barrier 0": {"barrier": 0},
    "--pool-share 0.5": {"pool_share": 0.5},
    "--critic state": {"critic": "state"},
    "--kl 0.1": {"kl": 0.1},
}


def measure_final_score(variant, steps, seed, options):
    learner = Learner(Rules.of(variant), Config(steps=steps, seed=seed, **options))
    list(learner.until_steps())
    if variant == "mini":
        return exact_exploitability(learner.agent(), learner.rules)
    return evaluate(learner.agent(), "patient", learner.rules, games=8000).share.mean


if __name__ == "__main__":
    for (label, options), (variant, (steps, seed_count)) in product(
        CHANGES.items(), BUDGETS.items()
    ):
        scores = [measure_final_score(variant, steps, seed, options) for seed in range(seed_count)]
        record_entry("ablations", f"{variant}: {label}", scores)
