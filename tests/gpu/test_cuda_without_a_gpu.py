"""What can be checked of the GPU path on any machine."""

import pickle
import re

import numba
import numpy as np
import pytest
import torch
from ptx_machine import HOPPER

from battle_pairs_env import BatchEnv, Rules
from battle_pairs_env.agents.seating import find_forced_actions
from battle_pairs_env.cli import main
from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.runtime.batch_kernels import seed_sampler_row
from battle_pairs_env.runtime.cpu import CPU
from battle_pairs_env.runtime.open_device import open_device
from battle_pairs_training.config import Config
from battle_pairs_training.ppo import Learner

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


@no_gpu
def test_asking_for_cuda_without_one_is_a_clear_error(tmp_path, capsys):
    with pytest.raises(ValueError, match=r"0 CUDA devices|\[cuda\] extra"):
        BatchEnv(4, device="cuda")
    assert main(["train", "--device", "cuda", "--out", str(tmp_path / "run")]) == 2
    assert "cuda" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:-1", 0, None])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(ValueError, match="device must be"):
        BatchEnv(4, device=name)


def test_every_kernel_of_training_compiles_and_links_for_an_h100(mock_gpu, compile_to_ptx):
    from battle_pairs_env.compiler.cuda import link

    rules, options = Rules.of("fouls", num_players=3), {"critic": "state", "pool_share": 0.5}
    for network in ("ranks", "mlp"):
        config = Config(games=16, device="cuda", network=network, snapshots=0, **options)
        Learner(rules, config).iterate(0)
    env = BatchEnv(2, rules=rules, device="cuda", illegal_action="raise")
    env.reset()
    env.step(env.sample_actions())
    for function, kinds, num_words in set(mock_gpu):
        ptx = compile_to_ptx(function, kinds)
        parameters = re.findall(r"\.param \.[ub](\d+)", re.search(r"\.entry.*?\)", ptx, re.S)[0])
        assert parameters == ["64"] * num_words
        name, code = link(ptx, HOPPER)
        assert name.encode() in code
    names = {function.__name__ for function, *_ in mock_gpu}
    assert {"reset_row", "step_row", "sample_row", "encode_row", "sample_action_row"} <= names


def test_a_kernel_is_compiled_once_for_each_kind_of_gpu(compile_to_ptx, tmp_path, monkeypatch):
    from battle_pairs_env.runtime.cuda_launch import load_machine_code

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel = seed_sampler_row, [numba.int64, numba.int64[::1]]
    compiled = load_machine_code(*kernel, HOPPER)
    assert load_machine_code(*kernel, (8, 0)) != compiled
    monkeypatch.delattr("battle_pairs_env.compiler.cuda.compile_ptx")
    assert load_machine_code(*kernel, HOPPER) == compiled


@pytest.mark.parametrize("copy", [True, False])
def test_a_step_is_one_launch_and_reads_nothing_back(mock_gpu, monkeypatch, copy):
    env = BatchEnv(5, seed=0, device="cuda", copy=copy)
    env.reset()
    actions, called = env.sample_actions(), set()

    class Recording(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            called.add(function.__name__)
            return function(*arguments, **keywords or {})

    mock_gpu.clear()
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.delattr(torch.cuda, "synchronize")
    with Recording():
        env.step(actions)
    assert len(mock_gpu) == 1
    needs_no_kernel = {"empty", "as_tensor", "contiguous", "long", "data_ptr", "__get__"}
    assert {name for name in called if not name.startswith("is_")} <= needs_no_kernel


def test_a_game_with_an_action_out_of_range_misses_the_step_and_is_reported(mock_gpu, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    env = BatchEnv(5, seed=0, device="cuda")
    env.reset()
    for later_call in (env.synchronize, env.reset, lambda: env.step(env.sample_actions())):
        before, actions = env.state(), env.sample_actions() * 0 + 1
        actions[3, 1] = 40
        env.step(actions)
        with pytest.raises(ValueError, match="game 3 was given an action that is not from 0 to 39"):
            later_call()
        assert (env.state() == before).all(1).tolist() == [False, False, False, True, False]
        later_call()


@pytest.mark.parametrize(
    "settings",
    [
        {"num_players": 4, "scoring": "per_rank", "shaping_gamma": 0.99},
        {"num_players": 3, "variant": "fouls", "lay_off_on_own": True, "reward": "points"},
        {"num_players": 2, "variant": "mini", "shaping_weight": 0.013},
    ],
)
def test_the_ptx_plays_the_cpus_games_bit_for_bit(interpreted_gpu, settings):
    cpu, gpu = (BatchEnv(5, seed=5, device=name, **settings) for name in ("cpu", "cuda"))
    expected, step, finished = cpu.reset(), gpu.reset(), 0
    for tick in range(40):
        actions = cpu.sample_actions()
        assert np.array_equal(gpu.sample_actions(), actions)
        actions[tick % 10 :: 10] = tick  # mostly masked
        expected, step = cpu.step(actions), gpu.step(actions)
        pairs = zip(
            (*step[:-1], step.result.table), (*expected[:-1], expected.result.table), strict=True
        )
        assert all(tensor.numpy().tobytes() == array.tobytes() for tensor, array in pairs)
        finished += expected.done.sum()
        if not expected.done.any():  # a GPU pays for each store, however narrow
            assert interpreted_gpu[-1].stores < expected.observation.size
    assert finished >= 5


@pytest.mark.slow
def test_the_ptx_gives_a_network_the_cpus_inputs_and_legal_classes(interpreted_gpu):
    env, gpu = BatchEnv(8, seed=0, variant="fouls"), open_device("cuda")
    env.reset()
    for _ in range(8):
        step = env.step(env.sample_actions())
    on_gpu = step._replace(action_mask=gpu.put(step.action_mask))
    assert np.array_equal(find_forced_actions(on_gpu, gpu), find_forced_actions(step))
    rows = step.observation.reshape(16, -1), step.action_mask.reshape(16, -1)
    expected, actual = (Encoder("ranks", env.rules, device) for device in (CPU, gpu))
    assert np.array_equal(actual.encode(gpu.put(rows[0])), expected.encode(rows[0]))
    on_host = expected._list_legal_classes(*rows)
    on_device = actual._list_legal_classes(*map(gpu.put, rows))
    assert all(np.array_equal(*pair) for pair in zip(on_device, on_host, strict=True))


@pytest.mark.parametrize("copy", [True, False])
def test_a_batch_of_tensors_plays_the_cpus_games(mock_gpu, copy):
    cpu, gpu = (BatchEnv(300, seed=5, device=name, copy=copy) for name in ("cpu", "cuda"))
    expected, step = cpu.reset(), gpu.reset()
    for _ in range(40):
        expected, step = cpu.step(cpu.sample_actions()), gpu.step(gpu.sample_actions())
        for tensor, array in zip(step[:-1], expected[:-1], strict=True):
            assert isinstance(tensor, torch.Tensor)
            assert np.array_equal(tensor, array)
        assert np.array_equal(step.result.share, expected.result.share)
    assert np.array_equal(gpu.features(gpu.state()), cpu.features(cpu.state()))
    assert pickle.loads(pickle.dumps(gpu)).game(7).holdings == cpu.game(7).holdings
    legal = gpu.sample_actions()
    for actions, expected_message in [
        (legal - 40, "0 to 39"),
        (legal.float(), "dtype"),
        (None, "integers"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            gpu.step(actions)
