"""Small plants with a known good policy, each built around one way for a learner to go wrong.

Writes pitfalls.csv: how much of the way from a random policy to that one the defaults cover.
The tests and the ablation use these plants too.
"""

import csv
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from sdm_gym import SDMSarsa

SEEDS = range(5)


class Plant(gym.Env):
    """Episodes of `length` steps. Rewards are `scale` times `pay`, plus `offset`."""

    scale, offset, on_average = 1.0, 0.0, False

    def __init__(self, **constants):
        vars(self).update(constants)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.x = self.length, self.first(self.np_random)
        return np.array(self.x), {}

    def step(self, action):
        self.left -= 1
        reward = self.scale * self.pay(int(action)) + self.offset
        return np.array(self.x), reward, False, not self.left, {}


class Kiln(Plant):
    """Hold 700 degrees with a burner that is off, low or high. Fuel costs at once."""

    observation_space, action_space, lag = Box(0, 1000, (1,), np.float64), Discrete(3), 150
    length = property(lambda self: 4 * self.lag)

    def first(self, draw):
        return [draw.uniform(20, 120)]

    def pay(self, burner):
        self.x = [self.x[0] + (20 + 450 * burner - self.x[0]) / self.lag]
        return -abs(self.x[0] - 700) / 100 - 0.4 * burner

    def expert(self, x):
        return 2 if x[0] < 700 else 1


class Trolley(Plant):
    """Park a trolley that has friction, in three seconds, with some levels of force."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    hertz, levels, polarity = 25, 3, 1
    action_space = property(lambda self: Discrete(self.levels))
    length = property(lambda self: 3 * self.hertz)

    def first(self, draw):
        return [draw.uniform(-2, 2), draw.uniform(-1, 1)]

    def pay(self, level):
        place, speed = self.x
        force = 9 * self.polarity * (2 * level / (self.levels - 1) - 1)
        speed += (force - speed) / self.hertz
        self.x = [place + speed / self.hertz, speed]
        return -math.tanh(abs(self.x[0]))

    def expert(self, x):
        stop = x[0] + x[1] * (abs(x[1]) / 20 + 1 / self.hertz)
        return (self.levels - 1) * int(stop * self.polarity < 0)


class Shortcut(Plant):
    """Three roads pay 2, 3 and 1. One time in `odds`, `road` pays `surprise` as well."""

    observation_space, action_space, length = Box(-1, 1, (3,), np.float64), Discrete(3), 50
    road, surprise, odds = 1, -3000, 600

    def first(self, draw):
        return draw.uniform(-1, 1, 3)

    def pay(self, road):
        self.x = self.first(self.np_random)
        chance = 1 / self.odds if self.on_average else self.np_random.random() < 1 / self.odds
        return (2, 3, 1)[road] + (road == self.road) * chance * self.surprise

    def expert(self, x):
        return self.road if self.surprise > 0 else 0


class Warehouse(Plant):
    """Drive along aisles and racks to a shelf, and stay there."""

    action_space, side = Discrete(5), 60
    observation_space = property(lambda self: MultiDiscrete([self.side, self.side]))
    length = property(lambda self: 2 * self.side)
    shelf = property(lambda self: np.array([self.side // 4, self.side // 2]))
    moves = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])

    def first(self, draw):
        return draw.integers(self.side, size=2)

    def pay(self, move):
        self.x = np.minimum(np.maximum(self.x + self.moves[move], 0), self.side - 1)
        return -math.dist(self.x, self.shelf)

    def expert(self, x):
        return np.square(x + self.moves - self.shelf).sum(axis=1).argmin()


def share(plant, agent, episodes=10):
    """0 for a random policy, and 1 for the expert. `predict` is asked at every step."""
    plant.on_average, draw = True, np.random.default_rng(0)

    def total(policy):
        paid = 0.0
        for episode in range(episodes):
            x, _ = plant.reset(seed=10_000 + episode)
            for _ in range(plant.length):
                x, reward, *_ = plant.step(policy(x))
                paid += reward
        return paid

    floor = total(lambda _: draw.integers(plant.action_space.n))
    ours = total(lambda x: agent.predict(x, deterministic=True)[0])
    return (ours - floor) / (total(plant.expert) - floor)


def trial(make, steps, change=None, kind=SDMSarsa, seed=0):
    """With a `change`, it comes after twice `steps`, and `steps` more follow."""
    agent = kind(plant := make(), seed=seed)
    if change:
        agent.learn(2 * steps)
        vars(plant).update(change)
    return share(plant, agent.learn(steps, reset_num_timesteps=False)), agent


PITFALLS = {
    "trolley": (Trolley, 15_000),
    "trolley, rewards + 300": (partial(Trolley, offset=300), 15_000),
    "trolley, rewards - 5,000": (partial(Trolley, offset=-5000), 15_000),
    "trolley at 500 Hz": (partial(Trolley, hertz=500), 300_000),
    "trolley with 65 forces": (partial(Trolley, levels=65), 15_000),
    "trolley, polarity reversed": (Trolley, 15_000, {"polarity": -1}),
    "kiln, lag of 150": (Kiln, 40_000),
    "kiln, lag of 1,500": (partial(Kiln, lag=1500), 400_000),
    "rare loss": (Shortcut, 60_000),
    "rare windfall": (partial(Shortcut, road=2, surprise=4000), 60_000),
    "warehouse of 12 x 12": (partial(Warehouse, side=12), 30_000),
    "warehouse of 60 x 60": (Warehouse, 30_000),
}


def row(name, seed):
    covered, agent = trial(*PITFALLS[name], seed=seed)
    return (
        name,
        PITFALLS[name][1],
        seed,
        round(covered, 3),
        agent.action_repeat,
        round(agent.horizon),
    )


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool, Path(__file__).with_suffix(".csv").open("w") as file:
        runs = [pool.submit(row, name, seed) for name in PITFALLS for seed in SEEDS]
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["plant", "steps", "seed", "share", "hold", "horizon"])
        table.writerows(run.result() for run in runs)
