"""Small cases worked by hand. `test_jit.py` runs them again with the compiler off."""

import math

import pytest

from sdm_gym import SDM


def two_locations():
    """At (0.25, 0.5) the similarities are min(3/4, 3/4) and min(1/4, 3/4)."""
    return SDM([1, 2], allocation="none", addresses=[[0, 0], [1, 1]], values=[4, 8])


def test_similarity_is_the_least_of_the_triangles():
    rows, weights = two_locations().active([0.25, 0.5])
    assert (rows.tolist(), weights.tolist()) == ([0, 1], [0.75, 0.25])
    _, weights = two_locations().active([0.5, 1.5])  # min(1/2, 1/4) and min(1/2, 3/4)
    assert weights == pytest.approx([1 / 3, 2 / 3])


def test_a_prediction_is_the_weighted_mean():
    assert two_locations().predict([0.25, 0.5]) == 0.75 * 4 + 0.25 * 8


def test_a_location_exactly_one_radius_away_is_inactive():
    assert two_locations().active([1, 0])[0].tolist() == [1]
    assert two_locations().predict([[2, 1], [50, 50]]).tolist() == [0, 0]


def test_an_update_shares_the_error_by_activation():
    memory = two_locations()
    memory.update([0.25, 0.5], 9, learning_rate=0.5)  # the error is 9 - 5
    assert memory.values.tolist() == [4 + 0.5 * 4 * 0.75, 8 + 0.5 * 4 * 0.25]


def test_an_angle_wraps():
    near_seam = [[math.pi - 0.25], [-math.pi + 0.75]]
    memory = SDM(1, allocation="none", addresses=near_seam, values=[4, 8], angles=[0])
    assert memory.predict([[math.pi], [-math.pi], [7 * math.pi]]) == pytest.approx([5, 5, 5])
    assert SDM(1, addresses=near_seam, values=[4, 8]).predict(math.pi) == 4


@pytest.mark.parametrize(("n", "spacing"), [(2, 0.5), (3, 0.5), (5, 0.25), (9, 0.125)])
def test_the_threshold_rule_adds_the_sample_at_the_spacing_of_eq_5(n, spacing):
    memory = SDM(1, min_active=n, allocation="threshold", addresses=[[0]], values=[3])
    memory.update(0.99 * spacing, 0, learning_rate=0)
    assert len(memory) == 1
    memory.update(spacing, 0, learning_rate=0)
    assert (memory.addresses.tolist(), memory.values.tolist()) == ([[0], [spacing]], [3, 3])


def test_the_least_error_location_is_evicted():
    """Losing 0 or 0.5, which agree, costs nothing; losing the lone 5 costs all its value."""
    start = {"addresses": [[5], [0], [0.5]], "values": [1, 7, 7]}
    memory = SDM(1, 2, max_size=3, allocation="threshold", eviction="error", **start)
    memory.update(-0.75, 0, learning_rate=0)  # activates 0, so 0.5 must go
    assert (memory.addresses.tolist(), memory.moves) == ([[5], [0], [-0.75]], 1)
