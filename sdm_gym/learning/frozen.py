"""A greedy policy as plain arrays, and what they mean, in NumPy with no index.

`explain` and `export` read this, and the tests hold the compiled reader and the C one to it.
"""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.geometry import CATEGORY_RADIUS
from sdm_gym.approximators.memory import Placement
from sdm_gym.arrays import Flags, Floats, Ints, Words


class FrozenPolicy(NamedTuple):
    radii: Floats  # [bank, coordinate]: infinite where the bank ignores the coordinate
    angular: Flags
    categorical: Flags
    addresses: Floats  # [location, coordinate]
    banks: Ints  # [location]
    keys: Words  # [location]: a tile's hash
    terms: Floats  # [location, term, column]: a value, then a slope along each axis of the bank
    leverage: float  # the weight of a slope one radius away
    level: float  # added to every value, wherever a location is active
    first_action: Ints  # [bank]: the action of its locations' first column
    n_actions: int
    n_tilings: int  # 0 for a sparse distributed memory
    is_full: bool  # then a tile with no row of its own shares one
    credits: Floats  # [bank, 2]: coverage for each unit of peak similarity, and for each location

    @staticmethod
    def of(
        banks: Banks, terms: Floats, leverage: float, level: float, n_actions: int
    ) -> FrozenPolicy:
        """With fewer columns than actions, each bank serves one action."""
        store, scheme, n_banks = banks.filled(), banks.scheme, len(banks.geometry.radii)
        first_action = np.arange(n_banks) * (terms.shape[2] < n_actions)
        rows = store.addresses, store.banks.astype(np.int64), store.keys
        rest = scheme.n_tilings, store.size >= scheme.max_size, _credits(banks)
        return FrozenPolicy(
            *banks.geometry, *rows, terms, leverage, level, first_action, n_actions, *rest
        )

    def contributions(self, x: Floats) -> tuple[Ints, Floats, Floats]:
        """The active locations, their weights, and what each adds to every action's value."""
        parts = [(np.arange(0), np.zeros(0), np.zeros((0, self.n_actions)))]
        for bank, radii in enumerate(self.radii):
            axes = np.flatnonzero(np.isfinite(radii))
            rows, weights, _ = self._activate(bank, x)
            sloped = self._offsets(rows, bank, axes[: self.terms.shape[1] - 1], x).clip(-1, 1)
            factors = np.column_stack([np.ones(len(rows)), self.leverage * sloped])
            local = np.einsum("lt,ltc->lc", factors, self.terms[rows, : factors.shape[1]])
            parts.append((rows, weights, weights[:, None] * self.by_action(local, bank)))
        rows, weights, added = map(np.concatenate, zip(*parts, strict=True))
        return rows, weights, added + self.level * weights[:, None] / (weights.sum() or 1)

    def q_values(self, x: Floats) -> Floats:
        return np.array(self.contributions(x)[2].sum(axis=0))

    def coverage(self, x: Floats) -> float:
        shares = [self._activate(bank, x)[2] for bank in range(len(self.radii))]
        return sum(min(1.0, share) for share in shares) / max(1, len(shares))

    def by_action(self, columns: Floats, banks: Ints | int) -> Floats:
        """Locations' columns, placed among all the actions."""
        values = np.zeros((len(columns), self.n_actions))
        actions = self.first_action[banks, None] + np.arange(columns.shape[1])
        values[np.arange(len(columns))[:, None], actions] = columns
        return values

    def grid(self, bank: int) -> tuple[Floats, Floats, Ints]:
        """For each axis of a bank of tiles: tiles per unit, tiles round the circle, and stagger.

        A tile is two radii wide, or as near to that as fits round a circle. Tiling `t` is shifted
        by `t * stagger / n_tilings` tiles. Categories have no stagger, and lie mid-tile.
        """
        seen = np.isfinite(self.radii[bank])
        radii, angular = self.radii[bank, seen], self.angular[seen]
        around = np.where(angular, np.maximum(1, np.round(math.pi / radii)), math.inf)
        is_category = self.categorical[seen] & (radii <= CATEGORY_RADIUS)
        stagger = np.where(is_category, 0, 2 * np.arange(len(radii)) + 1)
        return np.where(angular, around / math.tau, 0.5 / radii), around, stagger

    def _offsets(self, rows: Ints, bank: int, axes: Ints, x: Floats) -> Floats:
        """From each address to `x`, in radii."""
        gaps = x[axes] - self.addresses[rows[:, None], axes]
        turns = np.round(gaps / math.tau) * self.angular[axes]
        return np.array((gaps - math.tau * turns) / self.radii[bank, axes])

    def _activate(self, bank: int, x: Floats) -> tuple[Ints, Floats, float]:
        """A bank's active locations, their weights, and the credit that they earn."""
        axes = np.flatnonzero(np.isfinite(self.radii[bank]))
        return (self._tiles if self.n_tilings else self._neighbours)(bank, axes, x)

    def _neighbours(self, bank: int, axes: Ints, x: Floats) -> tuple[Ints, Floats, float]:
        """Eq. 1, normalised as in Eq. 2."""
        rows = np.flatnonzero(self.banks == bank)
        similarity = 1 - np.abs(self._offsets(rows, bank, axes, x)).max(axis=1, initial=0)
        active = similarity > 0
        credit = float(self.credits[bank] @ [similarity.max(initial=0), active.sum()])
        return rows[active], similarity[active] / similarity[active].sum(), credit

    def _tiles(self, bank: int, axes: Ints, x: Floats) -> tuple[Ints, Floats, float]:
        tilings, mix = np.arange(self.n_tilings), np.uint64(0x9E3779B97F4A7C15)
        keys = (tilings + 1).astype(np.uint64) * mix
        for axis, per_unit, around, stagger in zip(axes, *self.grid(bank), strict=True):
            value = (x[axis] + math.pi) % math.tau if self.angular[axis] else x[axis]
            shifts = stagger * tilings % self.n_tilings / self.n_tilings if stagger else 0.5
            shifted = np.clip(value * per_unit, -1e15, 1e15) + shifts
            tiles = np.where(shifted >= around, 0, np.floor(shifted)).astype(np.int64)
            keys = (keys ^ (tiles + 2**62).astype(np.uint64)) * mix
            keys ^= keys >> np.uint64(32)
        rows = np.flatnonzero((self.banks == bank) & np.isin(self.keys, keys))
        credit = float(self.credits[bank, 1] * len(rows))
        if self.is_full:
            homeless = keys[~np.isin(keys, self.keys[rows])]
            rows = np.append(rows, (homeless % np.uint64(len(self.keys))).astype(np.int64))
        return rows, np.full(len(rows), 1 / self.n_tilings), credit


def _credits(banks: Banks) -> Floats:
    """Coverage is 1 where training would add no location."""
    scheme, (radii, _, categorical) = banks.scheme, banks.geometry
    if not isinstance(scheme, Placement):
        return np.tile([0, 1 / scheme.n_tilings], (len(radii), 1))
    if scheme.allocation == "threshold":
        return np.tile([1 / scheme.max_similarity, 0], (len(radii), 1))
    has_extent = (np.isfinite(radii) & ~(categorical & (radii <= CATEGORY_RADIUS))).any(axis=1)
    return np.where(has_extent[:, None], [0, 1 / scheme.min_active], [1, 0])
