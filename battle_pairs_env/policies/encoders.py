"""From observations to network inputs, and from logits to actions."""

import numpy as np

from battle_pairs_env._util.arrays import DeviceArray
from battle_pairs_env._util.checks import check_choice
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.policies.kernels import legal_classes, rank_features
from battle_pairs_env.rules import Rules
from battle_pairs_env.runtime.cpu import CPU
from battle_pairs_env.runtime.device import Device
from battle_pairs_env.runtime.features import compute_features

NETWORKS = ("ranks", "mlp")


class Encoder:
    """For "mlp", the plain features and one logit an action. For "ranks", `rank_features.py`."""

    def __init__(self, network: str, rules: Rules, device: Device = CPU) -> None:
        self.network = check_choice("network", network, NETWORKS)
        self._rules, self._device = rules, device
        layout = get_observation_layout(rules.num_players, rules.fouls)
        self._scale = device.put(layout.scale)
        if self.network == "mlp":
            self.input_size, self.output_size = layout.size, rules.num_actions
        else:
            self.input_size = rank_features.count_inputs(rules.num_players, rules.fouls)
            self.output_size = rank_features.count_action_classes(rules.fouls)

    def encode(self, observations: DeviceArray) -> DeviceArray:
        """Return float32 inputs [rows, input_size] for compact observations."""
        device, row_count, num_players = self._device, len(observations), self._rules.num_players
        if self.network == "mlp":
            return compute_features(observations, self._scale, device)
        inputs = device.zeros((row_count, self.input_size), np.float32)
        device.run(rank_features.encode_row, row_count, observations, num_players, inputs)
        return inputs

    def sample_actions(
        self, logits: DeviceArray, observations: DeviceArray, masks: DeviceArray, key: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        """Return an action for each row, and its probability. `key` is an array of one int64."""
        device, row_count = self._device, len(masks)
        legal = self._list_legal_classes(observations, masks)
        scratch = device.empty(masks.shape, np.float32)
        outputs = device.empty((row_count,), np.int64), device.empty((row_count,), np.float32)
        device.run(
            legal_classes.sample_action_row, row_count, logits, *legal, key, scratch, *outputs
        )
        return outputs

    def compute_probabilities(
        self, logits: DeviceArray, observations: DeviceArray, masks: DeviceArray
    ) -> DeviceArray:
        """Return each action's probability under `sample_actions`, [rows, actions]."""
        device, legal = self._device, self._list_legal_classes(observations, masks)
        scratch = device.empty(masks.shape, np.float32)
        probabilities = device.zeros(masks.shape, np.float64)
        arguments = logits, *legal, scratch, probabilities
        device.run(legal_classes.write_probabilities_row, len(masks), *arguments)
        return probabilities

    def _list_legal_classes(
        self, observations: DeviceArray, masks: DeviceArray
    ) -> list[DeviceArray]:
        """Return `classes`, `class_counts` and `class_slots`, which `legal_classes.py` defines."""
        device, by_rank = self._device, self.network == "ranks"
        shapes = masks.shape, (len(masks),), masks.shape
        outputs = [device.zeros(shape, np.uint8) for shape in shapes]
        inputs = observations, device.view(masks, np.int64), self._rules.num_players, by_rank
        device.run(legal_classes.list_legal_classes_row, len(masks), *inputs, *outputs)
        return outputs
