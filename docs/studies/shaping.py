"""The results in docs/shaping.md: `python docs/studies/shaping.py --learners ppo maskable_ppo`.

Each run is saved when it ends, and saved runs are skipped. To measure a learner again, first pass
`--discard`. Without `--learners`, the script only draws the figure.
"""

import argparse
import json
import math
import time
from pathlib import Path

import numpy as np

from battle_pairs_env import Rules, sb3_vec_env
from battle_pairs_env.evaluation import evaluate
from battle_pairs_env.evaluation.intervals import estimate_mean

RESULTS_FILE = Path(__file__).parents[1] / "results" / "shaping.json"
FIGURE_FILE = Path(__file__).parents[1] / "images" / "shaping.png"
ROLLOUT_STEPS = 8192  # of the MaskablePPO recipe, with two players
TARGET_WIN_RATE = 0.4
REWARDS = ("outcome", "shaped")
LEARNER_NAMES = {"maskable_ppo": "MaskablePPO", "ppo": "Our PPO"}
#: The environment's keywords and MaskablePPO's discount in each condition.
CONDITIONS = {
    "outcome": ({"reward": "outcome"}, 0.99),
    "shaped": ({}, 0.99),
    "shaped, shaping_gamma=0.99": ({"shaping_gamma": 0.99}, 0.99),
    "shaped, gamma=1": ({}, 1.0),
}
TABLE_STEPS = 12 * ROLLOUT_STEPS
TABLE_GAMES = [
    (variant, num_players)
    for variant in ("classic", "house", "together", "fouls", "mini", "mini_house")
    for num_players in (2, 3, 4)
    if num_players < 4 or not variant.startswith("mini")  # 12 cards make no four hands of four
]
#: For each learner and two-player variant with a learning curve: the steps, the number of
#: evaluations, the number of seeds and the conditions.
CURVES = {
    ("maskable_ppo", "classic"): (20 * ROLLOUT_STEPS, 20, 10, tuple(CONDITIONS)),
    ("maskable_ppo", "house"): (24 * ROLLOUT_STEPS, 6, 5, tuple(CONDITIONS)),
    ("maskable_ppo", "together"): (24 * ROLLOUT_STEPS, 6, 5, REWARDS),
    ("ppo", "classic"): (500_000, 10, 5, REWARDS),
    ("ppo", "house"): (500_000, 10, 5, REWARDS),
    ("ppo", "together"): (500_000, 10, 5, REWARDS),
}
TABLE_SEED_COUNTS = {"maskable_ppo": 5, "ppo": 10}


def train_maskable_ppo(rules, condition, seed, evaluation_steps):
    """Run the recipe of docs/integrations.md, and yield the model at each evaluation step."""
    from sb3_contrib import MaskablePPO

    settings, gamma = CONDITIONS[condition]
    env = sb3_vec_env(num_games=256, rules=rules, **settings)
    hyperparameters = {"n_steps": 16, "batch_size": 2048, "n_epochs": 1, "learning_rate": 6e-3}
    model = MaskablePPO("MlpPolicy", env, gamma=gamma, seed=seed, **hyperparameters)
    for steps in evaluation_steps:
        yield model.learn(steps - model.num_timesteps, reset_num_timesteps=False)


def train_ppo(rules, condition, seed, evaluation_steps):
    """Run the built-in trainer with its defaults, and yield the agent at each evaluation step."""
    from battle_pairs_training import Config, Learner

    learner = Learner(rules, Config(steps=evaluation_steps[-1], seed=seed, reward=condition))
    for steps in evaluation_steps:
        while learner.steps < steps:
            learner.iterate(learner.steps / evaluation_steps[-1])
        yield learner.agent()


