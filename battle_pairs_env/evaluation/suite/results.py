"""A suite's raw results, and their JSON file."""

import json
from pathlib import Path
from typing import Any

from battle_pairs_env._util.checks import check_bool, check_choice, check_float, check_int
from battle_pairs_env._util.json_text import parse_json
from battle_pairs_env._util.paths import PathLike, write_output
from battle_pairs_env.evaluation.suite.tasks import (
    MULTIPLIER_RANGE,
    SUITE_VERSION,
    TASKS,
    TRACKS,
    get_anchors,
)
from battle_pairs_env.jobs.provenance import validate_provenance
from battle_pairs_env.rules import RULES_VERSION

#: Holds the published results of the baselines, each as NAME_TRACK.json.
BASELINE_RESULTS_DIRECTORY = Path(__file__).with_name("baseline_results")
#: Far above real use: ten seeds of every task take some 50 kB.
MAX_BYTES = 10_000_000
#: Every other measure is a win rate or an exploitability, which is at most 1.
_MAX_MEASURES = {"fouls": 1000.0}
VERSIONS = {"suite_version": SUITE_VERSION, "rules_version": RULES_VERSION}


def save_results(path: Path, results: dict[str, Any]) -> None:
    """Write the file atomically, with one line for each run."""
    header = json.dumps({key: results[key] for key in results if key != "runs"}).removesuffix("}")
    runs = ",\n".join(map(json.dumps, results["runs"]))
    write_output(path, f'{header}, "runs": [\n{runs}\n]}}\n'.encode())


def load_results(path: PathLike) -> dict[str, Any]:
    """Read a file that `run_suite` wrote."""
    with Path(path).expanduser().open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
        return _validate_results(parse_json(content))
    except KeyError as error:
        raise ValueError(f"cannot read {path} as suite results: it lacks {error}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"cannot read {path} as suite results: {error}") from None


def list_baseline_results() -> list[tuple[str, ...]]:
    """Return the (name, track) of each published result."""
    return sorted(tuple(p.stem.rsplit("_", 1)) for p in BASELINE_RESULTS_DIRECTORY.glob("*.json"))


def load_baseline_results(name: str, track: str = "generic") -> dict[str, Any]:
    """Return a baseline's published results, which ship with the package."""
    published = list_baseline_results()
    name = check_choice("a baseline", name, dict.fromkeys(key[0] for key in published))
    track = check_choice(f"the track of {name}", track, [t for n, t in published if n == name])
    return load_results(BASELINE_RESULTS_DIRECTORY / f"{name}_{track}.json")


def _validate_results(results: Any) -> dict[str, Any]:
    for name, expected in VERSIONS.items():
        if results[name] != expected:
            raise ValueError(
                f"its {name} is {results[name]!r:.40}, whose scores do not compare with those of "
                f"version {expected}; run the suite again"
            )
    results["name"] = str(results["name"])
    results["track"] = check_choice("track", results["track"], TRACKS)
    check_bool("quick", results["quick"])
    check_float("budget_multiplier", results.get("budget_multiplier", 1), *MULTIPLIER_RANGE)
    if "provenance" in results:
        validate_provenance(results["provenance"])
    keys = set()
    for run in results["runs"]:
        run["task"] = task = check_choice("task", run["task"], TASKS)
        if (key := (task, check_int("seed", run["seed"], 0))) in keys:
            raise ValueError(f"it holds seed {run['seed']} of {task} twice")
        keys.add(key)
        if run.keys() & {"error", "refused"}:
            if "measures" in run or not (run.get("error") or run.get("refused")):
                raise ValueError(f"seed {run['seed']} of {task} needs either measures or a reason")
            continue
        _validate_measures(task, run["measures"])
        for steps, measures in run.get("curve", ()):
            check_int("a curve's steps", steps, 0)
            _validate_measures(task, measures)
    return dict(results)


def _validate_measures(task: str, measures: Any) -> None:
    for name in (*get_anchors(task), *TASKS[task].unscored_measures):
        check_float(name, measures[name], 0, _MAX_MEASURES.get(name, 1))
