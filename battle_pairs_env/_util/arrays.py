"""Type aliases for arrays. Shapes are written as [rows, actions]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: [..., observation_size]: the integers that a seat observes.
type Observations = NDArray[np.uint8]
#: [..., observation_size]: the same values, scaled for a network.
type Features = NDArray[np.float32]
#: [..., actions]: 1 where an action is legal.
type Masks = NDArray[np.int8]
#: [..., actions]: each row sums to 1.
type Probabilities = NDArray[np.float64]
#: One action id for each row or seat.
type Actions = NDArray[np.int64]
type Floats = NDArray[np.float64]
type Flags = NDArray[np.bool_]
#: Indices into another array.
type Indices = NDArray[np.intp]
#: A structured array that compiled code reads, such as one with a record for each game.
type Records = NDArray[np.void]
#: An array on a batch's device. On a GPU it is a torch tensor, so use only what both types offer.
type DeviceArray = Any
