"""Six more plants from other people's packages, on which the agents' defaults were never tuned.

    pip install anesthesim gym-electric-motor gymchem highway-env jsbgym vbar
    sdm-gym compare benchmarks/held_out_plants.toml --out benchmarks/held_out_plants

Each has its package's default settings, and the reactor and the motor, which never end, get 500
steps an episode. The patients of an anaesthesia run are not decided by its seed, since that
package draws them afresh at each unseeded reset.

The controllers' gains come from a short search, on other starts than the test's.
"""

import numpy as np

from benchmarks.plants import Borrowed, Vector, register


def reactor_cascade(observation: Vector, outer: float = 200.0, trim: float = 334.0) -> Vector:
    """The temperature's error sets a target for the coolant, which the action then follows."""
    temperature, _, coolant = observation
    target = trim + outer * (330 - temperature)
    return np.clip([10 * (target - coolant)], -10, 10).astype(np.float32)


def anaesthesia_proportional(observation: Vector, kp: float = 0.027, trim: float = 0.34) -> Vector:
    """Both drugs at one share of their greatest rate, which rises while the patient is awake."""
    share = np.clip(trim + kp * observation[5], 0, 1)
    return (share * np.array([200, 0.5])).astype(np.float32)


def lane_keeping_stanley(
    observation: dict[str, Vector], offset_gain: float = 0.37, heading_gain: float = 1.8
) -> Vector:
    offset, heading, _, _ = np.ravel(observation["state"] - observation["reference_state"])
    return np.clip([-offset_gain * offset - heading_gain * heading], -1, 1).astype(np.float32)


def rendezvous_pd(observation: Vector, rate: float = 0.0041, damping: float = 0.6) -> Vector:
    """A damped spring to the hold point. It ignores the orbit and the zone to keep out of."""
    error, velocity = observation[:3] - (0, -100, 0), observation[3:]
    acceleration = -(rate**2) * error - 2 * damping * rate * velocity
    return np.clip(acceleration / 0.02, -1, 1).astype(np.float32)  # full thrust gives 0.02 m/s²


def synchronous_motor_foc(observation: tuple[Vector, Vector], share: float = 1.0) -> Vector:
    """Field-oriented control: decouple the two axes, and remove a share of the error each step."""
    state, reference = observation
    speed, currents = 3 * 418.9 * state[0], 400 * state[5:7]
    inductances, resistance, magnet = np.array([0.37e-3, 1.2e-3]), 0.018, 0.066
    flux = inductances * currents + (magnet, 0)
    volts = resistance * currents + speed * np.array([-flux[1], flux[0]])
    volts += share * inductances * (400 * reference - currents) / 1e-4
    direct, quadrature = volts / max(150, np.hypot(*volts))
    angles = np.pi * state[12] - np.arange(3) * 2 * np.pi / 3
    return direct * np.cos(angles) - quadrature * np.sin(angles)


def cessna_autopilot(
    observation: Vector,
    bank_gain: float = 0.18,
    roll_gain: float = 7.6,
    climb_gain: float = 0.015,
    pitch_gain: float = 9.4,
) -> Vector:
    """Bank against the error of track and pitch against that of altitude, with no rudder."""
    _, pitch, roll, _, _, _, roll_rate, pitch_rate, _, too_high, off_track = observation
    bank, climb = np.clip([-bank_gain * off_track, -climb_gain * too_high], -0.3, 0.3)
    aileron = roll_gain * (bank - roll - 0.1 * roll_rate)
    elevator = -pitch_gain * (climb - pitch - 0.1 * pitch_rate)
    return np.clip([aileron, elevator, 0], -1, 1)


register("Reactor-v0", "gymchem.envs.cstr:CSTREnv", 500)
register("Anaesthesia-v0", Borrowed("anesthesim:anesthesim/CombinedAnesthesia-v0"), 200)
register("LaneKeeping-v0", Borrowed("highway_env:lane-keeping-v0"), 200)
register("Rendezvous-v0", Borrowed("vbar:vbar/Approach-v0"), 360)
register(
    "SynchronousMotor-v0", Borrowed("gym_electric_motor:Cont-CC-PMSM-v0"), 500, visualization=()
)
register("Cessna-v0", Borrowed("jsbgym:C172-HeadingControlTask-Shaping.STANDARD-NoFG-v0"), 300)
