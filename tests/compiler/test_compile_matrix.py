"""Every kernel cross-compiles for every CPU family, independent of the host CPU."""

import re
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = [*ROOT.glob("battle_pairs_env/**/*.py"), *ROOT.glob("training/**/*.py")]
KERNEL_PATTERN = re.compile(r"^@\w*kernel.*\ndef (\w+)|^@inline_jit\ndef (\w+_row)\(", re.M)
CPUS = ("AVX-512", "AVX2", "generic x86", "Apple silicon")
# These are only called by other row functions.
NO_ENTRY_POINT = {"batch_kernels.observe_row", "jax_kernels._start_row"}
#: Compiled only for two players, like the exact solver, and only if the library is installed.
ADAPTER_LIBRARIES = {"jax_kernels": "jax", "openspiel_history": "pyspiel"}


def is_compiled(path, configurations):
    if library := ADAPTER_LIBRARIES.get(path.stem):
        return configurations == "2" and find_spec(library)
    return configurations == "2" or path.parent.name != "exact"


# The first two cover each number of players, and games with and without fouls.
@pytest.mark.parametrize(
    "configurations", ["2", "3+fouls 4", pytest.param("2+fouls 3 4+fouls", marks=pytest.mark.slow)]
)
def test_every_kernel_compiles_for_every_cpu_and_player_count(configurations):
    command = [
        sys.executable,
        Path(__file__).with_name("compile_matrix.py"),
        *configurations.split(),
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout[-200:] + process.stderr[-2000:]
    compile_counts = Counter(process.stdout.splitlines())
    names = {
        f"{path.stem}.{''.join(match)}"
        for path in SOURCES
        if is_compiled(path, configurations)
        for match in KERNEL_PATTERN.findall(path.read_text("utf-8"))
    } - NO_ENTRY_POINT
    assert compile_counts.keys() == {f"{name} for {cpu}" for name in names for cpu in CPUS}
    for name in ("batch_kernels.step_row", "game_kernels.step"):
        assert compile_counts[f"{name} for AVX-512"] == len(configurations.split())
