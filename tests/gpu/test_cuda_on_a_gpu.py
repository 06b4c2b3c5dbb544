"""The GPU against the CPU."""

import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from run_kit import read_weights
from user_code import Lstm, Net, compute_wait_loss, lowest, subtract_step_cost

from battle_pairs_env import BatchEnv, Rules
from battle_pairs_env.agents.networks import RankNetwork
from battle_pairs_env.evaluation import evaluate
from battle_pairs_training import Config, Learner, train
from battle_pairs_training.ppo.cuda_graphs import GraphCache

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def is_bit_equal(tensor, array):
    return tensor.is_cuda and tensor.cpu().numpy().tobytes() == array.tobytes()


def are_bit_equal(tensors, arrays):
    return all(is_bit_equal(*pair) for pair in zip(tensors, arrays, strict=True))


@pytest.mark.parametrize(
    "settings",
    [
        {"num_players": 2},
        {"num_players": 2, "variant": "mini", "reward": "points", "copy": False},
        {"num_players": 3, "variant": "house", "shaping_gamma": 0.99, "shaping_weight": 0.013},
        {"num_players": 4, "scoring": "per_rank", "reward": "outcome"},
        {"num_players": 2, "variant": "fouls"},
        {"num_players": 4, "variant": "fouls", "catch_probability": 0.3, "autoreset": False},
    ],
)
def test_games_equal_the_cpus_bit_for_bit(settings):
    cpu, gpu = (BatchEnv(3000, seed=5, device=device, **settings) for device in ("cpu", "cuda"))
    expected, step = cpu.reset(), gpu.reset()
    finished = 0
    for tick in range(120):
        assert are_bit_equal(
            [*step[:-1], step.result.table], [*expected[:-1], expected.result.table]
        )
        actions = cpu.sample_actions()
        assert is_bit_equal(gpu.sample_actions(), actions)
        actions[tick::50] = tick % cpu.rules.num_actions  # mostly masked
        expected, step = cpu.step(actions), gpu.step(torch.as_tensor(actions, device="cuda"))
        finished += expected.done.sum()
    assert finished > 3000
    assert is_bit_equal(gpu.state(), cpu.state())
    assert is_bit_equal(gpu.features(step.observation), cpu.features(expected.observation))
    assert gpu.game(7).holdings == cpu.game(7).holdings


