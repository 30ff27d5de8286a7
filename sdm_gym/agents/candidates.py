"""Banks that could be added. A bank is its cell widths: infinite where it ignores a coordinate."""

import numpy as np

from sdm_gym.approximators.geometry import CATEGORY_RADIUS, Geometry
from sdm_gym.arrays import Floats

COARSEST = 2.0  # the widest cell, in standard deviations
MOST_COORDINATES = 8  # in one bank


class Candidates:
    """Widths are the data's spread halved some number of times: that number is the level."""

    def __init__(self, states: Floats, geometry: Geometry) -> None:
        self.spread = _spread(states, geometry)
        self._categorical = geometry.categorical
        self._varying = np.flatnonzero(self.spread)

    def first(self) -> Floats:
        """A bank for each coordinate alone, and a coarse one over all of them if they are few."""
        alone = np.where(np.eye(len(self.spread))[self._varying], 1.0, -1.0)
        together = np.where(self.spread > 0, 0.0, -1.0)[None]
        wants_together = len(alone) <= 4 and len(alone) != 1
        return self._widths(np.concatenate([together, alone]) if wants_together else alone)

    def near(self, present: Floats, count: int, draw: np.random.Generator) -> Floats:
        """Present banks made finer or coarser, given a coordinate more or less, or joined."""
        size = len(self.spread)
        levels = np.concatenate([self._levels(present), np.full((1, size), -1.0)])
        one, other = levels[draw.integers(len(levels), size=(2, count))]
        single = np.arange(size) == draw.choice(self._varying, (count, 1))
        other = np.where(draw.random((count, 1)) < 0.6, np.where(single, 0, -1), other)
        seen = np.where(
            draw.random((count, 1)) < 0.2, (one >= 0) ^ (other >= 0), (one >= 0) | (other >= 0)
        )
        mean = one.clip(0).sum(axis=1) / (one >= 0).sum(axis=1).clip(1)
        level = np.round(mean + draw.integers(-1, 2, count)).clip(0)
        everything = np.where(self.spread > 0, np.arange(3.0)[:, None], -1)
        return self._new(np.concatenate([np.where(seen, level[:, None], -1), everything]), present)

    def variations(self, widths: Floats, present: Floats, draw: np.random.Generator) -> Floats:
        """One bank with one coordinate a level finer or coarser; below level 0 it is ignored."""
        steps = np.eye(len(widths))[draw.permutation(self._varying)[:32]]
        return self._new(self._levels(widths) + np.concatenate([steps, -steps]), present)

    def _new(self, levels: Floats, present: Floats) -> Floats:
        levels = levels.clip(-1, np.where(self._categorical, 0, np.inf)) + 0.0
        n_seen = (levels >= 0).sum(axis=1)
        known = set(map(tuple, self._levels(present).tolist()))
        fitting = levels[(n_seen > 0) & (n_seen <= MOST_COORDINATES)].tolist()
        new = sorted(set(map(tuple, fitting)) - known)
        return self._widths(np.reshape(new, (-1, len(self.spread))))

    def _widths(self, levels: Floats) -> Floats:
        widths = np.where(self._categorical, CATEGORY_RADIUS, COARSEST * self.spread / 2**levels)
        return np.where(levels >= 0, widths, np.inf)

    def _levels(self, widths: Floats) -> Floats:
        """The nearest levels, and -1 for a coordinate that is ignored or constant."""
        seen = np.isfinite(widths) & (self.spread > 0)
        ratio = np.where(seen & ~self._categorical, COARSEST * self.spread / widths, 1.0)
        return np.where(seen, np.log2(ratio).round().clip(0), -1.0)


def _spread(states: Floats, geometry: Geometry) -> Floats:
    """Standard deviations: exactly 0 for a constant, and about the circular mean for an angle."""
    offsets = states - states[0]
    turns = np.exp(1j * offsets[:, geometry.angular])
    offsets[:, geometry.angular] = np.angle(turns * turns.mean(axis=0).conj())
    unit = np.abs(offsets).max(axis=0).clip(1e-300)  # squares of raw values could overflow
    offsets /= unit
    return np.array(offsets.std(axis=0) * unit)
