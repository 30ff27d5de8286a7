"""The tile coder, through the plain Sarsa agent, against tiles kept in a dict."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest

from sdm_gym import CMACSarsa


class Samples(gym.Env):
    """Episodes of one step, which make Sarsa a regression of the rewards on the points."""

    observation_space = gym.spaces.Box(-np.pi, np.pi, (3,), np.float64)
    action_space = gym.spaces.Discrete(1)

    def __init__(self, points, targets):
        self.points, self.targets, self.i = points, targets, -1

    def reset(self, *, seed=None, options=None):
        self.i = (self.i + 1) % len(self.points)
        return self.points[self.i], {}

    def step(self, action):
        return self.points[self.i], self.targets[self.i], True, False, {}


def tiles_of(x, n_tilings, n_tiles, angles):
    for tiling in range(n_tilings):
        shift = np.array([1, 3, 5]) * tiling % n_tilings / n_tilings
        cell = np.floor(x * n_tiles / (2 * np.pi) + shift)
        for k in angles:
            cell[k] = np.floor((x[k] + np.pi) * n_tiles[k] / (2 * np.pi) + shift[k]) % n_tiles[k]
        yield tiling, *cell


@pytest.mark.parametrize(("n_tilings", "angles"), [(1, ()), (8, ()), (5, (1,)), (8, (0, 2))])
def test_tiles_match_a_plain_version_inside_the_bounds_and_out(n_tilings, angles):
    rng, n_tiles, weights = np.random.default_rng(0), np.array([4, 7, 1]), defaultdict(float)
    points, targets = rng.normal(0, 4, (600, 3)), rng.normal(size=600)
    settings = {"n_tilings": n_tilings, "n_tiles": n_tiles, "angles": angles}
    for x, target in zip(points[:500], targets, strict=False):
        tiles = list(tiles_of(x, **settings))
        error = target - sum(weights[tile] for tile in tiles)
        for tile in tiles:
            weights[tile] += 0.3 * error / n_tilings
    agent = CMACSarsa.paper(Samples(points, targets), learning_rate=0.3, **settings).learn(500)
    assert agent.memory_size == len(weights)
    expected = [sum(weights[tile] for tile in tiles_of(x, **settings)) for x in points]
    assert agent.q_values(points)[:, 0] == pytest.approx(expected)


def test_a_tile_is_shown_at_its_centre():
    x = np.array([0.3, 3.1, -40.0])
    agent = CMACSarsa.paper(Samples([x], [1]), n_tilings=4, n_tiles=6, angles=[1]).learn(1)
    addresses, radii, _, _ = agent.locations()
    assert radii == pytest.approx(np.full((4, 3), np.pi / 6))
    for corner in (-0.99, 0.99):
        for row, inside in enumerate(addresses + corner * radii):
            assert addresses[row].tolist() in agent.explain(inside).locations.addresses.tolist()


def test_a_full_table_shares_its_rows_and_goes_on_learning():
    points = np.random.default_rng(0).uniform(-50, 50, (40, 3))
    agent = CMACSarsa.paper(Samples(points, points[:, 0]), max_size=200).learn(8000)
    assert agent.memory_size == 200
    assert agent.q_values(points)[:, 0] == pytest.approx(points[:, 0], abs=0.01)
    assert agent.coverage(points).tolist() == [1] * 25 + [0] * 15
