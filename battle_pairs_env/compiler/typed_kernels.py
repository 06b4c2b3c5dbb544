"""Calling kernels with less overhead, for work that takes under a microsecond."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numba


class TypedKernels:
    """A module's kernels, without Numba's dispatch on argument types at every call.

    That dispatch costs more than a tick. The first call fixes the types, and they are not checked
    again, so keep one instance for each record dtype.
    """

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Callable[..., Any]:
        dispatcher = getattr(self._module, name)

        def compile_and_call(*arguments: Any) -> Any:
            setattr(self, name, dispatcher.compile(tuple(map(numba.typeof, arguments))))
            return getattr(self, name)(*arguments)

        return compile_and_call
