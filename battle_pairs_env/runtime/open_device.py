"""Opening a device by its name."""

from typing import cast

from battle_pairs_env._util.checks import check_int
from battle_pairs_env.runtime.cpu import Cpu
from battle_pairs_env.runtime.device import Device

MAX_THREADS = 256


def open_device(device: object = "cpu", threads: int = 1) -> Device:
    """Return the device named "cpu", "cuda" or "cuda:N"."""
    name = str(device).strip().lower()
    threads = check_int("threads", threads, 1, MAX_THREADS)
    if name == "cpu":
        return Cpu(threads)
    kind, _, index = name.partition(":")
    if kind != "cuda" or not (index or "0").isdecimal():
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r:.80}")
    if threads > 1:
        raise ValueError(f"threads={threads} is for the CPU, not for device {name!r}")
    try:
        from battle_pairs_env.runtime.cuda import Cuda
    except ImportError as error:
        message = f"device {name!r} needs the [cuda] extra and an NVIDIA GPU: {error}"
        raise ValueError(message) from error
    return cast(Device, Cuda(int(index) if index else None))
