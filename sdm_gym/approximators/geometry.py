"""The shape of each bank's neighbourhoods. A bank is a set of locations with the same radii."""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym.arrays import Flags, Floats, Ints, Records

CATEGORY_RADIUS = 0.5  # categories are coded 0, 1, 2...: each activates only its own locations

_AXIS = np.dtype(
    [
        ("coordinate", "u8"),
        ("radius", "f8"),
        ("per_radius", "f8"),
        ("period", "f8"),
        ("categorical", "?"),
    ],
    align=True,
)


class Axes(NamedTuple):
    """For kernels: `of[bank, k]` is the k-th of the `n[bank]` coordinates that a bank sees."""

    of: Records
    n: Ints


class Geometry(NamedTuple):
    """`radii[bank, coordinate]` is infinite where the bank ignores the coordinate."""

    radii: Floats
    angular: Flags
    categorical: Flags

    def wrapped(self, points: Floats) -> Floats:
        """The points with their angles in [-pi, pi], as locations store them."""
        outside = self.angular & (np.abs(points) > math.pi)
        return np.where(outside, (points + math.pi) % math.tau - math.pi, points)

    def scattered(self, bounds: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Addresses drawn uniformly from a box, for a static memory."""
        points = rng.uniform(bounds[0], bounds[1] + self.categorical, (count, len(self.angular)))
        return self.wrapped(np.where(self.categorical, np.floor(points), points))

    def axes(self) -> Axes:
        seen = np.isfinite(self.radii)
        count = seen.sum(axis=1, dtype=np.int64)
        coordinates = np.argsort(~seen, axis=1, kind="stable")[:, : count.max(initial=1)]
        axes = np.zeros(coordinates.shape, _AXIS)
        axes["coordinate"] = coordinates
        axes["radius"] = np.take_along_axis(self.radii, coordinates, axis=1)
        axes["per_radius"] = 1 / np.maximum(axes["radius"], 1e-290)
        axes["period"] = np.where(self.angular, math.tau, math.inf)[coordinates]
        axes["categorical"] = self.categorical[coordinates] & (axes["radius"] <= CATEGORY_RADIUS)
        return Axes(axes, count)
