"""Two ranks under torchrun: on the loopback interface, and on two hosts."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest
import torch
import user_code
from run_kit import (
    POOL,
    SMALL,
    load_checkpoint,
    read_saved_iteration,
    read_weights,
    wait_for_iteration,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from battle_pairs_env import BatchEnv, Player, Rules, load_agent
from battle_pairs_env.evaluation import evaluate
from battle_pairs_training import train

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
RANK_SCRIPT = Path(__file__).with_name("rank_script.py")
TIMEOUT = 300
USER_CODE = {
    "reward": "outcome",  # shaping would reward the waiting that the extra loss penalises
    "network": f"{user_code.__file__}:Lstm",
    "extra_loss": f"{user_code.__file__}:compute_wait_loss",
    "reward_function": f"{user_code.__file__}:subtract_step_cost",
}
NETWORK_SOURCE = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, rules):
        super().__init__()
        self.register_buffer("scale", torch.rand(rules.num_features))
        self.trunk = nn.Linear(rules.num_features, 16).requires_grad_(False)
        self.policy, self.value = nn.Linear(16, rules.num_actions), nn.Linear(16, 1)

    def forward(self, features):
        hidden = self.trunk(features * self.scale).relu()
        return self.policy(hidden), self.value(hidden).squeeze(1)

class CountingNet(Net):  # each rank counts other rows
    row_count = 0
    def get_extra_state(self): return torch.tensor(self.row_count)
    def set_extra_state(self, state): self.row_count = int(state)
    def forward(self, features):
        self.row_count += len(features) * self.training
        return super().forward(features + 1e-4 * self.row_count)
"""


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def start_process(command, interface, **keywords):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": interface}
    with subprocess.Popen(command, env=environment, **keywords) as process:
        try:
            yield process
        finally:
            process.terminate()  # torchrun then stops its ranks


def start_two_ranks(*runs):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    flags = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return start_process([*TORCHRUN, *flags, RANK_SCRIPT, json.dumps(runs)], loopback)


def run_two_ranks(*runs):
    with start_two_ranks(*runs) as process:
        assert process.wait(TIMEOUT) == 0


def read_logs(out, hosts=(".", ".")):
    """Return rank 0's entries, after checking that rank 1 had equal state and other games."""
    paths = [Path(host, f"{out}_{rank}.log") for rank, host in enumerate(hosts)]
    first, second = ([*map(json.loads, path.read_text().splitlines())] for path in paths)
    assert [entry[:3] for entry in first] == [entry[:3] for entry in second]
    assert [entry[3] for entry in first] != [entry[3] for entry in second]
    return first


@pytest.mark.parametrize("options", [{"steps": 400_000}, USER_CODE | POOL | {"steps": 400_000}])
def test_two_ranks_stay_equal_learn_and_resume_after_one_is_killed(options):
    run = {"out": "run", "games": 256, "checkpoint_seconds": 0} | options
    with start_two_ranks(run) as process:
        wait_for_iteration("run", 3, process)
        os.kill(int(Path("1.pid").read_text()), signal.SIGKILL)
        assert process.wait(TIMEOUT) != 0
    saved_iteration = read_saved_iteration("run")
    for path in Path().glob("*.log"):
        path.unlink()
    run_two_ranks(run)

    assert read_logs("run")[0][0] == saved_iteration + 1
    agent = load_agent("run", Rules(), network=options.get("network"))
    if "extra_loss" in options:  # which penalises waiting
        step = BatchEnv(200, seed=0).reset()
        assert Player(agent).decide(step)[1][step.action_mask.sum(-1) > 1][:, 0].mean() < 0.05
    else:
        assert evaluate(agent, "patient", games=4000).share.low > 0.42


def test_ranks_share_a_frozen_trunk_from_start_from_and_extra_state():
    Path("net.py").write_text(NETWORK_SOURCE)
    teacher = train("teacher", network="net.py:Net", seed=1, **SMALL).agent.module
    options = {"network": "net.py:Net", "start_from": "teacher@net.py:Net", "kl": 0.1}
    counting = {"network": "net.py:CountingNet", "games": 32, "steps": 12_000}
    run_two_ranks(
        {"out": "run", "games": 32, "steps": 12_000} | options,
        counting | {"out": "unbroken"},
        counting | {"out": "resumed", "interrupt_at": 2},
        counting | {"out": "resumed"},
    )
    assert read_weights("resumed") == read_weights("unbroken")
    assert len(read_logs("run")) > 2
    student = load_agent("run@net.py:Net", Rules()).module
    assert torch.equal(student.trunk.weight, teacher.trunk.weight)
    assert not torch.equal(student.policy.weight, teacher.policy.weight)


