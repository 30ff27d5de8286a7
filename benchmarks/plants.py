"""Five plants as Gymnasium ids, each beside the few lines that an engineer would control it with.

    sdm-gym train benchmarks.plants:Servo-v0

The servo needs no other package. For the rest:

    pip install gym-electric-motor or-gymnasium
    pip install --no-deps gymnasium-cartpole-swingup    # it asks for pygame, and runs on pygame-ce

A controller is a function from an observation to an action. The gains come from a search.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[Any]


class Servo(gym.Env[Vector, Vector]):
    """Hold a mass of 1 kg at the origin, against viscous friction and a constant `load` in newtons.

    It starts at rest within 1 m. The observation is its position and speed, and the action a force.
    A step costs the distance from the origin, and a little for the force.
    """

    SECONDS_PER_STEP, FRICTION, MOST_FORCE, FORCE_COST = 0.05, 0.5, 10.0, 0.001

    def __init__(self, load: float = 0.0) -> None:
        self.load = load
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = gym.spaces.Box(-self.MOST_FORCE, self.MOST_FORCE, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Vector, dict]:
        super().reset(seed=seed)
        self.position, self.speed = self.np_random.uniform(-1, 1), 0.0
        return np.array([self.position, self.speed]), {}

    def step(self, action: Vector) -> tuple[Vector, float, bool, bool, dict]:
        force = max(-self.MOST_FORCE, min(float(action[0]), self.MOST_FORCE))
        self.speed += self.SECONDS_PER_STEP * (force + self.load - self.FRICTION * self.speed)
        self.position += self.SECONDS_PER_STEP * self.speed
        cost = abs(self.position) + self.FORCE_COST * force**2
        return np.array([self.position, self.speed]), -cost, False, False, {}


def servo_pd(observation: Vector, kp: float = 70.0, kd: float = 10.0) -> Vector:
    position, speed = observation
    return _within(Servo.MOST_FORCE, -kp * position - kd * speed, np.float32)


def dc_motor_current_loop(observation: tuple[Vector, Vector], kp: float = 0.63) -> Vector:
    """Feed forward the back EMF and the resistive drop, with a proportional term for the rest."""
    state, (reference,) = observation
    speed, current = state[0], state[2]
    return _within(1.0, 1.1 * speed + 0.056 * reference + kp * (reference - current), np.float64)


def inverter_hysteresis(observation: tuple[Vector, Vector]) -> int:
    """Connect a phase to the upper rail while its current is below its reference."""
    state, (direct, quadrature) = observation
    currents, rotor_angle = state[2:5], np.pi * state[12]
    switches = 0
    for phase, current in enumerate(currents):
        angle = rotor_angle - phase * 2 * np.pi / 3
        reference = direct * np.cos(angle) - quadrature * np.sin(angle)
        switches = 2 * switches + int(current < reference)
    return switches


def swing_up_energy_lqr(observation: Vector) -> Vector:
    """Pump energy into the pole until it is near the top, and then hold it with an LQR."""
    position, speed, angle, spin = observation
    if abs(angle) < 0.93:
        force = 0.26 * position + 0.338 * speed - 2.727 * angle - 0.486 * spin
    else:
        missing_energy = 1.38 - np.cos(angle) - 0.0204 * spin**2
        pumping = 0.9 * missing_energy * np.sign(spin * np.cos(angle))
        force = pumping - 0.05 * position - 0.18 * speed
    return _within(1.0, force, np.float32)


def inventory_standing_order(observation: Vector) -> Vector:
    return np.array([18, 18, 4], np.int16)


def _within(limit: float, value: float, dtype: type) -> Vector:
    return np.array([max(-limit, min(value, limit))], dtype)


class Borrowed(NamedTuple):
    """Makes another package's env, so that the package is needed only when the env is."""

    env_id: str

    def __call__(self, **kwargs: Any) -> gym.Env[Any, Any]:
        return gym.make(self.env_id, disable_env_checker=True, **kwargs).unwrapped


def register(name: str, maker: Any, steps: int, **kwargs: Any) -> None:
    # Several of the packages return observations outside their own spaces.
    gym.register(name, maker, max_episode_steps=steps, disable_env_checker=True, kwargs=kwargs)


register("Servo-v0", Servo, 100)
register("DCMotor-v0", Borrowed("gym_electric_motor:Cont-CC-PermExDc-v0"), 500, visualization=())
register("Inverter-v0", Borrowed("gym_electric_motor:Finite-CC-PMSM-v0"), 500, visualization=())
register("SwingUp-v0", Borrowed("gymnasium_cartpole_swingup:CartPoleSwingUp-v0"), 1_000)
register("Inventory-v0", Borrowed("or_gymnasium:InvManagement-v1"), 30)
