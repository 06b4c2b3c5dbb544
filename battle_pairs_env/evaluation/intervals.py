"""Means with 95% confidence intervals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

#: The quantiles at which a 95% interval ends.
TAILS = (0.025, 0.975)

#: With fewer seeds, all of them too often fall in one mode of a bimodal score.
MIN_UNPADDED_COUNT = 5
_RESAMPLE_COUNT = 2000

Bounds = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% confidence interval. It formats as all three: f"{share:.1%}"."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = re.sub(r"^[-+ ]?(?=\.)", r"\g<0>z", spec or ".4g")  # "z" prints -0.00 as 0.00
        return f"{self.mean:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


@dataclass(frozen=True)
class Moments:
    """Sufficient statistics for an interval. Adding two pools their samples."""

    count: int = 0
    total: float = 0.0
    #: The sum of squared distances from the mean.
    squared_deviations: float = 0.0
    largest: float = -np.inf

    @classmethod
    def of(cls, samples: ArrayLike) -> Moments:
        """Summarise one or more finite numbers."""
        values = np.asarray(samples, np.float64)
        if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
            raise ValueError(f"samples must be a list of finite numbers, not {samples!r:.80}")
        return cls(len(values), values.sum(), values.var() * len(values), values.max())

    @property
    def mean(self) -> float:
        """The samples' mean, or 0 if there are none."""
        return float(self.total / max(self.count, 1))

    def __add__(self, other: Moments) -> Moments:
        count = self.count + other.count
        between_groups = (self.mean - other.mean) ** 2 * self.count * other.count / max(count, 1)
        squared_deviations = self.squared_deviations + other.squared_deviations + between_groups
        largest = max(self.largest, other.largest)
        return Moments(count, self.total + other.total, squared_deviations, largest)

    def estimate(self, bounds: Bounds | None = None, extremes: Bounds | None = None) -> Estimate:
        """Return the t interval, as `estimate_mean` does.

        `extremes` replaces `bounds` as the two pseudo-samples.
        """
        from scipy.special import stdtrit  # imported late, so that training starts sooner

        pseudo_samples = extremes or bounds
        padded = self if pseudo_samples is None else self + Moments.of(pseudo_samples)
        if padded.count < 2:
            return Estimate(self.mean, -np.inf, np.inf)
        variance = padded.squared_deviations / (padded.count - 1)
        margin = stdtrit(padded.count - 1, TAILS[1]) * np.sqrt(variance / padded.count)
        lower_bound, upper_bound = bounds or (-np.inf, np.inf)
        low, high = max(padded.mean - margin, lower_bound), min(padded.mean + margin, upper_bound)
        return Estimate(self.mean, float(low), float(high))


def estimate_mean(samples: ArrayLike, bounds: Bounds | None = None) -> Estimate:
    """Student's t interval for the mean of independent samples. It is infinite for one sample.

    With `bounds`, the interval is computed with each bound as one more sample. That keeps its
    coverage for rare events, where the plain interval would have zero width.
    """
    return Moments.of(samples).estimate(bounds)


def estimate_interquartile_mean(
    *strata: Sequence[float], extremes: Bounds | None = None
) -> Estimate:
    """Return the mean of the middle half of all values, with a t interval over each stratum.

    The margin is the larger of the mean's and the trimmed mean's (Tukey and McLaughlin, 1963).
    The latter alone has zero width whenever the outliers are trimmed. A single stratum's interval
    also contains its mean's, which has `extremes` as two more samples if there are under five.
    """
    from scipy.special import stdtrit

    values = np.sort(np.concatenate(strata))
    trimmed_count = len(values) // 4
    kept = values[trimmed_count : len(values) - trimmed_count]
    mean, counts = float(kept.mean()), np.array([len(stratum) for stratum in strata])
    if counts.min() < 2:
        return Estimate(mean, -np.inf, np.inf)
    margin = 0.0
    for included in (values, kept):
        winsorized = (np.clip(stratum, included[0], included[-1]) for stratum in strata)
        variances = counts * [np.var(stratum, ddof=1) for stratum in winsorized]
        if (variance := variances.sum()) > 0:
            # Satterthwaite's degrees of freedom, less those of the trimmed values.
            degrees = 1 / ((variances / variance) ** 2 / (counts - 1)).sum()
            degrees = max(1, (degrees + 1) * len(included) / len(values) - 1)
            margin = max(margin, stdtrit(degrees, TAILS[1]) * np.sqrt(variance) / len(included))
    low, high = mean - margin, mean + margin
    if len(strata) == 1:
        is_small = len(values) < MIN_UNPADDED_COUNT
        untrimmed = Moments.of(values).estimate(extremes=extremes if is_small else None)
        low, high = min(low, untrimmed.low), max(high, untrimmed.high)
    return Estimate(mean, float(low), float(high))


def estimate_improvement_probability(
    strata: Sequence[tuple[Sequence[float], Sequence[float]]],
) -> Estimate:
    """Return P(x > y), a tie counting half, averaged over strata of independent samples (xs, ys).

    The interval is the stratified percentile bootstrap of Agarwal et al. (2021). It is infinite
    for a single sample, which cannot be resampled.
    """
    rng, means, resampled_means = np.random.default_rng(0), [], []
    for xs, ys in strata:
        wins = (np.sign(np.subtract.outer(xs, ys)) + 1) / 2
        x_counts, y_counts = (rng.multinomial(n, [1 / n] * n, _RESAMPLE_COUNT) for n in wins.shape)
        means.append(wins.mean())
        resampled_means.append((x_counts @ wins * y_counts).sum(1) / wins.size)
    low, high = np.quantile(np.mean(resampled_means, 0), TAILS).tolist()
    if min(len(samples) for stratum in strata for samples in stratum) < 2:
        low, high = -np.inf, np.inf
    return Estimate(float(np.mean(means)), low, high)
