"""The PPO loop and its parts."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from battle_pairs_env import BatchEnv, Rules, load_agent
from battle_pairs_env.agents.neural import NeuralAgent
from battle_pairs_env.cli import main
from battle_pairs_env.evaluation import evaluate, exact_exploitability
from battle_pairs_env.policies.modules import mask_log_softmax
from battle_pairs_env.policies.networks.feed_forward import FeedForwardNetwork
from battle_pairs_training import Config, Learner, learned_exploitability
from battle_pairs_training.ppo.advantages import Targets, compute_duplicate_baseline, compute_gae
from battle_pairs_training.ppo.league import League
from battle_pairs_training.ppo.rollout import Rollout


def train_learner(rules, **options):
    learner = Learner(rules, Config(**options))
    list(learner.until_steps())
    return learner


def play_random_ticks(rules, tick_count=6):
    env = BatchEnv(200, rules=rules, seed=0)
    step = env.reset()
    for _ in range(tick_count):
        step = env.step(env.sample_actions())
    return env, step


def make_peaked_network(rules, network):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = FeedForwardNetwork(rules, network, [16, 16])
    for parameter in module.policy.parameters():
        parameter.data *= 10
    return module


@pytest.mark.parametrize(
    ("options", "min_win_rate"),
    [
        ({}, 0.44),
        ({"network": "mlp"}, 0.25),
        ({"critic": "state", "kl": 0.05, "pool_share": 0.5, "reward": "outcome"}, 0.40),
    ],
)
def test_training_raises_the_win_rate(options, min_win_rate):
    agent = train_learner(Rules(), steps=400_000, **options).agent()
    assert evaluate(agent, "patient", games=4000).share.low > min_win_rate  # untrained, it takes 8%
    assert evaluate(agent, "random", games=4000).share.low > 0.85


def test_the_barrier_at_its_peak_does_not_undo_what_was_learned():
    learner = Learner(Rules(), Config())
    for iteration in range(50):
        learner.iterate(0 if iteration < 20 else 1 / 3)
    assert evaluate(learner.agent(), "patient", games=8000).share.mean > 0.45


@pytest.mark.slow
def test_the_defaults_do_not_freeze_on_mini():
    rules = Rules.of("mini")
    agent = train_learner(rules, steps=500_000, seed=2).agent()
    assert exact_exploitability(agent, rules) < 0.02  # a frozen policy gives about 0.2


@pytest.mark.parametrize("network", ["ranks", "mlp"])
@pytest.mark.parametrize("rules", [Rules(), Rules.of("house", num_players=4), Rules.of("fouls")])
def test_numpy_plays_the_policy_that_torch_train_learner(rules, network):
    module, (env, step) = make_peaked_network(rules, network), play_random_ticks(rules)
    logits, _ = module(torch.as_tensor(env.features(step.observation)))
    expected = mask_log_softmax(logits, torch.as_tensor(step.action_mask != 0)).exp().detach()
    probabilities = NeuralAgent(module.weights()).probabilities(step)
    assert np.array_equal(probabilities > 0, step.action_mask > 0)
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)


@pytest.mark.parametrize("critic", ["seat", "state"])
@pytest.mark.parametrize("network", ["ranks", "mlp"])
@pytest.mark.parametrize("variant", ["house", "fouls"])
def test_the_update_recomputes_the_rollouts_probabilities_and_values(variant, network, critic):
    def compare_with_rollout(batch):
        batches.append(batch)
        return batch.values.mean()

    options = {"network": network, "critic": critic}
    config = Config(games=16, minibatches=1, extra_loss=compare_with_rollout, **options)
    learner, batches = Learner(Rules.of(variant), config), []
    for parameter in learner.model.parameters():
        parameter.data *= 4
    learner.iterate(0)
    ((batch,), rollout) = batches, learner.rollout
    assert batch.log_ratios.abs().max() < 1e-4 < batch.entropies.std()
    expected_values = rollout.values[rollout.is_decision].sort().values
    torch.testing.assert_close(batch.values.sort().values, expected_values, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("network", ["ranks", "mlp"])
def test_actions_are_drawn_with_the_stated_probabilities(network):
    rules = Rules()
    agent, (_, step) = (
        NeuralAgent(make_peaked_network(rules, network).weights(), 0),
        play_random_ticks(rules, 0),
    )
    row = step.action_mask[:, 0].sum(-1).argmax()
    view = step.observation[row, 0], step.action_mask[row, 0]
    actions = agent.act(*(np.tile(array, (20_000, 1)) for array in view))
    frequencies = np.bincount(actions, minlength=40) / len(actions)
    np.testing.assert_allclose(frequencies, agent.probabilities(*view), atol=0.015)


def test_the_rank_network_treats_ranks_of_one_value_alike():
    rules = Rules()
    agent, (env, step) = (
        NeuralAgent(make_peaked_network(rules, "ranks").weights()),
        play_random_ticks(rules),
    )
    order = np.array([7, 6, 5, 4, 3, 2, 1, 0, 9, 10, 11, 8, 12])
    renamed = step.observation.copy()
    for name in env.layout:
        field = step.observation[..., env.layout[name]]
        if field.shape[-1] == 13:
            renamed[..., env.layout[name]] = field[..., order]
        elif name.endswith("last_rank"):
            renamed[..., env.layout[name]] = np.append(0, np.argsort(order) + 1)[field]
    actions = np.concatenate([[0], 1 + order, 14 + order, 27 + order])
    np.testing.assert_allclose(
        agent.probabilities(renamed, step.action_mask[..., actions]),
        agent.probabilities(step)[..., actions],
        atol=1e-6,
    )


def make_one_row_rollout(**columns):
    fields = {name: torch.tensor(column)[:, None] for name, column in columns.items()}
    return Rollout(**dict.fromkeys(Rollout._fields) | fields)


def test_advantages_skip_ticks_without_a_choice():
    rollout = make_one_row_rollout(
        is_decision=[True, False, True],
        values=[0.2, 9, 0.5],
        rewards=[0.1, 0.3, 1],
        dones=[False, False, True],
    )
    expected = [(0.1 + 0.3 + 0.5 - 0.2) + 0.5 * 0.5, 0, 0.5]
    assert compute_gae(rollout, 0.5).advantages[:, 0].tolist() == pytest.approx(expected)


def test_advantages_stop_at_a_deal_and_bootstrap_a_truncated_game():
    rollout = make_one_row_rollout(
        is_decision=[True, True, True, False],
        values=[0.2, 0.3, 0.7, 9],
        rewards=[1, 0.1, 5, 5],
        dones=[True, False, False, False],
    )
    targets = compute_gae(rollout, 1.0)
    assert targets.is_decision[:, 0].tolist() == [True, True, False, False]
    assert targets.advantages[:, 0].tolist() == pytest.approx([1 - 0.2, 0.1 + 0.7 - 0.3, 0, 0])


@pytest.mark.parametrize("games", [4, 6])
def test_the_baseline_is_the_mean_of_the_same_seat_and_tick_in_the_deals_other_games(games):
    # A deal has three games, so rows 0, 2 and 4 are one seat of one deal.
    advantages = torch.zeros(2, 2 * games)
    advantages[0, [0, 1, 2, 4, 6]] = torch.tensor([1.0, 100.0, 2.0, 6.0, 100.0])
    advantages[1, [0, 2]] = torch.tensor([10.0, 20.0])
    baselines = compute_duplicate_baseline(Targets(advantages != 0, advantages, None), 2, 3)
    assert baselines[advantages != 0].tolist() == [4, 0, 3.5, 1.5, 0, 20, 10]
    assert not baselines[advantages == 0].any()


def test_only_the_state_critic_reads_hidden_cards_and_the_policy_never_does():
    learner = Learner(Rules(), Config(games=8, duplicates=1, critic="state"))
    learner.iterate(0)
    model, states, rows = learner.model, learner.rollout.states[3], torch.arange(16)
    features = model.compute_features(learner.rollout.observations[3])
    policy, value = model(features, states, rows)
    other_policy, other_value = model(features, states.flip(0), rows)
    assert torch.equal(policy, other_policy)
    assert not torch.equal(value, other_value)


@pytest.mark.parametrize(
    ("options", "expected_games"),
    [
        ({"steps": 1_000_000, "device": "cuda"}, 128),
        ({"steps": 1_000_000_000, "device": "cuda"}, 16_384),
        ({"steps": 10**12, "device": "cuda"}, 131_072),
        ({"steps": 1_000_000}, 128),
        ({"seconds": 20}, 128),
        ({"seconds": 60}, 256),
        ({"steps": 10**9}, 2048),
    ],
)
def test_the_default_batch_grows_with_the_budget(options, expected_games):
    assert Config(**options).games == expected_games


def test_the_kl_term_holds_the_policy_near_the_reference_policy():
    def measure_drift(kl):
        learner = train_learner(Rules(), steps=100_000, games=128, kl=kl, kl_every=10**6)
        step = play_random_ticks(Rules())[1]
        start = NeuralAgent(learner.reference_policy.capture_weights()).probabilities(step)
        return abs(learner.agent().probabilities(step) - start).mean()

    assert measure_drift(5.0) < measure_drift(1e-9) / 4


def test_the_pool_prefers_opponents_that_win_and_keeps_its_newest_snapshots():
    rules = Rules()
    league = League([load_agent(name, rules) for name in ("random", "patient")], 2, 2)
    for _ in range(30):
        league.record_win_rate(0, 0.9)
        league.record_win_rate(1, 0.3)
    rng = np.random.default_rng(0)
    assert np.mean([league.sample_opponent(rng) for _ in range(500)]) > 0.9
    snapshots = [NeuralAgent(make_peaked_network(rules, "ranks").weights()) for _ in range(3)]
    for snapshot in snapshots:
        league.add_snapshot(snapshot)
    assert [id(s) for s in league.snapshots] == [id(s) for s in snapshots[1:]]
    assert len(league.agents) == len(league.win_rates) == 4


@pytest.mark.parametrize("rules", [Rules(num_players=3), Rules.of("fouls"), Rules(hand_size=1)])
def test_any_rules_train_against_any_pool(rules):
    options = {"games": 16, "pool_share": 0.5, "opponents": "random, careful", "critic": "state"}
    learner = train_learner(rules, steps=3000 if rules.hand_size > 1 else 100, **options)
    assert all(parameter.isfinite().all() for parameter in learner.model.parameters())


@pytest.mark.parametrize("games", [1, 3, 20])
def test_games_need_not_be_a_multiple_of_duplicates(games):
    learner = train_learner(Rules(), steps=500, games=games, pool_share=1)
    assert learner.rollout.is_learner.view(games, 2).sum(1).tolist() == [1] * games
    assert all(parameter.isfinite().all() for parameter in learner.model.parameters())


def test_training_leaves_global_random_state_alone():
    def get_states():
        return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()

    before = get_states()
    train_learner(Rules(), steps=2000, games=16, pool_share=0.5)
    assert get_states() == before


def test_starting_from_a_script_imitates_it_and_from_weights_copies_them():
    config = Config(games=8)
    student, clone = Learner(Rules(), config), Learner(Rules(), replace(config, seed=1))
    student.start_from("patient")
    clone.start_from(student.agent())
    step = play_random_ticks(Rules())[1]
    probabilities = student.agent().probabilities(step)
    teacher_actions = load_agent("patient", Rules()).act(step)[..., None]
    assert np.take_along_axis(probabilities, teacher_actions, -1).mean() > 0.85
    assert np.array_equal(clone.agent().probabilities(step), probabilities)
    for learner in (student, clone):
        learner.iterate(0)
        assert not np.array_equal(learner.agent().probabilities(step), probabilities)


@pytest.mark.slow
def test_a_learned_exploiter_comes_near_the_exact_value_from_below():
    rules = Rules.of("mini")
    exact = exact_exploitability("patient", rules)
    learned = learned_exploitability("patient", rules, steps=300_000, games=20_000)
    assert set(learned.exploiters) == {"from_scratch", "from_target"}
    assert 0.75 * exact < learned.best.outcome.low < exact


def test_the_exploiter_that_starts_from_patient_beats_it_in_house():
    learned = learned_exploitability("patient", Rules.of("house"), steps=200_000, games=4000)
    assert learned.exploiters["from_target"].share.low > 0.5


def test_exploitability_is_never_reported_below_what_a_copy_gets(capsys):
    command = "exploit patient --variant house --players 3 --steps 1 --games 300"
    assert main(command.split()) == 0
    assert "at least +0.0000 [+0.0000, +0.0000]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"steps": 0}, "steps"),
        ({"seconds": float("nan")}, "seconds"),
        ({"steps": 5, "seconds": 5}, "not both"),
        ({"network": "cnn"}, "ranks, mlp"),
        ({"games": 100_000}, "`games` on cpu"),
        ({"pool_share": 1, "opponents": "", "snapshots": 0}, "fill the pool"),
        ({"opponents": "random", "pool_share": 0}, "opponents=.* does nothing"),
        ({"opponents": {"random": 3}}, "must be a list"),
        ({"snapshots": 3}, "`snapshots=3` does nothing"),
        ({"kl_every": 3}, "`kl_every=3` does nothing"),
        ({"games": 4, "duplicates": 16}, "`duplicates=16` does nothing"),
        ({"minibatches": 1, "clip": 0.1}, "`clip=0.1` does nothing"),
    ],
)
def test_a_bad_config_names_its_cause(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        Config(**options)


def test_a_policy_lag_plays_with_the_weights_of_one_iteration_before():
    learner = Learner(Rules(), Config(games=16, policy_lag=1))
    policies = []
    for iteration in range(16):
        policies.append(learner.agent())
        steps = learner.steps
        learner.iterate(0)
        rollout = learner.rollout
        observations, masks, actions, expected = (
            field[rollout.is_decision].numpy()
            for field in (
                rollout.observations,
                rollout.masks,
                rollout.actions,
                rollout.action_probabilities,
            )
        )
        probabilities = policies[-2 if iteration > 12 else -1].probabilities(observations, masks)
        np.testing.assert_allclose(probabilities[range(len(actions)), actions], expected, atol=1e-5)
        assert learner.steps - steps == 2 * learner.rollout.result.ticks.sum()


@pytest.mark.parametrize(
    "options", [{"network": "gru"}, {"device": "cuda"}, {"reward_function": id}]
)
def test_a_policy_lag_is_refused_where_threads_would_share_torchs_generator_or_stream(options):
    with pytest.raises(ValueError, match="`policy_lag` needs"):
        Config(policy_lag=1, **options)
