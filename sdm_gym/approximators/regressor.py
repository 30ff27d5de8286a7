"""The memory on its own, as an on-line regressor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sdm_gym import checks
from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.batch import Batches
from sdm_gym.approximators.geometry import Geometry
from sdm_gym.approximators.memory import Placement
from sdm_gym.approximators.store import Store
from sdm_gym.arrays import Floats, Ints
from sdm_gym.rng import seeded


class SDM:
    """A sparse distributed memory: it predicts the similarity-weighted mean of nearby locations.

    Args:
        radii: How far a location reaches along each coordinate. Infinity ignores a coordinate.
        min_active: The paper's N: how many locations a sample should activate.
        max_size: At this size, a new location takes the place of an inactive one.
        allocation: "n_based", "threshold" (Forbes's rule), or "none" for a static memory.
        eviction: "random", or "error" for the least Eq. 6 error.
        angles: The positions of the coordinates that wrap at 2 pi.
        addresses: Locations to start with, one to a row.
        values: What they hold; 0 by default.
        seed: For the placing and evicting of locations.
    """

    def __init__(
        self,
        radii: ArrayLike,
        min_active: int = 5,
        max_size: int = 1_000_000,
        *,
        allocation: str = "n_based",
        eviction: str = "random",
        angles: Sequence[int] = (),
        addresses: ArrayLike | None = None,
        values: ArrayLike = 0.0,
        seed: int | None = None,
    ) -> None:
        self._size = checks.whole("the number of radii", np.size(radii), 1, checks.MAX_COORDINATES)
        angular = np.isin(range(self._size), checks.angles(angles, self._size))
        geometry = Geometry(checks.radii(radii, self._size)[None], angular, np.zeros_like(angular))
        placement = Placement.published(allocation, min_active, eviction, max_size, 1)
        points = np.zeros((0, self._size)) if addresses is None else self._points(addresses)[0]
        checks.whole("the number of addresses", len(points), 0, max_size)
        contents = checks.per_coordinate("values", values, len(points))
        checks.finite("values", contents)
        store = Store.of(geometry.wrapped(points), contents[:, None], np.zeros(len(points), int))
        self._batches = Batches(Banks(placement, geometry, store), seeded(checks.seed(seed)))

    @classmethod
    def static(
        cls, radii: ArrayLike, bounds: Any, size: int, *, seed: int | None = None, **settings: Any
    ) -> SDM:
        """`size` locations placed uniformly in `bounds`, a pair (low, high). They never move."""
        size = checks.whole("size", size, 2, checks.MAX_LOCATIONS)
        low, high = checks.bounds(bounds, np.size(radii))
        addresses = np.random.default_rng(checks.seed(seed)).uniform(low, high, (size, len(low)))
        return cls(radii, 2, size, allocation="none", addresses=addresses, **settings)

    def __len__(self) -> int:
        return self._batches.banks.store.size

    @property
    def radii(self) -> Floats:
        return np.array(self._batches.banks.geometry.radii[0])

    @property
    def addresses(self) -> Floats:
        """A copy, with a row for each location."""
        return self._batches.banks.filled().addresses.copy()

    @property
    def values(self) -> Floats:
        """A copy of what each location holds."""
        return self._batches.banks.filled().values[:, 0].copy()

    @property
    def moves(self) -> int:
        """How many locations have been evicted."""
        return int(self._batches.banks.store.counts[0]["moves"])

    def predict(self, x: ArrayLike) -> Any:
        """Eq. 2: a float for one point, an array for a batch. It is 0 where nothing is active."""
        points, batched = self._points(x)
        predictions = self._batches.predict(0, points)
        return predictions if batched else float(predictions[0])

    def update(self, x: ArrayLike, target: ArrayLike, learning_rate: float = 0.5) -> None:
        """Allocate and apply Eq. 3, for one sample or for each of a batch in order."""
        points, _ = self._points(x)
        targets = np.asarray(target, np.float64, order="C").reshape(-1)
        if len(targets) != len(points):
            raise ValueError(f"There are {len(points)} points but {len(targets)} targets")
        checks.finite("target", targets)
        self._batches.update(
            0, points, targets, checks.number("learning_rate", learning_rate, 0, 2)
        )

    def active(self, x: ArrayLike) -> tuple[Ints, Floats]:
        """The locations that one point activates, and their normalised activations."""
        points, _ = self._points(x)
        checks.whole("the number of points", len(points), 1, 1)
        self._batches.predict(0, points)
        features = self._batches.features
        rows = features.active_rows()
        return rows, features.weights[: len(rows)].copy()

    def refine(self, radii: ArrayLike) -> None:
        """Narrow the radii, keeping what was learned."""
        self._batches = self._batches.refined(checks.radii(radii, self._size))

    def _points(self, x: ArrayLike) -> tuple[Floats, bool]:
        points = np.asarray(x, np.float64, order="C")
        if points.ndim == 0 and self._size == 1:
            points = points[None]
        if points.ndim not in (1, 2) or points.shape[-1] != self._size:
            raise ValueError(
                f"Points must have the shape ({self._size},) or (n, {self._size}), to match the "
                f"radii, not {points.shape}"
            )
        checks.finite("A point", points)
        return points.reshape(-1, self._size), points.ndim == 2
