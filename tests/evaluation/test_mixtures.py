"""Mixtures of agents, tables of agents, and Nash averages."""

import numpy as np
import pytest
from evaluation_kit import compute_brute_force_value, make_random_network
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from integration_kit import Spy

from battle_pairs_env import Rules, load_agent
from battle_pairs_env.evaluation import evaluate, evaluate_table, exact_exploitability, tournament
from battle_pairs_env.evaluation.nash import compute_nash_average


def test_mixture_win_rate_is_the_weighted_mean():
    win_rates = [
        evaluate("careful", name, games=60_000).share.mean for name in ("patient", "random")
    ]
    mixed = evaluate("careful", {"patient": 3, "random": 1, "greedy": 0}, games=60_000)
    assert mixed.share.low < np.average(win_rates, weights=[3, 1]) < mixed.share.high
    assert mixed.opponent.startswith("75% patient + 25% random")
    assert evaluate("careful", ["patient", "random"]) == evaluate(
        "careful", {"patient": 2, "random": 2}
    )


def test_opponent_seats_sample_independently():
    def measure_win_rate(*opponents):
        return evaluate_table(["careful", *opponents], games=90_000)["careful"].share.mean

    pairs = [(a, b) for a in ("patient", "random") for b in ("patient", "random")]
    mixed = evaluate("careful", ["patient", "random"], num_players=3, games=90_000).share
    assert mixed.low < np.mean([measure_win_rate(*pair) for pair in pairs]) < mixed.high
    assert not mixed.low < np.mean([measure_win_rate(*pair) for pair in pairs[::3]]) < mixed.high


def test_evaluate_table_returns_results_per_agent():
    spy = Spy(Rules(num_players=3))
    table = evaluate_table({"a": "patient", "b": spy, "c": "greedy"}, games=600)
    assert sum(result.share.mean for result in table.values()) == pytest.approx(1)
    assert table["a"].share.low > table["b"].share.high
    assert spy.shown
    pair = evaluate_table(["patient", "greedy"])
    assert pair["patient"].share == evaluate("patient", "greedy").share


@pytest.mark.parametrize("mixture", [[], {}, {"patient": 0}, {"patient": -1}, {"patient": "a"}])
def test_mixture_with_invalid_weights_is_rejected(mixture):
    with pytest.raises(ValueError, match="weight"):
        evaluate("patient", mixture)


@pytest.mark.parametrize("house", [False, True])
@pytest.mark.parametrize("hand_size", [2, 3])
def test_mixture_exploitability_equals_brute_force(house, hand_size):
    rules = Rules(ranks="9A", hand_size=hand_size, lay_off_on_own=house)
    scripts = [load_agent(name, rules) for name in ("patient", "greedy")]
    mixture = dict(zip([*scripts, make_random_network(rules)], [3, 1, 2], strict=True))
    expected = compute_brute_force_value(mixture, rules)
    assert exact_exploitability(mixture, rules) == pytest.approx(expected, abs=1e-6)


def test_responder_does_not_observe_the_sampled_agent():
    rules, names = Rules.of("mini", lay_off_on_own=True), ["patient", "greedy"]
    mean_member_value = np.mean([exact_exploitability(name, rules) for name in names])
    assert exact_exploitability(names, rules) < mean_member_value - 0.001
    assert exact_exploitability(["greedy"] * 2, rules) == pytest.approx(
        exact_exploitability("greedy", rules)
    )


def test_nash_average_is_invariant_to_duplicate_agents():
    """Rock, paper, scissors with scissors entered twice, as in Balduzzi et al."""
    entrants = [0, 1, 2, 2]
    outcomes = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0.0]])[entrants][:, entrants]
    weights, averages = compute_nash_average(outcomes)
    assert weights == pytest.approx([1 / 3, 1 / 3, 1 / 6, 1 / 6], abs=1e-5)
    assert not averages.any()


@settings(max_examples=40)
@given(st.integers(2, 7).flatmap(lambda n: arrays(int, (n, n), elements=st.integers(-3, 3))))
def test_no_agent_beats_the_nash_mixture(matrix):
    weights, averages = compute_nash_average(matrix / 3)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert averages.max() < 1e-6
    assert abs(averages[weights > 1e-6]).max() < 1e-6


def test_a_tournament_gives_the_nash_average_of_its_matrix():
    result = tournament(["greedy", "patient"], games=2000)
    assert result.nash_weights == {"patient": 1, "greedy": 0, "random": 0}
    expected = 2 * result.shares["greedy"]["patient"].mean - 1
    assert result.nash_averages["greedy"] == pytest.approx(expected)
