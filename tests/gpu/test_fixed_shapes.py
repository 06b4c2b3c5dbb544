"""The trainer's GPU path on host tensors: fixed shapes, no synchronisation, and learning."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from user_code import Lstm, Net, compute_wait_loss, subtract_step_cost

from battle_pairs_env import Rules
from battle_pairs_env.agents.networks import RankNetwork
from battle_pairs_env.evaluation import evaluate
from battle_pairs_env.runtime.open_device import open_device
from battle_pairs_training import Config, Learner
from battle_pairs_training.ppo.cuda_graphs import GraphCache, describe_module
from battle_pairs_training.ppo.masking import shuffle_rows

HOST_READS = ("numpy", "tolist", "__array__")  # these never reach the dispatcher


class SynchronizationError(BaseException):
    """Not an Exception, so that the trainer does not report it as the user's."""


class OperationLog(TorchDispatchMode):
    """Records each operation with its shapes and scalars, and fails on one that waits for a GPU."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        inputs, name = tree_leaves((arguments, keywords)), operation.__name__.partition(".")[0]
        has_boolean_index = name in ("index", "index_put", "index_put_") and any(
            index is not None and index.dtype == torch.bool for index in arguments[1]
        )
        has_dynamic_shape = torch.Tag.dynamic_output_shape in operation.tags and name != "index"
        if (
            has_boolean_index
            or has_dynamic_shape
            or torch.Tag.data_dependent_output in operation.tags
        ):
            raise SynchronizationError(name)
        scalars = [x for x in inputs if isinstance(x, int | float)]
        self.operations.append((name, [x.shape for x in inputs if torch.is_tensor(x)], scalars))
        return operation(*arguments, **keywords or {})


def log_iteration(learner, progress, monkeypatch):
    """Return the operations of the rollout and the update, which a graph would capture."""
    log = OperationLog()

    def fail(*arguments, **keywords):
        raise SynchronizationError("read from the host")

    def run_logged(self, function, key):
        with monkeypatch.context() as patch, log:
            for name in HOST_READS:
                patch.setattr(torch.Tensor, name, fail)
            return function()

    with monkeypatch.context() as patch:
        patch.setattr(GraphCache, "run", run_logged)
        learner.iterate(progress)
    return log.operations


@pytest.fixture
def make_learner(mock_gpu, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)

    def make_warm_learner(**options):
        learner = Learner(Rules.of("mini"), Config(device="cuda", games=24, **options))
        learner.iterate(0)
        return learner

    return make_warm_learner


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "network": "mlp",
            "critic": "state",
            "kl": 0.1,
            "duplicates": 4,
            "epochs": 2,
            "barrier": 0.1,
        },
        {"network": "gru", "opponents": "random", "snapshots": 0},
        {"network": RankNetwork, "opponents": "champion", "snapshots": 0},
        {"network": Net, "extra_loss": compute_wait_loss, "opponents": "patient", "snapshots": 0},
        {"network": Lstm, "reward_function": subtract_step_cost},
    ],
)
def test_iterations_run_the_same_operations_and_never_wait(options, make_learner, monkeypatch):
    learner = make_learner(**options)
    first, second = (log_iteration(learner, progress, monkeypatch) for progress in (0.2, 0.7))
    assert {"_fused_adam_", "_log_softmax"} <= {name for name, *_ in first}
    assert first == second


def test_a_recurrent_snapshot_plays_on_the_device(make_learner, monkeypatch):
    learner = make_learner(network="gru", pool_share=0.5, opponents=[], snapshots=1)
    assert log_iteration(learner, 0, monkeypatch) == log_iteration(learner, 0, monkeypatch)


@pytest.mark.parametrize(
    "read",
    [
        lambda values: values.sum().item(),
        lambda values: len(values.nonzero()),
        lambda values: len(values[values > 0]),
        lambda values: values.tolist()[0],
    ],
)
def test_the_log_fails_on_a_synchronisation(read, make_learner, monkeypatch):
    learner = make_learner(extra_loss=lambda batch: batch.values.mean() * read(batch.values))
    with pytest.raises(SynchronizationError):
        log_iteration(learner, 0.5, monkeypatch)


def test_shuffled_rows_repeat_evenly_and_are_never_masked(mock_gpu):
    mask = torch.arange(100) % 10 < 3
    counts = shuffle_rows(mask, open_device("cuda"), torch.Generator()).bincount(minlength=100)
    assert set(counts[mask].tolist()) == {3, 4}
    assert not counts[~mask].any()


def test_autoreset_keeps_every_row_busy_and_learns(mock_gpu):
    learner = Learner(Rules(), Config(device="cuda", steps=300_000))
    list(learner.until_steps())
    assert learner.steps == learner.iteration * learner.rollout.dones.numel()
    assert learner.rollout.dones.sum(0).min() >= 2
    assert evaluate(learner.agent(), "patient", games=4000).share.low > 0.43


def test_an_update_sees_a_recurrent_policy_as_the_rollout_did_across_deals(make_learner):
    learner = make_learner(network=Lstm, learning_rate=0)
    for parameter in learner.model.parameters():
        parameter.data *= 8
    assert learner.iterate(0)["approx_kl"] == pytest.approx(0, abs=1e-7)


def test_a_graphs_key_follows_what_a_callback_may_change():
    network = Net(Rules())
    keys = [describe_module(network)]
    network.trunk[1].p = 0.5
    keys.append(describe_module(network))
    network.value.weight.data = network.value.weight.data * 2
    keys.append(describe_module(network))
    network.policy.requires_grad_(False)
    assert len({*keys, describe_module(network), describe_module(network.eval())}) == 4
