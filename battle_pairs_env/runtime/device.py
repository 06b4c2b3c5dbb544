"""What a batch needs of the CPU or GPU that it runs on."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from numpy.typing import DTypeLike, NDArray

from battle_pairs_env._util.arrays import DeviceArray

#: A compiled function that handles one row, such as one game: `function(row, *arrays)`.
RowFunction = Callable[..., None]


class InvalidActionFlag:
    """A kernel's report of a row with an out-of-range action. A CPU's input is checked first."""

    #: One integer for the kernel to set to 1 + the row, or None.
    array: DeviceArray | None = None

    def is_set(self) -> bool:
        """Whether a report has arrived. This does not wait for the device."""
        return False

    def take(self) -> int | None:
        """Wait for the device, and then return and clear the row, if there is one."""
        return None


class Device(Protocol):
    """Makes arrays, and runs a row function over every row."""

    #: The torch device string, such as "cuda:0".
    name: str

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray: ...

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray: ...

    def aligned_zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Start on a cache line, because a vector load that spans two takes twice as long."""

    def put(self, array: Any) -> DeviceArray:
        """Return the values as a contiguous array on this device."""

    def get(self, array: DeviceArray) -> NDArray[Any]:
        """Return the values as a NumPy array."""

    def concatenate(self, arrays: Sequence[DeviceArray]) -> DeviceArray: ...

    def where(self, condition: DeviceArray, if_true: Any, if_false: Any) -> DeviceArray: ...

    def take(self, array: DeviceArray, rows: DeviceArray) -> DeviceArray:
        """Return `array[rows]`, faster than indexing."""

    def view(self, array: DeviceArray, dtype: DTypeLike) -> DeviceArray:
        """Return the same memory with another dtype, for a row function's use."""

    def to_int64(self, array: DeviceArray) -> DeviceArray | None:
        """Return an integer array as int64, and None for any other."""

    def all_below(self, integers: DeviceArray, limit: int) -> bool:
        """Whether every value is from 0 to `limit - 1`."""

    def make_action_flag(self) -> InvalidActionFlag: ...

    def run(self, row_function: RowFunction, rows: int, *arguments: Any) -> None:
        """Call `row_function(row, *arguments)` for every row."""
