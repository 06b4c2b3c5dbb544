"""Converting signals into a stop request, so that a run or a job can save first."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# Ctrl-C, `kill`, a closed terminal, and a CPU time limit.
_TERMINATION_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGXCPU")
# `sbatch --signal` sends one of these before a job's time limit.
_USER_SIGNALS = ("SIGUSR1", "SIGUSR2")


class StopFlag:
    """A flag for a signal handler, in which `threading.Event.set` can deadlock on its lock."""

    is_set = False

    def set(self, *signal_arguments: object) -> None:
        self.is_set = True


@contextmanager
def handle_stop_signals(handler: Callable[..., object]) -> Iterator[None]:
    """Install `handler` for each signal that would end the process.

    An ignored signal stays ignored. SIGUSR1 and SIGUSR2 keep a handler that the program installed.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for name in (*_TERMINATION_SIGNALS, *_USER_SIGNALS) if is_main_thread else ():
            previous = signal.getsignal(number) if (number := getattr(signal, name, 0)) else None
            if previous is signal.SIG_DFL or (callable(previous) and name in _TERMINATION_SIGNALS):
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
