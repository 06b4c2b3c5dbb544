"""Scaling compact observations to float32 features, in compiled code."""

import numpy as np

from battle_pairs_env._util.arrays import DeviceArray
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.runtime.cpu import Cpu
from battle_pairs_env.runtime.device import Device


@inline_jit
def write_features(compact: Array, scale: Array, features: Array) -> None:
    for index in range(len(scale)):
        features[index] = np.float32(compact[index]) * scale[index]


@inline_jit
def _write_features_row(row: int, compact: Array, scale: Array, features: Array) -> None:
    write_features(compact[row], scale, features[row])


def compute_features(compact: DeviceArray, scale: DeviceArray, device: Device) -> DeviceArray:
    """Return float32 features for contiguous compact rows with any leading axes."""
    if not isinstance(device, Cpu):  # one GPU thread a row would take ten times longer
        return compact * scale
    features, rows = np.empty(compact.shape, np.float32), compact.reshape(-1, len(scale))
    device.run(_write_features_row, len(rows), rows, scale, features.reshape(rows.shape))
    return features
