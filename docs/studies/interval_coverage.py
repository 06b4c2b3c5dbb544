"""Simulate the intervals over seeds: `python docs/studies/interval_coverage.py`."""

import numpy as np
from results import record_entry
from scipy.stats import trim_mean

from battle_pairs_env.evaluation.intervals import estimate_interquartile_mean, estimate_mean

SEED_COUNTS = (2, 3, 5, 10)
TRIAL_COUNT, TASK_COUNT, POPULATION_SIZE = 2000, 8, 100_000
DISTRIBUTIONS = {
    "normal": lambda rng, size: rng.normal(0.5, 0.1, size),
    "skewed": lambda rng, size: 0.9 - rng.exponential(0.1, size),
    # As in a race task, where two seeds in five escape.
    "bimodal": lambda rng, size: rng.normal(0.1 + 0.6 * (rng.random(size) < 0.4), 0.05),
}
#: By name: the number of tasks, the fraction that the true value trims, and the estimator.
INTERVALS = {
    "task": (1, 0.25, lambda scores: estimate_interquartile_mean(*scores, extremes=(0, 1))),
    "overall": (TASK_COUNT, 0.25, lambda scores: estimate_interquartile_mean(*scores)),
    "mean": (1, 0, lambda scores: estimate_mean(*scores)),
}


def measure_coverage(interval, distribution, seed_count, trial_count=TRIAL_COUNT):
    """Return how often the interval contains the population's value."""
    (task_count, trimmed_fraction, estimator), rng = INTERVALS[interval], np.random.default_rng(0)
    offsets = np.linspace(-0.2, 0.2, task_count)[:, None] * (task_count > 1)

    def sample_scores(count):
        return DISTRIBUTIONS[distribution](rng, (task_count, count)) + offsets

    true_value = trim_mean(sample_scores(POPULATION_SIZE).ravel(), trimmed_fraction)
    estimates = [estimator(sample_scores(seed_count)) for _ in range(trial_count)]
    return float(np.mean([value.low <= true_value <= value.high for value in estimates]))


if __name__ == "__main__":
    for interval in INTERVALS:
        coverage = {
            distribution: [measure_coverage(interval, distribution, n) for n in SEED_COUNTS]
            for distribution in DISTRIBUTIONS
        }
        record_entry("interval_coverage", interval, coverage)
