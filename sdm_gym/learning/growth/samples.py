"""Stored steps as reviews read them: drawn at random, rid of glitches, and measured."""

from typing import Any

import numpy as np

from sdm_gym.approximators.geometry import Geometry
from sdm_gym.arrays import Floats, Ints
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.replay.buffer import Buffer, oldest
from sdm_gym.slices import SLICE, Job, by_rows, column_deviations, in_parts, shuffled, sliced


def transitions_of(buffer: Buffer) -> Job[Ints]:
    """`buffer.transitions()`."""
    first, count = oldest(buffer), 0
    found = np.empty(buffer.recorded[0] - first, np.int64)

    def sift(part: slice) -> None:
        nonlocal count
        whole = buffer.whole(np.arange(first + part.start, first + part.stop))
        found[count : count + len(whole)] = whole
        count += len(whole)

    yield from in_parts(sift, len(found), 3)
    return found[:count]


def some_of(serials: Ints, count: int, draw: np.random.Generator) -> Job[Ints]:
    """At most `count`, in random order."""
    return (yield from shuffled(serials, draw))[:count].copy()  # a view would keep all the rest


def usual(read: Any, serials: Ints, c: Constants) -> Job[Floats]:
    """The states that `read` gives for these serial numbers, `without_spikes`."""
    return (yield from without_spikes.slices((yield from by_rows(read, serials, cost=4)), c))


@sliced
def without_spikes(states: Floats, c: Constants) -> Job[Floats]:
    """Rare, wild readings, as from a sensor's glitch, must not set the scale of all the rest.

    They are replaced in place.
    """
    rare = len(states) // c.rarest_usual + (len(states) > 2)
    for column in states.T:
        low, middle, high = np.sort(column)[[rare, len(states) // 2, -1 - rare]]
        column[(np.abs(column - middle) > c.spike * (high - low)) & (high > low)] = middle
        yield SLICE // 16 + len(column)
    return states


@sliced
def spread_of(states: Floats, geometry: Geometry) -> Job[Floats]:
    """Standard deviations: exactly 0 for a constant, and about the circular mean for an angle."""
    offsets = yield from by_rows(lambda rows: rows - states[0], states)
    unit = np.empty(states.shape[1])  # squares of raw values could overflow
    for k, column in enumerate(offsets.T):
        if geometry.angular[k]:
            column[:] = yield from _about_their_mean(column)
        unit[k] = max(np.abs(column).max(), 1e-300)
        column /= unit[k]
        yield SLICE // 32 + len(column)
    return (yield from column_deviations(offsets)) * unit


def _about_their_mean(angles: Floats) -> Job[Any]:
    turns = yield from by_rows(lambda some: np.exp(1j * some), angles)
    back = turns.mean().conj()
    return (yield from by_rows(lambda some: np.angle(some * back), turns))


def moves_between(starts: Floats, ends: Floats, geometry: Geometry) -> Floats:
    """An angle goes the short way round."""
    moves = ends - starts
    moves[:, geometry.angular] = np.angle(np.exp(1j * moves[:, geometry.angular]))
    return moves
