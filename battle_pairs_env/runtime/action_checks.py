"""Validation of a batch's actions before any game is stepped."""

from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import DeviceArray
from battle_pairs_env._util.checks import check_int
from battle_pairs_env.actions import make_masked_action_error
from battle_pairs_env.rules import Settings
from battle_pairs_env.runtime.batch_kernels import flag_masked_row
from battle_pairs_env.runtime.device import Device


class ActionChecker:
    """Converts actions to int64 [games, seats] on the device, or raises a ValueError."""

    def __init__(self, settings: Settings, num_games: int, device: Device) -> None:
        self._device, self._shape = device, (num_games, settings.rules.num_players)
        self._num_actions = settings.rules.num_actions
        self._raises_on_masked = settings.illegal_action == "raise"

    def check(self, raw_actions: Any, games: DeviceArray) -> DeviceArray:
        """Return the validated actions.

        The kernel checks the range of GPU tensors, because reading them here would synchronize.
        """
        device, shape, on_gpu = self._device, self._shape, getattr(raw_actions, "is_cuda", False)
        try:
            raw_actions = device.put(raw_actions)
        except (TypeError, ValueError) as error:
            raise ValueError(f"actions must be integers with shape {shape}: {error}") from error
        if raw_actions.shape != shape:
            actual = tuple(raw_actions.shape)
            raise ValueError(f"actions must have shape {shape} (games, seats), not {actual}")
        actions, num_actions = device.to_int64(raw_actions), self._num_actions
        if actions is None:
            raise ValueError(f"actions must have an integer dtype, not {raw_actions.dtype}")
        if (self._raises_on_masked or not on_gpu) and not device.all_below(actions, num_actions):
            game, seat = self._find_first_index((actions < 0) | (actions >= num_actions))
            name = f"the action of seat {seat} in game {game}"
            check_int(name, raw_actions[game, seat], 0, num_actions - 1)
        if self._raises_on_masked:
            masked = device.empty(self._shape, np.bool_)
            device.run(flag_masked_row, len(actions), games, actions, masked)
            if masked.any():
                game, seat = self._find_first_index(masked)
                action = int(actions[game, seat])
                raise make_masked_action_error(f"seat {seat} in game {game}", action)
        return actions

    def _find_first_index(self, flags: DeviceArray) -> list[int]:
        return np.argwhere(self._device.get(flags))[0].tolist()
