"""Summaries over seeds, as Agarwal et al. (2021) recommend for few runs."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sdm_gym.arrays import Floats

RESAMPLES = 2_000
Statistic = Callable[[Floats], Floats]  # reduces the last axis


def short(value: float, digits: int = 3) -> str:
    """A number to `digits` significant figures, or to the unit if it has more."""
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else digits
    return f"{value:,.{max(digits - 1 - magnitude, 0)}f}"


class Estimate(NamedTuple):
    """A statistic and its 95% percentile bootstrap interval, which is NaN for a single seed."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        size = max(abs(self.value), 0.1)
        decimals = len(short(size, 3 if size < 10 else 4).partition(".")[2])
        value, low, high = (f"{number:,.{decimals}f}" for number in self)
        return value if math.isnan(self.low) else f"{value} [{low}, {high}]"


class Bounds(NamedTuple):
    """What is known of a positive quantity when some runs ended before showing it."""

    low: float
    high: float

    def __truediv__(self, other: Bounds) -> Bounds:
        """A time of 0 is one too short for the clock, and sets no bound."""
        low = self.low / other.high if other.high else 0.0
        return Bounds(low, self.high / other.low if self.high and other.low else math.inf)

    def __str__(self) -> str:
        if self.low == self.high:
            return short(self.low)
        if self.high == math.inf:
            return f"> {short(self.low)}" if self.low else "unknown"
        return f"{short(self.low)} to {short(self.high)}" if self.low else f"< {short(self.high)}"


def median(values: Floats) -> Floats:
    return np.asarray(np.median(values, axis=-1))


def interquartile_mean(values: Floats) -> Floats:
    """The mean without the lowest and the highest quarter, each rounded down to whole seeds."""
    count = values.shape[-1]
    return np.asarray(np.sort(values, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1))


def estimate(values: ArrayLike, statistic: Statistic) -> Estimate:
    sample = np.asarray(values, dtype=np.float64)
    resamples = np.random.default_rng(0).choice(sample, (RESAMPLES, len(sample)))
    return _with_interval(float(statistic(sample)), statistic(resamples), len(sample))


def probability_of_improvement(ours: ArrayLike, theirs: ArrayLike) -> Estimate:
    """The chance that a run of ours beats a run of theirs, with a tie counted as half."""
    wins = (np.sign(np.subtract.outer(ours, theirs)) + 1) / 2
    rng = np.random.default_rng(0)
    rows, columns = (rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) for n in wins.shape)
    resampled = (rows @ wins * columns).sum(axis=1) / wins.size
    return _with_interval(float(wins.mean()), resampled, min(wins.shape))


def _with_interval(value: float, resampled: Floats, seeds: int) -> Estimate:
    low, high = np.percentile(resampled, [2.5, 97.5]) if seeds > 1 else (math.nan, math.nan)
    return Estimate(value, float(low), float(high))


def median_bounds(bounds: Sequence[Bounds]) -> Bounds:
    return Bounds(*median(np.transpose(bounds)).tolist())


def least(bounds: Sequence[Bounds]) -> Bounds:
    return Bounds(*np.min(bounds, axis=0).tolist())


def geometric_mean(bounds: Sequence[Bounds]) -> Bounds:
    return Bounds(*(np.prod(bounds, axis=0) ** (1 / len(bounds))).tolist())
