"""A disk cache for compiled kernels that many processes and machines can share.

Numba's own cache keeps one unlocked index for all of a function's signatures and CPUs, so two
concurrent writers can swap each other's entries. Here each entry is one file, named by a hash of
the code's dependencies, and its checksum is verified on load.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from battle_pairs_env._util.atomic_write import write_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """One function's cache. A missing, damaged or unwritable entry only causes a recompile."""

    def __init__(self, function: Callable[..., Any], source_hash: str) -> None:
        super().__init__(function)
        self._source_hash = source_hash

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled function for this signature and CPU, or None."""
        # Skip Numba's `context.refresh()`, which loads the compiler for its memory manager. It
        # dominates start-up time, and kernels that do not allocate do not need it.
        payload = read_entry(self._get_cpu_path(signature, context.codegen()))
        return payload and self._impl.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store a compiled function. Write errors are ignored."""
        if self._impl.check_cachable(compiled):
            write_entry(self._get_cpu_path(signature, compiled.codegen), dumps(compiled._reduce()))

    def get_entry_path(self, *key: Any) -> Path:
        """Return the entry's path, from the source hash, Numba's version and options, and `key`."""
        versions = numba.__version__, llvmlite.__version__
        options = numba.config.OPT, numba.config.BOUNDSCHECK
        digest = hashlib.sha256(repr((self._source_hash, key, versions, options)).encode())
        # `filename_base` names the function and the Python version.
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest.hexdigest()[:32]}.nbc")

    def _get_cpu_path(self, signature: Any, codegen: Any) -> Path:
        return self.get_entry_path(signature, codegen.magic_tuple())  # the CPU and its features


def read_entry(path: Path) -> bytes | None:
    """Return what `write_entry` wrote, or None if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _compute_checksum(path, payload) else None


def write_entry(path: Path, payload: bytes) -> None:
    """Write `payload` with a checksum, atomically. An `OSError` is ignored."""
    with suppress(OSError):
        write_atomically(path, _compute_checksum(path, payload) + payload)


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """Hash the file name with the payload, so an entry copied over another is rejected too."""
    return hashlib.sha256(path.name.encode() + payload).digest()
