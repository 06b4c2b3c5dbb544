"""Safetensors files that carry their kind, format version, rules and a checksum."""

import hashlib
import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from battle_pairs_env._util.atomic_write import write_atomically
from battle_pairs_env.rules import RULES_VERSION, Rules

MAX_BYTES = 1 << 30
_METADATA_KEY = "battle_pairs"  # one key, since safetensors writes several in a random order

Tensors = dict[str, NDArray[Any]]


def _compute_checksum(header: dict[str, Any], tensors: Tensors) -> str:
    """The SHA-256 of the rest of the header, and of each tensor's name, dtype, shape and bytes."""
    header_fields = {key: value for key, value in header.items() if key != "sha256"}
    layout = {name: (array.dtype.name, array.shape) for name, array in tensors.items()}
    digest = hashlib.sha256(json.dumps([header_fields, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].data)
    return digest.hexdigest()


def _verify_checksum(header: dict[str, Any], tensors: Tensors) -> bool:
    if header["format_version"] > 1:
        return bool(header["sha256"] == _compute_checksum(header, tensors))
    checksum = 0  # format 1 covers the tensors' bytes alone
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].tobytes(), checksum)
    return bool(header["crc32"] == checksum)


def write_tensors(
    path: Path, kind: str, version: int, rules: Rules, tensors: Tensors, **metadata: Any
) -> None:
    """Write the file atomically. `metadata` is any further JSON for the header."""
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    header = {"kind": kind, "format_version": version, "rules_version": RULES_VERSION}
    header |= {"rules": asdict(rules)} | metadata
    header["sha256"] = _compute_checksum(header, arrays)
    content = safetensors.numpy.save(arrays, {_METADATA_KEY: json.dumps(header)})
    if len(content) > MAX_BYTES:
        raise ValueError(f"cannot write {path}: it would be over the {MAX_BYTES >> 20} MiB limit")
    write_atomically(path, content)


def read_tensors(path: Path, kind: str, version: int) -> tuple[Rules, Tensors, dict[str, Any]]:
    """Return the rules, the tensors and the header of a file in any format up to `version`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_METADATA_KEY])
            if header["kind"] != kind:
                raise ValueError(f"it holds {header['kind']}")
            # A policy for another rules version would be invalid, so it needs a migration.
            version_ranges = {"format_version": (1, version), "rules_version": (RULES_VERSION,) * 2}
            for name, (oldest, newest) in version_ranges.items():
                if header[name] not in range(oldest, newest + 1):
                    raise ValueError(
                        f"its {name} is {header[name]}, and this release reads {newest}"
                    )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if not _verify_checksum(header, tensors):
            raise ValueError("it is damaged or was edited: it does not match its checksum")
        return Rules(**header["rules"]), tensors, header
    except KeyError as error:
        raise ValueError(f"cannot read {path} as {kind}: its metadata lacks {error}") from error
    except (OSError, RecursionError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise ValueError(f"cannot read {path} as {kind}: {error}") from error


def read_header(path: Path) -> dict[str, Any] | None:
    """Return the unchecked header of a file that `write_tensors` wrote, or None for any other."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return dict(json.loads((file.metadata() or {})[_METADATA_KEY]))
    except KeyError, OSError, RecursionError, TypeError, ValueError, safetensors.SafetensorError:
        return None
