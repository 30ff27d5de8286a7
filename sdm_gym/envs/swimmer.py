"""Rémi Coulom's swimmer: a chain of rods in a viscous fluid."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sdm_gym import checks
from sdm_gym._jit import helper
from sdm_gym.angles import wrap
from sdm_gym.arrays import Floats, Floats32, Words
from sdm_gym.envs import inputs, scenes
from sdm_gym.envs.base import DynamicsEnv
from sdm_gym.envs.canvas import Frame, Point
from sdm_gym.envs.vector import DynamicsVectorEnv
from sdm_gym.rng import uniform

DT = 0.0025
TORQUE = 5.0
VISCOSITY = 10.0
INERTIA = 1 / 12  # of a rod of mass 1 and length 1
MAX_LINKS = 20

# The state is the observation, then scratch space, then three numbers that only drawing needs.
CLOCK, CENTRE_X, CENTRE_Y = -3, -2, -1


class Swimmer(NamedTuple):
    """Bit i of the action picks the torque of joint i."""

    n_links: int

    def start(self, state: Floats, rng: Words) -> None:
        _start_at_rest(state, self.n_links, rng)

    def move(self, state: Floats, action: int, rng: Words) -> tuple[float, bool]:
        torques = state[2 + 2 * self.n_links :]
        for joint in range(self.n_links - 1):
            torques[joint] = TORQUE if action >> joint & 1 else -TORQUE
        return _advance(state, self.n_links), False

    def observe(self, state: Floats, observation: Floats32) -> None:
        _copy_head(state, observation)


class ContinuousSwimmer(NamedTuple):
    """The action holds each joint's share of the full torque."""

    n_links: int

    def start(self, state: Floats, rng: Words) -> None:
        _start_at_rest(state, self.n_links, rng)

    def move(self, state: Floats, action: Floats, rng: Words) -> tuple[float, bool]:
        torques = state[2 + 2 * self.n_links :]
        for joint in range(self.n_links - 1):
            torques[joint] = TORQUE * action[joint]
        return _advance(state, self.n_links), False

    def observe(self, state: Floats, observation: Floats32) -> None:
        _copy_head(state, observation)


@helper
def _start_at_rest(state: Floats, n: int, rng: Words) -> None:
    for index in range(len(state)):
        state[index] = 0.0
    for link in range(n):
        state[2 + 2 * link] = uniform(rng, -math.pi, math.pi)


@helper
def _copy_head(state: Floats, observation: Floats32) -> None:
    for index in range(len(observation)):
        observation[index] = state[index]


@helper
def _advance(state: Floats, n: int) -> float:
    """Take an Euler step under the torques that follow the observation in `state`; return Gx'.

    The centre of mass feels only the water. The angles obey Lagrange's equations about that
    centre, `masses @ accelerations = moments`, in which the forces at the joints cancel.
    """
    angles, spins, scratch = state[2::2], state[3::2], state[2 + 2 * n :]
    torques, cos, sin = scratch, scratch[n:], scratch[2 * n :]
    moments, masses = scratch[3 * n :], scratch[4 * n :]
    for i in range(n):
        cos[i], sin[i] = math.cos(angles[i]), math.sin(angles[i])
        moments[i] = -VISCOSITY * INERTIA * spins[i]
    for joint in range(n - 1):
        moments[joint] -= torques[joint]
        moments[joint + 1] += torques[joint]

    force_x = force_y = 0.0
    for i in range(n):
        sideways = state[1] * cos[i] - state[0] * sin[i]  # link i's speed along its normal
        for j in range(n):
            aligned = cos[i] * cos[j] + sin[i] * sin[j]
            sideways += _lever(i, j, n) * spins[j] * aligned
            coupling = _coupling(i, j, n)
            masses[i * n + j] = coupling * aligned + INERTIA * (i == j)
            moments[i] += coupling * spins[j] * spins[j] * (sin[j] * cos[i] - cos[j] * sin[i])
        drag = -VISCOSITY * sideways
        force_x -= drag * sin[i]
        force_y += drag * cos[i]
        for j in range(n):
            moments[j] += _lever(i, j, n) * drag * (cos[i] * cos[j] + sin[i] * sin[j])
    _solve_in_place(masses, moments, n)

    for i in range(n):
        angles[i] = wrap(angles[i] + DT * spins[i])
        spins[i] += DT * moments[i]
    state[0] += DT * force_x / n
    state[1] += DT * force_y / n
    state[CLOCK] += DT
    state[CENTRE_X] += DT * state[0]
    state[CENTRE_Y] += DT * state[1]
    return float(state[0])


