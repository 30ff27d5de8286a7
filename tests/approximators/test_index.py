"""The index finds exactly the locations that brute force finds."""

import brute_force
import numpy as np
import pytest

from sdm_gym import SDM
from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.batch import Batches
from sdm_gym.approximators.geometry import Geometry
from sdm_gym.approximators.memory import Placement
from sdm_gym.approximators.store import Store
from sdm_gym.rng import seeded


def random_shape(rng):
    """Radii over many magnitudes, some of them infinite, and which coordinates are angles."""
    size = rng.choice([1, 2, 3, 6, 12])
    radii = 10 ** rng.uniform(-4, 4, size)
    angles = np.flatnonzero(rng.random(size) < 0.3)
    radii[angles] = 10 ** rng.uniform(-1.5, 1, len(angles))
    radii[1:][rng.random(size - 1) < 0.2] = np.inf
    return radii, angles.tolist()


def assert_exact(memory, angles, rng):
    addresses, radii = memory.addresses, memory.radii
    reach = np.where(np.isfinite(radii), radii, 1e6)
    for near in addresses[rng.integers(len(addresses), size=40)]:
        x = near + reach * rng.uniform(-1.2, 1.2, len(radii))
        x[angles] += 2 * np.pi * rng.integers(-2, 3)
        mu = brute_force.similarities(addresses, x, radii, angles)
        rows, weights = memory.active(x)
        assert rows.tolist() == np.flatnonzero(mu).tolist()
        assert np.allclose(weights, mu[rows] / mu.sum(), rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_given_addresses_are_found_at_any_scale_and_offset(seed):
    rng = np.random.default_rng(seed)
    radii, angles = random_shape(rng)
    unit = np.where(np.isfinite(radii), radii, 1)
    spread, count = rng.choice([0.5, 3, 40, 1e4]), rng.choice([1, 512, 513, 3000])
    offset = unit * rng.choice([0, 0, -1e3, 1e9], len(radii))
    offset[angles] = np.pi
    addresses = offset + unit * spread * rng.normal(size=(count, len(radii)))
    assert_exact(SDM(radii, addresses=addresses, angles=angles), angles, rng)


@pytest.mark.parametrize("seed", range(12))
def test_locations_are_found_while_a_drifting_stream_grows_splits_and_evicts(seed):
    rng = np.random.default_rng(100 + seed)
    radii, angles = random_shape(rng)
    angles = [k for k in angles if k]  # the stream leaves along the first coordinate
    memory = SDM(radii, max_size=rng.choice([30, 700, 1500]), angles=angles, seed=seed)
    steps = np.where(np.isfinite(radii), radii, 1) * rng.normal(0.3, 1, (6000, len(radii)))
    for points in np.split(np.cumsum(steps, axis=0), 3):
        memory.update(points, np.ones(len(points)))
        assert_exact(memory, angles, rng)
    assert memory.moves > 1000


@pytest.mark.parametrize("n_values", [1, 2, 7])
def test_tied_addresses_are_found_on_both_sides_of_a_split(n_values):
    addresses = np.random.default_rng(0).integers(n_values, size=(2500, 2)).astype(float)
    memory = SDM([1, 2], addresses=addresses)
    for x in np.mgrid[-1:8:0.5, -2:9:1.5].reshape(2, -1).T:  # many lie exactly one radius away
        expected = np.flatnonzero(brute_force.similarities(addresses, x, [1, 2]))
        assert np.array_equal(memory.active(x)[0], expected)


def test_the_ends_of_the_number_line_are_told_apart():
    far = [[sign * size] for size in (1e-300, 1e17, 1e18, 1e300, 1.7e308) for sign in (1, -1)]
    memory = SDM(1e-305, allocation="threshold")
    memory.update(far, np.arange(1.0, 11), learning_rate=1)
    assert memory.predict([*far, [0], [3e17]]).tolist() == [*range(1, 11), 0, 0]


def test_banks_with_unequal_radii_share_one_store():
    rng = np.random.default_rng(0)
    radii = np.array([[0.02, 0.1, np.inf], [np.inf, 1, 0.5], [0.3, 0.3, 0.3], [np.inf] * 3])
    geometry = Geometry(radii, np.array([False, False, True]), np.zeros(3, bool))
    placement = Placement("n_based", 3, 0.5, "random", max_bank_size=2000, max_size=2500)
    batches = Batches(Banks(placement, geometry, Store.empty(3, 1)), seeded(0))
    for bank in [0, 1, 2, 3] * 2:
        batches.update(bank, rng.normal(size=(1500, 3)), rng.normal(size=1500), 0.5)
    store, points = batches.banks.filled(), rng.normal(size=(50, 3))
    assert store.size == 2500
    for bank in range(4):
        addresses, values = store.addresses[store.banks == bank], store.values[store.banks == bank]
        expected = [
            brute_force.predict(addresses, values[:, 0], x, radii[bank], [2]) for x in points
        ]
        assert batches.predict(bank, points) == pytest.approx(expected)
