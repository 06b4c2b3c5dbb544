"""The plot of one run's learning curve."""

import io
from typing import Any

from battle_pairs_env.rules import Rules


def render_curve_png(history: list[dict[str, Any]], rules: Rules, dpi: int) -> bytes:
    """Draw the win rate against each opponent in a run's history."""
    # Imported late, so that training starts sooner.
    from matplotlib import ticker
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.8))
    # Fixed margins, since a layout engine draws the figure twice.
    axes = figure.add_axes((0.125, 0.13, 0.845, 0.78))
    steps = [entry["steps"] for entry in history]
    for name in history[0]["shares"] if history else ():
        axes.plot(steps, [entry["shares"][name] for entry in history], marker=".", label=name)
    if rules.goal == "win":
        axes.axhline(1 / rules.num_players, color="grey", linestyle=":", label="equal strength")
    axes.set(
        xlabel="steps",
        ylabel="win rate",
        xlim=(0, None if any(steps) else 10),
        ylim=(0, 1),
        title="With each agent in the other seats",
    )
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    if axes.lines:
        axes.legend(ncols=3, frameon=False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=dpi)
    return buffer.getvalue()
