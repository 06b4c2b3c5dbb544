"""Dataclass fields that have a validator and help text as metadata.

The command line, the tables in the docs and the validation of arguments are generated from them.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import field, fields
from functools import partial
from typing import Any

from battle_pairs_env._util.checks import check_bool, check_choice, check_float, check_int

#: Takes an option's name and value. Returns the normalized value, or raises a ValueError.
Check = Callable[[str, Any], Any]


def option(default: Any, kind: type, check: Check, help: str, flag_name: str | None = None) -> Any:
    """Declare an option. `kind` is its type on the command line."""
    metadata = {"type": kind, "check": check, "help": help, "flag_name": flag_name}
    return field(default=default, metadata=metadata)


def int_option(
    default: int | None, help: str, low: int, high: float = math.inf, flag_name: str | None = None
) -> Any:
    return option(default, int, partial(check_int, low=low, high=high), help, flag_name)


def float_option(default: float | None, help: str, low: float, high: float) -> Any:
    return option(default, float, partial(check_float, low=low, high=high), help)


def bool_option(help: str) -> Any:
    return option(False, bool, check_bool, help)


def choice_option(default: str, help: str, choices: Collection[str]) -> Any:
    metadata = option(default, str, partial(check_choice, choices=choices), help).metadata
    return field(default=default, metadata=metadata | {"choices": choices})


def check_options(instance: Any) -> None:
    """Replace each option with its normalized value. None is left for the class to derive."""
    for entry in fields(instance):
        value = getattr(instance, entry.name)
        if "check" in entry.metadata and not (value is None and entry.default is None):
            set_frozen_field(instance, entry.name, entry.metadata["check"](entry.name, value))


def set_frozen_field(instance: object, name: str, value: object) -> None:
    """Set a field of a frozen dataclass, from its `__post_init__`."""
    object.__setattr__(instance, name, value)
