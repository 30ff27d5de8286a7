"""What the default agents' locations hold: a value, and a slope along each axis that they see.

A location's row is a run of such terms, then its share of the local noise. Each term has the live
number for every action, then their running means, both padded to whole vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym._jit import helper, subroutine
from sdm_gym._jit.vectors import FLOATS, put, vector_at, zeros
from sdm_gym.angles import wrap
from sdm_gym.approximators.store import Approximator, Features
from sdm_gym.arrays import Floats


class LocalModels(NamedTuple):
    n_actions: int
    n_terms: int  # in a row
    live: Floats  # scratch: what `read_terms` found
    mean: Floats
    changes: Floats  # scratch: what `write_terms` adds
    leverage: float

    @staticmethod
    def sized(n_actions: int, n_slopes: int, leverage: float) -> LocalModels:
        live, mean, changes = np.zeros((3, n_actions + -n_actions % FLOATS))
        return LocalModels(n_actions, 1 + n_slopes, live, mean, changes, leverage)

    def columns(self) -> int:
        return self.n_terms * 2 * len(self.live) + 1

    def parts(self, values: Floats) -> tuple[Floats, Floats]:
        """Views of the live numbers and of the means, by location, term and action."""
        terms = values[:, :-1].reshape(len(values), self.n_terms, 2, len(self.live))
        return terms[:, :, 0, : self.n_actions], terms[:, :, 1, : self.n_actions]


@helper
def _append(features: Features, end: np.uint64, row: int, column: int, weight: float) -> np.uint64:
    term = features.terms[end]
    term["row"], term["column"], term["weight"] = row, column, weight
    return end + np.uint64(1)


@helper
def _list_terms(
    models: LocalModels, approximator: Approximator, x: Floats, features: Features
) -> None:
    axes, addresses = approximator.axes, approximator.store.addresses
    stride, end = 2 * len(models.live), np.uint64(0)
    for bank in range(len(features.peaks)):
        n_slopes = min(axes.n[bank], models.n_terms - 1)
        for i in range(features.starts[bank], features.starts[bank + 1]):
            row, weight = features.rows[i], features.weights[i]
            end = _append(features, end, row, 0, weight)
            for k in range(n_slopes):
                axis = axes.of[bank, k]
                offset = x[axis["coordinate"]] - addresses[row, axis["coordinate"]]
                if axis["period"] < math.inf:
                    offset = wrap(offset)
                # A CMAC's shared rows, and its tiles of an angle, can reach past a radius.
                radii = min(max(offset * axis["per_radius"], -1.0), 1.0)
                slope_weight = weight * models.leverage * radii
                end = _append(features, end, row, (k + 1) * stride, slope_weight)
    features.n_listed[0] = end


@subroutine
def read_terms(
    models: LocalModels, approximator: Approximator, x: Floats, features: Features
) -> float:
    """Sum the weighted terms into `live` and `mean`. Return the weights' squared norm."""
    _list_terms(models, approximator, x, features)
    values, width, norm = approximator.store.values, len(models.live), 0.0
    for first in range(0, width, FLOATS):
        live, mean, norm = zeros(), zeros(), 1e-300
        for i in range(features.n_listed[0]):
            term = features.terms[i]
            row, column, weight = term["row"], term["column"] + first, term["weight"]
            live = live + weight * vector_at(values, row, column)
            mean = mean + weight * vector_at(values, row, column + width)
            norm += weight * weight
        put(live, models.live, first)
        put(mean, models.mean, first)
    return norm


@helper
def write_terms(models: LocalModels, values: Floats, features: Features) -> None:
    """Move the live values last read by `changes` times the squared norm."""
    for first in range(0, len(models.changes), FLOATS):
        change = vector_at(models.changes, first)
        for i in range(features.n_listed[0]):
            term = features.terms[i]
            row, column = term["row"], term["column"] + first
            put(vector_at(values, row, column) + term["weight"] * change, values, row, column)


@subroutine
def favour(models: LocalModels, action: int, amount: float, softness: float) -> None:
    """Add to `changes` a move of value to this action, from those last read as about the best.

    This is the penalty of conservative Q-learning (Kumar and others, 2020). TD errors undo
    it as often as an action is taken, so only the rare ones stay down.
    """
    live, best, total = models.live, -math.inf, 0.0
    for other in range(models.n_actions):
        best = max(best, live[other])
    for other in range(models.n_actions):
        total += math.exp((live[other] - best) / (softness + 1e-300))
    for other in range(models.n_actions):
        share = math.exp((live[other] - best) / (softness + 1e-300)) / total
        models.changes[other] += amount * ((other == action) - share)


@helper
def read_noise(values: Floats, features: Features) -> float:
    noise = 0.0
    for i in range(features.starts[-1]):
        noise += features.weights[i] * values[features.rows[i], -1]
    return noise


@helper
def write_noise(values: Floats, features: Features, change: float) -> None:
    norm = 1e-300
    for i in range(features.starts[-1]):
        norm += features.weights[i] ** 2
    for i in range(features.starts[-1]):
        values[features.rows[i], -1] += features.weights[i] * (change / norm)
