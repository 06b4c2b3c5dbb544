"""Nash averaging (Balduzzi et al., 2018): scores that copies of an agent cannot inflate."""

from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Floats

_TOLERANCE = 1e-6  # above that of `linprog`, and the rounding of float32


def compute_nash_average(outcomes: Floats) -> tuple[Floats, Floats]:
    """Return the maximum-entropy Nash equilibrium, and each agent's payoff against it.

    `outcomes[i, j]` is the mean outcome of i against j. The zero-sum game that is solved is its
    antisymmetric part, which with two players is the matrix itself.
    """
    payoffs = ((outcomes - outcomes.T) / 2).round(12)  # rounding errors must not break a tie
    weights = _find_interior_equilibrium(payoffs)
    support, residuals = weights > 0, payoffs @ weights
    # In every equilibrium, agents in the support have payoff 0, and the others at most 0. Near a
    # tie the solver's point is slightly off, and subtracting its residuals keeps that feasible.
    columns = payoffs[:, support] - np.where(support, residuals, residuals.clip(min=0))[:, None]
    weights[support] = _maximize_entropy(columns[support], columns[~support])
    return weights, (payoffs @ weights).round(9) + 0.0  # adding 0.0 turns -0.0 into 0.0


def _find_interior_equilibrium(payoffs: Floats) -> Floats:
    """Return an equilibrium with a positive weight for each agent that has one in any."""
    from scipy.optimize import linprog

    size = len(payoffs)
    constraints: dict[str, Any] = {"A_ub": payoffs, "b_ub": np.zeros(size)}
    constraints |= {"A_eq": np.ones((1, size)), "b_eq": [1]}
    vertices = np.array([linprog(-unit_vector, **constraints).x for unit_vector in np.eye(size)])
    weights = vertices.mean(0).clip(min=0) * (vertices.max(0) > _TOLERANCE)
    return np.divide(weights, weights.sum())


def _maximize_entropy(equalities: Floats, inequalities: Floats) -> Floats:
    """Return the maximum-entropy distribution p with `equalities @ p == 0 >= inequalities @ p`.

    This solves the dual, which is smooth where the entropy is not. Its p is a softmax of a linear
    function of each column, so identical columns get equal weights.
    """
    from scipy.linalg import orth
    from scipy.optimize import minimize
    from scipy.special import logsumexp, softmax

    # Orthonormal and unit-length rows keep the dual well conditioned when payoffs are small.
    basis = orth(equalities.T, rcond=_TOLERANCE).T
    norms = np.linalg.norm(inequalities, axis=1, keepdims=True).clip(min=_TOLERANCE)
    rows = np.vstack([basis, inequalities / norms])
    multipliers = np.zeros(len(rows))
    if len(rows):
        multipliers = minimize(
            lambda point: (logsumexp(-point @ rows), -rows @ softmax(-point @ rows)),
            multipliers,
            jac=True,
            method="L-BFGS-B",
            bounds=[(None, None)] * len(basis) + [(0, None)] * len(inequalities),
            options={"ftol": 0, "gtol": 1e-12},
        ).x
    weights = softmax(-multipliers @ rows)
    weights = (weights - basis @ weights @ basis).clip(min=0)  # remove the solver's residual
    return np.divide(weights, weights.sum())
