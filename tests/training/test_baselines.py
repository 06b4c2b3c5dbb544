"""The baselines keep the protocol and do what their algorithms say."""

import json
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import xlogy

from battle_pairs_env import BatchEnv, Rules, load_agent
from battle_pairs_env.evaluation import evaluate, exact_exploitability, suite
from battle_pairs_env.evaluation.suite.results import list_baseline_results
from battle_pairs_env.jobs.fingerprint import Fingerprint
from battle_pairs_env.policies.modules import mask_log_softmax
from battle_pairs_training import Config, Learner
from battle_pairs_training.baselines import (
    BASELINES,
    TUNED_FILE,
    baseline,
    escher,
    get_task_group,
    psro,
    reservoir,
    rnad,
)

TUNING_FILE = Path(__file__).parents[2] / "docs" / "results" / "tuning.json"


def train_baseline(name, track, rules, steps, **options):
    reports = []
    baseline(name, track, options or None)(rules, steps, 0, lambda *pair: reports.append(pair))
    counts = [count for count, _ in reports]
    assert counts == sorted(counts)
    assert 0.7 * steps < counts[-1] <= steps
    return reports[-1][1]


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_learns_within_its_budget_and_plays_no_masked_action(name):
    result = evaluate(
        train_baseline(name, "generic", Rules.of("mini"), 40_000), "random", games=4000
    )
    assert result.share.low > 0.52  # MaskablePPO, the slowest, takes 0.54 to 0.57 by its seed
    assert result.broken_rules.mean == 0


@pytest.mark.parametrize("name", ["nashpg", "rnad", "escher", "nfsp", "psro"])
@pytest.mark.slow
def test_the_game_theoretic_baselines_converge_on_two_ranks(name):
    rules = Rules.of("house", ranks="9A", hand_size=3)
    agent = train_baseline(name, "generic", rules, 100_000, games=32)
    assert exact_exploitability(agent, rules) < 0.1 < 0.6 < exact_exploitability("random", rules)


@pytest.mark.parametrize("name", ["ppo", "nfsp", "psro", "escher"])
def test_the_reported_steps_count_every_seat_of_every_game(name, monkeypatch):
    step_counts, reports, step_batch = [], [], BatchEnv.step

    def count_finished_steps(env, actions):
        step = step_batch(env, actions)
        if step.done.all():
            step_counts.append(3 * step.result.ticks.sum())
        return step

    monkeypatch.setattr(BatchEnv, "step", count_finished_steps)
    train = baseline(name, "generic", {"games": 16})
    train(Rules(3), 20_000, 0, lambda steps, _: reports.append((steps, sum(step_counts))))
    assert len(reports) > 1
    assert all(reported == played for reported, played in reports)


def test_psro_measures_both_orders_of_each_pairing(monkeypatch):
    matrices, mixtures, outcomes = [], [], {}

    def record_payoffs(payoffs):
        matrices.append(payoffs)
        return np.full(len(payoffs), 1 / len(payoffs)), None

    def record_pairing(agent, other, games, seed):
        return outcomes.setdefault((agent, other), (1 + len(outcomes)) / 10), 0

    monkeypatch.setattr(psro, "compute_nash_average", record_payoffs)
    monkeypatch.setattr(psro, "_measure_outcome", record_pairing)
    psro.train(Rules(3), 10_000, 0, lambda _, mixture: mixtures.append(mixture), rounds=2, games=16)
    assert len(outcomes) == 6
    expected = [[outcomes.get((a, b), 0) for b in mixtures[-1]] for a in mixtures[-1]]
    assert matrices[-1].tolist() == expected


def test_rnad_moves_a_seats_divergence_to_the_other_seats():
    rules = Rules(3)
    step = BatchEnv(64, rules=rules, seed=0).reset()
    policy, reference = load_agent("greedy", rules), load_agent("random", rules)
    probabilities, action_counts = policy.probabilities(step), step.action_mask.sum(-1)
    divergences = np.log(action_counts) + xlogy(probabilities, probabilities).sum(-1)
    assert divergences.max() > 0.5
    expected = 0.2 * divergences @ (0.5 - 1.5 * np.eye(3))
    assert rnad.transform_rewards(step, policy, reference, 0.2) == pytest.approx(expected, abs=1e-6)


def test_the_neurd_gradient_is_the_advantage_until_a_logit_reaches_its_limit():
    def compute_gradient(max_logit):
        logits = torch.tensor([[np.log(3), 0, 0]], requires_grad=True)
        masks = torch.tensor([[True, True, False]])
        log_probabilities = mask_log_softmax(logits, masks)
        batch = SimpleNamespace(
            masks=masks,
            actions=torch.tensor([1]),
            log_probabilities=log_probabilities,
            behavior_log_probabilities=log_probabilities.detach(),
            reference_log_probabilities=log_probabilities.detach(),
            values=torch.zeros(1).double(),
            returns=-torch.ones(1).double(),
            config=Config(),
        )
        rnad.compute_loss(batch, 0.2, max_logit, 10).backward()
        return logits.grad[0].tolist()

    # The action values are 0 and -1 / 0.25, so the advantages are 1 and -3, or 2 and -2 centred.
    assert compute_gradient(max_logit=2) == pytest.approx([-2, 2, 0])
    assert compute_gradient(max_logit=0.5) == [0, 0, 0]


