"""Validating an output path before a computation, and writing to it afterwards."""

import os
from collections.abc import Sequence
from pathlib import Path

from battle_pairs_env._util.atomic_write import write_atomically

PathLike = str | os.PathLike[str]


def check_output_path(path: PathLike, suffixes: Sequence[str], overwrite: bool) -> Path:
    """Check that a file with one of these suffixes may be written at `path`."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in suffixes:
        raise ValueError(f"{target} must end in {' or '.join(suffixes)}")
    if target.is_dir():
        raise ValueError(f"{target} is a directory")
    if target.exists() and not overwrite:
        raise ValueError(f"{target} exists; choose another name, or pass `overwrite=True`")
    directory = next(parent for parent in target.absolute().parents if parent.exists())
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        raise ValueError(f"cannot write {target}: {directory} is not a writable directory")
    return target


def write_output(target: Path, content: bytes) -> Path:
    """Write a file that `check_output_path` has checked, creating its parent directories."""
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(target, content)
    return target
