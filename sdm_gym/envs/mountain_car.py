"""Mountain Car, as in Sutton and Barto (1998)."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sdm_gym import checks
from sdm_gym.arrays import Floats, Floats32, Words
from sdm_gym.envs import inputs, scenes
from sdm_gym.envs.base import DynamicsEnv
from sdm_gym.envs.canvas import Frame
from sdm_gym.envs.vector import DynamicsVectorEnv
from sdm_gym.rng import uniform

WALL, VALLEY, GOAL = -1.2, -math.pi / 6, 0.5
MAX_SPEED = 0.07
ENGINE, GRAVITY = 0.001, 0.0025


class MountainCar(NamedTuple):
    """The state is (position, velocity)."""

    starts_in_valley: bool

    def start(self, state: Floats, rng: Words) -> None:
        if self.starts_in_valley:
            state[0], state[1] = VALLEY, 0.0
        else:
            state[0], state[1] = uniform(rng, WALL, GOAL), uniform(rng, -MAX_SPEED, MAX_SPEED)

    def move(self, state: Floats, action: int, rng: Words) -> tuple[float, bool]:
        velocity = state[1] + ENGINE * (action - 1) - GRAVITY * math.cos(3 * state[0])
        velocity = min(max(velocity, -MAX_SPEED), MAX_SPEED)
        position = min(max(state[0] + velocity, WALL), GOAL)
        state[0], state[1] = position, 0.0 if position == WALL else velocity
        return -1.0, position >= GOAL

    def observe(self, state: Floats, observation: Floats32) -> None:
        observation[0], observation[1] = state[0], state[1]


class MountainCarEnv(DynamicsEnv):
    """Rock an underpowered car out of a valley.

    Observation: position x in [-1.2, 0.5] and velocity v in [-0.07, 0.07].
    Actions: 0, 1, 2 are throttle -1, 0, +1.
    Step: v <- clip(v + 0.001 throttle - 0.0025 cos 3x), then x <- clip(x + v). The wall on the
    left stops the car.
    Reward: -1 on every step. The episode terminates at x = 0.5.

    Args:
        start: "uniform" over the observation space, or at rest in the "valley".
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, start: str = "uniform", render_mode: str | None = None) -> None:
        checks.one_of("start", start, ["uniform", "valley"])
        low, high = np.array([[WALL, -MAX_SPEED], [GOAL, MAX_SPEED]], dtype=np.float32)
        super().__init__(
            MountainCar(starts_in_valley=bool(start == "valley")),
            spaces.Box(low, high),
            spaces.Discrete(3),
            render_mode=render_mode,
        )

    def start_state(self, values: Any) -> Floats:
        state = inputs.start_observation(values, self.observation_space)
        return state.clip([WALL, -MAX_SPEED], [GOAL, MAX_SPEED])

    def draw(self) -> Frame:
        return scenes.mountain_car(self.state[0], self.state[1], WALL, GOAL)


MountainCarVectorEnv = partial(DynamicsVectorEnv, MountainCarEnv)
