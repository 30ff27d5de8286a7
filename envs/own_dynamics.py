"""A task of your own on the compiled loop: steer a boat to a buoy, across a gusty current."""

import math
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from sdm_gym import SDMSarsa
from sdm_gym.angles import wrap
from sdm_gym.envs.base import DynamicsEnv
from sdm_gym.rng import uniform


class Boat(NamedTuple):
    """The state is (x, y, heading). The lake spans [-1, 1] each way, and the buoy is at (0, 0)."""

    speed: float = 0.08
    current: float = 0.03

    def start(self, state, rng):
        state[0], state[1] = uniform(rng, -1, 1), uniform(rng, -1, 1)
        state[2] = uniform(rng, -math.pi, math.pi)

    def move(self, state, action, rng):
        heading = wrap(state[2] + 0.5 * (action - 1))  # starboard, straight on or port
        x = state[0] + self.speed * math.cos(heading) + uniform(rng, 0, 2 * self.current)
        y = state[1] + self.speed * math.sin(heading)
        state[0], state[1], state[2] = min(max(x, -1), 1), min(max(y, -1), 1), heading
        return -1.0, math.hypot(x, y) < 0.15

    def observe(self, state, observation):
        for index in range(3):
            observation[index] = state[index]


def make_boat(**constants):
    high = np.array([1, 1, math.pi], dtype=np.float32)
    observations, actions = gym.spaces.Box(-high, high), gym.spaces.Discrete(3)
    return DynamicsEnv(Boat(**constants), observations, actions, angles=(2,))


gym.register("Boat-v0", entry_point=make_boat, max_episode_steps=200)

agent = SDMSarsa("Boat-v0", seed=0).learn(30_000)
print(f"The last episodes took {agent.history['episode_length'][-1]:.0f} steps to reach the buoy")
print(f"Trained on the {agent.loop} loop")
