"""Validating user-supplied observations and action masks, and converting them to bytes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Masks, Observations
from battle_pairs_env.compiler.decorators import kernel
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.observations.layout import Layout


def strip_action_mask(observation: Any) -> Any:
    """Return the "observation" entry of a mapping, or any other argument unchanged."""
    if not isinstance(observation, Mapping):
        return observation
    if "observation" not in observation:
        keys = list(observation)
        raise ValueError(f"expected one seat's observation, but got the keys {keys!r:.80}")
    return observation["observation"]


def to_compact_observations(observation: Any, layout: Layout) -> Observations:
    """Validate rows of float features or compact integers, and return the integers as uint8."""
    rows = np.asarray(observation, order="C")
    dtype = rows.dtype
    if rows.shape[-1:] != (layout.size,) or dtype.kind not in "fiu":
        raise ValueError(
            f"an observation under these rules holds {layout.size} numbers, "
            f"but got shape {rows.shape} and dtype {dtype}"
        )
    if dtype == np.uint8:
        return rows
    values = rows if dtype == np.float32 else rows.astype(np.float64)
    unit = layout.unit if dtype.kind == "f" else np.ones_like(layout.unit)
    compact = np.empty(rows.shape, np.uint8)
    if not _convert_to_bytes(values.ravel(), unit, layout.max_values, compact.ravel()):
        raise ValueError(
            "the observation holds values that no game gives; "
            "was it normalised, or cast to floats without BatchEnv.features?"
        )
    return compact


def to_action_masks(mask: Any, shape: tuple[int, ...]) -> Masks:
    """Validate that `mask` has `shape`, and return it as int8 rows of 0 and 1."""
    mask = np.asarray(mask, order="C")
    if mask.shape != shape or mask.dtype.kind not in "biuf":
        raise ValueError(f"mask must be numbers of shape {shape}, not {mask.dtype} {mask.shape}")
    rows = mask.astype(np.bool_).view(np.int8).reshape(-1, shape[-1])
    if not _are_masks_nonempty(rows):
        raise ValueError("every mask must allow at least one action")
    return rows


@kernel
def _convert_to_bytes(values: Array, unit: Array, max_values: Array, compact: Array) -> bool:
    """Write `values * unit` to `compact`. Return whether all are integers in [0, `max_values`]."""
    is_valid = True
    for start in range(0, len(values), len(unit)):
        row, compact_row = values[start:], compact[start:]
        for index in range(len(unit)):
            value = row[index] * unit[index]
            in_range = (value >= 0) & (value <= max_values[index])
            integer = np.int32(value if in_range else np.float32(0))
            compact_row[index] = integer
            is_valid &= np.float32(integer) == value
    return is_valid


@kernel
def _are_masks_nonempty(masks: Array) -> bool:
    for mask in masks:
        legal_bits = 0
        for word in mask.view(np.int64):
            legal_bits |= word
        if not legal_bits:
            return False
    return True
