"""The JSON file format of replays: version fields, and a digest that ignores formatting."""

import hashlib
import json
from pathlib import Path
from typing import Any

from battle_pairs_env._util.checks import check_int
from battle_pairs_env._util.json_text import parse_json
from battle_pairs_env._util.paths import PathLike
from battle_pairs_env.rules import RULES_VERSION

FORMAT = "battle-pairs-replay"
FORMAT_VERSION = 1
#: A real file has a few kB, or some tens of kB once an editor has indented it.
MAX_BYTES = 1_000_000


def encode_replay(content: dict[str, Any]) -> bytes:
    """Serialise `content` with its versions and digest, one field per line."""
    versions = {"format_version": FORMAT_VERSION, "rules_version": RULES_VERSION}
    fields = parse_json(json.dumps({"format": FORMAT, **versions, **content}).encode())
    fields["digest"] = _compute_digest(fields)
    lines = (f'  "{name}": {json.dumps(value)}' for name, value in fields.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_replay(path: PathLike) -> dict[str, Any]:
    """Parse a replay file, and validate its size, format, versions and digest."""
    with Path(path).expanduser().open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"the file exceeds the limit of {MAX_BYTES:,} bytes")
    try:
        fields = parse_json(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the file is truncated, corrupt or not JSON ({error})") from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(f'the file is not a replay: expected "format": "{FORMAT}"')
    for name, latest in (("format_version", FORMAT_VERSION), ("rules_version", RULES_VERSION)):
        if check_int(name, fields.get(name), 1) > latest:
            raise ValueError(
                f"its {name} is {fields[name]}, but this release reads up to {latest}; "
                "upgrade battle-pairs-env"
            )
    if fields.pop("digest", None) != _compute_digest(fields):
        raise ValueError("the file was edited after saving: its content does not match its digest")
    return fields


def _compute_digest(fields: dict[str, Any]) -> str:
    canonical = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]
