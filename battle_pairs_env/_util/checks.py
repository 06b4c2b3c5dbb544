"""Validators. Each returns the normalized value, or raises a ValueError that names it."""

import difflib
import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np


def _unwrap_scalar(value: object) -> object:
    """Unwrap a NumPy scalar, or a 0-d array or tensor."""
    return value.item() if getattr(value, "shape", None) == () else value  # type: ignore[attr-defined]


def check_int(name: str, value: object, low: int, high: float = math.inf) -> int:
    number = _unwrap_scalar(value)
    if isinstance(number, int) and not isinstance(number, bool) and low <= number <= high:
        return int(number)
    allowed = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
    raise ValueError(f"{name} must be a whole number {allowed}, not {value!r:.80}")


def check_float(name: str, value: object, low: float, high: float) -> float:
    number = _unwrap_scalar(value)
    if isinstance(number, int | float) and not isinstance(number, bool) and low <= number <= high:
        return float(number)
    raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r:.80}")


def check_bool(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise ValueError(f"{name} must be True or False, not {value!r:.80}")


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Accept one of `choices`, in any letter case and with spaces or hyphens for underscores."""
    if isinstance(value, str):
        choice = value.strip().lower().replace("-", "_").replace(" ", "_")
        if choice in choices:
            return choice
    raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r:.80}")


def make_seed_sequence(seed: object) -> np.random.SeedSequence:
    """Accept a non-negative integer, or None for fresh entropy."""
    return np.random.SeedSequence(None if seed is None else check_int("seed", seed, 0))


def validate_keys(
    names: Iterable[str], known: Sequence[str], label: str = "setting", *, keywords: bool = True
) -> None:
    """Raise a TypeError for a name that is not in `known`, and suggest the closest match.

    With `keywords=False`, for names such as the keys of a file, raise a ValueError instead.
    """
    for name in names:
        if name not in known:
            matches, all_names = difflib.get_close_matches(name, known, n=1), ", ".join(known)
            hint = f"did you mean {matches[0]}?" if matches else f"the {label}s are {all_names}"
            message = f"unknown {label} {name!r}; {hint}"
            if keywords:  # TorchRL probes for Python's own wording
                raise TypeError(f"{message} (unexpected keyword argument {name!r})")
            raise ValueError(message)