def get_curve_steps(learner, variant):
    steps, evaluation_count, *_ = CURVES[learner, variant]
    return [steps * (index + 1) // evaluation_count for index in range(evaluation_count)]


def list_runs(learner):
    """Yield each run's key in the results, rules, condition, seed and evaluation steps."""
    for (curve_learner, variant), (*_, seed_count, conditions) in CURVES.items():
        for seed in range(seed_count if curve_learner == learner else 0):
            for condition in conditions:
                key = f"{learner}/curve/{variant}/{condition}"
                yield key, Rules.of(variant), condition, seed, get_curve_steps(learner, variant)
    for seed in range(TABLE_SEED_COUNTS[learner]):
        for variant, num_players in TABLE_GAMES:
            for reward in REWARDS:
                key = f"{learner}/table/{variant}_{num_players}/{reward}"
                yield key, Rules.of(variant, num_players=num_players), reward, seed, [TABLE_STEPS]


def load_results():
    """Return the win rates of each key, as [seeds, evaluations]."""
    return json.loads(RESULTS_FILE.read_text("utf-8"))


def save_results(results):
    lines = (f"{json.dumps(key)}: {json.dumps(results[key])}" for key in sorted(results))
    RESULTS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def run_missing(learner, deadline):
    """Train and evaluate the runs that the results lack. Start none after `deadline`."""
    import torch

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    train = {"maskable_ppo": train_maskable_ppo, "ppo": train_ppo}[learner]
    for key, rules, condition, seed, evaluation_steps in list_runs(learner):
        results = load_results()
        if len(results.get(key, ())) == seed and time.monotonic() < deadline:
            win_rates = []
            for agent in train(rules, condition, seed, evaluation_steps):
                opponent = agent if rules.goal == "together" else "patient"
                result = evaluate(agent, opponent, rules, games=1200, seed=seed)
                win_rates.append(round(result.share.mean, 4))
            save_results(results | {key: [*results.get(key, ()), win_rates]})
            print(key, seed, win_rates[-1], flush=True)


def compute_steps_to_target(steps, win_rates):
    """Return the steps at which a curve first reaches the target, by linear interpolation."""
    index = next(index for index, rate in enumerate(win_rates) if rate >= TARGET_WIN_RATE)
    segment = slice(max(index - 1, 0), index + 1)
    return np.interp(TARGET_WIN_RATE, win_rates[segment], steps[segment])


def make_target_table():
    """Return the header and rows of MaskablePPO's steps to the target, and its `house` result."""
    results, steps = load_results(), get_curve_steps("maskable_ppo", "classic")
    steps_by_condition = {
        condition: np.array(
            [
                compute_steps_to_target(steps, curve)
                for curve in results[f"maskable_ppo/curve/classic/{condition}"]
            ]
        )
        for condition in CONDITIONS
    }
    rows = [
        [
            f"`{condition}`",
            f"{estimate_mean(values / 1000):.0f}",
            f"{estimate_mean(values / steps_by_condition['outcome']):.2f}"
            * (condition != "outcome"),
            format(
                estimate_mean(np.array(results[f"maskable_ppo/curve/house/{condition}"])[:, -1]),
                ".0%",
            ),
        ]
        for condition, values in steps_by_condition.items()
    ]
    return ["Reward", "Thousands of steps to 40%", "Ratio to `outcome`", "`house`"], rows


def make_variant_table():
    """Return the header and rows of the paired differences in win rate, for each variant."""
    results, rows = load_results(), []
    for variant, num_players in TABLE_GAMES:
        rows.append([f"`{variant}`, {num_players}"])
        for learner in LEARNER_NAMES:
            outcome, shaped = (
                100 * np.ravel(results[f"{learner}/table/{variant}_{num_players}/{reward}"])
                for reward in REWARDS
            )
            rows[-1].append(f"{estimate_mean(shaped - outcome):+z.1f}")
    return ["Variant, players", *LEARNER_NAMES.values()], rows


def draw_curves():
    from matplotlib.figure import Figure

    results, figure = load_results(), Figure(figsize=(10, 5.6), layout="constrained")
    for axes, (learner, variant) in zip(figure.subplots(2, 3).flat, CURVES, strict=True):
        steps = np.array(get_curve_steps(learner, variant)) / 1000
        for condition in CURVES[learner, variant][-1]:
            style = "-" if condition in REWARDS else ":"
            curves = 100 * np.array(results[f"{learner}/curve/{variant}/{condition}"])
            intervals = [estimate_mean(column) for column in curves.T]
            (line,) = axes.plot(steps, curves.mean(0), style, label=condition)
            lows, highs = zip(*((max(i.low, 0), i.high) for i in intervals), strict=True)
            axes.fill_between(steps, lows, highs, color=line.get_color(), alpha=0.15, linewidth=0)
        axes.set(title=f"{LEARNER_NAMES[learner]}, {variant}", xlim=(0, None))
    figure.supxlabel("thousands of steps", size="medium")
    figure.supylabel("win rate (%)", size="medium")
    handles = figure.axes[0].get_lines()
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), frameon=False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", nargs="*", choices=LEARNER_NAMES, default=[])
    parser.add_argument("--discard", action="store_true", help="delete the learners' saved runs")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no run after this")
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.seconds
    for learner in arguments.learners:
        if arguments.discard:
            results = load_results()
            save_results({key: results[key] for key in results if key.split("/")[0] != learner})
        run_missing(learner, deadline)
    if not arguments.learners:
        draw_curves().savefig(FIGURE_FILE, dpi=100)


if __name__ == "__main__":
    main()
