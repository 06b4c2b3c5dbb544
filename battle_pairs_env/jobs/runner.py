"""Running the jobs of a sweep or a suite on frozen code, with each failure confined to its job."""

import os
import pickle
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, NoReturn

import cloudpickle
from filelock import FileLock, Timeout
from loky.backend.process import LokyProcess

from battle_pairs_env._util.local_modules import unload_modules, use_snapshot
from battle_pairs_env._util.user_code import UserCodeError
from battle_pairs_env.jobs.fingerprint import Fingerprint
from battle_pairs_env.jobs.signals import StopFlag, handle_stop_signals

_POLL_SECONDS = 0.2
#: How long an interrupted job may take to save, before its worker is killed.
_SAVE_TIMEOUT = 20.0
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class WorkerError(Exception):
    """Holds the text of a traceback from a job, as the `__cause__` of a `UserCodeError`."""


@dataclass(frozen=True)
class Failure:
    """Why a job has no result. `traceback` is empty for a crash and for a refused input."""

    message: str
    traceback: str = ""

    def raise_error(self) -> NoReturn:
        """Raise a ValueError, which has the traceback as its cause if there is one."""
        if self.traceback:
            raise UserCodeError(self.message) from WorkerError(f"\n{self.traceback.rstrip()}")
        raise ValueError(self.message)


@contextmanager
def lock_output(output_path: Path, lock_path: Path) -> Iterator[None]:
    """Refuse to start if another process is writing to `output_path`."""
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_path).acquire(timeout=0)
    except Timeout:
        # Most systems release a killed process's lock, but some network file systems do not.
        raise ValueError(
            f"another process is writing to {output_path}; if none is, delete {lock_path}"
        ) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file
                lock_path.unlink()


class JobRunner:
    """Calls `function(job)` for each job, with the user's code as it was at construction.

    Args:
        function: is pickled, with everything that it refers to. It must not return None.
        code: the objects and FILE.py:NAME references whose source files are frozen.
        worker_count: the maximum number of worker processes. 0 runs the jobs in this process.
        thread_count: the thread limit of each worker's maths libraries.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        code: Iterable[Any],
        worker_count: int,
        thread_count: int = 1,
    ) -> None:
        self._function, self._worker_count = function, worker_count
        self._environment = dict.fromkeys(_THREAD_VARIABLES, str(thread_count))
        self._sources: dict[Path, bytes] = {}
        for value in code:
            self._sources |= Fingerprint(value).sources
        try:
            self._payload = cloudpickle.dumps(function) if worker_count else b""
        except Exception as error:
            raise ValueError(
                f"cannot send the code to worker processes: {error}; create that object inside "
                "the function, or pass the function as FILE.py:NAME"
            ) from None

    def run[Job](
        self,
        jobs: Iterable[Job],
        on_result: Callable[[Job, Any], None],
        on_poll: Callable[[list[Job]], None] = lambda running_jobs: None,
    ) -> None:
        """Call `on_result(job, result or Failure)` as each job ends.

        A stop signal interrupts the running jobs, waits for them, and raises KeyboardInterrupt.
        """
        if self._worker_count:
            self._run_in_workers(deque(jobs), on_result, on_poll)
            return
        with use_snapshot(self._sources), handle_stop_signals(signal.default_int_handler):
            for job in jobs:
                on_result(job, _call_job(self._function, job))

    def _run_in_workers(
        self, jobs: deque[Any], on_result: Callable[..., None], on_poll: Callable[..., None]
    ) -> None:
        # Workers stop when this pipe closes, which also happens if this process is killed.
        stop_reader, stop_writer = Pipe(duplex=False)
        processes: dict[Connection, Any] = {}
        running: dict[Connection, Any] = {}

        def start_worker() -> Connection:
            connection, worker_connection = Pipe()
            arguments = worker_connection, stop_reader, self._payload, self._sources
            process = LokyProcess(target=_serve_jobs, args=arguments, env=self._environment)
            with worker_connection:
                process.start()
            processes[connection] = process
            return connection

        def collect_results() -> None:
            wait(list(running), _POLL_SECONDS)
            # A crashed job's own subprocesses may keep the pipe open.
            for connection in [c for c in running if not processes[c].is_alive() or c.poll()]:
                job, result = running.pop(connection), None
                with suppress(EOFError, OSError):
                    result = connection.recv() if connection.poll() else None
                if result is None:
                    (process := processes.pop(connection)).join()
                    connection.close()
                    result = Failure(_describe_exit(process.exitcode))
                if result is KeyboardInterrupt:
                    stop.set()
                elif not (stop.is_set and isinstance(result, Failure)):  # a signal may be its cause
                    on_result(job, result)

        with handle_stop_signals((stop := StopFlag()).set):
            try:
                while (jobs or running) and not stop.is_set:
                    while jobs and len(running) < self._worker_count:
                        connection = next(iter(processes.keys() - running), None) or start_worker()
                        running[connection] = jobs.popleft()
                        with suppress(OSError):  # `collect_results` reports a dead worker
                            connection.send(running[connection])
                    collect_results()
                    on_poll(list(running.values()))
                stop_writer.close()
                deadline = time.monotonic() + _SAVE_TIMEOUT
                while running and time.monotonic() < deadline:
                    collect_results()
            finally:
                for connection in (stop_writer, stop_reader, *processes):
                    connection.close()
                for connection, process in processes.items():
                    process.join(0 if stop.is_set and connection in running else _SAVE_TIMEOUT)
                    if process.is_alive():
                        os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
                        process.join()
        if stop.is_set:
            raise KeyboardInterrupt


def _describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"its process exited with status {exit_code}"
    hint = ", perhaps for lack of memory" if -exit_code == signal.SIGKILL else ""
    name = next((known.name for known in signal.Signals if known == -exit_code), -exit_code)
    return f"its process was terminated by {name}{hint}"


def _call_job(function: Callable[[Any], Any], job: Any) -> Any:
    try:
        return function(job)
    except UserCodeError as error:
        return Failure(str(error), "".join(traceback.format_exception(error.__cause__ or error)))
    except (ValueError, OSError) as error:
        return Failure(str(error))
    except MemoryError as error:
        return Failure(f"out of memory: {error}".removesuffix(": "))
    except (Exception, SystemExit) as error:
        return Failure(f"the job raised {error!r}", traceback.format_exc())


def _serve_jobs(
    connection: Connection, stop_reader: Connection, payload: bytes, sources: dict[Path, bytes]
) -> None:
    """A worker's main loop. Each job gets fresh user code, so none inherits another's state."""
    working_directory, is_busy = os.getcwd(), False

    def interrupt_job(number: int, frame: Any) -> None:
        if is_busy:
            raise KeyboardInterrupt

    def wait_for_stop() -> None:
        stop_reader.poll(None)
        for _ in range(int(_SAVE_TIMEOUT)):  # repeated, because a job may swallow one interrupt
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, interrupt_job)
    threading.Thread(target=wait_for_stop, daemon=True).start()
    with use_snapshot(sources), suppress(EOFError, OSError):
        while not stop_reader.poll():
            job = connection.recv()
            os.chdir(working_directory)
            unload_modules()
            try:
                is_busy = True
                result = _call_job(lambda job: pickle.loads(payload)(job), job)
                is_busy = False
            except KeyboardInterrupt:
                is_busy, result = False, KeyboardInterrupt
            connection.send(result)
