"""The sparse distributed memory: activation, allocation and reallocation."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sdm_gym import checks
from sdm_gym._jit import bind, helper, kernel, subroutine
from sdm_gym.approximators.geometry import Axes, Geometry
from sdm_gym.approximators.index import (
    LEAF_SIZE,
    Index,
    aim,
    can_take,
    compare,
    flip,
    gather,
    insert,
    on_axis,
)
from sdm_gym.approximators.store import Features, Store, read
from sdm_gym.arrays import Floats, Ints, Words, signed
from sdm_gym.rng import below, uniform
from sdm_gym.slices import SLICE, Job, in_parts, shuffled

ALLOCATIONS = ("n_based", "threshold", "none")
EVICTIONS = ("random", "error")
_N_BASED, _THRESHOLD = 0, 1
_NONE = -1
_SWEEP_BUDGET = 200_000  # look-ups for Eq. 6 before Python gets a turn, and can see Ctrl-C


def closest_allowed(min_active: int) -> float:
    """Eq. 5: the greatest similarity that two locations may have."""
    return 1 - 1 / (min_active - 1) if min_active >= 3 else 0.5


class Memory(NamedTuple):
    store: Store
    axes: Axes
    lookup: Index
    bank_sizes: Ints
    allocation: int
    min_active: int
    max_similarity: float
    evict_by_error: bool
    max_bank_size: int
    max_size: int
    headroom: int
    swept: Ints
    candidate: Floats  # scratch: an address
    content: Floats  # scratch: its values
    nearby: Features  # scratch: what it activates
    errors: Floats  # scratch for Eq. 6, per row: (sum, count)

    def activate(self, x: Floats, features: Features) -> None:
        activate_banks(self, 0, len(self.bank_sizes), x, features)

    def allocate(self, bank: int, x: Floats, features: Features, rng: Words) -> None:
        missing = 0
        if self.allocation == _N_BASED:
            missing = self.min_active - _n_active(features, bank)
        elif self.allocation == _THRESHOLD:
            missing = int(features.peaks[bank] <= self.max_similarity)
        for _ in range(missing):
            _try_candidate(self, bank, x, rng)

    def coverage(self, bank: int, features: Features) -> float:
        if self.allocation == _THRESHOLD:
            return float(min(1.0, features.peaks[bank] / self.max_similarity))
        axes, has_extent = self.axes, False
        for k in range(axes.n[bank]):
            has_extent |= not axes.of[bank, k]["categorical"]
        if not has_extent:  # Eq. 5 leaves room for only one location in a category
            return float(features.peaks[bank])
        return min(1.0, _n_active(features, bank) / self.min_active)

    def tallies(self) -> Any:
        return self.store.counts[0]

    def has_room(self) -> bool:
        spare_rows = len(self.store.keys) - self.store.counts[0]["size"]
        return bool(
            spare_rows >= self.headroom
            and can_take(self.lookup, self.headroom)
            and self.swept[0] < _SWEEP_BUDGET
        )


@dataclass(frozen=True)
class Placement:
    """How a memory places its locations."""

    allocation: str
    min_active: int
    max_similarity: float
    eviction: str
    max_bank_size: int
    max_size: int
    radius_per_cell: ClassVar = 1.0
    n_tilings: ClassVar = 0

    @staticmethod
    def published(
        allocation: str, min_active: int, eviction: str, max_bank_size: int, n_banks: int
    ) -> Placement:
        """The paper's rules, with a size limit for each bank."""
        checks.one_of("allocation", allocation, ALLOCATIONS)
        checks.one_of("eviction", eviction, EVICTIONS)
        min_active = checks.whole("min_active", min_active, 2, checks.MAX_MIN_ACTIVE)
        limit = checks.whole("max_size", max_bank_size, min_active, checks.MAX_LOCATIONS)
        spacing = closest_allowed(min_active)
        total = min(limit * n_banks, checks.MAX_LOCATIONS)
        return Placement(allocation, min_active, spacing, eviction, limit, total)

    def headroom(self, n_banks: int) -> int:
        # A step allocates around three states at most: where it began and ended, and a restart.
        return 3 * n_banks * (self.min_active if self.allocation == "n_based" else 1)

    def build(self, geometry: Geometry, store: Store) -> Job[Memory]:
        n_banks, n_coordinates = geometry.radii.shape
        capacity, width = store.values.shape
        axes, headroom = geometry.axes(), self.headroom(n_banks)
        yield SLICE
        index = Index.empty(axes, capacity, headroom)
        yield SLICE
        memory = Memory(
            store,
            axes,
            index,
            np.bincount(store.banks[: store.size], minlength=n_banks),
            ALLOCATIONS.index(self.allocation),
            self.min_active,
            self.max_similarity,
            self.eviction == "error",
            self.max_bank_size,
            self.max_size,
            headroom,
            np.zeros(1, np.int64),
            np.zeros(n_coordinates),
            np.zeros(width),
            Features.sized(capacity, n_banks),
            np.empty((capacity, 2)),
        )
        # A shuffle balances the trees. A bank of one leaf stays in order, to spare look-ups a sort.
        rows = np.arange(store.size)
        in_tree = memory.bank_sizes[store.banks[: store.size]] > LEAF_SIZE
        rows[in_tree] = yield from shuffled(rows[in_tree], np.random.default_rng(0))
        yield SLICE
        index_rows = bind(_index_rows, memory, rows)
        yield SLICE
        yield from in_parts(lambda part: index_rows(rows[part]), len(rows), 16 * axes.of.shape[1])
        return memory


