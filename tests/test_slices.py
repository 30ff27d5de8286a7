"""Jobs in slices give the very bits of the NumPy calls that they stand for."""

import numpy as np
import pytest

from sdm_gym import slices
from sdm_gym.slices import SLICE, finish


@pytest.mark.parametrize("count", [0, 1, 2, 257, 50_000])
def test_a_shuffle_is_numpys_and_leaves_the_same_generator(count):
    ours, theirs, values = np.random.default_rng(3), np.random.default_rng(3), np.arange(count)
    assert np.array_equal(finish(slices.shuffled(values, ours)), theirs.permutation(count))
    assert ours.bit_generator.state == theirs.bit_generator.state


@pytest.mark.parametrize("width", [1, 2, 11])
def test_means_and_deviations_are_numpys(width):
    rows = np.random.default_rng(0).normal(5, 2, (16_000, width))
    assert np.array_equal(finish(slices.column_means(rows)), rows.mean(axis=0))
    assert np.array_equal(finish(slices.column_deviations(rows)), rows.std(axis=0))


def test_distinct_values_are_numpys():
    values = np.random.default_rng(0).integers(-900, 900, 5000)
    for ours, theirs in zip(
        finish(slices.distinct(values)), np.unique(values, return_inverse=True), strict=True
    ):
        assert np.array_equal(ours, theirs)


def test_no_part_is_larger_than_a_slice():
    rows, sizes = np.arange(300_000.0).reshape(-1, 30), []

    def total(part):
        sizes.append(part.size)
        return part.sum(axis=1)

    assert np.array_equal(finish(slices.by_rows(total, rows)), rows.sum(axis=1))
    assert SLICE / 2 < max(sizes) <= SLICE
