"""The lattice and its whitening, against sums over every location and finite differences."""

import numpy as np
import pytest

from sdm_gym._jit import bind, kernel
from sdm_gym.approximators.geometry import Geometry
from sdm_gym.approximators.lattice import (
    GRADIENT,
    LIVE,
    Lattice,
    differentiate,
    padded,
    read,
    slope,
)
from sdm_gym.approximators.whitening import Whitening, signals_at, signals_for, whitening_of

N_BANKS, N_CELLS = 32, 7


@kernel
def _teach(lattice, x, pushes, slopes):
    read(lattice, LIVE, x)
    differentiate(lattice, LIVE, x, pushes, True)
    for i in range(len(slopes)):
        slopes[i] = slope(lattice, LIVE, i)


def by_every_location(laws, directions, x):
    """Eq. 1 with a radius of one cell, and no use of the fact that only two are active."""
    places = np.clip(x @ directions + (N_CELLS - 1) / 2, 0, N_CELLS - 1.001)
    similarity = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(N_CELLS)))
    return similarity.ravel() @ (laws @ x)


def filled_lattice(n_inputs, n_outputs, draw):
    lattice = Lattice.sized(n_inputs, n_outputs, N_BANKS, N_CELLS, 0)
    lattice.scatter(1.5, 1.5, draw)
    lattice.laws()[LIVE] = draw.normal(size=lattice.laws().shape[1:])
    return lattice, lattice.laws()[LIVE].astype(float), lattice.directions[LIVE].astype(float)


@pytest.mark.parametrize(("n_inputs", "n_outputs"), [(2, 1), (16, 1), (19, 1), (19, 3)])
def test_outputs_and_gradients_are_those_of_the_plain_sum(n_inputs, n_outputs):
    draw = np.random.default_rng(0)
    lattice, laws, directions = filled_lattice(n_inputs, n_outputs, draw)
    x, pushes = np.append(1, draw.normal(size=n_inputs - 1)), np.arange(1.0, 1 + n_outputs)
    wide, slopes = np.zeros(padded(n_inputs), np.float32), np.zeros(n_inputs)
    wide[:n_inputs] = x
    bind(_teach, lattice, wide, pushes, slopes)(wide, pushes, slopes)
    assert lattice.outputs == pytest.approx(by_every_location(laws, directions, x), abs=1e-3)

    arguments = [laws, directions, x]
    gradients = [lattice.laws()[GRADIENT], lattice.directions[GRADIENT], slopes]
    for k, gradient in enumerate(gradients if n_outputs == 1 else gradients[:2]):
        nudge = draw.normal(size=gradient.shape)
        moved = [each + 1e-7 * nudge if i == k else each for i, each in enumerate(arguments)]
        rise = pushes @ (by_every_location(*moved) - by_every_location(*arguments)) / 1e-7
        assert (gradient * nudge).sum() == pytest.approx(rise, rel=1e-3, abs=1e-2)


def inputs_of(whitening, states, actions):
    signals = whitening.signals
    standard = (signals_at(signals, states) - signals["centre"]) * signals["scale"]
    rows = np.column_stack([np.ones(len(states)), standard, actions])
    return rows @ whitening.matrix[:, : rows.shape[1]]


def test_new_inputs_are_white_and_leave_what_was_learned_as_it_is():
    draw, no = np.random.default_rng(1), np.zeros(3, bool)
    whitening = Whitening.sized(signals_for(Geometry(None, no, no), np.zeros((2, 3))), 1, 6.0)

    def sample(spread):
        states = draw.normal(size=(2000, 3)) @ draw.normal(size=(3, 3)) * spread
        actions = 0.1 * states[:, :1] / spread + 0.2 * draw.normal(size=(2000, 1))
        return states * [1e-8, 1, 1e40] + [0, 1e6, 0], actions

    whitening.adopt(*whitening_of(*sample(1), ridge=1e-6))
    (lattice, laws, directions), later = filled_lattice(5, 1, draw), sample(3)
    before = [by_every_location(laws, directions, x) for x in inputs_of(whitening, *later)[:20]]
    lattice.carry_over(whitening.adopt(*whitening_of(*later, ridge=1e-6)))
    inputs = inputs_of(whitening, *later)
    assert inputs.T @ inputs / len(inputs) == pytest.approx(np.eye(5), abs=0.01)
    after = [by_every_location(lattice.laws()[LIVE], lattice.directions[LIVE], x) for x in inputs]
    assert np.ravel(after[:20]) == pytest.approx(np.ravel(before), rel=1e-3, abs=0.01)


def test_the_waves_of_a_category_can_give_each_value_any_output():
    geometry = Geometry(None, np.array([False]), np.array([True]))
    waves = signals_at(signals_for(geometry, np.array([[-2], [6]])), np.arange(-2.0, 7)[:, None])
    assert np.linalg.matrix_rank(np.column_stack([np.ones(9), waves])) == 9
