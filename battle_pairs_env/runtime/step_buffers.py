"""The arrays that a batch's step fills, and three ways to provide them."""

from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env._util.arrays import DeviceArray, Masks, Observations
from battle_pairs_env.core.observing import RESULT_SIZE
from battle_pairs_env.rules import Rules
from battle_pairs_env.runtime.batch_kernels import CLEAR_ALL, CLEAR_DONE, CLEAR_NONE
from battle_pairs_env.runtime.cpu import CPU, Cpu
from battle_pairs_env.runtime.device import Device
from battle_pairs_env.runtime.results import Result


class Step(NamedTuple):
    """What a batch returns. With `device="cuda"`, the arrays are torch tensors.

    Attributes:
        observation: [games, seats, observation_size], compact. `BatchEnv.features` gives float32.
        action_mask: [games, seats, actions], 1 where an action is legal.
        reward: [games, seats].
        done: [games], whether the game ended. With autoreset, `observation` shows the next deal.
        cost: [games, seats], 1 where the seat committed a foul on this tick, caught or not.
        final_observation: the last observation of a game, meaningful only where `done`.
        result: scores, winners and endings, meaningful only where `done`.
    """

    observation: Observations
    action_mask: Masks
    reward: NDArray[np.float32]
    done: NDArray[np.bool_]
    cost: NDArray[np.float32]
    final_observation: Observations
    result: Result


#: A `Step`, and the same memory as `step_row` takes it.
Outputs = tuple[Step, Sequence[DeviceArray]]
_DONE = Step._fields.index("done")


class Field(NamedTuple):
    shape: tuple[int, ...]
    dtype: type
    #: Whether kernels write it as int64 words.
    as_words: bool = False


def get_step_fields(rules: Rules, *games: int) -> list[Field]:
    seats = (*games, rules.num_players)
    observation = Field((*seats, rules.num_features), np.uint8, as_words=True)
    return [
        observation,
        Field((*seats, rules.num_actions), np.int8, as_words=True),
        Field(seats, np.float32),
        Field(games, np.bool_),
        Field(seats, np.float32),
        observation,
        Field((*seats, RESULT_SIZE), np.int16),
    ]


def _make_kernel_views(device: Device, arrays: list[Any], fields: list[Field]) -> list[Any]:
    pairs = zip(arrays, fields, strict=True)
    return [device.view(array, np.int64) if field.as_words else array for array, field in pairs]


def _allocate_outputs(device: Device, fields: list[Field], allocate: Callable[..., Any]) -> Outputs:
    arrays = [allocate(field.shape, field.dtype) for field in fields]
    step = Step._make((*arrays[:-1], Result(arrays[-1])))
    return step, _make_kernel_views(device, arrays, fields)


class FreshBuffers:
    """New arrays on every call. The kernel fills them whole, which saves a GPU three launches."""

    #: Which rows of `get_step_outputs` may hold old values, as `step_row` takes it.
    clear = CLEAR_ALL

    def __init__(self, device: Device, fields: list[Field]) -> None:
        self._device, self._fields = device, fields

    def get_reset_outputs(self) -> Outputs:
        """Return arrays whose rewards, dones and costs are zero."""
        return _allocate_outputs(self._device, self._fields, self._device.zeros)

    def get_step_outputs(self) -> Outputs:
        return _allocate_outputs(self._device, self._fields, self._device.empty)


class ReusedBuffers(FreshBuffers):
    """The same arrays on every call, for `copy=False`."""

    clear = CLEAR_NONE

    def __init__(self, device: Device, fields: list[Field]) -> None:
        self._outputs = _allocate_outputs(device, fields, device.aligned_zeros)

    def get_reset_outputs(self) -> Outputs:
        step = self._outputs[0]
        for array in (step.reward, step.done, step.cost):
            array[...] = 0
        return self._outputs

    def get_step_outputs(self) -> Outputs:
        return self._outputs


class _BufferSet:
    """One step's arrays. The caller gets only views of them, and each view refers to its array."""

    def __init__(self, fields: list[Field]) -> None:
        self._fields = fields
        self.arrays: list[Any] = [np.zeros(field.shape, field.dtype) for field in fields]
        self.views = _make_kernel_views(CPU, self.arrays, fields)
        self.baseline_refcounts = [*map(getrefcount, self.arrays)]

    def replace_referenced_arrays(self) -> None:
        for index, refcount in enumerate([*map(getrefcount, self.arrays)]):
            if refcount != self.baseline_refcounts[index]:
                field, old = self._fields[index], self.arrays[index]
                # The old dones say which rows of the other arrays need clearing.
                self.arrays[index] = old.copy() if index == _DONE else np.zeros(*field[:2])
        self.views = _make_kernel_views(CPU, self.arrays, self._fields)


class RecycledBuffers(FreshBuffers):
    """New NumPy arrays, on the memory of the step before last if nothing refers to that any more.

    Allocation costs as much as the step: call overhead for one game, page faults for many.
    """

    clear = CLEAR_DONE

    def __init__(self, device: Device, fields: list[Field]) -> None:
        super().__init__(device, fields)
        self._older, self._newer = _BufferSet(fields), _BufferSet(fields)

    def get_step_outputs(self) -> Outputs:
        buffer_set = self._older
        self._older, self._newer = self._newer, buffer_set
        if [*map(getrefcount, buffer_set.arrays)] != buffer_set.baseline_refcounts:
            buffer_set.replace_referenced_arrays()
        observation, mask, reward, done, cost, final, result = buffer_set.arrays
        views = observation.view(), mask.view(), reward.view(), done.view(), cost.view()
        return tuple.__new__(Step, (*views, final.view(), Result(result.view()))), buffer_set.views


def make_step_buffers(device: Device, rules: Rules, num_games: int, copy: bool) -> FreshBuffers:
    copying_class = RecycledBuffers if isinstance(device, Cpu) else FreshBuffers
    return (copying_class if copy else ReusedBuffers)(device, get_step_fields(rules, num_games))
