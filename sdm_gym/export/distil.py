"""Fitting a small lattice of linear laws to what a larger policy does, by gradient descent."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdm_gym.approximators.lattice import EDGE
from sdm_gym.approximators.whitening import Whitening, signals_at, whitening_of
from sdm_gym.arrays import Floats, Floats32, Ints, Records
from sdm_gym.learning.actor.frozen import FrozenActor

STEPS, BATCH = 8_000, 256
STAGES = 4  # rows start with few locations and gain more, so that rare states get smooth laws
TURN_RATE = 0.01  # the step size of the directions
SPAN = 6.0  # of a row at first, in standard deviations
REACH = 6.0  # in standard deviations, where inputs are clipped
RIDGE = 1e-3  # so that whitening does not blow up noise
FAMILIAR = 5e-4  # of the visited states, about what makes a location covered
SOFTNESS = 0.2  # of the mean regret, a gap between two actions that is worth little
MASKED = 0.3  # of the samples, those with half of the actions hidden: the runners-up count too
TOLERANCE = 0.01  # of half an actuator's range, the error past which the loss grows only linearly
GLITCHES = 1e-4  # of the states, on either side, those that do not set a scale

# From a batch's outputs and the numbers of its samples, the gradient of the loss.
Gradient = Callable[[Floats32, Ints], NDArray[Any]]


def whitened(signals: Records, states: Floats) -> tuple[Records, Floats]:
    """The signals with their centres and scales in these states, and the matrix that whitens."""
    values = signals_at(signals, states)
    usual = np.quantile(values, [GLITCHES, 1 - GLITCHES], axis=0, method="nearest")
    whitening, seen = Whitening.sized(signals.copy(), 0, REACH), slice(1, 1 + len(signals))
    whitening.adopt(*whitening_of(values.clip(*usual), np.zeros((len(values), 0)), RIDGE))
    return whitening.signals, whitening.matrix[seen, seen].astype(np.float64)


def ranking_loss(values: Floats, rng: np.random.Generator) -> Gradient:
    """Cross-entropy with a soft choice of action, weighted by how much the choice matters."""
    regrets = values.max(axis=1, keepdims=True) - values
    regrets /= regrets.mean() or 1
    hidden = (rng.random(values.shape) < 0.5) & (rng.random((len(values), 1)) < MASKED)
    barred = np.where(hidden & ~hidden.all(axis=1, keepdims=True), -np.inf, 0).astype(np.float32)
    wanted = _softmax(barred - regrets / SOFTNESS).astype(np.float32)
    weights = np.sqrt(regrets.mean(axis=1, keepdims=True), dtype=np.float32)
    return lambda out, i: weights[i] * (_softmax(out + barred[i]) - wanted[i])


def _softmax(scores: NDArray[Any]) -> NDArray[Any]:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.array(odds / odds.sum(axis=1, keepdims=True))


def level_loss(levels: Floats) -> Gradient:
    """Huber's loss on levels from -1 to 1. Where the actuator saturates, more is as good."""
    wanted = levels.astype(np.float32)

    def gradient(out: Floats32, i: Ints) -> NDArray[Any]:
        errors = out - wanted[i]
        is_beyond = (np.abs(wanted[i]) > 0.999) & (errors * wanted[i] > 0)
        return np.array((errors / TOLERANCE).clip(-1, 1) * ~is_beyond)

    return gradient


class _Adam:
    def __init__(self, values: Floats32) -> None:
        self.values, self._mean, self._square, self._count = values, 0 * values, 0 * values, 0

    def step(self, gradient: Floats32, rate: float) -> None:
        self._count += 1
        gradient += 1e-12  # or the means of an idle location would turn subnormal, and slow
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient - self._square)
        rate *= math.sqrt(1 - 0.99**self._count) / (1 - 0.9**self._count)
        self.values -= rate * self._mean / (np.sqrt(self._square) + 1e-3)


