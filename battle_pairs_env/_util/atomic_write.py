"""Atomic file writes: a crash leaves either the old content or the new."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

#: Matches the temporary file that `write_atomically` leaves if its process is killed.
PARTIAL_FILE_PATTERN = ".*.partial"


@contextmanager
def add_path_to_errors(path: Path) -> Iterator[None]:
    """Add `path` to any OSError, because some, such as ENOSPC, have no filename."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_atomically(path: Path, content: bytes) -> None:
    """Write a temporary file, and then rename it to `path`."""
    # The name is random because threads, and machines that share a disk, share process ids.
    temporary = path.with_name(f".{secrets.token_hex(8)}.partial")
    with add_path_to_errors(path):
        try:
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
