import copy
import pickle

import brute_force
import numpy as np
import pytest

from sdm_gym import SDM

RADII = np.array([0.2, 0.3])


def wave(points):
    return np.sin(3 * points[:, 0]) + points[:, 1]


def samples(count, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 2))


def trained(count=3000, **settings):
    memory = SDM(RADII, seed=0, **settings)
    memory.update(samples(count), wave(samples(count)))
    return memory


@pytest.mark.parametrize(("n", "bound"), [(2, 0.5), (3, 0.5), (6, 0.8)])
def test_n_based_allocation_matches_a_plain_version(n, bound):
    memory, rng = SDM(RADII, min_active=n, seed=3), np.random.Generator(np.random.SFC64(3))
    addresses, values, points = np.zeros((0, 2)), np.zeros(0), samples(300)
    for x, target in zip(points, wave(points), strict=True):
        for _ in range(n - np.count_nonzero(brute_force.similarities(addresses, x, RADII))):
            h = x + RADII * rng.uniform(-1, 1, 2)
            if brute_force.similarities(addresses, h, RADII).max(initial=0) <= bound:
                values = np.append(values, brute_force.predict(addresses, values, h, RADII))
                addresses = np.vstack([addresses, h])
        mu = brute_force.similarities(addresses, x, RADII)
        if mu.any():
            values += 0.3 * (target - mu @ values / mu.sum()) * mu / mu.sum()
    memory.update(points, wave(points), learning_rate=0.3)
    assert memory.addresses == pytest.approx(addresses)
    assert memory.values == pytest.approx(values)


@pytest.mark.parametrize("allocation", ["n_based", "threshold"])
@pytest.mark.parametrize("eviction", ["random", "error"])
def test_spacing_and_the_size_limit_hold_through_evictions(allocation, eviction):
    memory = trained(500, max_size=60, allocation=allocation, eviction=eviction, angles=[1])
    addresses = memory.addresses
    assert len(memory) == 60
    assert memory.moves > 100
    for row, address in enumerate(addresses):
        others = np.delete(addresses, row, axis=0)
        assert brute_force.similarities(others, address, RADII, [1]).max() <= 0.75


def test_error_based_eviction_follows_eq_6():
    memory = trained(200, max_size=40, allocation="threshold", eviction="error")
    moves = memory.moves
    for x in samples(25, seed=1):
        before, values = memory.addresses, memory.values
        memory.update(x, 1.0)
        errors = brute_force.removal_errors(before, values, RADII)
        errors[brute_force.similarities(before, x, RADII) > 0] = np.inf
        for row in np.flatnonzero((memory.addresses != before).any(axis=1)):
            assert errors[row] == pytest.approx(errors.min(), abs=1e-9)
    assert memory.moves > moves + 10


def test_random_eviction_is_uniform_over_the_inactive_locations():
    start, evicted = np.arange(5.0)[:, None] * 3, []
    for seed in range(200):
        memory = SDM(1, 2, max_size=5, allocation="threshold", addresses=start, seed=seed)
        memory.update(0.75, 0)
        evicted += np.flatnonzero(memory.addresses != start).tolist()
    assert np.bincount(evicted) == pytest.approx([0, 50, 50, 50, 50], rel=0.4)


@pytest.mark.parametrize("eviction", ["random", "error"])
def test_nothing_moves_when_every_location_is_active(eviction):
    start = [[-0.9], [0.9]]
    memory = SDM(1, 2, 2, allocation="threshold", eviction=eviction, addresses=start)
    memory.update(0, 1)
    assert (memory.addresses.tolist(), memory.moves) == (start, 0)


def test_a_static_memory_is_uniform_and_never_moves():
    memory = SDM.static(RADII, ([-1, 0], [1, 4]), 2000, seed=0)
    addresses = memory.addresses
    assert addresses.mean(axis=0) == pytest.approx([0, 2], abs=0.1)
    assert addresses.std(axis=0) == pytest.approx(np.array([2, 4]) / 12**0.5, rel=0.05)
    memory.update(10 * samples(500), np.ones(500))
    assert (memory.addresses == addresses).all()
    assert memory.values.any()


