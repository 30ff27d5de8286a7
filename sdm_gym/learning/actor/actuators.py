"""Between a Box's own numbers and the actor's, which run from -1 to 1."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from sdm_gym._jit import helper
from sdm_gym.arrays import Floats, Records

OVERREACH = 3.0  # an operator may go somewhat past the range
ACTUATOR = np.dtype(
    [
        *((name, "f8") for name in ("low", "high", "middle", "half", "per_half")),
        ("is_whole", "?"),
        ("is_single", "?"),  # float32
    ],
    align=True,
)


def actuators_of(space: Box) -> Records:
    actuators = np.zeros(space.low.size, ACTUATOR)
    low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
    half = (high - low) / 2
    actuators["low"], actuators["high"] = low, high
    actuators["middle"], actuators["half"] = low + half, half
    actuators["per_half"] = np.divide(1, half, out=np.zeros_like(half), where=half > 0)
    actuators["is_whole"], actuators["is_single"] = (
        space.low.dtype.kind != "f",
        space.dtype == np.float32,
    )
    return actuators


def within(actuators: Records, actions: Floats) -> Floats:
    """The nearest actions that the space holds."""
    actions = actions.clip(actuators["low"], actuators["high"])
    return np.where(actuators["is_whole"], np.rint(actions), actions)


@helper
def clipped(value: float, bound: float = 1.0) -> float:
    return min(max(value, -bound), bound)


@helper
def to_env(actuator: Any, value: float) -> float:
    """Rounded as the env will get it."""
    value = min(
        max(actuator["middle"] + actuator["half"] * value, actuator["low"]), actuator["high"]
    )
    if actuator["is_whole"]:
        return float(np.rint(value))
    return float(np.float64(np.float32(value))) if actuator["is_single"] else value


@helper
def from_env(actuator: Any, value: float) -> float:
    return clipped((value - actuator["middle"]) * actuator["per_half"], OVERREACH)
