"""A linear layer that skips the inputs that are 0.

Two thirds of the rank features are 0, and so are half of the values after a ReLU. All arrays are
float32. Inputs have at least `BLOCK_SIZE` columns, and outputs a multiple of it.
"""

import numpy as np

from battle_pairs_env.compiler.decorators import inline_jit, kernel
from battle_pairs_env.compiler.float_blocks import (
    BLOCK_SIZE,
    clamp_to_positive,
    find_nonzero_bits,
    load_block,
    multiply_add,
    store_block,
)
from battle_pairs_env.compiler.lanes import find_lowest_bit
from battle_pairs_env.compiler.types import Array


@inline_jit
def _find_nonzero_inputs(matrix: Array, row: int, first: int) -> np.uint64:
    """Bit k is set if `matrix[row, first + k]` exists and is not 0."""
    start = min(first, matrix.shape[1] - BLOCK_SIZE)  # the last block overlaps the one before
    bits = find_nonzero_bits(load_block(matrix, row * matrix.shape[1] + start))
    return bits >> np.uint64(first - start)


@kernel
def apply_linear(inputs: Array, weight: Array, bias: Array, applies_relu: bool, out: Array) -> None:
    """Write `inputs @ weight + bias`, through a ReLU if `applies_relu`."""
    width = out.shape[1]
    for column in range(0, width, BLOCK_SIZE):
        for row in range(len(out)):
            total = load_block(bias, column)
            for first in range(0, inputs.shape[1], BLOCK_SIZE):
                bits = _find_nonzero_inputs(inputs, row, first)
                while bits:
                    k = np.uint32(first + find_lowest_bit(bits))
                    bits &= bits - np.uint64(1)
                    total = multiply_add(
                        inputs[row, k], load_block(weight, k * width + column), total
                    )
            store_block(
                out, row * width + column, clamp_to_positive(total) if applies_relu else total
            )
