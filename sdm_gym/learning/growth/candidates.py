"""Banks that could be added. A bank is its cell widths: infinite where it ignores a coordinate."""

import numpy as np

from sdm_gym.approximators.geometry import CATEGORY_RADIUS, Geometry
from sdm_gym.arrays import Floats
from sdm_gym.learning.constants import Constants
from sdm_gym.slices import SLICE, Job


class Candidates:
    """Widths are the data's spread halved some number of times: that number is the level.

    Categories match only themselves at level 0. From level 1 they are read as ordered.
    """

    def __init__(self, spread: Floats, geometry: Geometry, c: Constants) -> None:
        self.spread, self._c = spread, c
        self._categorical = geometry.categorical
        self._coarsest = c.coarsest * self.spread
        self._varying = np.flatnonzero(self.spread)

    def first(self) -> Floats:
        """A bank for each coordinate alone, and a coarse one over all of them if they are few."""
        alone = np.eye(len(self.spread))[self._varying] - 1.0
        alone += (alone == 0) & ~self._categorical
        together = np.where(self.spread > 0, 0.0, -1.0)[None]
        wants_together = len(alone) <= self._c.most_joint and len(alone) != 1
        return self._widths(np.concatenate([together, alone]) if wants_together else alone)

    def near(self, present: Floats, draw: np.random.Generator) -> Job[Floats]:
        """Present banks made finer or coarser, given a coordinate more or less, or joined."""
        size, c, count = len(self.spread), self._c, self._c.candidates
        levels = np.concatenate([self._levels(present), np.full((1, size), -1.0)])
        one, other = levels[draw.integers(len(levels), size=(2, count))]
        single = np.arange(size) == draw.choice(self._varying, (count, 1))
        other = np.where(draw.random((count, 1)) < c.single_chance, np.where(single, 0, -1), other)
        drops = draw.random((count, 1)) < c.drop_chance
        seen = np.where(drops, (one >= 0) ^ (other >= 0), (one >= 0) | (other >= 0))
        mean = one.clip(0).sum(axis=1) / (one >= 0).sum(axis=1).clip(1)
        level = np.round(mean + draw.integers(-1, 2, count)).clip(0)
        everything = np.where(self.spread > 0, np.arange(3.0)[:, None], -1)
        levels = np.concatenate([np.where(seen, level[:, None], -1), everything])
        return (yield from self._new(levels, present))

    def variations(self, widths: Floats, present: Floats, draw: np.random.Generator) -> Job[Floats]:
        """One bank with one coordinate a level finer or coarser; below level 0 it is ignored."""
        steps = np.eye(len(widths))[draw.permutation(self._varying)[: self._c.climb_coordinates]]
        levels = self._levels(widths) + np.concatenate([steps, -steps])
        return (yield from self._new(levels, present))

    def _new(self, levels: Floats, present: Floats) -> Job[Floats]:
        yield SLICE
        levels = self._levels(self._widths(levels))
        n_seen = (levels >= 0).sum(axis=1)
        known = set(map(tuple, self._levels(present).tolist()))
        fitting = levels[(n_seen > 0) & (n_seen <= self._c.most_coordinates)].tolist()
        yield SLICE
        new = sorted(set(map(tuple, fitting)) - known)
        return self._widths(np.reshape(new, (-1, len(self.spread))))

    def _widths(self, levels: Floats) -> Floats:
        widths = self._coarsest / 2 ** (levels - self._categorical)
        is_category = self._categorical & ((levels == 0) | (widths < self._c.least_ordered))
        return np.where(levels >= 0, np.where(is_category, CATEGORY_RADIUS, widths), np.inf)

    def _levels(self, widths: Floats) -> Floats:
        """The nearest levels, and -1 for a coordinate that is ignored or constant."""
        seen = np.isfinite(widths) & (self.spread > 0)
        ordered = seen & ~(self._categorical & (widths <= CATEGORY_RADIUS))
        halvings = np.log2(np.where(ordered, self._coarsest / widths, 1.0)).round().clip(0)
        return np.where(seen, halvings + (ordered & self._categorical), -1.0)