def test_bad_actions_are_refused_and_change_nothing():
    env = BatchEnv(100, seed=0, device="cuda", illegal_action="raise")
    env.reset()
    before, legal = env.state(), env.sample_actions()
    for actions, expected_message in [
        (legal + 40, "from 0 to 39"),
        (legal.float(), "integer dtype"),
        (legal[1:], "shape"),
        (legal * 0 + 1, "mask forbids"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            env.step(actions)
    assert torch.equal(env.state(), before)


def test_an_action_out_of_range_is_reported_later_and_stops_only_its_game():
    env = BatchEnv(100, seed=0, device="cuda")
    env.reset()
    before, actions = env.state(), env.sample_actions() * 0 + 1
    actions[7, 1] = -1
    env.step(actions)
    with pytest.raises(ValueError, match="game 7 was given an action"):
        env.synchronize()
    assert (env.state() == before).all(1).nonzero().tolist() == [[7]]
    env.synchronize()
    with pytest.raises(ValueError, match="seat 1 in game 7"):
        env.step(actions.cpu().numpy())


@pytest.mark.parametrize("copy", [True, False])
def test_the_replays_of_a_cuda_graph_play_the_cpus_games(copy):
    cpu, gpu = (BatchEnv(500, seed=1, device=device, copy=copy) for device in ("cpu", "cuda"))
    for env in (cpu, gpu):
        env.reset()
        env.step(env.sample_actions())
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step = gpu.step(gpu.sample_actions())
    for tick in range(80):
        if tick == 40:
            cpu.reset(), gpu.reset()
        graph.replay()
        assert are_bit_equal(step[:-1], cpu.step(cpu.sample_actions())[:-1])


@pytest.mark.parametrize("copy", [True, False])
def test_a_step_is_one_launch(copy):
    env = BatchEnv(100, seed=0, device="cuda", copy=copy)
    env.reset()
    env.step(actions := env.sample_actions())
    with torch.profiler.profile(acc_events=True) as profile:
        env.step(actions)
    on_gpu = [e.name for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    assert len(on_gpu) == 1, on_gpu


def test_a_thread_that_has_not_used_the_gpu_can_step():
    env, clone = (BatchEnv(100, seed=0, device="cuda", copy=False) for _ in range(2))
    env.reset(), clone.reset()
    actions = env.sample_actions()
    with ThreadPoolExecutor() as pool:
        step = pool.submit(env.step, actions).result()
    assert torch.equal(step.observation, clone.step(actions).observation)


def test_a_pickled_batch_and_another_stream_give_the_same_games():
    env = BatchEnv(1000, seed=0, device="cuda", copy=False)
    env.reset()
    clone = pickle.loads(pickle.dumps(env))
    for _ in range(30):
        step = env.step(env.sample_actions())
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(30):
            other = clone.step(clone.sample_actions())
        assert torch.equal(step.observation, other.observation)


@pytest.mark.parametrize("network", ["ranks", "mlp", "gru"])
def test_the_defaults_learn_on_a_small_budget(network):
    learner = Learner(Rules(), Config(device="cuda", steps=1_000_000, network=network))
    list(learner.until_steps())
    assert evaluate(learner.agent(), "patient", games=4000).share.low > 0.42


def count_graphs(learner):
    caches = learner._samplers[0]._graphs, learner._update_graphs
    return [sum(entry is not None for entry in cache._entries.values()) for cache in caches]


class ReadsBack(Net):
    def forward(self, features):
        return super().forward(features * (features.max().item() > 0))


@pytest.mark.parametrize(
    ("options", "expected_counts"),
    [
        ({}, [1, 1]),
        ({"opponents": "champion", "snapshots": 0, "critic": "state", "kl": 0.05}, [1, 1]),
        ({"opponents": "random", "snapshots": 0, "duplicates": 4, "network": "mlp"}, [1, 1]),
        ({"network": Net}, [1, 1]),
        ({"network": Lstm, "minibatches": 2}, [1, 1]),
        ({"network": ReadsBack}, [0, 0]),
        ({"extra_loss": compute_wait_loss}, [1, 0]),
        ({"reward_function": subtract_step_cost}, [0, 1]),
        ({"opponents": lowest, "snapshots": 0}, [0, 1]),
    ],
)
def test_graphs_give_the_weights_of_eager_iterations(options, expected_counts, monkeypatch):
    def train_learner():
        learner = Learner(Rules(), Config(device="cuda", games=512, **options))
        for iteration in range(6):
            learner.iterate(iteration / 6)
        return learner

    captured = train_learner()
    assert count_graphs(captured) == expected_counts
    monkeypatch.setattr(GraphCache, "run", lambda self, function, key: function())
    expected = train_learner().model.state_dict()
    torch.testing.assert_close(captured.model.state_dict(), expected, rtol=0, atol=0)


def test_resuming_gives_the_unbroken_runs_weights(tmp_path):
    def interrupt(learner, metrics):
        if learner.iteration == 9:
            signal.raise_signal(signal.SIGINT)

    options = {"device": "cuda", "games": 4096, "steps": 8_000_000, "evaluations": 0}
    options |= {"pool_share": 0.25, "critic": "state", "kl": 0.05, "quiet": True}
    run = train(tmp_path / "unbroken", **options)
    assert run.results["patient"].share.low > 0.45
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "resumed", callback=interrupt, **options)
    train(tmp_path / "resumed", resume=True, quiet=True)
    assert read_weights(tmp_path / "resumed") == read_weights(tmp_path / "unbroken")


def test_the_rank_network_gives_the_cpus_outputs_and_refuses_normalised_features():
    env, network = BatchEnv(500, seed=0, variant="fouls"), RankNetwork(Rules.of("fouls"))
    env.reset()
    for _ in range(8):
        features = torch.as_tensor(env.features(env.step(env.sample_actions()).observation))
    expected = network(features)
    with pytest.raises(ValueError, match="normalised"):
        network.cuda()(features.cuda() - 0.3)
    for _ in range(2):  # only the first call converts the features on the host
        torch.testing.assert_close([x.cpu() for x in network(features.cuda())], list(expected))