def test_regret_matching_ignores_masked_and_negative_regrets():
    regrets = torch.tensor([[3.0, 1, -1, 9], [-3, -1, -2, 9]])
    policies = escher.match_regrets(regrets, torch.tensor([[True, True, True, False]] * 2))
    assert policies.numpy() == pytest.approx(np.array([[0.75, 0.25, 0, 0], [0, 1, 0, 0]]))


def test_retrace_passes_rewards_through_forced_ticks():
    rewards, is_decision = torch.tensor([[1.0], [2], [4]]), torch.tensor([[True], [False], [True]])
    values, played_values, traces = torch.tensor([[0, 10.0], [0, 6], [1, 0.5]])
    targets = escher.compute_retrace_targets(rewards, is_decision, values, played_values, traces)
    assert targets.tolist() == [1 + 2 + 10 + 0.5 * (4 - 6), 4]


@pytest.mark.slow
def test_the_lagrangian_keeps_the_limit_that_plain_ppo_breaks():
    def count_fouls(name):
        result = evaluate(
            train_baseline(name, "open", suite.TASKS["fouls"].rules, 200_000), games=300
        )
        return sum(rate.mean for rate in result.fouls.values())

    assert count_fouls("lagrangian_ppo") < 2 * suite.FOUL_LIMIT < count_fouls("ppo")


def test_the_reservoir_samples_all_batches_evenly(monkeypatch):
    monkeypatch.setattr(reservoir, "_CAPACITY", 1000)
    learner = reservoir.ReservoirLearner(torch.nn.Linear(1, 1), seed=0)
    for batch_index in range(21):
        indices = torch.full((600,), batch_index)
        learner.add_rows(indices, -indices)
    indices, negated_indices = learner.sample_batch()
    assert indices.float().mean().item() == pytest.approx(10, abs=1.5)
    assert torch.equal(indices, -negated_indices)


def test_each_seat_of_a_mixture_draws_its_agent_by_the_weights():
    def measure_win_rate(opponents):
        learner = Learner(Rules(), Config(games=4096, duplicates=1, pool_share=1, learning_rate=0))
        learner.iterate(0, opponents)
        return learner.rollout.result.share[range(4096), [0, 1] * 2048].mean()

    expected = 0.75 * measure_win_rate("patient") + 0.25 * measure_win_rate("greedy")
    assert measure_win_rate({"patient": 3, "greedy": 1}) == pytest.approx(expected, abs=0.025)


def test_every_baseline_has_a_generic_row():
    assert {name for name, track in list_baseline_results() if track == "generic"} == {*BASELINES}


@pytest.mark.parametrize(("name", "track"), list_baseline_results())
def test_a_published_row_has_ten_seeds_with_the_best_of_40_trials(name, track):
    results = suite.load_baseline_results(name, track)
    parts = Fingerprint(baseline(name, track)).parts
    tuned_parts = {key: parts[key] for key in parts if key.startswith(".args[2]")}
    assert tuned_parts
    assert tuned_parts.items() <= results["provenance"]["code"]["function"].items()
    summary = suite.summarise(results)
    assert summary.seeds == dict.fromkeys(BASELINES[name] or suite.TASKS, 10)
    study, tuned = (json.loads(path.read_text()) for path in (TUNING_FILE, TUNED_FILE))
    for group in {get_task_group(suite.TASKS[task].rules) for task in summary.seeds}:
        trials = study[f"{name}:{track}:{group}"]
        assert [len(trial["scores"]) for trial in trials] == [2] * 40
        best = max(trials, key=lambda trial: sum(trial["scores"]))
        assert tuned[name][track][group] == best["hyperparameters"]


def retrain_first_point(name, track, run):
    """Return the first curve point of a published run, trained again."""

    def train(rules, steps, seed, report):
        def report_and_stop(step_count, agent):
            report(step_count, agent)
            if step_count >= run["curve"][0][0]:
                raise StopIteration

        with suppress(StopIteration):
            baseline(name, track)(rules, steps, seed, report_and_stop)

    return suite.run_task(train, run["task"], run["seed"], track)["curve"][0]


@pytest.mark.parametrize(
    ("name", "track", "task"),
    [(name, track, "classic") for name, track in list_baseline_results() if not BASELINES[name]]
    + [(name, "generic", "mini") for name in ("ppo", "mmd", "rnad")],
)
def test_retraining_repeats_a_published_row(name, track, task):
    # Another CPU's rounding can change one sampled action, and then the rest of the run. So this
    # stops at the first curve point, and one seed of the ten must match. In the other tasks that
    # point comes later, and all ten seeds can diverge before it.
    assert any(
        retrain_first_point(name, track, run)
        == [run["curve"][0][0], pytest.approx(run["curve"][0][1], abs=1e-4)]
        for run in suite.load_baseline_results(name, track)["runs"]
        if run["task"] == task
    ), f"the results of {task} are stale; docs/studies/tuning.py publishes them again"


@pytest.mark.slow
def test_tuned_generic_ppo_reaches_an_exploitability_of_0_12_in_mini_house():
    train = baseline("ppo", "generic")
    runs = [suite.run_task(train, "mini_house", seed, "generic", curve=False) for seed in range(3)]
    assert np.mean([run["measures"]["exploitability"] for run in runs]) <= 0.12