@helper
def _lever(i: int, j: int, n: int) -> float:
    """The centre of link i lies at the centre of mass plus, over j, this much of link j."""
    return (j < i) + 0.5 * (j == i) - (n - j - 0.5) / n


@helper
def _coupling(i: int, j: int, n: int) -> float:
    """The sum over links k of `_lever(k, i, n) * _lever(k, j, n)`."""
    return (min(i, j) + 0.5) * (n - max(i, j) - 0.5) / n - 0.25 * (i == j)


@helper
def _solve_in_place(matrix: Floats, vector: Floats, n: int) -> None:
    """Gaussian elimination. A mass matrix is positive definite, so it needs no pivoting."""
    for pivot in range(n):
        for row in range(pivot + 1, n):
            factor = matrix[row * n + pivot] / matrix[pivot * n + pivot]
            for column in range(pivot + 1, n):
                matrix[row * n + column] -= factor * matrix[pivot * n + column]
            vector[row] -= factor * vector[pivot]
    for row in range(n - 1, -1, -1):
        for column in range(row + 1, n):
            vector[row] -= matrix[row * n + column] * vector[column]
        vector[row] /= matrix[row * n + row]


class SwimmerEnv(DynamicsEnv):
    """Swim along the x axis by twisting the joints of a chain of rods.

    Observation: the velocity (Gx', Gy') of the centre of mass, then each link's absolute angle
    and angular velocity. Episodes start at rest, with uniform angles.
    Actions: bit i sets the torque u of joint i to -5 or +5. It acts as -u on link i, and as +u on
    link i + 1.
    Step: 0.0025 s of explicit Euler. Links have mass 1 and length 1. The water opposes a link's
    sideways speed with 10 times that force, and its spin with 10 / 12 times that moment.
    Reward: Gx' after the step, so the distance swum is 0.0025 times the return. Episodes never
    terminate.

    Args:
        n_links: The number of rods.
        continuous: Take torques as a Box in [-1, 1], times 5.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": round(1 / DT)}  # noqa: RUF012
    action_repeat = 15

    def __init__(
        self, n_links: int = 2, continuous: bool = False, render_mode: str | None = None
    ) -> None:
        self.n_links = n = checks.whole("n_links", n_links, 2, MAX_LINKS)
        checks.one_of("continuous", continuous, [False, True])
        high = np.array([np.inf, np.inf] + [math.pi, np.inf] * n, dtype=np.float32)
        super().__init__(
            ContinuousSwimmer(n) if continuous else Swimmer(n),
            spaces.Box(-high, high),
            spaces.Box(-1, 1, (n - 1,)) if continuous else spaces.Discrete(2 ** (n - 1)),
            state_size=len(high) + 4 * n + n * n - CLOCK,
            angles=tuple(range(2, len(high), 2)),
            render_mode=render_mode,
        )
        self._trail: list[Point] = []
        self._last_drawn = math.inf

    def start_state(self, values: Any) -> Floats:
        observation = inputs.start_observation(values, self.observation_space)
        observation[2::2] = observation[2::2].clip(-math.pi, math.pi)
        return np.pad(observation, (0, len(self.state) - len(observation)))

    def draw(self) -> Frame:
        state = self.state
        if state[CLOCK] < self._last_drawn:  # a new episode
            self._trail = [(0.0, 0.0)]
        self._last_drawn = state[CLOCK]
        self._trail.append((state[CENTRE_X], state[CENTRE_Y]))
        return scenes.swimmer(state[2 : self._size : 2].tolist(), self._trail, state[CLOCK])


SwimmerVectorEnv = partial(DynamicsVectorEnv, SwimmerEnv)
