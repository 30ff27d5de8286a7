"""The owner of an approximator's arrays. Kernels never resize them; this does."""

from threading import Lock
from typing import Any, ClassVar, Protocol

import numpy as np

from sdm_gym.approximators.geometry import Geometry
from sdm_gym.approximators.store import Approximator, Features, Store
from sdm_gym.arrays import Flags, Floats
from sdm_gym.slices import Job, finish
from sdm_gym.stored import Arrays, Stored, in_range


class Scheme(Protocol):
    """A kind of approximator, with its settings."""

    radius_per_cell: ClassVar[float]  # the radius that generalises as far as one cell of a grid

    @property
    def max_size(self) -> int:
        """The most rows that all banks together may hold."""

    @property
    def n_tilings(self) -> int:
        """0 unless its rows are tiles."""

    def headroom(self, n_banks: int) -> int:
        """The most rows that one env step can add."""

    def build(self, geometry: Geometry, store: Store) -> Job[Approximator]:
        """Index the store's rows, and work on its arrays in place."""


class Banks:
    """Banks and their locations. The index is built when first needed, and is never stored."""

    def __init__(self, scheme: Scheme, geometry: Geometry, store: Store) -> None:
        self.scheme, self.geometry, self.store = scheme, geometry, store
        self._approximator: Approximator | None = None
        self._building = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Banks, (self.scheme, self.geometry, self.filled())

    @property
    def approximator(self) -> Approximator:
        """The compiled form. Once it has no room, take `roomier` banks."""
        with self._building:
            if self._approximator is None:
                finish(self.build())
            assert self._approximator is not None
            return self._approximator

    def build(self) -> Job[Banks]:
        """Make the `approximator` now, of banks that no other thread has yet."""
        needed = self.store.size + self.scheme.headroom(len(self.geometry.radii))
        store = yield from self.store.with_capacity(needed + needed // 2 + 1024)
        self.store, self._approximator = store, (yield from self.scheme.build(self.geometry, store))
        return self

    @property
    def size(self) -> int:
        return self.store.size

    def lasting(self) -> Arrays:
        return {"radii": self.geometry.radii} | self.filled()._asdict()

    def restored(self, stored: Stored, grows: bool) -> Banks:
        """The banks that were saved: as many as these, unless their number `grows`."""
        geometry, empty = self.geometry, self.store
        radii = stored.like("radii", geometry.radii, None if grows else len(geometry.radii))
        in_range("radii", radii, np.finfo(float).smallest_subnormal, np.inf)
        counts = stored.like("counts", empty.counts, 1)
        in_range("counts", counts.item(), 0)
        columns = zip(Store._fields, empty.columns(), strict=False)
        size = int(counts["size"][0])
        store = Store._make([*(stored.finite(*column, size) for column in columns), counts])
        in_range("banks", store.banks, 0, len(radii) - 1)
        return Banks(self.scheme, geometry._replace(radii=radii), store)

    def filled(self) -> Store:
        return self.store.select(slice(self.store.size))

    def features(self, terms_per_location: int = 0) -> Features:
        """A buffer that no state can overflow."""
        capacity = len(self.approximator.store.keys)
        return Features.sized(capacity, len(self.geometry.radii), terms_per_location)

    def roomier(self) -> Banks:
        return Banks(self.scheme, self.geometry, self.store)

    def with_radii(self, radii: Floats) -> Banks:
        store = self.filled()  # an angle that its bank has ignored was stored as it came
        store = store._replace(addresses=self.geometry.wrapped(store.addresses))
        return Banks(self.scheme, self.geometry._replace(radii=radii), store)

    def with_banks(self, keep: Flags, new_radii: Floats) -> Banks:
        """Drop the banks not in `keep`, and add empty ones."""
        store = self.filled()
        if not keep.all():  # else spare the memory for a copy
            store = store.select(np.flatnonzero(keep[store.banks]))
            store.banks[:] = (np.cumsum(keep) - 1)[store.banks]
        radii = np.concatenate([self.geometry.radii[keep], new_radii])
        return Banks(self.scheme, self.geometry._replace(radii=radii), store)
