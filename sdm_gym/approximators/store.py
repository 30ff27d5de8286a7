"""What every approximator is made of, and the protocol that learning rules know it by."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sdm_gym._jit import helper, method, subroutine
from sdm_gym.approximators.geometry import Axes
from sdm_gym.arrays import Floats, Ints, Records, Rows, Words
from sdm_gym.slices import Job, copy

COUNTS = np.dtype(
    [
        ("size", "i8"),
        ("version", "i8"),  # rises whenever a location is placed
        ("moves", "i8"),  # evictions
    ]
)
_TERM = np.dtype([("row", "u4"), ("column", "u4"), ("weight", "f8")])


class Store(NamedTuple):
    """A row for each location, with spare rows past `counts["size"]`."""

    addresses: Floats
    values: Floats  # the learning rule decides what the columns mean
    banks: Rows
    keys: Words  # tells a location from the one that held its row before
    counts: Records

    @staticmethod
    def empty(n_coordinates: int, width: int) -> Store:
        return Store.of(np.zeros((0, n_coordinates)), np.zeros((0, width)), np.arange(0))

    @staticmethod
    def of(addresses: Floats, values: Floats, banks: Ints) -> Store:
        counts = np.array([(len(banks), len(banks), 0)], COUNTS)
        keys = np.arange(len(banks), dtype=np.uint64)
        return Store(addresses, values, banks.astype(np.uint32), keys, counts)

    @property
    def size(self) -> int:
        return int(self.counts[0]["size"])

    def columns(self) -> list[NDArray[Any]]:
        """The arrays that have a row for each location."""
        return [self.addresses, self.values, self.banks, self.keys]

    def select(self, rows: slice | Ints) -> Store:
        """Only these rows, and none spare."""
        keys, counts = self.keys[rows], self.counts.copy()
        counts["size"] = len(keys)
        return Store(self.addresses[rows], self.values[rows], self.banks[rows], keys, counts)

    def with_capacity(self, capacity: int) -> Job[Store]:
        columns = [np.zeros((capacity, *old.shape[1:]), old.dtype) for old in self.columns()]
        for new, old in zip(columns, self.columns(), strict=True):
            yield from copy(old[: self.size], new)
        return Store._make([*columns, self.counts.copy()])


class Features(NamedTuple):
    """The active locations of one state. Bank b's are at `starts[b]:starts[b + 1]`."""

    rows: Rows
    weights: Floats  # normalised activations
    starts: Rows
    peaks: Floats  # per bank, in [0, 1]: how near its nearest location is
    terms: Records  # scratch, for a rule whose locations hold more than one term
    n_listed: Rows  # of the terms

    @staticmethod
    def sized(capacity: int, n_banks: int, terms_per_location: int = 0) -> Features:
        return Features(
            np.empty(capacity, np.uint32),
            np.empty(capacity),
            np.zeros(n_banks + 1, np.uint32),
            np.zeros(n_banks),
            np.empty(capacity * terms_per_location, _TERM),
            np.zeros(1, np.uint32),
        )

    def active_rows(self) -> Ints:
        return self.rows[: self.starts[-1]].astype(np.int64)


class Approximator(Protocol):
    @property
    def store(self) -> Store: ...

    @property
    def axes(self) -> Axes: ...

    @method
    def activate(self, x: Floats, features: Features) -> None:
        """Fill `features` for the state `x`."""

    @method
    def allocate(self, bank: int, x: Floats, features: Features, rng: Words) -> None:
        """Add locations where `features` show the bank too sparse around `x`."""

    @method
    def coverage(self, bank: int, features: Features) -> float:
        """How far the bank is from wanting more locations there: 1 if it wants none."""

    @method
    def tallies(self) -> Any:
        """Its one record of COUNTS."""

    @method
    def has_room(self) -> bool:
        """Whether the arrays can take all that one env step may add."""


@subroutine
def activate_apart(approximator: Approximator, x: Floats, features: Features) -> None:
    """`activate`, compiled once for all its callers."""
    approximator.activate(x, features)


@helper
def version(approximator: Approximator) -> int:
    """Features found under one version are stale under another."""
    return int(approximator.store.counts[0]["version"])


@helper
def settle(
    approximator: Approximator, first: int, stop: int, x: Floats, features: Features, rng: Words
) -> None:
    """Allocate around `x` in a range of banks, and keep its `features` up to date."""
    before = version(approximator)
    for bank in range(first, stop):
        approximator.allocate(bank, x, features, rng)
    if version(approximator) != before:
        activate_apart(approximator, x, features)


@helper
def read(values: Floats, column: int, features: Features, bank: int) -> float:
    """Eq. 2: the prediction of one bank. With no active location it is 0."""
    total = 0.0
    for i in range(features.starts[bank], features.starts[bank + 1]):
        total += features.weights[i] * values[features.rows[i], column]
    return total


@helper
def write(values: Floats, column: int, features: Features, bank: int, step: float) -> None:
    """Eq. 3, where `step` is the learning rate times the error."""
    for i in range(features.starts[bank], features.starts[bank + 1]):
        values[features.rows[i], column] += step * features.weights[i]
