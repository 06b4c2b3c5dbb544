"""Draw the docs' plots from docs/results: `python docs/studies/plots.py [NAME...]`."""

import sys

import numpy as np
from matplotlib.figure import Figure
from results import RESULTS_DIRECTORY, load_study
from tables import load_summaries

from battle_pairs_env import FOULS
from battle_pairs_env.evaluation.suite import TASKS
from battle_pairs_env.evaluation.suite.figures import draw_profiles


def draw_baseline_profiles():
    return draw_profiles({s.label: s for s in load_summaries() if s.overall}, list(TASKS))


def draw_population():
    games = load_study("population")
    figure = Figure(figsize=(15, 5.2), layout="constrained")
    for axes, (game, entry) in zip(figure.subplots(1, len(games)), games.items(), strict=True):
        names = list(entry["shares"])
        shares = np.array([[row.get(b, np.nan) for b in names] for row in entry["shares"].values()])
        axes.imshow(shares, "RdBu", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(shares):
            if not np.isnan(share):
                colour = "white" if abs(share - 0.5) > 0.3 else "black"
                axes.text(
                    column,
                    row,
                    f"{100 * share:.0f}",
                    ha="center",
                    va="center",
                    color=colour,
                    size=7,
                )
        axes.set_xticks(range(len(names)), names, rotation=90, size=8)
        axes.set_yticks(range(len(names)), names, size=8)
        axes.set_title("{}, {} players".format(*game.split("_")))
    return figure


def draw_cheating():
    runs = list(load_study("cheating").values())
    probabilities = sorted({run["catch_probability"] for run in runs})
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(FOULS)
    for index, kind in enumerate(FOULS):
        counts = np.array(
            [
                [r["fouls_a_game"][kind] for r in runs if r["catch_probability"] == c]
                for c in probabilities
            ]
        )
        positions = np.arange(len(probabilities)) + (index - 2) * width
        axes.bar(positions, counts.mean(1), width, label=kind.replace("_", " "))
        axes.plot(positions, counts, "k.", markersize=3)
    axes.set_xticks(range(len(probabilities)), map(str, probabilities))
    axes.set(xlabel="chance of being caught", ylabel="fouls per seat per game")
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    plots = {
        "profiles": draw_baseline_profiles,
        "population": draw_population,
        "cheating": draw_cheating,
    }
    for name in sys.argv[1:] or plots:
        plots[name]().savefig(RESULTS_DIRECTORY.parent / "images" / f"{name}.png", dpi=110)
