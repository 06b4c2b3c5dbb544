import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

# Test workers run in parallel, and numerical libraries slow down when their threads share a core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# Numba allocates many objects, and each collection also traverses those of torch and JAX.
gc.set_threshold(100_000, 50, 100)

# No deadline, because the first example of a test may compile the engine.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

#: The modules of the libraries that the markers in pyproject.toml exclude on this Python.
UNAVAILABLE_MODULES = (
    ("h5py", "minari", "moviepy", "numba_cuda", "open_spiel", "pyspiel", "supersuit")
    if sys.version_info >= (3, 15)
    else ()
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test that imports an unavailable module. A module-level import needs importorskip."""
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name in UNAVAILABLE_MODULES:
            pytest.skip(f"{error.name} has no build for this Python")
        raise


def pytest_terminal_summary(terminalreporter):
    if UNAVAILABLE_MODULES:
        terminalreporter.write_line(
            f"Tests that need {', '.join(UNAVAILABLE_MODULES)} are skipped: those libraries or "
            "their dependencies have no build for this Python. "
            "`make test PYTHON=python3.14` runs them."
        )
