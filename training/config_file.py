"""Reading training options from a TOML or JSON file."""

import json
import os
import tomllib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from battle_pairs_env.internal import check_choice, parse_number, validate_keys
from battle_pairs_env.rules import RULE_KEYWORDS, VARIANTS, Rules

from .config import Config
from .saved_options import BUDGET_OPTIONS, list_saved_code, migrate_options

MAX_CONFIG_BYTES = 1_000_000
#: A run's config.json has these two tables. In any file, their keys count as top-level keys.
_TABLES = ("rules", "config")
#: Keys of a run's config.json that are not options.
_METADATA_KEYS = ("format_version", "rules_version", "provenance")
#: An override of any option in a group replaces the whole group.
_EXCLUSIVE_GROUPS = (BUDGET_OPTIONS, ("seed", "seeds"))
_FIELDS = {entry.name: entry for entry in (*fields(Config), *fields(Rules))}


def read_config(path: str | os.PathLike[str], **overrides: Any) -> dict[str, Any]:
    """Return keywords for `train` from a TOML or JSON file, such as a run's own config.json.

    Args:
        path: the file, or a run directory. Its keys are the flags of `battle-pairs train`.
        overrides: options that replace the file's. Code that the file names must be passed here,
            because opening a file never runs code.
    """
    file = Path(path).expanduser()
    file = file / "config.json" if file.is_dir() else file
    try:
        options = _flatten_options(_parse_file(file))
        metadata = {name: options.pop(name) for name in _METADATA_KEYS if name in options}
        options = migrate_options(options, metadata)
        replaced = {*overrides, *(RULE_KEYWORDS if overrides.get("rules") else ())}
        for group in _EXCLUSIVE_GROUPS:
            replaced.update(group if overrides.keys() & group else ())
        _validate_values({name: options[name] for name in options if name not in replaced})
        if "format_version" in metadata:
            _remove_derived_options(options, overrides)
            if not overrides.get("rules") and options.keys() & RULE_KEYWORDS:
                saved_rules = Rules.of(**_pop_rule_settings(options))
                overrides["rules"] = _override_rules(saved_rules, _pop_rule_settings(overrides))
    except (ValueError, RecursionError, KeyError, AttributeError) as error:
        raise ValueError(f"cannot use {file}: {error}") from error
    return {name: options[name] for name in options if name not in replaced} | overrides


def _parse_file(file: Path) -> Any:
    with file.open("rb") as stream:
        content = stream.read(MAX_CONFIG_BYTES + 1)
    if len(content) > MAX_CONFIG_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_CONFIG_BYTES:,} bytes")
    text = content.decode(json.detect_encoding(content))  # a BOM, UTF-16 or UTF-32
    if file.suffix.lower() == ".json":
        return json.loads(text, parse_float=parse_number, object_pairs_hook=_build_unique_dict)
    if file.suffix.lower() == ".toml":
        return tomllib.loads(text, parse_float=parse_number)
    raise ValueError("its name must end in .toml or .json")


def _build_unique_dict(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"it sets {key} twice")
        values[key] = value
    return values


def _flatten_options(content: Any) -> dict[str, Any]:
    """Return the file's options under the names that `train` takes."""
    if not isinstance(content, dict) or not content:
        raise ValueError("it must hold a table of options")
    pairs: list[tuple[str, Any]] = []
    for key, value in content.items():
        is_table = _normalize_key(key) in _TABLES and isinstance(value, dict)
        pairs += value.items() if is_table else [(key, value)]
    options = _build_unique_dict((_normalize_key(key), value) for key, value in pairs)
    known_keys = [*_FIELDS, "variant", "out", "seeds", *_METADATA_KEYS]
    validate_keys(options, known_keys, "option", keywords=False)
    return options


def _normalize_key(key: str) -> str:
    name = key.strip().lower().removeprefix("--").replace("-", "_").replace(" ", "_")
    return "num_players" if name == "players" else name


def _validate_values(options: dict[str, Any]) -> None:
    """Reject code, and each value that is invalid whatever the other options are."""
    for name, reference in list_saved_code(options):
        raise ValueError(
            f"its {name} is the code {reference}, and opening a file never runs code; "
            f"pass `{name}` yourself"
        )
    for name, value in options.items():
        if name == "variant":
            check_choice(name, value, VARIANTS)
        elif name in _FIELDS and not (value is None and _FIELDS[name].default is None):
            _FIELDS[name].metadata["check"](name, value)


def _remove_derived_options(options: dict[str, Any], overrides: dict[str, Any]) -> None:
    """A run saves the default that `pool_share` or `opponents` takes from the other one.

    Remove it where the other is overridden, so that `Config` derives it again.
    """
    if "opponents" in overrides and not options.get("pool_share"):
        options.pop("pool_share", None)
    if "pool_share" in overrides:
        default_opponents = Config(pool_share=options.get("pool_share", 0)).opponents
        if options.get("opponents") == list(default_opponents or ()):
            del options["opponents"]


def _pop_rule_settings(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in RULE_KEYWORDS if name in options}


def _override_rules(saved: Rules, overrides: dict[str, Any]) -> Rules:
    """Apply `overrides` to a run's rules. A `variant` keeps the run's non-default settings."""
    if "variant" in overrides:
        variant = check_choice("variant", overrides["variant"], VARIANTS)
        defaults = vars(Rules(num_players=saved.num_players))
        retained = {
            name: value
            for name, value in vars(saved).items()
            if value != defaults[name] and name not in VARIANTS[variant] | overrides
        }
        # The file does not record whether settings came from a variant, which this one replaces.
        for name, settings in VARIANTS.items():
            if settings and settings.items() <= retained.items():
                raise ValueError(
                    f"`variant={variant!r}` could replace its variant {name} or add to it; "
                    f"also pass `{'` and `'.join(settings)}`, to keep or change {settings}"
                )
        overrides = retained | overrides
    rules = saved.changed(**overrides)
    if "catch_probability" in overrides and not rules.fouls:
        raise ValueError("catch_probability does nothing without `fouls=True`")
    return rules
