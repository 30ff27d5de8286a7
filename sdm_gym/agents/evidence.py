"""How much TD error a bank would explain, judged on a grid with the same resolution."""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym.arrays import Floats, Ints
from sdm_gym.jit import kernel

_MIX = np.uint64(0x9E3779B97F4A7C15)
_PRIOR = 4.0  # samples of no error that each cell is taken to hold, so that thin cells count less
SIGNIFICANT = 1.0


class Verdict(NamedTuple):
    explained: float
    n_cells: int
    widths: Floats


class Evidence:
    """TD errors, split in two halves by time so that each half can be checked on the other."""

    def __init__(self, states: Floats, actions: Ints, errors: Floats, halves: Ints) -> None:
        errors = errors - (np.bincount(actions, errors) / np.bincount(actions).clip(1))[actions]
        limit = np.quantile(np.abs(errors), 0.995) or np.abs(errors).max() or 1.0
        errors = (errors / limit).clip(-1, 1)  # or a few outliers would make the choice
        self.size, self._variance = len(errors), errors.var()
        self._samples = actions, errors - errors.mean(), halves
        self._columns = np.ascontiguousarray((states - states.mean(axis=0)).T)
        self._cells = np.zeros((1 << (4 * len(errors)).bit_length(), 3))  # two sums, and a count

    def ranked(self, candidates: Floats, most_cells: float) -> list[Verdict]:
        """The candidates that fit and explain more than chance would, the best first."""
        verdicts = []
        for widths in candidates:
            explained, n_cells = _explained(
                self._columns, widths, *self._samples, self._cells, False
            )
            if n_cells < most_cells and explained > SIGNIFICANT * self._variance * n_cells**0.5:
                verdicts.append(Verdict(explained, n_cells, widths))
        return sorted(verdicts, key=lambda verdict: -verdict.explained)

    def discount(self, widths: Floats) -> None:
        """Take out what this grid explains."""
        _explained(self._columns, widths, *self._samples, self._cells, True)


@kernel
def _explained(
    columns: Floats,
    widths: Floats,
    actions: Ints,
    errors: Floats,
    halves: Ints,
    cells: Floats,
    discount: bool,
) -> tuple[float, int]:
    """Sum, over cells and over (cell, action) pairs, the product of the two halves' errors.

    Noise cancels in that product, so a finer grid gains nothing by fitting it.
    """
    keys = np.zeros(len(errors), np.uint64)
    for k in range(len(widths)):
        if widths[k] < math.inf:
            for i in range(len(keys)):
                cell = math.floor(min(max(columns[k, i] / widths[k] + 0.37, -1e15), 1e15))
                key = np.multiply(keys[i] ^ np.uint64(cell + 2**62), _MIX)
                keys[i] = key ^ (key >> np.uint64(32))
    mask, total, n_cells = np.uint64(len(cells) - 1), 0.0, 0
    for by_action in range(2):
        for i in range(len(keys)):
            salt = np.multiply(np.uint64(by_action * (actions[i] + 1)), _MIX)
            keys[i] = np.add(keys[i], salt) & mask
            cells[keys[i], halves[i]] += errors[i]
            cells[keys[i], 2] += 1
        for i in range(len(keys) if discount else 0):
            errors[i] -= (cells[keys[i], 0] + cells[keys[i], 1]) / (cells[keys[i], 2] + _PRIOR)
        for key in keys:
            n_cells += int(cells[key, 2] > 0 and not by_action)
            total += cells[key, 0] * cells[key, 1] / (cells[key, 2] + _PRIOR)
            cells[key, 0] = cells[key, 1] = cells[key, 2] = 0.0
    return total, n_cells
