"""The learning curves of many runs, as a tidy table and as a figure."""

import os
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, PercentFormatter

from battle_pairs_env.evaluation.intervals import estimate_mean
from battle_pairs_env.internal import check_choice, sanitize_name
from battle_pairs_env.jobs.fingerprint import compute_digest
from battle_pairs_env.policies.weights import CHECKPOINT_FILE

from ..config import Config
from ..run.checkpoints import Checkpoint
from ..saved_options import INCIDENTAL_OPTIONS
from .sweep_file import SEED_DIRECTORY, SWEEP_FILE, load_sweep

_GRID_POINTS, _LEGEND_WIDTH = 101, 66
type _Rows = list[Mapping[str, Any]]


@dataclass
class _RunRecord:
    directory: Path
    #: The directory that `train_seeds` filled, if the run is in one.
    sweep_directory: Path | None
    #: The rules, the options and the package version.
    settings: dict[str, Any]
    #: By option, the digest of its code.
    fingerprints: dict[str, str]
    history: list[dict[str, Any]]
    #: The columns `status`, `planned_seeds` and `failed_seeds`.
    status_columns: dict[str, Any]


def load_curves(*folders: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Return one row for each evaluation against each opponent, ready for `pandas.DataFrame`.

    The columns are `group`, `run`, `seed`, `steps`, `seconds`, `opponent` and `share`; each rule
    or option in which the runs differ; the run's `status` (finished, unfinished or failed); and
    its sweep's `planned_seeds` and `failed_seeds`. A group is the seeds of one experiment: runs
    with the same rules, options, code and package version.

    Args:
        folders: run directories, or directories with runs anywhere under them.
    """
    directories = [Path(directory).expanduser() for directory in folders]
    paths = {path.resolve(): path for root in directories for path in _find_checkpoints(root)}
    runs = [_read_run(path.parent, real_path.parent) for real_path, path in paths.items()]
    if not runs:
        raise ValueError("name at least one run directory")
    _label_code(runs)
    sweep_names = _name_sweeps(runs)
    varied_names = _list_varied_settings(runs)
    rows, curve_keys = [], set()
    for run in runs:
        peers = [other for other in runs if other.sweep_directory == run.sweep_directory]
        names = _list_varied_settings(peers) if run.sweep_directory else varied_names
        parts = [f"{name}={run.settings.get(name)}" for name in names]
        parts = [sweep_names[run.sweep_directory], *parts] if run.sweep_directory else parts
        group, seed = ", ".join(parts) or "all runs", run.settings["seed"]
        curve_key = group, seed, repr([(entry["steps"], entry["shares"]) for entry in run.history])
        if curve_key in curve_keys:  # a copy, or an exact repeat, is not another sample
            continue
        curve_keys.add(curve_key)
        # The budget's columns are renamed, because the curve has steps and seconds too.
        varied = {
            f"budget_{name}" if name in ("steps", "seconds") else name: run.settings.get(name)
            for name in varied_names
        }
        rows += [
            {"group": group, "run": str(run.directory), "seed": seed}
            | {"steps": entry["steps"], "seconds": entry["seconds"]}
            | {"opponent": opponent, "share": share, **varied, **run.status_columns}
            for entry in run.history
            for opponent, share in entry["shares"].items()
        ]
    for path in (path for root in directories for path in root.rglob(SWEEP_FILE)):
        has_curves = any(r.history for r in runs if r.sweep_directory == path.resolve().parent)
        if not has_curves and (sweep := load_sweep(path.parent)) and sweep.failures:
            counts = f"{len(sweep.failures)} of {len(sweep.seeds)}"
            warnings.warn(f"{path.parent} has no curves: {counts} seeds failed", stacklevel=2)
    return rows


def _find_checkpoints(directory: Path) -> list[Path]:
    paths = sorted(directory.rglob(CHECKPOINT_FILE))
    if not paths:
        raise ValueError(f"{directory} holds no run: there is no {CHECKPOINT_FILE} under it")
    return paths


def _read_run(directory: Path, real_directory: Path) -> _RunRecord:
    checkpoint = Checkpoint.load(directory / CHECKPOINT_FILE)
    setup, state, options = checkpoint.setup, checkpoint.state, checkpoint.setup.options
    parent = real_directory.parent if SEED_DIRECTORY.fullmatch(real_directory.name) else None
    sweep = parent and load_sweep(parent)
    # A sweep's record stands for its runs of release 0.1, and for those that the user let it mix.
    shared = sweep.setup.provenance if sweep else None
    provenance = shared if shared and shared["allowed_changes"] else setup.provenance or shared
    provenance = provenance or {"package_version": None, "code": {}, "allowed_changes": []}
    settings = asdict(setup.rules) | options | {"opponents": ",".join(options["opponents"])}
    settings["package_version"] = provenance["package_version"]
    settings["allowed_changes"] = "; ".join(provenance["allowed_changes"]) or None
    fingerprints = {name: compute_digest(parts) for name, parts in provenance["code"].items()}
    budget = Config(steps=options["steps"], seconds=options["seconds"])
    status = "unfinished" if budget.progress(state["steps"], state["seconds"]) < 1 else "finished"
    columns = {
        "status": "failed" if sweep and str(options["seed"]) in sweep.failures else status,
        "planned_seeds": len(sweep.seeds) if sweep else None,
        "failed_seeds": len(sweep.failures) if sweep else None,
    }
    return _RunRecord(directory, parent, settings, fingerprints, state["history"], columns)


def _label_code(runs: list[_RunRecord]) -> None:
    """Give equal code one label, and different code with equal names different labels."""
    for option in sorted({name for run in runs for name in run.fingerprints}):
        labels: dict[str | None, Any] = {}
        for run in runs:
            labels.setdefault(run.fingerprints.get(option), run.settings.get(option))
        unrecorded = [run.settings.get(option) for run in runs if option not in run.fingerprints]
        labels.pop(None, None)
        for run in runs:
            if digest := run.fingerprints.get(option):
                is_unique = [*labels.values(), *unrecorded].count(label := labels[digest]) == 1
                run.settings[option] = label if is_unique else f"{label or ''}{digest[:7]}"


def _list_varied_settings(runs: list[_RunRecord]) -> list[str]:
    return [
        name
        for name in dict.fromkeys(name for run in runs for name in run.settings)
        if name not in ("seed", *INCIDENTAL_OPTIONS)
        and any(run.settings.get(name) != runs[0].settings.get(name) for run in runs)
    ]


def _name_sweeps(runs: list[_RunRecord]) -> dict[Path, str]:
    """Return each sweep's path, without the prefix that all of them share."""
    sweeps = {run.sweep_directory: run for run in runs if run.sweep_directory}
    prefix = os.path.commonpath([path.parent for path in sweeps]) if sweeps else ""
    return {
        path: str(path.relative_to(prefix))
        + " (mixed code)" * bool(run.settings["allowed_changes"])
        for path, run in sweeps.items()
    }


def plot_curves(rows: Iterable[Mapping[str, Any]], opponent: str = "patient") -> Figure:
    """Draw each group's mean win rate against one opponent, with a 95% t interval over its runs.

    Each run is also a thin line. The mean omits failed runs, and ends with the shortest of the
    others. The legend counts the runs and the failures.

    Args:
        rows: from `load_curves`.
        opponent: random, greedy, careful, patient or, together, itself.
    """
    rows, runs_by_group = list(rows), defaultdict[str, dict[str, _Rows]](dict)
    if not rows:
        raise ValueError("the runs have no curves; were they trained with 0 evaluations?")
    opponent = check_choice("opponent", opponent, dict.fromkeys(row["opponent"] for row in rows))
    for row in rows:
        if row["opponent"] == opponent:
            runs_by_group[row["group"]].setdefault(row["run"], []).append(row)
    groups = {name: list(runs.values()) for name, runs in runs_by_group.items()}
    figure = Figure(figsize=(6.4, 3.8 + 0.2 * len(groups)), layout="constrained")
    axes = figure.subplots()
    lines = [_draw_group(axes, runs, f"C{i}") for i, runs in enumerate(groups.values())]
    labels = [f"{sanitize_name(name)} ({_format_counts(runs)})" for name, runs in groups.items()]
    axes.set(xlabel="steps", ylabel=f"win rate against {opponent}", ylim=(0, None))
    axes.set_title("Means over runs, with 95% t intervals")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    legend = axes.legend(lines, labels, frameon=False, loc="upper left", bbox_to_anchor=(0, -0.16))
    for text in legend.get_texts():
        text.set(parse_math=False, text=textwrap.fill(text.get_text(), _LEGEND_WIDTH))
    return figure


def _draw_group(axes: Axes, runs: list[_Rows], colour: str) -> Line2D:
    curves = [np.transpose(sorted((row["steps"], row["share"]) for row in run)) for run in runs]
    is_failed = [run[0].get("status") == "failed" for run in runs]
    included = [curve for curve, failed in zip(curves, is_failed, strict=True) if not failed]
    grid = np.linspace(0, min((steps[-1] for steps, _ in included), default=0), _GRID_POINTS)
    win_rates = np.array([np.interp(grid, *curve) for curve in included])
    (mean_line,) = axes.plot(grid, win_rates.mean(0) if included else grid * np.nan, color=colour)
    if len(included) > 1:
        intervals = [(estimate.low, estimate.high) for estimate in map(estimate_mean, win_rates.T)]
        low, high = np.transpose(intervals).clip(0, 1)
        axes.fill_between(grid, low, high, color=colour, alpha=0.15, linewidth=0)
    for curve, failed in zip(curves, is_failed, strict=True):
        marker = "x" if failed else ""
        axes.plot(*curve, color=colour, linewidth=0.5, alpha=0.6, marker=marker, markevery=[-1])
    return mean_line


def _format_counts(runs: list[_Rows]) -> str:
    """Return such as "10 runs" or "2 of 10 runs, 8 failed"."""
    statuses = [run[0].get("status") for run in runs]
    included_count = len(runs) - statuses.count("failed")
    planned_count = max(runs[0][0].get("planned_seeds") or 0, len(runs))
    counts = {"failed": runs[0][0].get("failed_seeds"), "unfinished": statuses.count("unfinished")}
    total = f"{included_count} of " * (included_count < planned_count) + f"{planned_count} run"
    notes = "".join(f", {count} {status}" for status, count in counts.items() if count)
    return total + "s" * (planned_count > 1) + notes
