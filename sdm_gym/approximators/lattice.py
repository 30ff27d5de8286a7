"""A sparse memory whose banks each lie along one direction, and are learned by gradient.

A bank is a row of evenly spaced locations, so Eq. 1 activates two neighbours and no index is
needed. Each location holds a linear law over all the inputs, of which the first is always 1.
"""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym._jit import helper, subroutine
from sdm_gym._jit.vectors import (
    SINGLES,
    aligned,
    filled,
    larger,
    put,
    root,
    row_totals,
    smaller,
    total,
    vector_at,
)
from sdm_gym.arrays import Floats, Floats32, Rows

# Copies of each learned number: as it is, its running mean, and what Adam keeps.
LIVE, MEAN, GRADIENT, MOMENTUM, POWER = range(5)
EDGE = 1.001  # the last place in a bank is this far below its number of cells


def padded(count: int) -> int:
    return count + -count % SINGLES


class Lattice(NamedTuple):
    n_inputs: int
    n_cells: int  # locations in a bank
    n_tilings: int  # 0 for an SDM. A CMAC's weights move in this many steps from cell to cell
    contents: Floats32  # [copy, location, output * padded inputs]
    directions: Floats32  # [copy, input, bank]: in cells, from the bank's middle
    fineness: Floats32  # [bank]: the squared length that its direction began with
    notes: Floats32  # [location]: the learning rule decides what they mean
    powers: Floats  # the mean POWER of the contents, and of the directions
    # `read` and `differentiate` leave the rest.
    rows: Rows  # [bank]: the lower active location
    shares: Floats32  # [bank]: the weight of the upper one
    inside: Floats32  # [bank]: 1 unless the input lies past an end
    rises: Floats32  # [bank]: of the pushed outputs, from the lower location to the upper
    terms: Floats32  # [bank, lane]: those, before they are summed
    law: Floats32  # [output, input]: the active laws, weighted and summed
    outputs: Floats

    @staticmethod
    def sized(n_inputs: int, n_outputs: int, n_banks: int, n_cells: int, n_tilings: int) -> Lattice:
        width, size = padded(n_inputs), n_banks * n_cells
        return Lattice(
            n_inputs,
            n_cells,
            n_tilings,
            aligned(5, size, n_outputs * width),
            aligned(5, n_inputs, n_banks),
            aligned(n_banks),
            aligned(size),
            np.zeros(2),
            np.zeros(n_banks, np.uint32),
            aligned(n_banks),
            aligned(n_banks),
            aligned(n_banks),
            aligned(n_banks, SINGLES),
            aligned(n_outputs, width),
            np.zeros(n_outputs),
        )

    def laws(self) -> Floats32:
        """A view of the contents by copy, location, output and input."""
        return self.contents.reshape(5, -1, *self.law.shape)[..., : self.n_inputs]

    def scatter(self, fineness: float, octaves: float, draw: np.random.Generator) -> None:
        """Lay up to half the banks along one input each, and the rest at random."""
        n_banks, n = len(self.rows), self.n_inputs - 1
        directions, n_axes = draw.normal(size=(n, n_banks)), min(n, n_banks // 2)
        directions[:, :n_axes] = np.eye(n, n_axes)
        lengths = fineness * 2 ** draw.uniform(-octaves, octaves, n_banks)
        self.directions[:GRADIENT, 1:] = directions / np.linalg.norm(directions, axis=0) * lengths
        self.directions[:GRADIENT, 0] = draw.uniform(-0.5, 0.5, n_banks)
        self.fineness[:] = lengths**2

    def carry_over(self, old_inputs: Floats) -> None:
        """Keep every output as it is, when the old inputs become `new @ old_inputs`."""
        change = old_inputs[: self.n_inputs, : self.n_inputs].astype(np.float32)
        laws = self.laws()[:GRADIENT]
        laws[...] = (laws.reshape(-1, self.n_inputs) @ change.T).reshape(laws.shape)
        self.directions[:GRADIENT] = change @ self.directions[:GRADIENT]

    def learned(self) -> dict[str, Floats32 | Floats]:
        others = ("directions", "fineness", "notes", "powers")
        return {"laws": self.laws()} | {name: getattr(self, name) for name in others}


@subroutine
def read(lattice: Lattice, copy: int, x: Floats32) -> None:
    """Eq. 2 for each bank, summed into `outputs`."""
    rows, shares, n_cells = lattice.rows, lattice.shares, lattice.n_cells
    for first in range(0, len(rows), SINGLES):
        places = filled((n_cells - 1) / 2)
        for i in range(lattice.n_inputs):
            places = places + filled(x[i]) * vector_at(lattice.directions, copy, i, first)
        within = smaller(larger(places, filled(0.0)), filled(n_cells - EDGE))
        put(within, shares, first)
        put(
            larger(filled(1.0) - filled(1e9) * abs(places - within), filled(0.0)),
            lattice.inside,
            first,
        )
    for bank in range(len(rows)):
        cell = np.int32(shares[bank])
        rows[bank], shares[bank] = bank * n_cells + cell, shares[bank] - np.float32(cell)
    for bank in range(len(rows) if lattice.n_tilings else 0):
        shares[bank] = math.floor(shares[bank] * lattice.n_tilings + 0.5) / lattice.n_tilings
    contents, width = lattice.contents, lattice.law.shape[1]
    for output in range(len(lattice.outputs)):
        products = filled(0.0)
        for first in range(0, width, SINGLES):
            column, lower, rest = output * width + first, filled(0.0), filled(0.0)
            for bank in range(len(rows)):
                low = vector_at(contents, copy, rows[bank], column)
                high = vector_at(contents, copy, rows[bank] + 1, column)
                lower, rest = lower + low, rest + filled(shares[bank]) * (high - low)
            put(lower + rest, lattice.law, output, first)
            products = products + (lower + rest) * vector_at(x, first)
        lattice.outputs[output] = total(products)


@helper
def differentiate(lattice: Lattice, copy: int, x: Floats32, pushes: Floats, learn: bool) -> None:
    """After `read`, find `rises`. To `learn`, add Eq. 3 for these pushes to the gradients."""
    contents, rows, width = lattice.contents, lattice.rows, lattice.law.shape[1]
    for output in range(len(lattice.outputs)):
        for first in range(0, width, SINGLES):
            column, push = output * width + first, filled(pushes[output]) * vector_at(x, first)
            for bank in range(len(rows)):
                row = rows[bank]
                low, high = (
                    vector_at(contents, copy, row, column),
                    vector_at(contents, copy, row + 1, column),
                )
                term = push * (high - low)
                put(
                    term + vector_at(lattice.terms, bank, 0) if column else term,
                    lattice.terms,
                    bank,
                    0,
                )
                if learn:
                    upper = filled(lattice.shares[bank]) * push
                    _add(contents, row, column, push - upper)
                    _add(contents, row + 1, column, upper)
    for first in range(0, len(rows), SINGLES):
        rises = row_totals(lattice.terms, first) * vector_at(lattice.inside, first)
        put(rises, lattice.rises, first)
        for i in range(lattice.n_inputs if learn else 0):
            _add(lattice.directions, i, first, filled(x[i]) * rises)


@helper
def _add(numbers: Floats32, row: int, column: int, gradient: Floats32) -> None:
    put(vector_at(numbers, GRADIENT, row, column) + gradient, numbers, GRADIENT, row, column)


@helper
def slope(lattice: Lattice, copy: int, i: int) -> float:
    """Of a single output along input i, after `differentiate` with a push of 1."""
    along = filled(0.0)
    for first in range(0, len(lattice.rows), SINGLES):
        along = along + vector_at(lattice.rises, first) * vector_at(
            lattice.directions, copy, i, first
        )
    return total(along) + float(lattice.law[0, i])


@subroutine
def improve(
    lattice: Lattice, rate: float, turn: float, decay: float, follow: float, count: int
) -> None:
    """Spend the gradients. `rate` is about how far an output moves, and `turn` a direction."""
    n_banks, n_inputs, powers = len(lattice.rows), lattice.n_inputs, lattice.powers
    step, padding = rate / n_banks / math.sqrt(n_inputs), lattice.law.shape[1] / n_inputs
    powers[0] = padding * _adam(lattice.contents, step, decay, follow, count, powers[0])
    powers[1] = _adam(lattice.directions, turn, 0.0, follow, count, powers[1])
    _restrain(lattice)


@helper
def _restrain(lattice: Lattice) -> None:
    """Ease each bank back to twice its first fineness, or less."""
    directions, none = lattice.directions, filled(0.0)
    for first in range(0, len(lattice.rows), SINGLES):
        square, usual = none, vector_at(lattice.fineness, first)
        for i in range(1, lattice.n_inputs):
            along = vector_at(directions, LIVE, i, first)
            square = square + along * along
        wanted = smaller(square, filled(4.0) * usual)
        kept = filled(1.0) + filled(0.002) * (wanted - square) / (wanted + square + filled(1e-20))
        for i in range(lattice.n_inputs):
            put(kept * vector_at(directions, LIVE, i, first), directions, LIVE, i, first)


@subroutine
def _adam(
    numbers: Floats32, rate: float, decay: float, follow: float, count: int, usual: float
) -> float:
    """Adam, with small steps for gradients far below the `usual` power. Return the new one."""
    step, kept, pull = filled(rate), filled(max(0.0, 1 - decay)), filled(min(1.0, follow))
    quick, slow, floor = filled(0.2), filled(max(0.002, 1 / count)), filled(0.01 * usual + 1e-24)
    tiny, summed = filled(1e-15), filled(0.0)  # denormal numbers would be slow
    for row in range(numbers.shape[1]):
        for column in range(0, numbers.shape[2], SINGLES):
            gradient = vector_at(numbers, GRADIENT, row, column) + tiny
            momentum = vector_at(numbers, MOMENTUM, row, column)
            momentum = momentum + quick * (gradient - momentum)
            power = vector_at(numbers, POWER, row, column)
            power = power + slow * (gradient * gradient - power)
            live = kept * vector_at(numbers, LIVE, row, column) + step * momentum / root(
                power + floor
            )
            mean = vector_at(numbers, MEAN, row, column)
            put(mean + pull * (live - mean), numbers, MEAN, row, column)
            put(live, numbers, LIVE, row, column)
            put(filled(0.0), numbers, GRADIENT, row, column)
            put(momentum, numbers, MOMENTUM, row, column)
            put(power, numbers, POWER, row, column)
            summed = summed + power
    return total(summed) / float(numbers.shape[1] * numbers.shape[2])
