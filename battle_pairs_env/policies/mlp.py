"""Linear layers with ReLU between them, on the CPU, in compiled code."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env.compiler.float_blocks import BLOCK_SIZE
from battle_pairs_env.policies.kernels.sparse_layers import apply_linear
from battle_pairs_env.runtime.cpu import CPU

type Floats = NDArray[np.float32]
#: A weight [outputs, inputs] and a bias [outputs], as in torch's `Linear`.
type Layer = tuple[Floats, Floats]


class Mlp:
    """A copy of the layers, with each one's outputs padded with zeros to whole blocks.

    A row's result does not depend on the other rows, or on how many there are.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        #: Each weight is [inputs, outputs].
        self._layers: list[Layer] = []
        input_size = layers[0][0].shape[1]
        for weight, bias in layers:
            output_size = math.ceil(len(bias) / BLOCK_SIZE) * BLOCK_SIZE
            padded = CPU.aligned_zeros((input_size + 1, output_size), np.float32)
            padded[: weight.shape[1], : len(bias)], padded[-1, : len(bias)] = weight.T, bias
            self._layers.append((padded[:-1], padded[-1]))
            input_size = output_size

    def forward(self, inputs: Floats) -> Floats:
        """Return the last layer's padded outputs. `inputs` must be C-contiguous."""
        for number, (weight, bias) in enumerate(self._layers, 1):
            outputs = np.empty((len(inputs), len(bias)), np.float32)
            apply_linear(inputs, weight, bias, number < len(self._layers), outputs)
            inputs = outputs
        return inputs
