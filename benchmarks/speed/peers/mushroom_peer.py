"""Print MushroomRL's seconds per step of Sarsa on 8 tilings of 8 by 8, on MountainCar-v0."""

import statistics
import sys
import time

import gymnasium as gym
from mushroom_rl.algorithms.value import SARSALambdaContinuous, TrueOnlineSARSALambda
from mushroom_rl.approximators.parametric import LinearApproximator
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils import spaces
from mushroom_rl.utils.parameters import Parameter

STEPS = 1_000


class MountainCar(Environment):
    """MushroomRL's own adapter is for the old `gym` package."""

    def __init__(self):
        self.env = gym.make("MountainCar-v0")
        box = spaces.Box(self.env.observation_space.low, self.env.observation_space.high)
        super().__init__(MDPInfo(box, spaces.Discrete(3), gamma=1.0, horizon=200))

    def reset(self, state=None):
        return self.env.reset()[0]

    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(int(action[0]))
        return observation, reward, terminated, info


def seconds_per_step(algorithm, **settings):
    task, clock = MountainCar(), getattr(time, sys.argv[1])
    box = task.info.observation_space
    tiles = Features(tilings=Tiles.generate(8, [8, 8], box.low, box.high))
    shapes = {"input_shape": (tiles.size,), "output_shape": (3,), "n_actions": 3}
    settings |= {
        "learning_rate": Parameter(0.1 / 8),
        "lambda_coeff": 0.0,
        "approximator_params": shapes,
    }
    core, laps = Core(algorithm(task.info, EpsGreedy(0.05), features=tiles, **settings), task), []
    for _ in range(3):
        started = clock()
        core.learn(n_steps=STEPS, n_steps_per_fit=1, quiet=True)
        laps.append((clock() - started) / STEPS)
    return statistics.median(laps)


plain = seconds_per_step(SARSALambdaContinuous, approximator=LinearApproximator)
print(min(plain, seconds_per_step(TrueOnlineSARSALambda)))
