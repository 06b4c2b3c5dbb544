"""Annotations for compiled code. Numba ignores them, and infers the types from each call."""

from typing import Any

from numpy.typing import NDArray

#: A NumPy array on the CPU, or Numba's device array on a GPU.
type Array = NDArray[Any]
#: An integer for one seat, or lanes that hold one for every seat. Both have an int's operators.
type PerSeat = int
