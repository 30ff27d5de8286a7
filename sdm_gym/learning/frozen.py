"""A greedy policy as plain arrays, and what they mean, in NumPy with no index.

`explain` reads this, and the tests hold the compiled reader to it.
"""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.geometry import CATEGORY_RADIUS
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

    @staticmethod
    def of(
        banks: Banks, terms: Floats, leverage: float, level: float, n_actions: int
    ) -> FrozenPolicy:
        """With fewer columns than actions, each bank serves one action."""
        store, scheme, n_banks = banks.filled(), banks.scheme, len(banks.geometry.radii)
        first_action = np.arange(n_banks) * (terms.shape[2] < n_actions)
        rows = store.addresses, store.banks.astype(np.int64), store.keys
        tiles = scheme.n_tilings, store.size >= scheme.max_size
        return FrozenPolicy(
            *banks.geometry, *rows, terms, leverage, level, first_action, n_actions, *tiles
        )

    def contributions(self, x: Floats) -> tuple[Ints, Floats, Floats]:
        """The active locations, their weights, and what each adds to every action's value."""
        parts = [(np.arange(0), np.zeros(0), np.zeros((0, self.n_actions)))]
        for bank, radii in enumerate(self.radii):
            axes = np.flatnonzero(np.isfinite(radii))
            rows, weights = (self._tiles if self.n_tilings else self._neighbours)(bank, axes, x)
            sloped = self._offsets(rows, bank, axes[: self.terms.shape[1] - 1], x).clip(-1, 1)
            factors = np.column_stack([np.ones(len(rows)), self.leverage * sloped])
            local = np.einsum("lt,ltc->lc", factors, self.terms[rows, : factors.shape[1]])
            parts.append((rows, weights, weights[:, None] * self.by_action(local, bank)))
        rows, weights, added = map(np.concatenate, zip(*parts, strict=True))
        return rows, weights, added + self.level * weights[:, None] / (weights.sum() or 1)

    def q_values(self, x: Floats) -> Floats:
        return np.array(self.contributions(x)[2].sum(axis=0))

    def by_action(self, columns: Floats, banks: Ints | int) -> Floats:
        """Locations' columns, placed among all the actions."""
        values = np.zeros((len(columns), self.n_actions))
        actions = self.first_action[banks, None] + np.arange(columns.shape[1])
        values[np.arange(len(columns))[:, None], actions] = columns
        return values

    def _offsets(self, rows: Ints, bank: int, axes: Ints, x: Floats) -> Floats:
        """From each address to `x`, in radii."""
        gaps = x[axes] - self.addresses[rows[:, None], axes]
        turns = np.round(gaps / math.tau) * self.angular[axes]
        return np.array((gaps - math.tau * turns) / self.radii[bank, axes])

    def _neighbours(self, bank: int, axes: Ints, x: Floats) -> tuple[Ints, Floats]:
        """Eq. 1, normalised as in Eq. 2."""
        rows = np.flatnonzero(self.banks == bank)
        similarity = 1 - np.abs(self._offsets(rows, bank, axes, x)).max(axis=1, initial=0)
        active = similarity > 0
        return rows[active], similarity[active] / similarity[active].sum()

    def _tiles(self, bank: int, axes: Ints, x: Floats) -> tuple[Ints, Floats]:
        """Each tiling's tile is two radii wide, or as near to that as fits round a circle."""
        tilings, mix = np.arange(self.n_tilings), np.uint64(0x9E3779B97F4A7C15)
        keys = (tilings + 1).astype(np.uint64) * mix
        for k, axis in enumerate(axes):
            position, around = x[axis] * (0.5 / self.radii[bank, axis]), math.inf
            if self.angular[axis]:
                around = max(1, round(math.pi / self.radii[bank, axis]))
                position = (x[axis] + math.pi) % math.tau * (around / math.tau)
            shifts = (2 * k + 1) * tilings % self.n_tilings / self.n_tilings
            is_category = self.categorical[axis] and self.radii[bank, axis] <= CATEGORY_RADIUS
            shifted = np.clip(position, -1e15, 1e15) + np.where(is_category, 0.5, shifts)
            tiles = np.where(shifted >= around, 0, np.floor(shifted)).astype(np.int64)
            keys = (keys ^ (tiles + 2**62).astype(np.uint64)) * mix
            keys ^= keys >> np.uint64(32)
        rows = np.flatnonzero((self.banks == bank) & np.isin(self.keys, keys))
        if self.is_full:
            homeless = keys[~np.isin(keys, self.keys[rows])]
            rows = np.append(rows, (homeless % np.uint64(len(self.keys))).astype(np.int64))
        return rows, np.full(len(rows), 1 / self.n_tilings)
