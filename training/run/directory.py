"""The run directory: locking it, and checking that a run may use it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from battle_pairs_env.internal import PARTIAL_FILE_PATTERN, write_atomically
from battle_pairs_env.jobs.runner import lock_output
from battle_pairs_env.policies.weights import CHECKPOINT_FILE

LOCK_FILE = ".lock"
RESULTS_FILE, CURVE_FILE = "results.json", "curve.png"


@contextmanager
def lock_directory(out: str | os.PathLike[str] | None) -> Iterator[Path]:
    """Lock `out`, or a new directory in runs/. Remove the new directories that remain empty."""
    timestamp = f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    directory = Path("runs", timestamp) if out is None else Path(out).expanduser()
    new_parents = [path for path in directory.parents if not path.exists()]
    is_new = out is None or not directory.exists()
    for number in count(2) if out is None else ():
        with suppress(FileExistsError):
            directory.mkdir(parents=True)
            break
        directory = directory.with_name(f"{timestamp}-{number}")
    try:
        with lock_output(directory, directory / LOCK_FILE):
            yield directory
    finally:
        with suppress(OSError):
            for path in [directory, *new_parents] if is_new else ():
                path.rmdir()


def has_checkpoint(directory: Path) -> bool:
    return (directory / CHECKPOINT_FILE).exists()


def require_usable(directory: Path, resume: bool) -> None:
    """Refuse to start a new run in a directory that holds more than a killed run's leftovers."""
    if has_checkpoint(directory) and resume:
        return
    if any(p.name != LOCK_FILE and not p.match(PARTIAL_FILE_PATTERN) for p in directory.glob("*")):
        is_run = has_checkpoint(directory)
        reason = "`resume=True` continues its run" if is_run else "holds no checkpoint"
        raise ValueError(f"{directory} is not empty, and {reason}; choose another directory")


@contextmanager
def claim_run_directory(out: str | os.PathLike[str] | None, resume: bool) -> Iterator[Path]:
    """Lock a directory that a run may use, and remove what a killed run left half written."""
    if out is not None:  # never touch another program's files
        require_usable(Path(out).expanduser(), resume)
    with lock_directory(out) as directory:
        require_usable(directory, resume)  # another run may have finished since
        for path in directory.glob(PARTIAL_FILE_PATTERN):
            path.unlink()
        yield directory


def write_json(path: Path, content: Any) -> None:
    write_atomically(path, (json.dumps(content, indent=2) + "\n").encode())
