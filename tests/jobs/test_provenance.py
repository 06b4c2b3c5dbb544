"""Fingerprints of a user's code, and loading that code."""

import json
import os
import subprocess
import sys
import threading
import traceback
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

from battle_pairs_env import Rules, load_agent
from battle_pairs_env._util.user_code import UserCodeError, load_code
from battle_pairs_env.jobs.provenance import (
    list_changes,
    record_provenance,
    resume_provenance,
    validate_provenance,
)

NOTEBOOK = """
import dataclasses, enum, functools, json, logging, pickle, sys
import cloudpickle, numpy as np, torch
from battle_pairs_env.jobs.provenance import record_provenance

WEIGHTS, NAMES, LOGGER = np.arange(3.0), {"a", "b", "c", "d"}, logging.getLogger("user")
Mode = enum.Enum("Mode", "FAST SLOW")

@dataclasses.dataclass
class Settings:
    rate: float = 0.1

class Net(torch.nn.Module):
    def __init__(self, rules=None):
        super().__init__()
        self.trunk = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
    @property
    def size(self):
        return 4

def reward(step, settings=Settings(), mode=Mode.FAST):
    LOGGER.debug("step")
    return [WEIGHTS * settings.rate for name in NAMES if name in {"x", "y", "z"}]

class Loss:
    def __init__(self):
        self.target = torch.ones(2, dtype=torch.bfloat16)
    def __call__(self, batch):
        return reward(batch)

code = {"network": Net(), "class": Net, "partial": functools.partial(reward, 1), "object": Loss()}
code["method"] = Loss().__call__
if sys.argv[1] == "dump":
    open("code.pickle", "wb").write(cloudpickle.dumps(code))
else:
    print(json.dumps(record_provenance(pickle.load(open("code.pickle", "rb")))))
print(json.dumps(record_provenance(code)))
"""


def write_files(directory, **sources):
    for name, source in sources.items():
        path = directory / f"{name.replace('__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)


def compare_code(old, new, option="function"):
    return list_changes(record_provenance({option: old}), record_provenance({option: new}))


def define_in_notebook(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["function"]


def test_notebook_code_has_one_fingerprint_after_a_restart_and_in_a_worker(tmp_path):
    def run_script(mode, hash_seed, padding):
        command = [sys.executable, "-c", padding + NOTEBOOK, mode]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return [json.loads(line) for line in output.splitlines()]

    (original,) = run_script("dump", "1", "")
    unpickled, restarted = run_script("load", "2", "\n\n")
    assert list_changes(original, unpickled) == list_changes(original, restarted) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("RATE = 1", "RATE = 2", "function variable scale variable RATE: 1, now 2"),
        ("x * RATE", "x + RATE", "function variable scale code changed"),
        ("offset=0", "offset=3", "function defaults[0][0]: 0, now 3"),
    ],
)
def test_a_change_in_a_notebook_is_named(old, new, expected):
    source = "RATE = 1\nscale = lambda x: x * RATE\ndef function(x, offset=0): return scale(x)"
    edited = source.replace(old, new)
    assert compare_code(define_in_notebook(source), define_in_notebook(edited)) == [expected]


def test_bound_arguments_are_compared():
    def create_closure(opponent):
        return lambda: opponent

    assert compare_code(
        partial(write_files, who="random"), partial(write_files, who="champion")
    ) == ["function(who): 'random', now 'champion'"]
    assert compare_code(create_closure(1), create_closure(2)) == [
        "function variable opponent: 1, now 2"
    ]
    assert compare_code(create_closure(1), create_closure(1)) == []
    assert compare_code(lambda: 1, lambda: 2) == ["function code changed"]
    added = list_changes(record_provenance({}), record_provenance({"function": write_files}))
    assert added == ["function: absent, now write_files"]
    assert "secret" not in json.dumps(record_provenance({"f": create_closure("secret" * 5)}))


def test_any_object_has_a_fingerprint(tmp_path):
    import numba

    linked_list = None
    for _ in range(5000):
        linked_list = [linked_list]
    with (tmp_path / "log").open("w") as file:
        values = [file, threading.Lock(), MagicMock(), linked_list, iter([1]), print, np.add]
        values += [load_agent("champion", Rules()), numba.njit(lambda: 1), defaultdict(list)]
        function = partial(write_files, *values)
        assert compare_code(function, function) == []
    assert compare_code(*(load_agent("champion", Rules()) for _ in range(2))) == []
    assert compare_code(numba.njit(lambda: 1), numba.njit(lambda: 2))


