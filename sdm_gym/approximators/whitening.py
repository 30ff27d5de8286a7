"""A lattice's inputs: 1, then the state and the action, uncorrelated and of unit spread.

Units, offsets and the strong correlations among a plant's coordinates then play no part.
"""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym._jit import helper
from sdm_gym._jit.vectors import SINGLES, aligned, filled, larger, put, smaller, total, vector_at
from sdm_gym.approximators.geometry import Geometry
from sdm_gym.approximators.lattice import padded
from sdm_gym.arrays import Floats, Floats32, Records
from sdm_gym.slices import SLICE, Job, sliced

# A signal is a coordinate itself if its frequency is 0, and else the cosine of a multiple of it.
SIGNAL = np.dtype(
    [("coordinate", "u8"), *((name, "f8") for name in ("frequency", "phase", "centre", "scale"))]
)
FARTHEST = 1e6  # in standard deviations: it keeps sums finite in float32
_MOST_WAVES = 16  # with more categories, neighbours come to look alike


def signals_for(geometry: Geometry, declared: Floats) -> Records:
    """Two waves for an angle, and for a category the cosine basis over its values."""
    signals = []
    for k, (low, high) in enumerate(declared.T):
        waves = [(1.0, 0.0), (1.0, -math.pi / 2)] if geometry.angular[k] else [(0.0, 0.0)]
        if geometry.categorical[k] and high > low:
            rates = np.arange(1, 1 + min(high - low, _MOST_WAVES)) * math.pi / (high - low + 1)
            waves = [(rate, rate * (0.5 - low)) for rate in rates]
        signals += [(k, *wave, 0.0, 0.0) for wave in waves]
    return np.array(signals, SIGNAL)


def signals_at(signals: Records, states: Floats) -> Floats:
    values, waves = states[..., signals["coordinate"]], signals["frequency"] != 0
    values[..., waves] = np.cos(
        values[..., waves] * signals["frequency"][waves] + signals["phase"][waves]
    )
    return values


class Whitening(NamedTuple):
    signals: Records
    matrix: Floats32  # from 1, the standardised signals and the action, to the inputs
    reach: Floats32  # [input]: where it is clipped
    of_state: Floats32  # [input]: 1 for those that the actor sees
    state: Floats32  # `whiten` leaves the actor's inputs here,
    idle: Floats32  # and here the critics' for an action of 0
    pair: Floats32  # `with_action` leaves the critics' inputs here

    @staticmethod
    def sized(signals: Records, n_actuators: int, reach: float) -> Whitening:
        n_seen = 1 + len(signals)
        width = padded(n_seen + n_actuators)
        reaches, of_state, *scratch = aligned(5, width)
        reaches[:], reaches[:n_seen], of_state[:n_seen] = FARTHEST, reach, 1
        matrix = aligned(n_seen + n_actuators, width)
        matrix[:, : len(matrix)] = np.eye(len(matrix))
        return Whitening(signals, matrix, reaches, of_state, *scratch)

    def adopt(self, centre: Floats, scale: Floats, matrix: Floats) -> Floats:
        """Take what `whitening_of` found. Return the matrix from the new inputs to the old."""
        signals, n, state = self.signals, len(matrix), slice(1, 1 + len(self.signals))
        old = self.matrix[:, :n].astype(np.float64)
        varies = (scale > 0) & (signals["scale"] > 0)
        old[0] += ((centre - signals["centre"]) * signals["scale"]) @ old[state]
        old[state] *= np.divide(signals["scale"], scale, out=np.ones(len(scale)), where=varies)[
            :, None
        ]
        signals["centre"], signals["scale"], self.matrix[:, :n] = centre, scale, matrix
        return np.linalg.solve(matrix, old)


@sliced
def whitening_of(
    values: Floats, actions: Floats, ridge: float
) -> Job[tuple[Floats, Floats, Floats]]:
    """The centres and scales of these signals, and the matrix of a `Whitening`.

    It whitens the signals, and then what they leave unexplained of the actions.
    """
    columns = np.hstack([values, actions]).T.copy()
    n, seen = 1 + len(columns), values.shape[1]
    yield SLICE
    centre, size = columns.mean(axis=1), np.abs(columns).max(axis=1) + 1e-290
    columns = (columns - centre[:, None]) / size[:, None]  # squares of raw values could overflow
    yield SLICE
    moments = columns @ columns.T / columns.shape[1]
    spread = np.sqrt(moments.diagonal())
    per_spread = np.divide(1, spread, out=np.zeros(n - 1), where=spread > 1e-12)
    per_spread[seen:] = size[seen:] / (size[seen:] * spread[seen:] + 0.01)
    moments, scale = moments * np.outer(per_spread, per_spread), per_spread / size
    moments += np.diag(np.where(moments.diagonal() > 0, ridge, 1.0))
    yield SLICE
    of_state = _inverse_root(moments[:seen, :seen])
    gains = of_state @ of_state @ moments[:seen, seen:]
    of_rest = _inverse_root(moments[seen:, seen:] - moments[seen:, :seen] @ gains)
    matrix, state, action = np.eye(n), slice(1, 1 + seen), slice(1 + seen, n)
    matrix[state, state], matrix[state, action] = of_state, -gains @ of_rest
    matrix[action, action] = scale[seen:, None] * of_rest
    matrix[0, action] = -centre[seen:] @ matrix[action, action]
    yield SLICE
    return centre[:seen], scale[:seen], matrix


def _inverse_root(moments: Floats) -> Floats:
    sizes, axes = np.linalg.eigh(moments)
    return np.array(axes / np.sqrt(sizes) @ axes.T)


@helper
def whiten(whitening: Whitening, x: Floats) -> float:
    """Return the mean square of the actor's inputs."""
    signals, matrix, standard = whitening.signals, whitening.matrix, whitening.pair
    for i in range(len(signals)):
        signal = signals[i]
        value = x[signal["coordinate"]]
        if signal["frequency"]:
            value = math.cos(value * signal["frequency"] + signal["phase"])
        standard[i] = min(max((value - signal["centre"]) * signal["scale"], -FARTHEST), FARTHEST)
    squares = filled(0.0)
    for first in range(0, len(standard), SINGLES):
        inputs, reach = vector_at(matrix, 0, first), vector_at(whitening.reach, first)
        for i in range(len(signals)):
            inputs = inputs + filled(standard[i]) * vector_at(matrix, 1 + i, first)
        inputs = smaller(larger(inputs, filled(0.0) - reach), reach)
        seen = inputs * vector_at(whitening.of_state, first)
        put(inputs, whitening.idle, first)
        put(seen, whitening.state, first)
        squares = squares + seen * seen
    return total(squares) / (1 + len(signals))


@helper
def with_action(whitening: Whitening, action: Floats) -> None:
    """After `whiten`. The action runs from -1 to 1 along each axis."""
    matrix, n_seen = whitening.matrix, 1 + len(whitening.signals)
    for first in range(0, len(whitening.pair), SINGLES):
        inputs = vector_at(whitening.idle, first)
        for axis in range(len(action)):
            inputs = inputs + filled(action[axis]) * vector_at(matrix, n_seen + axis, first)
        put(inputs, whitening.pair, first)
