"""An exact index of the locations that a state activates.

Each bank is a k-d tree whose leaves hold up to 512 locations, so a small bank is a single leaf.
A leaf has, per axis and bin, one bit for each location whose range covers the bin. A look-up ANDs
one such row per axis and computes Eq. 1 only on the survivors. Bins repeat along each axis, so
the index needs no bounds, and an angle's bins repeat with its period.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sdm_gym.angles import wrap
from sdm_gym.approximators.geometry import Axes
from sdm_gym.arrays import Floats, Records, Rows, Words, signed
from sdm_gym.jit import helper, lowest_bit, subroutine

WORDS = 8  # one cache line
LEAF_SIZE = 64 * WORDS
_HALF = LEAF_SIZE // 2
BINS = 64
BINS_PER_RADIUS = 4
_LEAF = -1  # in place of the axis that a node is cut along
_REACH = 1 + 1e-9  # of a radius; rounding then never hides a location
_ONE = np.uint64(1)
_NODE = np.dtype([("axis", "i8"), ("cut", "f8"), ("low", "u4"), ("high", "u4"), ("leaf", "u8")])
_PROBE = np.dtype([("x", "f8"), ("bin", "u8")])


class Index(NamedTuple):
    axes: Axes
    bins_per_unit: Floats  # [bank, axis]
    nodes: Records  # bank b's root is node b
    n_leaves: Rows
    bits: Words  # [leaf, axis, bin, word]
    taken: Words  # [leaf, word]: the slots in use
    members: Rows  # [leaf, slot]: the row in that slot
    places: Rows  # [row]: leaf * LEAF_SIZE + slot
    probe: Records  # scratch, per axis: the state being looked up
    pending: Rows  # scratch: nodes still to visit

    @staticmethod
    def empty(axes: Axes, capacity: int, headroom: int) -> "Index":
        n_banks, n_axes = axes.of.shape
        leaves = n_banks + capacity // _HALF + _most_splits(capacity, headroom) + 1
        nodes = np.zeros(2 * leaves, _NODE)
        nodes["axis"] = _LEAF
        nodes["leaf"][:n_banks] = np.arange(n_banks)
        per_unit = BINS_PER_RADIUS / np.maximum(axes.of["radius"], 1e-290)
        laps = np.maximum(1, np.round(per_unit * math.tau / BINS))
        return Index(
            axes,
            np.where(np.isfinite(axes.of["period"]), laps * BINS / math.tau, per_unit),
            nodes,
            np.array([n_banks], np.uint32),
            np.zeros((leaves, n_axes, BINS, WORDS), np.uint64),
            np.zeros((leaves, WORDS), np.uint64),
            np.zeros((leaves, LEAF_SIZE), np.uint32),
            np.zeros(capacity, np.uint32),
            np.zeros(n_axes, _PROBE),
            np.zeros(leaves + 1, np.uint32),
        )


@helper
def _most_splits(capacity: int, insertions: int) -> int:
    return min(insertions, (capacity + insertions) // _HALF)


@helper
def can_take(index: Index, insertions: int) -> bool:
    """Whether enough leaves are spare, wherever the new locations fall."""
    spare = len(index.taken) - int(index.n_leaves[0])
    return spare >= _most_splits(len(index.places), insertions)


@helper
def on_axis(axis: Any, value: float) -> float:
    """A coordinate as locations store it: angles lie in [-pi, pi]."""
    return wrap(value) if axis["period"] < math.inf else value


@helper
def _bin(index: Index, bank: int, k: int, value: float) -> int:
    return math.floor(min(max(value * index.bins_per_unit[bank, k], -1e15), 1e15))


@helper
def aim(index: Index, bank: int, x: Floats) -> None:
    """Make `x` the state that `similarity` compares with."""
    for k in range(index.axes.n[bank]):
        axis = index.axes.of[bank, k]
        value = on_axis(axis, x[axis["coordinate"]])
        index.probe[k]["x"] = value
        index.probe[k]["bin"] = _bin(index, bank, k, value) & (BINS - 1)


@helper
def similarity(index: Index, addresses: Floats, bank: int, row: int) -> float:
    """Eq. 1, but negative out of range: the least of the triangular memberships."""
    farthest = 0.0
    for k in range(index.axes.n[bank]):
        axis = index.axes.of[bank, k]
        gap = abs(index.probe[k]["x"] - addresses[row, axis["coordinate"]])
        around = axis["period"] - gap
        distance = (around if around < gap else gap) / axis["radius"]
        farthest = distance if distance > farthest else farthest
    return 1.0 - farthest


@helper
def search(
    index: Index, addresses: Floats, bank: int, x: Floats, rows: Rows, found: Floats, start: int
) -> int:
    """Write the active rows and their similarities from position `start`; return the end."""
    aim(index, bank, x)
    end = start
    index.pending[0] = bank
    n_pending = 1
    while n_pending:
        n_pending -= 1
        node = index.nodes[index.pending[n_pending]]
        if node["axis"] != _LEAF:
            axis = index.axes.of[bank, node["axis"]]
            value, reach = index.probe[node["axis"]]["x"], axis["radius"] * _REACH
            seam = axis["period"] / 2
            if value + reach >= node["cut"] or value - reach <= -seam:
                index.pending[n_pending] = node["high"]
                n_pending += 1
            if value - reach <= node["cut"] or value + reach >= seam:
                index.pending[n_pending] = node["low"]
                n_pending += 1
            continue
        leaf = node["leaf"]
        # Gathering the survivors first leaves the second loop with no branch to mispredict.
        n_survivors = end
        for w in range(WORDS):
            word = index.taken[leaf, w]
            if word:
                for k in range(index.axes.n[bank]):
                    word &= index.bits[leaf, k, index.probe[k]["bin"], w]
                while word:
                    rows[np.uint64(n_survivors)] = index.members[leaf, 64 * w + lowest_bit(word)]
                    n_survivors += 1
                    word &= word - _ONE
        for i in range(np.uint64(end), np.uint64(n_survivors)):
            row = rows[i]
            mu = similarity(index, addresses, bank, row)
            rows[np.uint64(end)], found[np.uint64(end)] = row, mu
            end += int(mu > 0)
    for i in range(np.uint64(start + 1), np.uint64(end)):
        if rows[i - _ONE] > rows[i]:
            _sort_by_row(rows, found, start, end)
            break
    return end


@subroutine
def _sort_by_row(rows: Rows, found: Floats, start: int, end: int) -> None:
    """Shell sort. Sums must not depend on the tree's shape, which a reload changes."""
    gap = end - start
    while gap > 1:
        gap = max(1, gap // 5)
        for i in range(start + gap, end):
            row, mu, j = rows[i], found[i], i
            while j - gap >= start and rows[j - gap] > row:
                rows[j], found[j] = rows[j - gap], found[j - gap]
                j -= gap
            rows[j], found[j] = row, mu


@subroutine
def insert(index: Index, addresses: Floats, bank: int, row: int) -> None:
    node = index.nodes[bank]
    while True:
        if node["axis"] == _LEAF:
            if _put(index, addresses, bank, node["leaf"], row):
                return
            _split(index, addresses, bank, node)
        value = addresses[row, index.axes.of[bank, node["axis"]]["coordinate"]]
        node = index.nodes[node["low"] if value <= node["cut"] else node["high"]]


@subroutine
def flip(index: Index, addresses: Floats, bank: int, row: int) -> None:
    """Invert all of a row's bits: this removes a location that is in the index."""
    leaf, slot = divmod(np.int64(index.places[row]), LEAF_SIZE)
    bit = _ONE << np.uint64(slot % 64)
    index.taken[leaf, slot // 64] ^= bit
    for k in range(index.axes.n[bank]):
        axis = index.axes.of[bank, k]
        centre, reach = addresses[row, axis["coordinate"]], axis["radius"] * _REACH
        first, last = _bin(index, bank, k, centre - reach), _bin(index, bank, k, centre + reach)
        for b in range(first, min(last + 1, first + BINS)):
            index.bits[leaf, k, b & (BINS - 1), slot // 64] ^= bit


@helper
def _put(index: Index, addresses: Floats, bank: int, leaf: int, row: int) -> bool:
    """Give a row the leaf's first free slot, if it has one."""
    for w in range(WORDS):
        if ~index.taken[leaf, w]:
            slot = 64 * w + lowest_bit(~index.taken[leaf, w])
            index.members[leaf, slot] = row
            index.places[row] = np.int64(leaf) * LEAF_SIZE + slot
            flip(index, addresses, bank, row)
            return True
    return False


@helper
def _split(index: Index, addresses: Floats, bank: int, node: Any) -> None:
    """Halve a full leaf, along the axis where it spans the most radii."""
    leaf, new_leaf = node["leaf"], np.uint64(index.n_leaves[0])
    node["axis"], widest = 0, 0.0
    for k in range(index.axes.n[bank]):
        axis = index.axes.of[bank, k]
        low, high = math.inf, -math.inf
        for slot in range(LEAF_SIZE):
            value = addresses[index.members[leaf, slot], axis["coordinate"]]
            low, high = min(low, value), max(high, value)
        if (high - low) / axis["radius"] > widest:
            node["axis"], widest = k, (high - low) / axis["radius"]
    coordinate = index.axes.of[bank, node["axis"]]["coordinate"]

    low, high, above = -math.inf, math.inf, 0  # quickselect for the median, moving nothing
    for pivot in range(LEAF_SIZE):
        cut = addresses[index.members[leaf, pivot], coordinate]
        if low < cut < high:
            node["cut"], above, level = cut, 0, 0
            for slot in range(LEAF_SIZE):
                value = addresses[index.members[leaf, slot], coordinate]
                above, level = above + int(value > cut), level + int(value == cut)
            if above <= _HALF <= above + level:
                break
            low, high = (cut, high) if above > _HALF else (low, cut)

    node["low"] = 2 * np.int64(new_leaf) - len(index.axes.n)
    node["high"] = node["low"] + 1
    index.nodes[node["low"]]["leaf"], index.nodes[node["high"]]["leaf"] = leaf, new_leaf
    index.n_leaves[0] += 1
    ties_to_move = _HALF - above
    for slot in range(LEAF_SIZE):
        row = signed(index.members[leaf, slot])
        value = addresses[row, coordinate]
        ties_to_move -= int(value == node["cut"])
        if value > node["cut"] or (value == node["cut"] and ties_to_move >= 0):
            flip(index, addresses, bank, row)
            _put(index, addresses, bank, signed(new_leaf), row)
