"""Compiling a row function into a GPU kernel with one thread for each row."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda
from numba.cuda.extending import register_model
from numba.extending import models

from battle_pairs_env.compiler.lanes.seats import SeatPointer
from battle_pairs_env.compiler.lanes.vector import Lanes, LanesModel

# numba-cuda has its own registry of data models.
register_model(Lanes)(LanesModel)
register_model(SeatPointer)(models.OpaqueModel)


def compile_ptx(
    row_function: Callable[..., None], signature: Sequence[Any], capability: tuple[int, int]
) -> str:
    """Return the assembly of a kernel that takes the number of rows, and then `signature`."""

    def run_row(rows: int, arguments: tuple[Any, ...]) -> None:
        row = cuda.grid(1)
        if row < rows:
            row_function(np.int64(np.uint32(row)), *arguments)

    types = cuda.types.int64, cuda.types.BaseTuple.from_types(signature)
    return cuda.compile_ptx(run_row, types, cc=capability)[0]


def link(ptx: str, capability: tuple[int, int]) -> tuple[str, bytes]:
    """Return the kernel's name and its machine code. An older driver could not read the PTX."""
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    linked = Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin")
    return re.findall(r"\.entry (\w+)", ptx)[0], bytes(linked.code)
