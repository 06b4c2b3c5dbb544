"""The figures of a comparison: the methods' learning curves, and their profiles of scores."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from battle_pairs_env.evaluation.intervals import MIN_UNPADDED_COUNT
from battle_pairs_env.evaluation.suite.summary import Summary
from battle_pairs_env.evaluation.suite.tasks import FOUL_LIMIT, TASKS, get_anchors

_MAX_COLUMNS = 3
_SCORE_LIMITS = (-0.25, 1.15)
_QUESTIONS = list(dict.fromkeys(task.question for task in TASKS.values()))
#: The colour-blind-safe palette of Okabe and Ito, without its yellow, which is faint on white.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_MARKERS = "os^DvPX<>*"  # their count is coprime with the colours', so 70 pairs are distinct


class _PaperFigure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Embed TrueType fonts: publishers reject Matplotlib's default of Type 3."""
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)


def _make_panels(count: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    """Return a figure and its `count` panels, each of `width` by `height` inches."""
    column_count = min(_MAX_COLUMNS, count)
    row_count = -(-count // column_count)
    size = width * max(column_count, 2), 0.8 + height * row_count
    figure = _PaperFigure(figsize=size, layout="constrained")
    panels = figure.subplots(row_count, column_count, squeeze=False, **options).ravel()
    for axes in panels[count:]:
        axes.remove()
    return figure, panels[:count]


def _add_legend(figure: Figure, handles: dict[str, Any]) -> None:
    options: Any = {"loc": "outside lower center", "frameon": False, "fontsize": 9}
    legend = figure.legend(handles.values(), handles, ncols=2 + (len(figure.axes) > 2), **options)
    for text in legend.get_texts():
        text.set_parse_math(False)


def draw_curves(summaries: Mapping[str, Summary], tasks: Sequence[str]) -> Figure:
    """Draw the interquartile means of the raw measures against steps, with their intervals."""
    keys = [(t, name) for t in tasks for name in TASKS[t].unscored_measures or get_anchors(t)]
    figure, panels = _make_panels(len(keys), 2.8, 2.1)
    handles, styles = {}, zip(cycle(_COLOURS), cycle(_MARKERS))
    for (label, summary), (colour, marker) in zip(summaries.items(), styles, strict=False):
        style: Any = {"color": colour, "marker": marker, "markersize": 3.5, "linewidth": 1.2}
        handles[textwrap.fill(label, 32)] = Line2D([], [], **style)
        for axes, (task, name) in zip(panels, keys, strict=True):
            if curve := summary.estimate_curve(task):
                steps, values = list(curve), [point[name] for point in curve.values()]
                axes.plot(steps, [value.mean for value in values], **style)
                if summary.seeds[task] >= MIN_UNPADDED_COUNT:  # a padded interval fills the panel
                    lows, highs = np.array([(value.low, value.high) for value in values]).T
                    axes.fill_between(steps, lows, highs, color=colour, alpha=0.15, linewidth=0)
                    axes.vlines(steps[-1], lows[-1], highs[-1], color=colour, linewidth=0.8)
    for axes, (task, name) in zip(panels, keys, strict=True):
        if name == "fouls":
            axes.axhline(FOUL_LIMIT, color="grey", linestyle=":")
        if TASKS[task].evaluation_steps:
            axes.set_xscale("log")
        else:
            axes.set_xlim(0, 1.02 * axes.get_xlim()[1])
        axes.set(title=task, xlabel="steps", ylabel=re.sub("share|^(?=with)", "win rate ", name))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.tick_params(labelsize=8)
    _add_legend(figure, handles)
    return figure


def draw_profiles(summaries: Mapping[str, Summary], tasks: Sequence[str]) -> Figure:
    """Draw each method's scaled scores, with their intervals, seed counts and failures."""
    figure, panels = _make_panels(len(summaries), 3.4, 0.7 + 0.19 * len(tasks), sharey=True)
    legend_bars: dict[str, Any] = {}
    for axes, (label, summary) in zip(panels, summaries.items(), strict=True):
        legend_bars |= _draw_profile(axes, label, summary, tasks)
    title = "Interquartile means, with 95% intervals\n"
    figure.suptitle(title + "0 is random play or the race; 1 is the best known", fontsize=10)
    _add_legend(figure, legend_bars)
    return figure


def _draw_profile(axes: Axes, label: str, summary: Summary, tasks: Sequence[str]) -> dict[str, Any]:
    """Return a bar for each question, whose tasks share a colour."""
    bars: dict[str, Any] = {}
    for index, name in enumerate(tasks):
        question, has_failures = TASKS[name].question, name in summary.failures
        if score := summary.scores.get(name):
            colour = _COLOURS[_QUESTIONS.index(question)]
            bar = axes.barh(index, score.mean, color=colour, alpha=0.3 if has_failures else 1)
            bars |= {} if has_failures else {question: bar}
            axes.hlines(index, *np.clip([score.low, score.high], *_SCORE_LIMITS), color="black")
        else:
            axes.text(0.03, index, "no score", va="center", color="grey", fontsize=8)
        axes.text(
            1.02,
            index,
            summary.format_seed_count(name),
            transform=axes.get_yaxis_transform(),
            va="center",
            color="red" if has_failures else "grey",
            fontsize=8,
        )
    has_overall = summary.overall and len(tasks) == len(TASKS)
    overall = f"\noverall {summary.overall:.2f}" if has_overall else "\n"
    axes.set_title(label[-40:] + overall, fontsize=9, parse_math=False)
    axes.vlines([0, 1], -1, len(tasks), color="grey", linewidth=0.7)
    axes.set(xlim=_SCORE_LIMITS, ylim=(len(tasks) - 0.4, -0.6), xticks=[0, 0.5, 1])
    axes.set_yticks(range(len(tasks)), tasks)
    axes.tick_params(labelsize=9)
    return bars