def test_a_pool_resumes_exactly_from_the_newest_checkpoint_on_any_host():
    for host in "abc":
        Path(host).mkdir()
    train("a/rival", **SMALL)  # only the first host has this opponent's files
    options = {"games": 32, "steps": 30_000, "opponents": "rival,greedy", "snapshots": 2, "kl": 0.1}
    run_two_ranks(
        options | {"out": "unbroken", "hosts": "ac"},
        options | {"out": "run", "hosts": "ab", "interrupt_at": 3},
        options | {"out": "run", "hosts": "ba", "interrupt_at": 6},  # rank 0 has no checkpoint
        options | {"out": "run", "hosts": "ab", "interrupt_at": 9},  # rank 0 has an older one
        options | {"out": "run", "hosts": "ac"},  # only rank 0 has one
    )
    assert read_saved_iteration("b/run") == 6
    assert not Path("c/run").exists()
    expected = read_logs("unbroken", "ac")
    assert read_logs("run", "ba") == expected[3:6]
    assert read_weights("a/run") == read_weights("a/unbroken")


@pytest.fixture
def network_namespaces():
    """Two hosts, 10.0.0.1 and 10.0.0.2, whose only link is a veth pair between them."""
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("network namespaces need root and iproute2")

    def run_ip(arguments):
        subprocess.run(["ip", *arguments.split()], check=True)

    first, second = names = [f"battle_pairs_{os.getpid()}_{index}" for index in (0, 1)]
    with ExitStack() as stack:
        for name in names:
            if subprocess.run(["ip", "netns", "add", name]).returncode:
                pytest.skip("this system does not permit network namespaces")
            stack.callback(run_ip, f"netns delete {name}")
        run_ip(f"-n {first} link add veth0 type veth peer name veth0 netns {second}")
        for number, name in enumerate(names, 1):
            run_ip(f"-n {name} address add 10.0.0.{number}/24 dev veth0")
            for interface in ("lo", "veth0"):
                run_ip(f"-n {name} link set {interface} up")
        yield names


@pytest.mark.slow
def test_two_hosts_resume_with_swapped_ranks_after_one_is_killed(network_namespaces):
    def start_hosts(stack, out, master_index):
        for index, name in enumerate(network_namespaces):
            Path(f"host_{index}").mkdir(exist_ok=True)
            command = ["ip", "netns", "exec", name, *TORCHRUN, "--nnodes=2", "--nproc-per-node=1"]
            command += [
                f"--node-rank={int(index != master_index)}",
                f"--master-addr=10.0.0.{master_index + 1}",
            ]
            command += ["-m", "battle_pairs_env", "train", f"--out={out}", "--resume"]
            command += ["--steps=600000", "--games=128", "--pool-share=0.5", "--evaluations=0"]
            yield stack.enter_context(start_process(command, "veth0", cwd=f"host_{index}"))

    with ExitStack() as stack:
        first, second = start_hosts(stack, "run", master_index=0)
        wait_for_iteration("host_0/run", 10, first)
        for process in (*psutil.Process(second.pid).children(), second):
            process.kill()
        assert first.wait(TIMEOUT) != 0
    saved = load_checkpoint("host_0/run").state
    assert saved["steps"] < 600_000
    assert not Path("host_1/run").exists()

    for out, master_index in (("run", 1), ("unbroken", 0)):
        with ExitStack() as stack:
            processes = list(start_hosts(stack, out, master_index))
            assert [process.wait(TIMEOUT) for process in processes] == [0, 0]
    logs = EventAccumulator("host_1/run/tensorboard").Reload()
    assert logs.Scalars("train/entropy")[0].step > saved["steps"]
    assert read_weights("host_1/run") == read_weights("host_0/unbroken")
