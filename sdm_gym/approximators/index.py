"""An exact index of the locations that a state activates.

Each bank is a k-d tree whose leaves hold up to 512 locations, so a small bank is a single leaf.
A leaf has, per axis and bin, one bit for each location whose range covers the bin. A look-up ANDs
one such row per axis and computes Eq. 1 only on the survivors. Bins repeat along each axis, so
the index needs no bounds, and an angle's bins repeat with its period.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sdm_gym._jit import helper, lowest_bit, subroutine
from sdm_gym._jit.vectors import FLOATS, WORDS, largest, nonzero_mask, put, smaller, vector_at
from sdm_gym.angles import wrap
from sdm_gym.approximators.geometry import Axes
from sdm_gym.arrays import Floats, Records, Rows, Words, signed

LEAF_SIZE = 64 * WORDS
_HALF = LEAF_SIZE // 2
BINS = 64
BINS_PER_RADIUS = 4
_LEAF = -1  # in place of the axis that a node is cut along
_REACH = 1 + 1e-9  # of a radius; rounding then never hides a location
_ONE = np.uint64(1)
_NODE = np.dtype([("axis", "i8"), ("cut", "f8"), ("low", "u4"), ("high", "u4"), ("leaf", "u8")])


class Index(NamedTuple):
    axes: Axes
    bins_per_unit: Floats  # [bank, axis]
    nodes: Records  # bank b's root is node b
    n_leaves: Rows
    bits: Words  # [leaf, axis, bin, word]
    taken: Words  # [leaf, word]: the slots in use
    members: Rows  # [leaf, slot]: the row in that slot
    places: Rows  # [row]: leaf * LEAF_SIZE + slot
    # These are padded to whole vectors, with axes of infinite radius.
    points: Floats  # [row, axis]: the address, as its bank sees it
    radii: Floats  # [bank, axis]
    periods: Floats  # [bank, axis]
    probe: Floats  # [bank, axis], scratch: the state being looked up
    bins: Rows  # [bank, axis], scratch: its bins
    pending: Rows  # scratch: nodes still to visit
    reached: Rows  # scratch: leaves
    survivors: Words  # scratch: for each of those, the slots that may be active

    @staticmethod
    def empty(axes: Axes, capacity: int, headroom: int) -> Index:
        n_banks, n_axes = axes.of.shape
        leaves = n_banks + capacity // _HALF + _most_splits(capacity, headroom) + 1
        nodes = np.zeros(2 * leaves, _NODE)
        nodes["axis"] = _LEAF
        nodes["leaf"][:n_banks] = np.arange(n_banks)
        per_unit = BINS_PER_RADIUS / np.maximum(axes.of["radius"], 1e-290)
        laps = np.maximum(1, np.round(per_unit * math.tau / BINS))
        padding = ((0, 0), (0, -n_axes % FLOATS))
        radii, periods = (
            np.pad(axes.of[name], padding, constant_values=math.inf)
            for name in ("radius", "period")
        )
        return Index(
            axes,
            np.where(np.isfinite(axes.of["period"]), laps * BINS / math.tau, per_unit),
            nodes,
            np.array([n_banks], np.uint32),
            _aligned_zeros((leaves, n_axes, BINS, WORDS), np.uint64),
            _aligned_zeros((leaves, WORDS), np.uint64),
            np.zeros((leaves, LEAF_SIZE + 16), np.uint32),  # or all leaves share a few cache sets
            np.zeros(capacity, np.uint32),
            _aligned_zeros((capacity, radii.shape[1]), np.float64),
            radii,
            periods,
            np.zeros(radii.shape),
            np.zeros((n_banks, n_axes), np.uint32),
            np.zeros(leaves + 1, np.uint32),
            np.zeros(leaves, np.uint32),
            _aligned_zeros((leaves, WORDS), np.uint64),
        )


def _aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """From the start of a cache line, or each row of bits would cost two misses."""
    words = np.zeros(math.prod(shape) + WORDS, dtype)
    return words[-words.ctypes.data // 8 % WORDS :][: math.prod(shape)].reshape(shape)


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
    """Make `x` the state that `gather` and `compare` look up."""
    for k in range(index.axes.n[bank]):
        axis = index.axes.of[bank, k]
        value = on_axis(axis, x[axis["coordinate"]])
        index.probe[bank, k] = value
        index.bins[bank, k] = _bin(index, bank, k, value) & (BINS - 1)


@helper
def compare(index: Index, bank: int, rows: Rows, out: Floats, start: int, end: int) -> None:
    """Eq. 1 for `rows[start:end]`, but negative out of range: the least triangular membership."""
    for k in range(0, max(1, index.axes.n[bank]), FLOATS):
        x, radii = vector_at(index.probe, bank, k), vector_at(index.radii, bank, k)
        periods = vector_at(index.periods, bank, k)
        for i in range(np.uint64(start), np.uint64(end)):
            gaps = abs(x - vector_at(index.points, rows[i], k))
            mu = 1.0 - largest(smaller(periods - gaps, gaps) / radii)
            out[i] = out[i] if k and out[i] < mu else mu


@helper
def _sieve(index: Index, bank: int) -> int:
    """Fill `reached` and `survivors` for the leaves in reach of the state; return their number.

    No branch here waits for a leaf's bits, so a large memory's cache misses overlap.
    """
    node, n_pending, n_reached = index.nodes[bank], 0, 0
    while True:
        if node["axis"] == _LEAF:
            leaf = index.reached[np.uint64(n_reached)] = node["leaf"]
            survivors = vector_at(index.taken, leaf, 0)
            for k in range(index.axes.n[bank]):
                survivors = survivors & vector_at(index.bits, leaf, k, index.bins[bank, k], 0)
            put(survivors, index.survivors, n_reached, 0)
            n_reached += 1
        else:
            axis = np.uint64(node["axis"])
            value, reach = index.probe[bank, axis], index.radii[bank, axis] * _REACH
            seam = index.periods[bank, axis] / 2
            index.pending[np.uint64(n_pending)] = node["high"]
            n_pending += int((value + reach >= node["cut"]) | (value - reach <= -seam))
            index.pending[np.uint64(n_pending)] = node["low"]
            n_pending += int((value - reach <= node["cut"]) | (value + reach >= seam))
        if not n_pending:
            return n_reached
        n_pending -= 1
        node = index.nodes[index.pending[np.uint64(n_pending)]]


@helper
def gather(index: Index, bank: int, rows: Rows, start: int) -> int:
    """Write the rows that may be active, in order, from position `start`; return the end."""
    end, last, in_order = start, np.uint32(0), True
    for i in range(_sieve(index, bank)):
        leaf, words_left = index.reached[i], nonzero_mask(vector_at(index.survivors, i, 0))
        while words_left:
            w = lowest_bit(words_left)
            word, words_left = index.survivors[i, np.uint64(w)], words_left & (words_left - _ONE)
            while word:
                row = index.members[leaf, 64 * w + lowest_bit(word)]
                rows[np.uint64(end)], end = row, end + 1
                in_order, last = in_order & (row >= last), row
                word &= word - _ONE
    if not in_order:
        _sort(rows, start, end)
    return end


@subroutine
def _sort(rows: Rows, start: int, end: int) -> None:
    """Shell sort. Sums must not depend on the tree's shape, which a reload changes."""
    gap = end - start
    if gap <= 40:  # more steps, but no branch to mispredict
        for i in range(np.uint64(start + 1), np.uint64(end)):
            row = rows[i]
            for j in range(np.uint64(start), i):
                rows[j], row = min(rows[j], row), max(rows[j], row)
            rows[i] = row
        return
    while gap > 1:
        gap = max(1, gap // 5)
        for i in range(start + gap, end):
            row, at = rows[i], i
            while at - gap >= start and rows[at - gap] > row:
                rows[at] = rows[at - gap]
                at -= gap
            rows[at] = row


@subroutine
def insert(index: Index, addresses: Floats, bank: int, row: int) -> None:
    for k in range(index.axes.n[bank]):
        index.points[row, k] = addresses[row, index.axes.of[bank, k]["coordinate"]]
    node = index.nodes[bank]
    while True:
        if node["axis"] == _LEAF:
            if _put(index, bank, node["leaf"], row):
                return
            _split(index, bank, node)
        value = index.points[row, node["axis"]]
        node = index.nodes[node["low"] if value <= node["cut"] else node["high"]]


@subroutine
def flip(index: Index, bank: int, row: int) -> None:
    """Invert all of a row's bits: this removes a location that is in the index."""
    leaf, slot = divmod(np.int64(index.places[row]), LEAF_SIZE)
    bit = _ONE << np.uint64(slot % 64)
    index.taken[leaf, slot // 64] ^= bit
    for k in range(index.axes.n[bank]):
        centre, reach = index.points[row, k], index.radii[bank, k] * _REACH
        first, last = _bin(index, bank, k, centre - reach), _bin(index, bank, k, centre + reach)
        for b in range(first, min(last + 1, first + BINS)):
            index.bits[leaf, k, b & (BINS - 1), slot // 64] ^= bit


@helper
def _put(index: Index, bank: int, leaf: int, row: int) -> bool:
    """Give a row the leaf's first free slot, if it has one."""
    for w in range(WORDS):
        if ~index.taken[leaf, w]:
            slot = 64 * w + lowest_bit(~index.taken[leaf, w])
            index.members[leaf, slot] = row
            index.places[row] = np.int64(leaf) * LEAF_SIZE + slot
            flip(index, bank, row)
            return True
    return False


@helper
def _split(index: Index, bank: int, node: Any) -> None:
    """Halve a full leaf, along the axis where it spans the most radii."""
    leaf, new_leaf = node["leaf"], np.uint64(index.n_leaves[0])
    node["axis"], widest = 0, 0.0
    for k in range(index.axes.n[bank]):
        low, high = math.inf, -math.inf
        for slot in range(LEAF_SIZE):
            value = index.points[index.members[leaf, slot], k]
            low, high = min(low, value), max(high, value)
        if (high - low) / index.radii[bank, k] > widest:
            node["axis"], widest = k, (high - low) / index.radii[bank, k]

    low, high, above = -math.inf, math.inf, 0  # quickselect for the median, moving nothing
    for pivot in range(LEAF_SIZE):
        cut = index.points[index.members[leaf, pivot], node["axis"]]
        if low < cut < high:
            node["cut"], above, level = cut, 0, 0
            for slot in range(LEAF_SIZE):
                value = index.points[index.members[leaf, slot], node["axis"]]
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
        value = index.points[row, node["axis"]]
        ties_to_move -= int(value == node["cut"])
        if value > node["cut"] or (value == node["cut"] and ties_to_move >= 0):
            flip(index, bank, row)
            _put(index, bank, signed(new_leaf), row)
