"""Tile coding (CMAC). Tiles are hashed, and stored only once visited, so no bounds are needed."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from sdm_gym._jit import bind, helper, kernel, subroutine
from sdm_gym.angles import wrap
from sdm_gym.approximators.geometry import Axes, Geometry
from sdm_gym.approximators.store import Features, Store
from sdm_gym.arrays import Floats, Rows, Words, signed
from sdm_gym.slices import SLICE, Job, in_parts

_MIX = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_SHIFT = np.uint64(32)


class Tiles(NamedTuple):
    """Each bank is `n_tilings` grids of tiles that are two radii wide."""

    store: Store
    axes: Axes
    per_unit: Floats  # [bank, axis]: tiles per unit
    around: Floats  # [bank, axis]: tiles round the circle, or infinity
    offsets: Floats  # [bank, axis, tiling], in tiles
    slots: Rows  # open addressing: a row plus 1, or 0 where free
    max_size: int
    headroom: int
    keys: Words  # scratch, per tiling

    def activate(self, x: Floats, features: Features) -> None:
        n_tilings, end = len(self.keys), 0
        for bank in range(len(self.axes.n)):
            _hash_tiles(self, bank, x)
            start = end
            for key in self.keys:
                entry = self.slots[_slot(self, bank, key)]
                if entry:
                    features.rows[np.uint64(end)] = entry - 1
                    features.weights[np.uint64(end)] = 1 / n_tilings
                    end += 1
            features.peaks[bank] = (end - start) / n_tilings
            if self.store.counts[0]["size"] >= self.max_size:
                end = _share_rows(self, bank, features, end)
            features.starts[bank + 1] = end

    def allocate(self, bank: int, x: Floats, features: Features, rng: Words) -> None:
        if features.peaks[bank] < 1 and self.store.counts[0]["size"] < self.max_size:
            _add_tiles(self, bank, x)

    def coverage(self, bank: int, features: Features) -> float:
        return float(features.peaks[bank])

    def tallies(self) -> Any:
        return self.store.counts[0]

    def has_room(self) -> bool:
        return bool(len(self.store.keys) - self.store.counts[0]["size"] >= self.headroom)


@dataclass(frozen=True)
class Tiling:
    """How a tile coder lays its tiles."""

    n_tilings: int
    max_size: int

    radius_per_cell: ClassVar = 0.5

    def headroom(self, n_banks: int) -> int:
        return 3 * n_banks * self.n_tilings

    def build(self, geometry: Geometry, store: Store) -> Job[Tiles]:
        axes = geometry.axes()
        angular = np.isfinite(axes.of["period"])
        per_unit = 0.5 / axes.of["radius"]
        around = np.maximum(1, np.round(per_unit * math.tau))
        # Odd multiples keep the tilings off the diagonal (Miller and Glanz, 1996).
        odd = 2 * np.arange(axes.of.shape[1]) + 1
        offsets = np.outer(odd, np.arange(self.n_tilings)) % self.n_tilings / self.n_tilings
        tiles = Tiles(
            store,
            axes,
            np.where(angular, around / math.tau, per_unit),
            np.where(angular, around, math.inf),
            np.where(axes.of["categorical"][..., None], 0.5, offsets),
            np.zeros(1 << (2 * len(store.keys)).bit_length(), np.uint32),
            self.max_size,
            self.headroom(len(axes.n)),
            np.zeros(self.n_tilings, np.uint64),
        )
        yield SLICE
        fill = bind(_fill_slots, tiles, 0, 0)
        yield from in_parts(lambda part: fill(part.start, part.stop), store.size, 8)
        return tiles


@kernel
def _fill_slots(tiles: Tiles, first: int, stop: int) -> None:
    for row in range(first, stop):
        tiles.slots[_slot(tiles, signed(tiles.store.banks[row]), tiles.store.keys[row])] = row + 1


@helper
def _position(tiles: Tiles, bank: int, k: int, x: Floats) -> float:
    """Where `x` lies along an axis, in tiles. An angle counts from -pi."""
    value = x[tiles.axes.of[bank, k]["coordinate"]]
    if tiles.around[bank, k] < math.inf:
        value = wrap(value) + math.pi
    return float(min(max(value * tiles.per_unit[bank, k], -1e15), 1e15))


@helper
def _tile(tiles: Tiles, bank: int, k: int, tiling: int, position: float) -> int:
    shifted = position + tiles.offsets[bank, k, tiling]
    return 0 if shifted >= tiles.around[bank, k] else math.floor(shifted)


@helper
def _hash_tiles(tiles: Tiles, bank: int, x: Floats) -> None:
    """Fill `tiles.keys` with a 64-bit hash of the tile that holds `x` in each tiling."""
    keys = tiles.keys
    for tiling in range(len(keys)):
        keys[tiling] = np.multiply(np.uint64(tiling + 1), _MIX)
    for k in range(tiles.axes.n[bank]):
        position = _position(tiles, bank, k, x)
        for tiling in range(len(keys)):
            tile = np.uint64(_tile(tiles, bank, k, tiling, position) + 2**62)
            key = np.multiply(keys[tiling] ^ tile, _MIX)
            keys[tiling] = key ^ (key >> _SHIFT)


@helper
def _slot(tiles: Tiles, bank: int, key: np.uint64) -> np.uint64:
    """Where a tile is in the table, or the free slot where it would go."""
    mask = np.uint64(len(tiles.slots) - 1)
    slot = np.add(key, np.multiply(np.uint64(bank), _MIX)) & mask
    while tiles.slots[slot]:
        row = tiles.slots[slot] - np.uint32(1)
        if tiles.store.keys[row] == key and tiles.store.banks[row] == bank:
            break
        slot = (slot + np.uint64(1)) & mask
    return np.uint64(slot)


@subroutine
def _share_rows(tiles: Tiles, bank: int, features: Features, end: int) -> int:
    """In a full table, a new tile shares the row that its hash picks."""
    for key in tiles.keys:
        if not tiles.slots[_slot(tiles, bank, key)]:
            features.rows[end] = key % np.uint64(tiles.max_size)
            features.weights[end] = 1 / len(tiles.keys)
            end += 1
    return end


@subroutine
def _add_tiles(tiles: Tiles, bank: int, x: Floats) -> None:
    store, counts = tiles.store, tiles.store.counts[0]
    _hash_tiles(tiles, bank, x)
    for tiling, key in enumerate(tiles.keys):
        slot, row = _slot(tiles, bank, key), counts["size"]
        if tiles.slots[slot] or row >= tiles.max_size:
            continue
        tiles.slots[slot], store.keys[row], store.banks[row] = row + 1, key, bank
        counts["size"] += 1
        counts["version"] += 1
        for coordinate in range(len(x)):
            store.addresses[row, coordinate] = x[coordinate]
        for k in range(tiles.axes.n[bank]):  # the address is the tile's centre
            tile = _tile(tiles, bank, k, tiling, _position(tiles, bank, k, x))
            centre = (tile + 0.5 - tiles.offsets[bank, k, tiling]) / tiles.per_unit[bank, k]
            if tiles.around[bank, k] < math.inf:
                centre = wrap(centre - math.pi)
            store.addresses[row, tiles.axes.of[bank, k]["coordinate"]] = centre
