"""Several methods' results side by side, as a paper's table and figure."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Column, Table
from rich.text import Text

from battle_pairs_env._util.checks import check_int
from battle_pairs_env._util.names import deduplicate_names, sanitize_name
from battle_pairs_env._util.paths import PathLike
from battle_pairs_env.evaluation.intervals import Estimate, estimate_improvement_probability
from battle_pairs_env.evaluation.suite.results import load_baseline_results, load_results
from battle_pairs_env.evaluation.suite.summary import Summary, summarise
from battle_pairs_env.evaluation.suite.tasks import TASKS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_METHODS = 64
_LATEX_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)


@dataclass(frozen=True)
class Comparison:
    """What `compare_results` returns."""

    #: By the method's label, in the order given.
    summaries: dict[str, Summary]
    tasks: list[str]
    #: By label, the probability that a run of the first method outscores a run of that one,
    #: averaged over the tasks on which both have scores.
    improvements: dict[str, Estimate]

    def make_table(self) -> Table:
        """Return the scaled scores as a `rich` table, which a notebook displays."""
        header, *rows = ([*map(Text, row)] for row in self._list_cells())
        columns = (Column(label, justify="right") for label in header[1:])
        table = Table(Column(header[0]), *columns, box=box.SIMPLE_HEAD, pad_edge=False)
        for row in rows:
            table.add_row(*row)
        return table

    def format_latex(self) -> str:
        """Return the same table as a LaTeX `tabular`, which needs the package booktabs."""
        lines = [rf"\begin{{tabular}}{{l{'c' * len(self.summaries)}}}", r"\toprule"]
        for index, row in enumerate(self._list_cells()):
            lines += [r"\midrule"] * (index in (1, len(self.tasks) + 1))
            cells = [cell.translate(_LATEX_ESCAPES) for cell in row]
            cells = [re.sub(r"-(?=\d)", "$-$", cell) for cell in cells] if index else cells
            first, *others = zip_longest(*(cell.split("\n") for cell in cells), fillvalue="")
            small = ([cell and rf"\scriptsize {cell}" for cell in line] for line in others)
            lines += [" & ".join(line) + r" \\" for line in (first, *small)]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def list_records(self) -> list[dict[str, Any]]:
        """Return a dict for each score and raw measure. A missing or infinite value is None."""
        records = []
        for label, summary in self.summaries.items():
            entries: list[tuple[str, str, Estimate | None]] = []
            for task in filter(summary.format_seed_count, self.tasks):
                values = {"score": summary.scores.get(task)} | summary.measures.get(task, {})
                entries += [(task, name, value) for name, value in values.items()]
            entries += [("all", *item) for item in self._get_totals(label).items() if item[1]]
            records += [
                {"method": label, "task": task, "measure": name}
                | {"value": _get_finite(value, "mean")}
                | {bound: _get_finite(value, bound) for bound in ("low", "high")}
                | {"seeds": summary.seeds.get(task), "failures": summary.failures.get(task)}
                for task, name, value in entries
            ]
        return records

    def draw_curves(self) -> Figure:
        """Overlay the methods' learning curves, with a panel for each raw measure."""
        from battle_pairs_env.evaluation.suite.figures import draw_curves  # slow to import

        return draw_curves(self.summaries, self.tasks)

    def _get_totals(self, label: str) -> dict[str, Estimate | None]:
        overall = self.summaries[label].overall if len(self.tasks) == len(TASKS) else None
        return {"overall": overall, "P(first is better)": self.improvements.get(label)}

    def _list_cells(self) -> list[list[str]]:
        """Return a header and rows. A cell's lines after the first are details."""
        columns = []
        for label, summary in self.summaries.items():
            counts = {task: summary.format_seed_count(task) for task in self.tasks}
            is_uniform = len(distinct := {*filter(None, counts.values())}) == 1
            cells = {"task": label}
            for task, count in counts.items():
                cells[task] = _format_cell(summary.scores.get(task), "" if is_uniform else count)
            cells |= {name: _format_cell(value) for name, value in self._get_totals(label).items()}
            columns.append(cells | {"runs": distinct.pop() if is_uniform else ""})
        rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
        return [row for row in rows if any(row[1:]) or row[0] in self.tasks]


def compare_results(*methods: dict[str, Any] | PathLike) -> Comparison:
    """Compare the first method with the others, on the tasks that your own results have run.

    Args:
        methods: each is what `run_suite` returned, a .json file of it, or the name of a baseline,
            whose published results are used. A name prefers the track of your first results;
            "ppo:open" selects one. All must have equal budgets.
    """
    check_int("the number of results", len(methods), 1, _MAX_METHODS)
    own = {
        index: method if isinstance(method, dict) else load_results(method)
        for index, method in enumerate(methods)
        if not isinstance(method, str) or Path(method).suffix or Path(method).is_file()
    }
    track = next((results["track"] for results in own.values()), "generic")
    loaded = [own.get(i) or _load_baseline(str(method), track) for i, method in enumerate(methods)]
    summaries = [summarise(results) for results in loaded]
    labels = deduplicate_names(sanitize_name(summary.label) for summary in summaries)
    if len({(summary.quick, summary.budget_multiplier) for summary in summaries}) > 1:
        raise ValueError(f"results with different budgets do not compare: {', '.join(labels)}")
    run_tasks = {run["task"] for results in own.values() or loaded for run in results["runs"]}
    if not (tasks := [task for task in TASKS if task in run_tasks]):
        raise ValueError(f"{labels[0]} has no runs")
    first, improvements = summaries[0], {}
    for label, other in zip(labels[1:], summaries[1:], strict=True):
        if shared := [task for task in tasks if task in first.scores and task in other.scores]:
            pairs = [(first.list_scores(task), other.list_scores(task)) for task in shared]
            improvements[label] = estimate_improvement_probability(pairs)
    return Comparison(dict(zip(labels, summaries, strict=True)), tasks, improvements)


def _load_baseline(spec: str, preferred_track: str) -> dict[str, Any]:
    name, _, track = spec.partition(":")
    try:
        return load_baseline_results(name, track or preferred_track)
    except ValueError:  # the label shows the track, and the open track allows generic methods
        return load_baseline_results(name, track or "generic")


def _get_finite(estimate: Estimate | None, field: str) -> float | None:
    value = getattr(estimate, field, math.nan)
    return value + 0.0 if math.isfinite(value) else None  # adding 0.0 normalises -0.0


def _format_cell(score: Estimate | None, note: str = "") -> str:
    lines = f"{score:.2f}".split(" ", 1)[: 1 + math.isfinite(score.low)] if score else []
    return "\n".join(filter(None, [*lines, note]))
