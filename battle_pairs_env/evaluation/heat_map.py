"""Draws a cross-play matrix as a heat map."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from battle_pairs_env._util.names import sanitize_name
from battle_pairs_env.evaluation.intervals import Estimate
from battle_pairs_env.rules import Rules

type ByName = dict[str, Estimate]
_CELL_INCHES = 0.75
_MAX_INCHES = 18
_MAX_LABEL_LENGTH = 28


def draw_heat_map(
    win_rates: dict[str, ByName], ratings: ByName, rules: Rules, game_count: int
) -> Figure:
    """Draw win rates: blue where the row agent's is above `1 / rules.num_sides`, red below."""
    names, even_rate, num_players = list(win_rates), 1 / rules.num_sides, rules.num_players
    rows = win_rates.values()
    matrix = np.array([[row[b].mean if b in row else np.nan for b in names] for row in rows])
    labels = [_truncate_label(sanitize_name(name)) for name in names]
    inches = np.clip(_CELL_INCHES * len(names), 3, _MAX_INCHES)
    margin, font_size = 0.08 * max(map(len, labels)), min(10, 17 * inches / len(names))
    figure_size = inches + 2.4 + margin, inches + 1.1 + 0.7 * margin
    figure = Figure(figsize=figure_size, layout="compressed")
    axes, norm = figure.add_subplot(), TwoSlopeNorm(even_rate, 0, 1)
    image = axes.imshow(matrix, colormaps["RdBu"].with_extremes(bad="0.85"), norm)
    for (row, column), win_rate in np.ndenumerate(matrix):
        if not np.isnan(win_rate):
            colour = "white" if abs(norm(win_rate) - 0.5) > 0.3 else "black"
            text = f"{100 * win_rate:.1f}"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=font_size)
    y_labels = [f"{a}  {r.mean:+.0f}" for a, r in zip(labels, ratings.values(), strict=False)]
    axes.set_xticks(
        range(len(names)), labels, parse_math=False, rotation=45, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(names)), y_labels or labels, parse_math=False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    column_role = "partner" if rules.goal == "together" else "opponent"
    axes.set_xlabel(column_role if num_players == 2 else f"{column_role} in every other seat")
    axes.set_ylabel("agent and its rating" if ratings else "agent")
    axes.set_title(f"Win rate (%)\n{num_players} players, {game_count:,} games per pairing")
    figure.colorbar(image, ticks=[0, even_rate, 1], format=PercentFormatter(1, 0), shrink=0.8)
    return figure


def _truncate_label(name: str) -> str:
    """Truncate a long name at its start, because the end is where paths differ."""
    return name if len(name) <= _MAX_LABEL_LENGTH else f"…{name[1 - _MAX_LABEL_LENGTH :]}"
