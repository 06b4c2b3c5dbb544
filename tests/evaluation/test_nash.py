"""The Nash average of matrices with ties, which have many equilibria."""

import numpy as np
import pytest
from scipy.optimize import linprog

from battle_pairs_env.evaluation.nash import compute_nash_average


def test_three_identical_entrants_split_their_weight_equally():
    upper = np.zeros((5, 5))
    upper[np.triu_indices(5, 1)] = [1, -1, 0, 0, 1, 0, 1, 1, -1, 1]
    entrants = [0, 1, 2, 3, 4, 4, 4]
    weights, _ = compute_nash_average((upper - upper.T)[entrants][:, entrants])
    assert weights[4] > 0.01
    assert weights[4:] == pytest.approx([weights[4]] * 3, abs=1e-12)


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_tied_matrices_give_the_maximum_entropy_equilibrium(scale):
    rng = np.random.default_rng(0)
    for _ in range(40):
        size = rng.integers(2, 7)
        upper = np.triu(rng.integers(-1, 2, (size, size)), 1)
        entrants = np.concatenate([np.arange(size), rng.integers(size, size=3)])
        payoffs = (upper - upper.T)[entrants][:, entrants]
        weights, averages = compute_nash_average(scale * payoffs)
        assert weights == pytest.approx(weights[entrants], abs=1e-12)
        assert averages.max() < 1e-6 * scale
        # Optimality of a concave function: its gradient points to no other equilibrium.
        log_weights, ones = np.log(weights.clip(min=1e-100)), np.ones((1, len(weights)))
        minimum = linprog(log_weights, payoffs, np.zeros(len(weights)), ones, [1]).fun
        assert minimum == pytest.approx(log_weights @ weights, abs=1e-5)


@pytest.mark.parametrize("noise", [1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10])
def test_nearly_tied_matrices_give_an_equilibrium(noise):
    rng = np.random.default_rng(0)
    for size in [*range(3, 9)] * 3:
        outcomes = rng.integers(-1, 2, (size, size)) + noise * rng.normal(size=(size, size))
        weights, averages = compute_nash_average(outcomes)
        assert weights.sum() == pytest.approx(1)
        assert averages.max() < 1e-4
