"""Loading the code that a user names, and reporting its errors."""

import importlib
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from battle_pairs_env._util.local_modules import get_scope, is_local_file, source_exists

_REFERENCE = re.compile(r"(?P<source>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)", re.I)


class UserCodeError(ValueError):
    """An exception in a user's code. `__cause__` is that exception, with its traceback."""


def is_code_reference(value: object) -> bool:
    """Whether `value` is a string of the form FILE.py:NAME or MODULE:NAME, and not a path."""
    if not isinstance(value, str) or not _REFERENCE.fullmatch(value.strip()):
        return False
    return not os.path.exists(value)


def load_module(reference: str) -> tuple[ModuleType, str]:
    """Import the FILE.py or MODULE of `reference`. Return the module and the NAME."""
    match = _REFERENCE.fullmatch(reference.strip())
    if not match:
        raise ValueError(f"{reference!r:.200} must have the form FILE.py:NAME or MODULE:NAME")
    source, name = match.groups()
    if source.lower().endswith(".py"):
        path = Path(os.path.abspath(os.path.expanduser(source)))
        if not source_exists(path):
            raise ValueError(f"cannot load {reference}: No such file: {path}")
        with wrap_user_errors(f"loading {reference}"):
            return get_scope(path.parent).load_script(path), name
    with wrap_user_errors(f"loading {reference}"), get_scope(Path.cwd()).activate():
        try:
            return importlib.import_module(source), name
        except ModuleNotFoundError as error:
            if not f"{source}.".startswith(f"{error.name}."):
                raise
    raise ValueError(f"cannot load {reference}: No module named {source!r}")


def load_code(reference: str) -> Any:
    """Import FILE.py:NAME or MODULE:NAME. `reference` must come from the user, never a file."""
    module, name = load_module(reference)
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise ValueError(f"cannot load {reference}: it has no attribute {name!r}") from None


def get_code_name(code: Any) -> str:
    """Return the name of a function, a class or an object's class."""
    return str(getattr(code, "__name__", type(code).__name__))


@contextmanager
def wrap_user_errors(label: str) -> Iterator[None]:
    """Wrap an exception in a `UserCodeError` that names `label` and the user's last frame."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frames[:] = [frame for frame in frames if is_local_file(Path(frame.filename))]
        location = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise UserCodeError(f"{label} raised {type(error).__name__}: {error}{location}") from error
