"""Limiting the threads of numerical libraries, which run many times slower if a core is busy."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

# The limits of BLAS and torch are process-wide. Only the thread with this lock changes
# them, or a second thread would save the first one's limit as the original and restore that.
_LIMITS_LOCK = threading.RLock()


@lru_cache(maxsize=2)
def _get_thread_controller(user_api: str, module_count: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is repeated only after a new import."""
    return ThreadpoolController().select(user_api=user_api)


@contextmanager
def limit_threads(count: int = 1) -> Iterator[None]:
    """Limit BLAS, OpenMP and torch to `count` threads."""
    module_count = len(sys.modules)
    with ExitStack() as stack:
        if _LIMITS_LOCK.acquire(blocking=False):
            stack.callback(_LIMITS_LOCK.release)
            stack.enter_context(_get_thread_controller("blas", module_count).limit(limits=count))
            if torch := sys.modules.get("torch"):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(count)
        # OpenMP has a limit for each thread, so it needs no lock.
        stack.enter_context(_get_thread_controller("openmp", module_count).limit(limits=count))
        yield
