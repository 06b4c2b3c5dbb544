"""The raw results in docs/results, from which the docs' tables and plots are generated."""

import json
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

RESULTS_DIRECTORY = Path(__file__).parents[1] / "results"


def load_study(study):
    return json.loads((RESULTS_DIRECTORY / f"{study}.json").read_text("utf-8"))


def record_entry(study, key, entry):
    """Replace one entry of a study. Several processes may do so at once."""
    path = RESULTS_DIRECTORY / f"{study}.json"
    with FileLock(RESULTS_DIRECTORY / ".lock"):
        entries = (load_study(study) if path.exists() else {}) | {key: entry}
        lines = [f"{json.dumps(k)}: {json.dumps(v, default=asdict)}" for k, v in entries.items()]
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    print(study, key, flush=True)