def test_a_network_instance_is_compared_by_structure_and_other_modules_by_weights():
    from torch import nn

    def create_network(activation, width=4):
        return nn.Sequential(nn.Linear(4, width), activation())

    assert not compare_code(create_network(nn.Tanh), create_network(nn.Tanh), "network")
    assert compare_code(create_network(nn.Tanh), create_network(nn.ReLU), "network")
    assert compare_code(create_network(nn.Tanh), create_network(nn.Tanh, 5), "network")
    assert compare_code(create_network(nn.Tanh), create_network(nn.Tanh), "extra_loss")


def test_a_file_is_compared_with_its_imports_but_not_by_location_or_comments(tmp_path):
    sources = {
        "main": "from tools import rates\ndef function():\n    import deferred\n",
        "tools__rates": "from . import base\n",
        "tools__base": "RATE = 1\n",
        "deferred": "VALUE = 1\n",
    }
    write_files(tmp_path / "a", **sources)
    write_files(tmp_path / "b", **sources, renamed="# A comment.\n" + sources["main"])
    reference = f"{tmp_path}/a/main.py:function"
    original = record_provenance({"function": reference})
    assert compare_code(reference, f"{tmp_path}/b/renamed.py:function") == []
    assert compare_code(reference, load_code(reference)) == []
    write_files(tmp_path / "a", tools__base="RATE = 2\n", deferred="VALUE = 2\n")
    assert list_changes(original, record_provenance({"function": reference})) == [
        "function import deferred changed",
        "function import tools.base changed",
    ]


def test_resuming_with_a_change_is_refused_unless_allowed_and_then_recorded():
    current, option_changes = record_provenance({}), ["steps: 1, now 2"]
    saved = current | {"package_version": "0.0"}
    with pytest.raises(ValueError, match=r"cannot resume out .*steps: 1, now 2.*version: 0.0, now"):
        resume_provenance(saved, current, "out", option_changes=option_changes)
    allowed = resume_provenance(saved, current, "out", True, option_changes)
    assert allowed["allowed_changes"] == option_changes + list_changes(saved, current)
    assert resume_provenance(allowed, current, "out") == allowed
    assert resume_provenance(None, current, "out") == current
    with pytest.raises(ValueError, match="malformed"):
        validate_provenance({"code": 3})


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("policy", "import policy\ndef agent(): return policy.VERSION"),
        ("policy", "def agent():\n    from policy import VERSION\n    return VERSION"),
        ("parts__policy", "from parts import policy\ndef agent(): return policy.VERSION"),
        (
            "src__policy",
            "import sys\nsys.path.append(__file__.replace('agent.py', 'src'))\n"
            "import policy\ndef agent(): return policy.VERSION",
        ),
    ],
)
def test_each_directory_imports_its_own_modules_and_edits_are_reloaded(tmp_path, module, source):
    def load_version(directory, version):
        write_files(tmp_path / directory, agent=source, **{module: f"VERSION = {version}"})
        return load_code(f"{tmp_path}/{directory}/agent.py:agent")

    first, second = load_version("v1", 1), load_version("v2", 2)
    assert [first(), second(), first(), second()] == [1, 2, 1, 2]
    assert load_version("v1", 1) is first
    assert load_version("v1", 3)() == 3


def test_files_in_one_directory_share_their_imports(tmp_path):
    write_files(tmp_path, first="from state import values", second="from state import values")
    write_files(tmp_path, state="values = []")
    assert load_code(f"{tmp_path}/first.py:values") is load_code(f"{tmp_path}/second.py:values")


def test_an_exception_keeps_its_traceback_and_a_wrong_name_has_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(Path(), broken="def divide(): return 1 / 0\ndivide()", empty="")
    for reference in ("broken.py:name", "broken:name"):
        with pytest.raises(UserCodeError, match=r"ZeroDivisionError.*broken.py, line 1") as caught:
            load_code(reference)
        assert "return 1 / 0" in "".join(traceback.format_exception(caught.value.__cause__))
    for reference in ("missing.py:name", "missing:name", "empty.py:name"):
        with pytest.raises(ValueError, match="cannot load") as caught:
            load_code(reference)
        assert not isinstance(caught.value, UserCodeError)
