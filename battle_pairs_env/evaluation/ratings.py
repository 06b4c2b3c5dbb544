"""Ratings on the Elo scale from a cross-play matrix, with intervals by resampling deals.

An agent of strength s, against n - 1 opponents of strength t, has the expected win rate
s / (s + (n - 1) t). A rating is 400 log10 of the strength, so two players follow Elo's curve.
"""

import numpy as np

from battle_pairs_env._util.arrays import Floats, Indices
from battle_pairs_env.evaluation.intervals import TAILS, Estimate

ELO_PER_NAT = 400 / np.log(10)
_RESAMPLE_COUNT = 2000
_MAX_ITERATIONS = 200
_TOLERANCE = 1e-6


def fit_ratings(
    totals: Floats, group_sizes: Indices, num_players: int, anchor: int, rng: np.random.Generator
) -> list[Estimate]:
    """Return each agent's rating, with 0 for `anchor`.

    Args:
        totals: [groups, agents, agents]: i's win rate against copies of j, summed per group.
        group_sizes: [groups]: the number of deals per group. All pairings play the same deals.
    """
    from scipy.special import ndtri, stdtrit

    # A Bayesian bootstrap of the groups. Each agent also has one pseudo-win and one pseudo-loss,
    # spread over its pairings, so one that never loses still has a finite rating and interval.
    # Row 0 has every weight at its mean, and gives the ratings themselves.
    pairing_count = (totals.shape[1] - 1) * (1 if num_players == 2 else 2)
    weights = rng.exponential(size=(1 + _RESAMPLE_COUNT, len(group_sizes)))
    pseudo_counts = rng.gamma(1 / pairing_count, size=(2, 1 + _RESAMPLE_COUNT, *totals.shape[1:]))
    weights[0], pseudo_counts[:, 0] = 1, 1 / pairing_count
    wins, losses = pseudo_counts / num_players
    if num_players == 2:  # the two halves of the matrix are then the same games
        losses = wins.swapaxes(1, 2)
    win_rates = np.tensordot(weights, totals, 1) + wins
    win_rates /= (weights @ group_sizes)[:, None, None] + wins + losses
    ratings = ELO_PER_NAT * _fit_log_strengths(win_rates, num_players, anchor)
    # A bootstrap of few deals is too narrow, so widen it to match Student's t interval.
    count = len(group_sizes)
    scale = np.sqrt((count + 1) / (count - 1)) * stdtrit(count - 1, TAILS[1]) / ndtri(TAILS[1])
    lows, highs = ratings[0] + scale * np.quantile(ratings[1:] - ratings[0], TAILS, axis=0)
    return [Estimate(*row) for row in np.column_stack([ratings[0], lows, highs]).tolist()]


def _fit_log_strengths(win_rates: Floats, num_players: int, anchor: int) -> Floats:
    """Fit log strengths [resamples, agents] to win rates, by maximum likelihood (Newton)."""
    from scipy.special import expit

    strengths, identity = np.zeros(win_rates.shape[:2]), np.eye(win_rates.shape[1])
    free = np.flatnonzero(identity[anchor] == 0)
    for _ in range(_MAX_ITERATIONS):
        expected = expit(strengths[:, :, None] - strengths[:, None, :] - np.log(num_players - 1))
        residuals, slopes = win_rates - expected, expected * (1 - expected)
        slopes = slopes + slopes.swapaxes(1, 2)
        gradient = residuals.sum(2) - residuals.sum(1)
        hessian = identity * slopes.sum(2)[..., None] - slopes
        step = np.linalg.solve(hessian[:, free][:, :, free], gradient[:, free, None])[..., 0]
        step_size = abs(step).max(1, keepdims=True)
        strengths[:, free] += step / np.maximum(step_size, 1)  # a long step could overshoot
        if step_size.max() < _TOLERANCE:
            break
    return strengths
