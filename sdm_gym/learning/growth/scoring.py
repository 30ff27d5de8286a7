"""How much TD error a bank would explain, judged on a grid with the same resolution."""

import math
from typing import Any, NamedTuple

import numpy as np

from sdm_gym._jit import helper, kernel, long_loop_kernel
from sdm_gym.arrays import Floats, Ints, Rows
from sdm_gym.learning.constants import Constants
from sdm_gym.slices import SLICE, Job, column_means, in_parts

_MIX = np.uint32(0x9E3779B1)  # 32 bits, so that the compiler can hash eight samples at once
_MIDDLE = 1e9 + 0.37  # the mean's place on the grid, off any cell's edge


class Verdict(NamedTuple):
    explained: float
    n_cells: int
    widths: Floats


class Evidence:
    """TD errors, split in two halves by time so that each half can be checked on the other."""

    def __init__(
        self, columns: Floats, actions: Ints, errors: Floats, halves: Ints, c: Constants
    ) -> None:
        self._c, self.size, self._variance = c, len(errors), errors.var()
        self._columns, self._halves = columns, halves
        self._actions, self._errors = actions, errors - errors.mean()
        self._keys = np.empty((2, self.size), np.uint32)
        self._firsts = np.empty(self.size, np.uint32)  # scratch: a sample of each pair
        self._sums = np.empty((2, 1 << (2 * self.size).bit_length(), 3))

    @staticmethod
    def of(
        states: Floats, actions: Ints, errors: Floats, halves: Ints, c: Constants
    ) -> Job[Evidence]:
        actions = actions.astype(np.int64)  # or numba would compile again
        errors = errors - (np.bincount(actions, errors) / np.bincount(actions).clip(1))[actions]
        yield len(errors)
        limit = np.quantile(np.abs(errors), c.usual_errors) or np.abs(errors).max() or 1.0
        yield SLICE
        means, columns = (yield from column_means(states)), np.empty(states.shape[::-1])
        yield from in_parts(
            lambda part: np.subtract(states[part], means, columns.T[part]), *states.shape
        )
        evidence = Evidence(columns, actions, (errors / limit).clip(-1, 1), halves, c)
        yield len(errors)
        sums = evidence._sums.ravel()
        yield from in_parts(lambda part: sums[part].fill(0), len(sums), 1)
        return evidence

    def _hash(self, widths: Floats) -> None:
        _hash_cells(self._columns, widths, self._actions, self._keys, self._sums.shape[1])

    def ranked(self, candidates: Floats, most_cells: float) -> Job[list[Verdict]]:
        """The candidates that fit and explain more than chance would, the best first."""
        verdicts = []
        for widths in candidates:
            self._hash(widths)
            explained, n_cells = _agreement(
                self._keys, self._errors, self._halves, self._sums, self._firsts, self._c.prior
            )
            chance = self._c.significant * self._variance * n_cells**0.5
            if n_cells < most_cells and explained > chance:
                verdicts.append(Verdict(explained, n_cells, widths))
            yield SLICE // 32 + self.size
        return sorted(verdicts, key=lambda verdict: -verdict.explained)

    def discount(self, widths: Floats) -> Job[None]:
        """Take out what this grid explains."""
        self._hash(widths)
        for keys in self._keys:
            means = np.bincount(keys, self._errors) / (np.bincount(keys) + self._c.prior)
            self._errors -= means[keys]
            yield SLICE // 16 + 2 * self.size


@helper
def _scrambled(key: Any) -> Any:
    key = np.multiply(np.uint32(key), _MIX)
    return np.uint32(key ^ (key >> np.uint32(15)))


@long_loop_kernel
def _hash_cells(columns: Floats, widths: Floats, actions: Ints, keys: Rows, n_keys: int) -> None:
    """Give each sample a key for its cell, and one for its cell and action."""
    cells, pairs, mask = keys[0], keys[1], np.uint32(n_keys - 1)
    for i in range(len(cells)):
        cells[i] = 0
    for k in range(len(widths)):
        if widths[k] < math.inf:
            column, per_unit = columns[k], 1 / max(widths[k], 1e-290)
            for i in range(len(cells)):
                cell = np.int32(min(max(column[i] * per_unit + _MIDDLE, 0.0), 2 * _MIDDLE))
                cells[i] = _scrambled(cells[i] ^ np.uint32(cell))
    for i in range(len(cells)):
        pairs[i] = _scrambled(np.add(cells[i], np.uint32(actions[i]))) & mask
        cells[i] = _scrambled(cells[i]) & mask


@kernel
def _agreement(
    keys: Rows, errors: Floats, halves: Ints, sums: Floats, firsts: Rows, prior: float
) -> tuple[float, int]:
    """Sum, over cells and over (cell, action) pairs, the product of the two halves' errors.

    Noise cancels in that product, so a finer grid gains nothing by fitting it. `sums[kind, key]`
    holds the sum of each half and a count, and is left empty.
    """
    cells, pairs, n_pairs = sums[0], sums[1], 0
    for i in range(len(errors)):
        pair = pairs[keys[1, i]]
        firsts[np.uint64(n_pairs)] = i
        n_pairs += int(pair[2] == 0)
        pair[np.uint64(halves[i])] += errors[i]
        pair[2] += 1
    total, n_cells = 0.0, 0
    for i in firsts[:n_pairs]:
        for j in range(3):
            cells[keys[0, i], j] += pairs[keys[1, i], j]
    for i in firsts[:n_pairs]:
        n_cells += int(cells[keys[0, i], 2] > 0)
        for kind in range(2):
            group = sums[kind, keys[kind, i]]
            total += group[0] * group[1] / (group[2] + prior)
            group[0] = group[1] = group[2] = 0.0
    return total, n_cells
