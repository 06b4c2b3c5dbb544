"""Selecting masked rows. This is the only difference between the CPU's shapes and a GPU's.

The CPU drops the other rows. A GPU keeps every shape fixed, because counting rows would make the
host wait for the device.
"""

import numpy as np
import torch
from torch import Tensor

from battle_pairs_env.internal import DeviceArray
from battle_pairs_env.runtime.cpu import Cpu
from battle_pairs_env.runtime.device import Device


def has_fixed_shapes(device: Device) -> bool:
    return not isinstance(device, Cpu)


def select_rows(mask: DeviceArray, device: Device) -> DeviceArray:
    """Return the indices at which `mask` is True or, with fixed shapes, all indices."""
    if has_fixed_shapes(device):
        return torch.arange(len(mask), device=mask.device)
    return np.asarray(mask).nonzero()[0]


def shuffle_rows(mask: Tensor, device: Device, generator: torch.Generator) -> Tensor:
    """Return the indices at which `mask` is True, in random order.

    With fixed shapes, they repeat evenly up to `len(mask)`, so that a loss needs no mask.
    """
    rows = torch.as_tensor(select_rows(mask, device))
    if not has_fixed_shapes(device):
        return rows.index_select(0, torch.randperm(len(rows), generator=generator))
    sort_keys = torch.rand(len(mask), generator=generator, device=mask.device).where(mask, 2)
    return sort_keys.argsort(stable=True).index_select(0, rows * mask.sum() // len(mask))