def fit(
    blank: FrozenActor, points: Floats, gradient: Gradient, rate: float, rng: np.random.Generator
) -> FrozenActor:
    """Directions and laws, of the shape and the precision of `blank`'s."""
    n_banks, n_locations, n_outputs, n_terms = blank.laws.shape
    terms = blank.inputs(points).astype(np.float32)
    start = np.vstack([np.eye(n_terms - 1), rng.normal(size=(n_banks, n_terms - 1))])[:n_banks]
    start /= np.linalg.norm(start, axis=1, keepdims=True)
    turns = _Adam(np.vstack([np.zeros(n_banks), start.T]).astype(np.float32))
    values = np.zeros((n_banks, 2, n_outputs * n_terms), np.float32)
    sizes = np.geomspace(min(4, n_locations), n_locations, STAGES).round().astype(int).tolist()
    paces = np.linspace(2, 0, STEPS).clip(max=1).reshape(STAGES, -1).tolist()
    for size, stage in zip(sizes, paces, strict=True):
        gaps = np.linspace(0, values.shape[1] - 1, size)[:, None] - np.arange(values.shape[1])
        laws = _Adam(values := (1 - np.abs(gaps)).clip(0).astype(np.float32) @ values)
        for pace in stage:
            batch = rng.integers(len(terms), size=BATCH)
            changes = _gradients(values, turns.values, terms[batch], gradient, batch)
            laws.step(changes[0], pace * rate)
            turns.step(changes[1], pace * TURN_RATE)
    directions = turns.values.astype(np.float64) * (n_locations - 1) / SPAN
    fitted = values.reshape(blank.laws.shape).astype(np.float64)
    return rounded(blank._replace(directions=directions, laws=fitted), blank.laws.dtype)


def _gradients(
    laws: Floats32, turns: Floats32, terms: Floats32, gradient: Gradient, batch: Ints
) -> tuple[Floats32, Floats32]:
    """Dense products beat gathering here, since rows are short."""
    n_banks, size, _ = laws.shape
    places = (terms @ turns / SPAN + 0.5) * (size - 1)
    share, cells = np.modf(inside := places.clip(0, size - EDGE))
    left = cells.astype(np.int64) + size * np.arange(cells.size).reshape(cells.shape)
    weights, table = np.zeros(left.size * size, np.float32), laws.reshape(n_banks * size, -1)
    weights[left], weights[left + 1] = 1 - share, share
    active = weights.reshape(len(terms), -1)
    blended = (active @ table).reshape(len(terms), -1, terms.shape[1])
    errors = gradient(np.einsum("not,nt->no", blended, terms), batch)
    pulls = (errors[:, :, None] * terms[:, None]).reshape(len(terms), -1)
    on_weights = (pulls @ table.T).ravel()
    on_places = (on_weights[left + 1] - on_weights[left]) * (places == inside)
    return (active.T @ pulls).reshape(laws.shape), terms.T @ on_places


def quantised(numbers: Floats, dtype: Any) -> tuple[NDArray[Any], float]:
    """The numbers as whole multiples of a quantum, and that quantum."""
    quantum = float(np.abs(numbers).max(initial=0)) / np.iinfo(dtype).max or 1.0
    return np.round(numbers / quantum).astype(dtype), quantum


def rounded(form: FrozenActor, dtype: Any) -> FrozenActor:
    (laws, quantum), actuators = quantised(form.laws, dtype), form.actuators.copy()
    actuators["half"] *= quantum
    return form._replace(laws=laws, actuators=actuators)


def familiar_with(form: FrozenActor, states: Floats) -> FrozenActor:
    cells, weights = form.activate(form.inputs(states))
    visits = np.zeros(form.familiarity.shape)
    np.add.at(visits, (np.arange(len(visits))[:, None], cells), weights / len(states))
    return form._replace(familiarity=np.round(visits / FAMILIAR).clip(max=127).astype(np.int8))
