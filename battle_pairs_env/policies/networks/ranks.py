"""The symmetry of the ranks, as torch modules over the ordinary features.

Ranks of one value are interchangeable. These modules give the same answer however such ranks are
renamed, so that what a network learns about one rank holds for all. They run compiled kernels, on
the GPU if the [cuda] extra is installed, and pass no gradient to the features.
"""

from functools import cache
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn

from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.observations.validation import to_compact_observations
from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.policies.kernels.action_classes import classify_actions_row
from battle_pairs_env.policies.kernels.rank_features import encode_row
from battle_pairs_env.rules import Rules
from battle_pairs_env.runtime.cpu import CPU
from battle_pairs_env.runtime.device import Device, RowFunction
from battle_pairs_env.runtime.open_device import open_device


@cache
def get_kernel_device(tensor_device: torch.device) -> Device:
    """Return the device that runs kernels for tensors on `tensor_device`."""
    has_kernels = tensor_device.type == "cuda" and find_spec("numba_cuda")
    return open_device(tensor_device) if has_kernels else CPU


class _RankModule(nn.Module):
    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.rules, self._layout = rules, get_observation_layout(rules.num_players, rules.fouls)
        #: `layout.unit` on each GPU whose first input has been validated.
        self._units: dict[torch.device, Tensor] = {}

    def to_compact(self, features: Tensor) -> Tensor:
        """Return the features as uint8. On a GPU only the first are validated, since that waits."""
        if features.dtype == torch.uint8 and features.shape[-1] == self._layout.size:
            return features
        if (unit := self._units.get(features.device)) is not None:
            return (features * unit).to(torch.uint8)
        compact = to_compact_observations(features.numpy(force=True), self._layout)
        if get_kernel_device(features.device) is not CPU:
            self._units[features.device] = torch.tensor(self._layout.unit, device=features.device)
        return torch.from_numpy(compact).to(features.device)

    def _run_kernel(
        self, row_function: RowFunction, features: Tensor, width: int, *dtypes: type
    ) -> list[Tensor]:
        """Call `row_function(row, observations, num_players, *outputs)`, and return the outputs."""
        device, shape = get_kernel_device(features.device), features.shape[:-1]
        observations = device.put(self.to_compact(features).to(device.name)).reshape(
            -1, self._layout.size
        )
        outputs = [device.zeros((len(observations), width), dtype) for dtype in dtypes]
        device.run(row_function, len(observations), observations, self.rules.num_players, *outputs)
        return [
            torch.as_tensor(output.reshape(*shape, width), device=features.device)
            for output in outputs
        ]


class RankFeatures(_RankModule):
    """From features [..., num_features] to [..., size], which count the ranks in each situation."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        #: The length of the output.
        self.size = Encoder("ranks", rules).input_size

    def forward(self, features: Tensor) -> Tensor:
        """Return the symmetric features. The input must not have been normalised."""
        return self._run_kernel(encode_row, features, self.size, np.float32)[0]


class RankHead(_RankModule):
    """From a hidden layer to one logit an action. Equivalent lay-downs share an output."""

    def __init__(self, rules: Rules, width: int) -> None:
        super().__init__(rules)
        self.linear = nn.Linear(width, Encoder("ranks", rules).output_size)

    def forward(self, hidden: Tensor, features: Tensor) -> Tensor:
        """Return logits [..., actions], from `hidden` [..., width] and the same rows' features."""
        classes, offsets = self._run_kernel(
            classify_actions_row, features, self.rules.num_actions, np.int64, np.float32
        )
        class_logits = self.linear(hidden)
        if (
            hidden.is_cuda
        ):  # a GPU adds a class's gradients in any order, and float64 adds them exactly
            return class_logits.double().gather(-1, classes).float() + offsets
        return class_logits.gather(-1, classes) + offsets
