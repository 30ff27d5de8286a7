import math

import numpy as np
import pytest
import scipy.stats

from sdm_gym.experiments import statistics
from sdm_gym.experiments.statistics import Bounds, Estimate


@pytest.mark.parametrize("count", [1, 3, 5, 10, 23])
def test_the_interquartile_mean_is_scipys_trimmed_mean(count):
    values = np.random.default_rng(count).exponential(size=count)
    found = statistics.estimate(values, statistics.interquartile_mean).value
    assert found == pytest.approx(scipy.stats.trim_mean(values, 0.25))


def test_the_interval_agrees_with_scipys_bootstrap():
    values = np.random.default_rng(0).normal(size=30)
    expected = scipy.stats.bootstrap(
        [values], lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis), method="percentile"
    ).confidence_interval
    found = statistics.estimate(values, statistics.interquartile_mean)
    assert found[1:] == pytest.approx(expected, abs=0.05)


def test_the_probability_of_improvement_is_the_mann_whitney_statistic():
    ours, theirs = [1, 2, 2, 5, 7, 8, 3, 3], [2, 3, 0, 1, 4, 2]

    def share(a, b, axis=-1):
        return scipy.stats.mannwhitneyu(a, b, axis=axis, method="asymptotic").statistic / 48

    found = statistics.probability_of_improvement(ours, theirs)
    expected = scipy.stats.bootstrap([ours, theirs], share, method="percentile")
    assert found.value == share(ours, theirs)
    assert found[1:] == pytest.approx(expected.confidence_interval, abs=0.05)


def test_one_seed_claims_no_interval():
    assert str(statistics.estimate([-104.94], statistics.median)) == "-104.9"
    assert str(Estimate(-7.012, -7.1, -6.955)) == "-7.01 [-7.10, -6.96]"


@pytest.mark.parametrize(
    ("theirs", "ours", "ratio"),
    [
        (Bounds(60, 60), Bounds(2, 2), "30.0"),
        (Bounds(60, math.inf), Bounds(2, 2), "> 30.0"),
        (Bounds(60, 60), Bounds(2, math.inf), "< 30.0"),
        (Bounds(60, 90), Bounds(2, 2), "30.0 to 45.0"),
        (Bounds(60, math.inf), Bounds(2, math.inf), "unknown"),
    ],
)
def test_a_ratio_claims_no_more_than_censored_runs_show(theirs, ours, ratio):
    assert str(theirs / ours) == ratio


def test_a_time_of_zero_gives_no_ratio():
    zero, one = Bounds(0.0, 0.0), Bounds(1.0, 1.0)
    assert {str(a / b) for a, b in [(one, zero), (zero, one), (zero, zero)]} == {"unknown"}
