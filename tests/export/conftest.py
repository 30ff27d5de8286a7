from functools import cache
from pathlib import Path

import device
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from plants import servo_pd
from small_envs import on_its_task

from sdm_gym import CMACSarsa, SDMSarsa, load

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Wander(gym.Env):
    """Random states. It pays to push the first actuator with the first coordinate."""

    observation_space = Dict({"at": Box(-1, 1, (2,)), "gear": Discrete(3, start=1)}, seed=0)

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        self.seen = self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        reward = float(self.seen["at"][0] * action.flat[0])
        return self.reset()[0], reward, False, False, {}


def lean(observation):
    return int(observation[2] > 0)


MAKERS = {
    "sdm": lambda: on_its_task("sdm").learn(3000),
    "cmac": lambda: on_its_task("cmac").learn(1500),
    "paper-sdm": lambda: on_its_task("paper-sdm").learn(3000),
    "paper-cmac": lambda: on_its_task("paper-cmac").learn(3000),
    "full-cmac": lambda: on_its_task("paper-cmac", max_size=60).learn(3000),
    "untrained": lambda: on_its_task("sdm"),
    "untrained-cmac": lambda: on_its_task("cmac"),
    "cart-pole": lambda: SDMSarsa("CartPole-v1", seed=0).learn(12_000),
    "taxi": lambda: SDMSarsa("Taxi-v4", seed=0).learn(30_000),
    "blackjack": lambda: CMACSarsa("Blackjack-v1", seed=0).learn(1500),
    "grid": lambda: SDMSarsa("Pendulum-v1", seed=0, action_bins=5).learn(1000),
    "actor": lambda: SDMSarsa("Pendulum-v1", seed=0).learn(8000),
    "cmac-actor": lambda: CMACSarsa(Wander(Box(-0.1, 0.7, (2, 1), np.float64)), seed=0).learn(1000),
    "whole-actor": lambda: SDMSarsa(Wander(Box(5, 200, (2,), np.int16)), seed=0).learn(1000),
    "switches": lambda: SDMSarsa(Wander(MultiDiscrete([3, 2], start=[-1, 4])), seed=0).learn(1000),
    "override": lambda: SDMSarsa("CartPole-v1", seed=0, baseline=lean).learn(2000),
    "offset": lambda: SDMSarsa("Servo-v0", seed=0, baseline=servo_pd, action_bins=3).learn(2000),
    "held": lambda: load(FIXTURES / "format-1" / "many-actions.zip"),
}


@pytest.fixture(scope="session")
def trained():
    """Agents by name. They are shared, so leave them as they are."""

    @cache
    def make(name):
        agent = MAKERS[name]()
        agent._compacted = cache(agent._compacted)  # it takes seconds
        return agent

    return make


@pytest.fixture
def hasty(monkeypatch):
    """For tests that do not judge the fit."""
    monkeypatch.setattr("sdm_gym.export.distil.STEPS", 200)


@pytest.fixture
def source(tmp_path):
    return tmp_path / "policy.c"


@pytest.fixture
def compiled(source):
    """Export an agent. Gives the C function, and the report."""

    def export(agent, max_bytes=None):
        report = agent.export(source, max_bytes)
        return device.Compiled(device.shared_library(source), agent.action_space), report

    return export


@pytest.fixture
def states():
    """Rows that a float holds: by turns a visited one, and a random one from a wider box."""

    def draw(agent, count):
        learner, rng = agent._learner, np.random.default_rng(1)
        low, high = agent.visited_range
        points = rng.uniform(low - (high - low) / 4, high + (high - low) / 4, (count, len(low)))
        points = np.where(learner.observations.categorical, points.clip(low, high).round(), points)
        if len(visited := learner.rule.visited_states(learner.banks)):
            points[::2] = rng.choice(visited, len(points[::2]))
        return points.astype(np.float32).astype(np.float64)

    return draw
