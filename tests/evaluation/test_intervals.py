import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from battle_pairs_env import Rules, load_agent
from battle_pairs_env.agents.pool import AgentPool
from battle_pairs_env.evaluation import Estimate, evaluate, matches
from battle_pairs_env.evaluation.intervals import (
    Moments,
    estimate_interquartile_mean,
    estimate_mean,
)

TRIAL_COUNT = 300
# Three standard errors either side of 95%.
MIN_COVERAGE, MAX_COVERAGE = 0.95 + np.array([-3, 3]) * np.sqrt(0.95 * 0.05 / TRIAL_COUNT)


def test_without_bounds_it_is_students_interval():
    samples = [0.3, 0.9, 0.4, 0.45, 0.7]
    expected = stats.ttest_1samp(samples, 0).confidence_interval()
    result = estimate_mean(samples)
    assert (result.mean, result.low, result.high) == pytest.approx((0.55, *expected))


def test_pooled_moments_give_the_interval_of_all_the_samples():
    samples = np.random.default_rng(0).normal(1e6, 1, 1000)
    pooled = sum(map(Moments.of, np.split(samples, [1, 400])), Moments()).estimate()
    assert vars(pooled) == pytest.approx(vars(estimate_mean(samples)), abs=1e-8)


@pytest.mark.parametrize("deals", [2, 5, 20, 100, 1000])
def test_coverage_of_all_or_nothing_deals_at_every_rate(deals):
    """The hardest case for a win rate, with its coverage summed exactly over the binomial."""
    wins = np.arange(deals + 1)
    intervals = [estimate_mean(np.arange(deals) < won, (0, 1)) for won in wins]
    assert all(0 <= value.low <= value.mean <= value.high <= 1 for value in intervals)
    lows, highs = np.array([(value.low, value.high) for value in intervals]).T
    rates = np.geomspace(1e-4, 0.5, 200)[:, None]
    coverage = (stats.binom.pmf(wins, deals, rates) * (lows <= rates) * (rates <= highs)).sum(1)
    assert coverage.min() > 0.93
    assert coverage.mean() > 0.95


@pytest.mark.parametrize(
    ("agent", "opponent", "settings"),
    [
        ("careful", "random", {}),
        ("random", "patient", {"variant": "fouls"}),  # wins one game in sixty
        ("patient", "careful", {"num_players": 4}),
    ],
)
def test_coverage_of_every_measure_in_real_matches(agent, opponent, settings, monkeypatch):
    """The population is a large pool of real deals, from which each match draws its own."""
    rules = Rules.of(**settings)
    agents = [load_agent(agent, rules), load_agent(opponent, rules)]
    blocks = list(matches.play_match([AgentPool([a], [1]) for a in agents], rules, 20_000, seed=0))
    pool = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    true_means = {name: values.mean() for name, values in pool.items()}

    def sample_match(agents, rules, deals, seed):
        indices = np.random.default_rng(seed).integers(20_000, size=deals)
        return [{name: values[indices] for name, values in pool.items()}]

    monkeypatch.setattr(matches, "play_match", sample_match)
    for deals in (3, 30, 2000):
        games, covered = deals * rules.num_players, dict.fromkeys(pool, 0)
        for seed in range(TRIAL_COUNT):
            result = evaluate(*agents, games=games, seed=seed)
            measures = vars(result) | result.endings | result.fouls
            for name, true_mean in true_means.items():
                covered[name] += measures[name].low <= true_mean <= measures[name].high
        assert min(covered.values()) / TRIAL_COUNT > MIN_COVERAGE, (deals, covered)
    assert max(covered["share"], covered["points"]) / TRIAL_COUNT < MAX_COVERAGE


def test_coverage_over_seeds_without_mocks():
    """Two copies of one policy have an expected win rate of 0.5."""
    shares = [
        evaluate("random", "random", games=400, seed=seed).share for seed in range(TRIAL_COUNT)
    ]
    assert (
        MIN_COVERAGE < np.mean([share.low <= 0.5 <= share.high for share in shares]) < MAX_COVERAGE
    )


def test_one_sample_has_an_infinite_interval():
    assert estimate_mean([3]) == Estimate(3, -np.inf, np.inf)


@pytest.mark.parametrize("samples", [[], [1, np.nan], [[1, 2]], 3])
def test_bad_samples_are_refused(samples):
    with pytest.raises(ValueError, match="finite numbers"):
        estimate_mean(samples)


def test_an_estimate_formats_as_its_three_numbers():
    assert f"{Estimate(0.5, 0.25, 0.75):.0%}" == "50% [25%, 75%]"
    assert f"{Estimate(1 / 3, 0, 1)}" == "0.3333 [0, 1]"


def test_the_interquartile_mean_drops_a_quarter_at_each_end_and_keeps_its_strata():
    assert estimate_interquartile_mean([-100, 1, 2, 3], [4, 5, 6, 100]).mean == 3.5
    assert estimate_interquartile_mean([0, 0, 0, 0], [1, 1, 1, 1]) == Estimate(0.5, 0.5, 0.5)
    assert estimate_interquartile_mean([0, 0, 1, 1], [0, 0, 1, 1]).low < 0.3
    narrow = estimate_interquartile_mean(np.linspace(0.6, 0.7, 10), extremes=(0, 1))
    assert 0.6 < narrow.low < narrow.high < 0.7


@pytest.mark.parametrize("seed_count", [2, 3, 5, 10])
@pytest.mark.parametrize("distribution", ["normal", "skewed", "bimodal"])
def test_coverage_of_the_intervals_over_seeds(distribution, seed_count, monkeypatch):
    monkeypatch.syspath_prepend(studies := Path(__file__).parents[2] / "docs" / "studies")
    measure_coverage = runpy.run_path(str(studies / "interval_coverage.py"))["measure_coverage"]
    # Five seeds miss the rarer mode 8% of the time, and the mean's t interval assumes normality.
    minimum = MIN_COVERAGE - 0.04 * ((distribution, seed_count) == ("bimodal", 5))
    for interval in ("task", "overall", *["mean"] * (distribution == "normal")):
        assert measure_coverage(interval, distribution, seed_count, TRIAL_COUNT) > minimum, interval