@kernel
def _index_rows(memory: Memory, rows: Ints) -> None:
    for row in rows:
        insert(memory.lookup, memory.store.addresses, signed(memory.store.banks[row]), row)


@helper
def _n_active(features: Features, bank: int) -> int:
    return signed(features.starts[bank + 1]) - signed(features.starts[bank])


@helper
def activate_banks(memory: Memory, first: int, stop: int, x: Floats, features: Features) -> None:
    """Fill the features of a range of banks."""
    index, rows, weights, starts = memory.lookup, features.rows, features.weights, features.starts
    for bank in range(first, stop):  # apart, so that the CPU overlaps their long latencies
        aim(index, bank, x)
    end = starts[first] = 0
    for bank in range(first, stop):
        start, survivors = end, gather(index, bank, rows, end)
        compare(index, bank, rows, weights, start, survivors)
        total = peak = 0.0
        for i in range(np.uint64(start), np.uint64(survivors)):
            mu = weights[i] if weights[i] > 0 else 0.0
            total, peak = total + mu, mu if mu > peak else peak
        for i in range(np.uint64(start), np.uint64(survivors)):
            mu = weights[i]
            rows[np.uint64(end)], weights[np.uint64(end)] = rows[i], mu / max(total, 1e-300)
            end += int(mu > 0)  # no branch to mispredict
        starts[bank + 1], features.peaks[bank] = end, peak


@subroutine
def _look_around(memory: Memory, bank: int, address: Floats) -> None:
    activate_banks(memory, bank, bank + 1, address, memory.nearby)


@subroutine
def _try_candidate(memory: Memory, bank: int, x: Floats, rng: Words) -> None:
    """Add a location near `x`, or at `x` under the threshold rule, unless it breaks Eq. 5."""
    store, axes = memory.store, memory.axes
    for coordinate in range(len(x)):
        memory.candidate[coordinate] = x[coordinate]
    for k in range(axes.n[bank]):
        axis = axes.of[bank, k]
        value = x[axis["coordinate"]]
        if memory.allocation == _N_BASED and not axis["categorical"]:
            value += axis["radius"] * uniform(rng, -1.0, 1.0)
        memory.candidate[axis["coordinate"]] = on_axis(axis, value)
    _look_around(memory, bank, memory.candidate)
    if memory.nearby.peaks[bank] > memory.max_similarity:
        return
    for column in range(len(memory.content)):
        memory.content[column] = read(store.values, column, memory.nearby, bank)

    counts = store.counts[0]
    row = counts["size"]
    bank_is_full = memory.bank_sizes[bank] >= memory.max_bank_size
    if bank_is_full or row >= memory.max_size:
        if memory.evict_by_error:
            row = _least_error_row(memory, bank, x)
        else:
            row = _random_row(memory, bank if bank_is_full else _NONE, x, rng)
        if row == _NONE:
            return
        flip(memory.lookup, signed(store.banks[row]), row)
        memory.bank_sizes[store.banks[row]] -= 1
        counts["moves"] += 1
    else:
        counts["size"] += 1
    counts["version"] += 1
    store.banks[row], store.keys[row] = bank, counts["version"]
    for coordinate in range(len(x)):
        store.addresses[row, coordinate] = memory.candidate[coordinate]
    for column in range(len(memory.content)):
        store.values[row, column] = memory.content[column]
    memory.bank_sizes[bank] += 1
    insert(memory.lookup, store.addresses, bank, row)


@subroutine
def _is_inactive(memory: Memory, row: int, x: Floats) -> bool:
    bank, nearby = signed(memory.store.banks[row]), memory.nearby
    aim(memory.lookup, bank, x)
    nearby.rows[0] = row
    compare(memory.lookup, bank, nearby.rows, nearby.weights, 0, 1)
    return bool(nearby.weights[0] <= 0)


@helper
def _random_row(memory: Memory, bank: int, x: Floats, rng: Words) -> int:
    """A location that `x` does not activate, from one bank or from any."""
    for _ in range(100 * len(memory.bank_sizes)):
        row = below(rng, memory.store.counts[0]["size"])
        in_bank = bank == _NONE or memory.store.banks[row] == bank
        if in_bank and _is_inactive(memory, row, x):
            return row
    return _NONE


@helper
def _least_error_row(memory: Memory, bank: int, x: Floats) -> int:
    """Eq. 6: the inactive location whose loss least changes predictions at its neighbours.

    Neighbourhood is mutual, so one look-up at each address gives that address's term in the
    error of every neighbour.
    """
    store, nearby, errors = memory.store, memory.nearby, memory.errors
    size = store.counts[0]["size"]
    for row in range(size):
        errors[row, 0] = errors[row, 1] = 0.0
    for row in range(size):
        if store.banks[row] == bank:
            _look_around(memory, bank, store.addresses[row])
            prediction = read(store.values, 0, nearby, bank)
            for i in range(nearby.starts[bank + 1]):
                neighbour, share = nearby.rows[i], nearby.weights[i]
                rest = prediction - share * store.values[neighbour, 0]
                errors[neighbour, 0] += abs(prediction - (rest / (1 - share) if share < 1 else 0))
                errors[neighbour, 1] += 1
    memory.swept[0] += size
    best, least = _NONE, math.inf
    for row in range(size):
        if store.banks[row] == bank:
            error = errors[row, 0] / errors[row, 1]
            if error < least and _is_inactive(memory, row, x):
                best, least = row, error
    return best
