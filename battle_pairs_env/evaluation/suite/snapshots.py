"""Copies of a reported policy, which later training cannot change."""

import pickle
import sys
from contextlib import ExitStack
from functools import lru_cache
from types import ModuleType
from unittest.mock import patch

import cloudpickle

from battle_pairs_env._util.local_modules import get_local_spec
from battle_pairs_env.agents.pool import AgentPool


def save_snapshot(pool: AgentPool) -> bytes:
    """Pickle by value: `deepcopy` would share a function's closure and its module's globals."""
    registered_names = cloudpickle.list_registry_pickle_by_value()
    modules = _get_local_modules(len(sys.modules), id(next(reversed(sys.modules.values()))))
    with ExitStack() as stack:
        for name, module in modules.items():
            if name not in registered_names and sys.modules.get(name) is module:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(pool))


def load_snapshot(snapshot: bytes) -> AgentPool:
    """Return the pool, with its own copies of the user's classes."""
    # Otherwise cloudpickle finds each original class, and overwrites its attributes.
    with patch.dict(cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID, clear=True):
        pool: AgentPool = pickle.loads(snapshot)
    return pool


@lru_cache(maxsize=1)
def _get_local_modules(module_count: int, newest_module_id: int) -> dict[str, ModuleType]:
    """The search takes milliseconds, so the arguments repeat it only after an import."""
    return {m.__name__: m for m in list(sys.modules.values()) if get_local_spec(m)}
