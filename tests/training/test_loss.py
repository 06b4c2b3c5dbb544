"""PPO's loss against a restatement in NumPy, and losses that replace it."""

import numpy as np
import pytest
import torch
from user_code import Lstm, Net

from battle_pairs_env import Rules
from battle_pairs_training import Config, Learner, compute_ppo_loss


def train_parameters(iteration_count=4, **options):
    learner = Learner(Rules(), Config(games=16, **options))
    for iteration in range(iteration_count):
        learner.iterate(iteration / iteration_count)
    return torch.cat([parameter.detach().flatten() for parameter in learner.model.parameters()])


def restate_row(batch, row):
    """Return one decision's loss and metrics, from its legal actions alone."""
    config, schedule, legal = batch.config, batch.schedule, batch.masks[row]
    new, old, reference = (
        tensor[row].detach().double().exp().numpy()
        for tensor in (
            batch.log_probabilities,
            batch.behavior_log_probabilities,
            batch.reference_log_probabilities,
        )
    )
    ratio, advantage = (new / old.clip(1e-30))[batch.actions[row]], batch.advantages[row].item()
    clipped = min(max(ratio, 1 - float(schedule.clip)), 1 + float(schedule.clip))
    gain = min(ratio * advantage, clipped * advantage)
    new, reference = new[legal], reference[legal]
    entropy, value_error = -(new @ np.log(new)), (batch.values - batch.returns)[row].item() ** 2
    loss = config.value_weight * value_error - gain - schedule.entropy * entropy
    loss += (
        config.kl * (new @ np.log(new / reference)) - float(schedule.barrier) * np.log(new).sum()
    )
    return loss, gain, entropy, value_error, ratio != clipped, ratio - 1 - np.log(ratio)


def test_the_loss_and_the_metrics_are_those_of_the_stated_formulas():
    rows = []

    def compare_losses(batch):
        restated = np.array([restate_row(batch, row) for row in range(len(batch.actions))])
        rows.extend(restated)
        loss = compute_ppo_loss(batch)
        assert loss.item() == pytest.approx(restated[:, 0].mean(), abs=1e-5)
        return loss

    options = {"kl": 0.7, "barrier": 0.5, "entropy": 0.3, "clip": 0.02, "head_start": 1}
    learner = Learner(Rules(), Config(games=16, loss_function=compare_losses, **options))
    metrics = learner.iterate(1 / 3)
    names = "policy_gain", "entropy", "value_error", "clip_fraction", "approx_kl"
    assert [metrics[name] for name in names] == pytest.approx(np.mean(rows, 0)[1:], abs=1e-5)
    assert 0 < metrics["clip_fraction"] < 1
    assert metrics["decisions"] == len(rows)


@pytest.mark.parametrize("network", [Net, Lstm])
def test_mmd_as_a_loss_function_equals_the_kl_option(network):
    def compute_mmd_loss(batch):
        log_differences = batch.log_probabilities - batch.reference_log_probabilities
        kl = (batch.log_probabilities.exp() * log_differences).sum(1).mean()
        return compute_ppo_loss(batch) + 2 * kl

    custom = train_parameters(network=network, loss_function=compute_mmd_loss, kl_every=2)
    torch.testing.assert_close(
        custom, train_parameters(network=network, kl=2, kl_every=2), atol=1e-3, rtol=0
    )
    assert (custom - train_parameters(network=network)).abs().max() > 1e-2


def test_a_loss_function_replaces_the_whole_loss():
    def compute_value_loss(batch):
        return (batch.values - batch.returns).square().mean()

    learner = Learner(Rules(), Config(games=16, loss_function=compute_value_loss))
    module = learner.model.module
    policy, value = module.policy.linear.weight.clone(), module.value.weight.clone()
    learner.iterate(0)
    assert module.policy.linear.weight.equal(policy)
    assert not module.value.weight.equal(value)


@pytest.mark.parametrize("network", ["ranks", Net])
def test_zeroing_gradients_or_assigning_data_between_iterations_changes_nothing(network):
    learner = Learner(Rules(), Config(games=16, network=network))
    for iteration in range(4):
        learner.iterate(iteration / 4)
        learner.model.zero_grad()
        for parameter in learner.model.parameters():
            parameter.data = parameter.data.clone()
    parameters = torch.cat([parameter.flatten() for parameter in learner.model.parameters()])
    assert parameters.equal(train_parameters(network=network))


def test_adam_equals_torchs_optimizer_with_gradient_clipping():
    from battle_pairs_training.adam import Adam

    modules = [torch.nn.Linear(5, 3) for _ in range(2)]
    modules[1].load_state_dict(modules[0].state_dict())
    adam, expected = (
        Adam(modules[0], eps=0.1),
        torch.optim.Adam(modules[1].parameters(), 0.1, eps=0.1),
    )
    for scale in (0.01, 10, 1):
        for module in modules:
            module.zero_grad()
            (scale * module(torch.ones(5)).square().sum()).backward()
        adam.step(0.1, max_gradient_norm=1)
        torch.nn.utils.clip_grad_norm_(modules[1].parameters(), 1)
        expected.step()
    torch.testing.assert_close(modules[0].weight, modules[1].weight)
