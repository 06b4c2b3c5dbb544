"""The record of what produced a result, and the check that a resumed experiment matches it."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from battle_pairs_env._util.checks import check_bool
from battle_pairs_env.jobs.fingerprint import Fingerprint, Parts, compute_digest

#: JSON with the keys `package_version`, `code` and `allowed_changes`.
Provenance = dict[str, Any]
RESUME_ADVICE = "To continue, pass that path as `out`, with `resume=True`."
_MAX_LISTED_CHANGES = 8
#: The initial fingerprint of code that has changed its own state, by the digest of its later one.
_initial_fingerprints: dict[str, Parts] = {}


def record_provenance(code: Mapping[str, Any]) -> Provenance:
    """Return the record for `code`: by option, an object, or FILE.py:NAME or MODULE:NAME to load.

    Call this before the code runs, because its mutable state is part of the fingerprint.
    """
    return {
        "package_version": importlib.import_module("battle_pairs_env").__version__,
        "code": {name: _compute_fingerprint(name, value) for name, value in code.items()},
        "allowed_changes": [],
    }


def _compute_fingerprint(name: str, code: Any) -> Parts:
    # A network instance is a template, whose initial weights are usually random.
    parts = Fingerprint(code, ignore_weights=name == "network").parts
    return _initial_fingerprints.get(compute_digest(parts), parts)


@contextmanager
def ignore_state_changes(code: Mapping[str, Any]) -> Iterator[None]:
    """Run `code` in this block, so that what it changes itself, such as a log, is not an edit."""
    initial = record_provenance({k: v for k, v in code.items() if not isinstance(v, str)})["code"]
    try:
        yield
    finally:
        for name, parts in initial.items():
            _initial_fingerprints[compute_digest(_compute_fingerprint(name, code[name]))] = parts


def list_changes(saved: Provenance, current: Provenance) -> list[str]:
    """Describe each difference between two records."""
    old_version, new_version = saved["package_version"], current["package_version"]
    changes = [f"package version: {old_version}, now {new_version}"] * (old_version != new_version)
    for name, old, new in list_differences(saved["code"], current["code"]):
        differences = list_differences(old or {}, new or {})
        # Once the object itself or the bytecode format differs, its other parts do too.
        causes = [entry for entry in differences if entry[0] in ("", "Python version")]
        for label, before, after in causes[:1] or differences:
            subject = f"{name} {label}" if label[:1].isalpha() else name + label
            if f"{before}{after}".count("#") == 2:
                changes.append(f"{subject} changed")
            else:
                changes.append(f"{subject}: {before or 'absent'}, now {after or 'absent'}")
    return changes


def list_differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    entries = ((key, old.get(key), new.get(key)) for key in {**old, **new})
    return [(key, before, after) for key, before, after in entries if before != after]


def check_resume_flags(out: object, resume: bool, allow_changes: bool) -> None:
    """Refuse a flag that lacks the one that it depends on."""
    if resume and out is None:
        raise ValueError("`resume=True` needs `out`, the output to continue")
    if check_bool("allow_changes", allow_changes) and not resume:
        raise ValueError("`allow_changes=True` does nothing without `resume=True`")


def resume_provenance(
    saved: Provenance | None,
    current: Provenance,
    subject: object,
    allow_changes: bool = False,
    option_changes: Sequence[str] = (),
) -> Provenance:
    """Return the record with which to continue `subject`, a file or directory.

    Raise a ValueError that names the changes, unless `allow_changes` is set; they are then added
    to the record's `allowed_changes`. `saved` is None for a file of release 0.1, which has none.
    """
    saved = saved or current
    changes = [*option_changes, *list_changes(saved, current)]
    if changes and not allow_changes:
        hidden_count = len(changes) - _MAX_LISTED_CHANGES
        listed = changes[:_MAX_LISTED_CHANGES] + [f"{hidden_count} more"] * (hidden_count > 0)
        raise ValueError(
            f"cannot resume {subject} with other settings or code ({'; '.join(listed)}). Undo the "
            "change, start a new experiment, or pass `allow_changes=True` to mix results "
            "from both versions"
        )
    return current | {"allowed_changes": saved["allowed_changes"] + changes}


def validate_provenance(record: Any) -> None:
    """Raise a ValueError unless `record`, which was read from a file, has the expected types."""
    match record:
        case {"package_version": str(), "code": dict(code), "allowed_changes": list(changes)}:
            if {*map(type, code.values())} <= {dict} and {*map(type, changes)} <= {str}:
                return
    raise ValueError(f"provenance is malformed: {record!r:.80}")
