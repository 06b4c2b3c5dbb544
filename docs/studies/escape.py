"""How many steps self-play needs to escape the race: `python docs/studies/escape.py [NETWORK...]`.

Each budget is a separate run, since the schedules span the budget. Repeat the command to resume.
"""

import sys
from itertools import product
from statistics import median

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter
from results import RESULTS_DIRECTORY, load_study, record_entry

from battle_pairs_env import Rules
from battle_pairs_env.evaluation import evaluate
from battle_pairs_training import Config, train

#: For each budget in steps, the number of seeds.
SEED_COUNTS = {100_000: 3, 400_000: 3, 1_600_000: 3, 6_400_000: 3}
SEED_COUNTS |= {25_000_000: 1, 100_000_000: 1, 400_000_000: 1}
OPTIONS = {
    "mlp": {"width": 128, "learning_rate": 0.002, "entropy": 0.12, "final_entropy": 0.01},
    "ranks": {},
}
LABELS = {"mlp": "MLP", "ranks": "Rank network"}
MAX_GAMES = 1024
ESCAPE_WIN_RATE = 0.45


def measure_win_rate(network, steps, seed):
    games = min(Config(steps=steps).games, MAX_GAMES)
    options = OPTIONS[network] | {"network": network, "steps": steps, "seed": seed, "games": games}
    options |= {"resume": True, "evaluations": 0, "quiet": True}
    run = train(f"runs/escape/{network}_{steps}_{seed}", Rules.of("house"), **options)
    return evaluate(run.folder, "champion", games=20_000, seed=seed).share.mean


def load_win_rates(network):
    """Return the seeds' win rates for each budget that has been run."""
    study = load_study("escape")
    keys = {n: [f"{network} {n} {seed}" for seed in range(SEED_COUNTS[n])] for n in SEED_COUNTS}
    return {n: rates for n in keys if (rates := [study[key] for key in keys[n] if key in study])}


def tabulate_win_rates():
    columns = [*map(load_win_rates, OPTIONS)]
    rows = [
        [f"{steps:,}", *(", ".join(f"{r:.0%}" for r in rates.get(steps, ())) for rates in columns)]
        for steps in SEED_COUNTS
    ]
    return ["Steps", *LABELS.values()], [row for row in rows if any(row[1:])]


def draw_win_rates():
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for network, color, marker in zip(OPTIONS, ("#0072B2", "#E69F00"), "os", strict=True):
        rates = load_win_rates(network)
        axes.plot([*rates], [*map(median, rates.values())], color=color)
        points = [(steps, rate) for steps in rates for rate in rates[steps]]
        axes.plot(*zip(*points, strict=True), marker, color=color, ms=4, label=LABELS[network])
    axes.axhline(ESCAPE_WIN_RATE, color="grey", linestyle=":", label=f"{ESCAPE_WIN_RATE:.0%}")
    axes.set(xscale="log", xlabel="steps in the run", ylabel="win rate against the champion")
    axes.set_ylim(0, 0.55)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(frameon=False, loc="lower right")
    return figure


if __name__ == "__main__":
    for steps, seed_count in SEED_COUNTS.items():
        for network, seed in product(sys.argv[1:] or OPTIONS, range(seed_count)):
            if (key := f"{network} {steps} {seed}") not in load_study("escape"):
                record_entry("escape", key, measure_win_rate(network, steps, seed))
    draw_win_rates().savefig(RESULTS_DIRECTORY.parent / "images" / "escape.png", dpi=110)
