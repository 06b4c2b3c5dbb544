"""The package's effects on process-wide state: imports, random state and Numba's cache."""

import importlib
import os
import pickle
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from engine_kit import to_builtin_values

import battle_pairs_env
from battle_pairs_env import BatchEnv, battle_pairs_v0, load_agent

# The cheapest kernel: it compiles `get_random_bits`, which is in another file, and little else.
PROBE = """
import battle_pairs_env
from battle_pairs_env.runtime.game_kernels import reseed_game
from battle_pairs_env.runtime.records import make_blank_game
game = make_blank_game(battle_pairs_env.Rules())
reseed_game(game, 1)
print(battle_pairs_env.__file__, game["rng_state"][0], len(reseed_game.stats.cache_hits), sep="\\n")
"""


def run_python(code, directory=None, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    process = subprocess.run(
        [sys.executable, "-c", code],
        cwd=directory,
        env=environment | variables if directory else None,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def test_playing_imports_no_slow_library():
    code = """
import sys
from battle_pairs_env import battle_pairs_v0, load_agent
env = battle_pairs_v0.env()
env.reset()
env.step(load_agent("patient", env.rules).act(env.last()[0]))
print(*sys.modules, sep="\\n")
"""
    modules = set(run_python(code))
    assert "numba" in modules
    assert not modules & {"torch", "matplotlib", "PIL", "scipy.stats", "stable_baselines3"}


def test_training_imports_neither_sympy_nor_torchs_compiler(tmp_path):
    code = f"""
import sys
from battle_pairs_training import train
train({str(tmp_path)!r}, steps=1, evaluations=0, quiet=True)
print(*sys.modules, sep="\\n")
"""
    assert {"torch", "sympy", "torch._dynamo"} & set(run_python(code)) == {"torch"}


def sample_every_random_source(seed):
    env, batch = battle_pairs_v0.parallel_env(), BatchEnv(4, seed=seed)
    (observations, _), step = env.reset(seed), batch.reset()
    return to_builtin_values(
        [
            observations,
            env.game.resample(0, seed).state(),
            batch.step(batch.sample_actions()),
            [load_agent(name, env.rules, seed).act(step) for name in ("random", "search")],
        ]
    )


@pytest.mark.parametrize("seed", [0, None])
def test_global_random_state_is_neither_read_nor_changed(seed):
    """RLCard #125."""
    runs, saved = [], (random.getstate(), np.random.get_state())
    for global_seed in (1, 1 if seed is None else 2):
        random.seed(global_seed)
        np.random.seed(global_seed)
        before = pickle.dumps((random.getstate(), np.random.get_state()))
        runs.append(sample_every_random_source(seed))
        assert pickle.dumps((random.getstate(), np.random.get_state())) == before
    random.setstate(saved[0])
    np.random.set_state(saved[1])
    assert [a == b for a, b in zip(*runs, strict=True)] == [seed is not None] * 4


@pytest.fixture
def install(tmp_path):
    """A directory that holds a copy of the package, with no cache."""
    source = Path(battle_pairs_env.__file__).parent
    skipped = shutil.ignore_patterns("__pycache__", "*.safetensors")
    return shutil.copytree(source, tmp_path / source.name, ignore=skipped).parent


def run_probe(install, **variables):
    location, stream, cache_hits = run_python(PROBE, install, **variables)
    assert Path(location).is_relative_to(install)
    return stream, cache_hits == "1"


def test_a_stale_cache_never_runs_old_rules(install):
    stream, _ = run_probe(install)
    assert run_probe(install) == (stream, True)
    callee = install / "battle_pairs_env" / "core" / "rng.py"
    callee.write_text(callee.read_text().replace("np.uint64(31)", "np.uint64(3)"))
    assert run_probe(install)[0] != stream


def test_an_install_works_where_nothing_can_be_written(install):
    # Permissions do not stop root, so a file occupies the path of every cache directory.
    for package in (install / "battle_pairs_env").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    blocked = install / "home"
    blocked.touch()
    run_probe(install, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert not list(install.rglob("*.nb?"))


CORRUPTIONS = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[:-50],
    "one bit changed": lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
}


def test_a_corrupt_cache_costs_one_compile(install):
    stream, _ = run_probe(install)
    files = list(install.rglob("*.nb?"))
    assert files
    for name, corrupt in CORRUPTIONS.items():
        for file in files:
            file.write_bytes(corrupt(file.read_bytes()))
        assert run_probe(install) == (stream, False), name
    assert run_probe(install) == (stream, True)


@pytest.mark.slow
def test_a_full_disk_costs_only_a_compile(install):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    _, stream, _ = run_python(limit + PROBE, install, PYTHONDONTWRITEBYTECODE="1")
    assert run_probe(install) == (stream, False)
    assert not list(install.rglob("*.partial"))


SEAT_COUNTS = """
import sys
from battle_pairs_env import Rules
from battle_pairs_env.runtime.game_kernels import list_legal_actions
from battle_pairs_env.runtime.records import make_blank_game
for players in {}:
    game = make_blank_game(Rules(players))
    game["seats"]["legal"] = 7
    print(list_legal_actions(game, 0, bytearray(40)))
print(len(list_legal_actions.stats.cache_hits))
"""


def test_processes_that_save_at_once_cannot_swap_their_code(install):
    """Each writes what it would in an empty directory, as when neither sees the other's files."""
    written = []
    for players in (2, 4):
        run_python(SEAT_COUNTS.format([players]), install)
        written.append({file: file.read_bytes() for file in install.rglob("*.nb?")})
        for file in written[-1]:
            file.unlink()
    assert not written[0].keys() & written[1].keys()
    for file, content in (written[0] | written[1]).items():
        file.write_bytes(content)
    assert run_python(SEAT_COUNTS.format([2, 4]), install) == ["3", "3", "2"]


def test_threads_that_share_a_batch_are_serialized():
    shared, reference = (BatchEnv(20_000, seed=0) for _ in range(2))
    shared.reset(), reference.reset()
    waits = np.zeros((20_000, 2), int)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shared.step, [waits] * 200))
    for _ in range(200):
        reference.step(waits)
    assert np.array_equal(shared.state(), reference.state())


OVERLAPPING_MATCHES = """
import threading
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from battle_pairs_env.evaluation import evaluate

def play_match(entered, may_continue):
    def agent(observation):
        entered.set()
        assert may_continue.wait(120)
        return observation["action_mask"].argmax()
    evaluate(agent, "greedy", games=2)

def print_limits():
    print({library["num_threads"] for library in threadpool_info()})

first_entered, second_entered, first_exited = (threading.Event() for _ in range(3))
print_limits()
with ThreadPoolExecutor(2) as pool:
    first = pool.submit(play_match, first_entered, second_entered)
    assert first_entered.wait(120)
    second = pool.submit(play_match, second_entered, first_exited)
    first.result()
    first_exited.set()
    second.result()
print_limits()
"""


@pytest.mark.skipif(os.cpu_count() < 2, reason="BLAS takes no more threads than there are cores")
def test_overlapping_matches_in_two_threads_restore_the_thread_limits(tmp_path):
    limits = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "2")
    assert run_python(OVERLAPPING_MATCHES, tmp_path, **limits) == ["{2}", "{2}"]


@pytest.mark.parametrize("name", ["battle_pairs_env", "battle_pairs_training"])
def test_every_lazily_imported_name_resolves(name):
    package = importlib.import_module(name)
    assert len(package.__all__) > 5
    assert all(hasattr(package, attribute) for attribute in package.__all__)