def test_it_learns_a_smooth_function():
    points = 0.9 * samples(500, seed=1)
    assert np.abs(trained(10_000).predict(points) - wave(points)).mean() < 0.04


def test_a_batch_equals_its_samples_in_order_while_storage_grows():
    points = 12 * samples(600)
    whole, single = SDM(RADII, seed=0), SDM(RADII, seed=0)
    whole.update(np.asfortranarray(points), wave(points))
    for x, target in zip(points, wave(points), strict=True):
        single.update(x, target)
    assert len(whole) > 2000
    assert (whole.values == single.values).all()
    assert whole.predict(points[::7]).tolist() == [single.predict(x) for x in points[::7]]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_carries_on_alike_and_apart(clone):
    memory, points = trained(), 2 * samples(500, seed=1)
    twin, before = clone(memory), memory.values
    twin.update(points, wave(points))
    memory.predict(3 * points)
    assert (memory.values == before).all()
    memory.update(points, wave(points))
    assert (memory.values == twin.values).all()


def test_refining_keeps_what_was_learned_and_then_learns_finer():
    def ripple(points):
        return wave(points) + 0.5 * np.sin(25 * points[:, 0])

    coarse, points, tests = trained(), samples(20_000, seed=1), 0.9 * samples(500, seed=2)
    fine = copy.deepcopy(coarse)
    fine.refine(RADII / 2)
    assert fine.radii.tolist() == [0.1, 0.15]
    assert (fine.addresses[: len(coarse)] == coarse.addresses).all()
    assert np.abs(fine.predict(tests) - coarse.predict(tests)).mean() < 0.05  # of a range of 4
    errors = []
    for memory in (coarse, fine):
        memory.update(points, ripple(points))
        errors.append(np.abs(memory.predict(tests) - ripple(tests)).mean())
    assert errors[1] < 0.5 * errors[0]
    with pytest.raises(ValueError, match="only narrows"):
        fine.refine(RADII)


def test_refining_can_bring_in_an_angle_that_was_ignored():
    memory = SDM([1, np.inf], allocation="threshold", angles=[1])
    memory.update([0, 20 * np.pi], 5, learning_rate=1)
    memory.refine([1, 0.5])
    assert len(memory) == 1
    assert memory.predict([[0, 0.1], [0, 3]]).tolist() == [5, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"radii": [0.1, 0]}, "radii must all be above 0"),
        ({"radii": [0.1, np.nan]}, "radii must all be above 0"),
        ({"radii": []}, "the number of radii"),
        ({"radii": np.ones(1001)}, "from 1 to 1,000"),
        ({"min_active": 1}, "min_active"),
        ({"max_size": 4}, "max_size must be a whole number from 5"),
        ({"max_size": 10**9}, "to 100,000,000"),
        ({"allocation": "n-based"}, "'n_based'"),
        ({"eviction": "oldest"}, "eviction must be one of"),
        ({"angles": [2]}, "angles"),
        ({"addresses": np.zeros((6, 2)), "max_size": 5}, "number of addresses"),
        ({"addresses": np.zeros((2, 2)), "values": [1, np.inf]}, "values holds NaN"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        SDM(**{"radii": RADII} | settings)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (([0, 0, 0], 1), r"shape \(2,\) or \(n, 2\)"),
        (([[0, 0], [np.nan, 0]], [1, 1]), "NaN"),
        (([[0, 0], [1, 1]], [1, np.inf]), "target holds NaN or infinity"),
        (([[0, 0], [1, 1]], [1]), "2 points but 1 targets"),
        (([0, 0], 1, -0.5), "learning_rate"),
    ],
)
def test_a_bad_sample_is_refused_before_anything_is_stored(sample, message):
    memory = SDM(RADII)
    with pytest.raises(ValueError, match=message):
        memory.update(*sample)
    assert len(memory) == 0
