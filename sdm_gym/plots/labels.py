"""Names for coordinates and actions. Gymnasium's spaces carry none, so known envs are listed."""

import math
import re

import numpy as np

from sdm_gym.agents import Agent
from sdm_gym.playing import places

_COORDINATES = {
    "MountainCar": ["position", "velocity"],
    "CartPole": ["cart position", "cart velocity", "pole angle (rad)", "pole spin (rad/s)"],
    "Pendulum": ["cos angle", "sin angle", "spin (rad/s)"],
    "Acrobot": [
        *(f"{part} angle {joint}" for joint in (1, 2) for part in ("cos", "sin")),
        *("spin 1 (rad/s)", "spin 2 (rad/s)"),
    ],
    "LunarLander": ["x", "y", "x velocity", "y velocity", "angle (rad)", "spin", "leg 1", "leg 2"],
}
_ACTIONS = {
    "MountainCar": ["left", "coast", "right"],
    "HunterPrey": ["north", "south", "east", "west"],
    "SwimmerLink": ["torque -5", "torque +5"],
    "CartPole": ["left", "right"],
    "Acrobot": ["torque -1", "torque 0", "torque +1"],
    "LunarLander": ["idle", "left engine", "main engine", "right engine"],
}


def coordinate_names(agent: Agent) -> list[str]:
    """What the env's coordinates mean, or else where each lies in an observation."""
    return known_names(agent.env_id, places(agent.observation_space))


def known_names(env_id: str | None, fallback: list[str]) -> list[str]:
    numbers = range(1, math.ceil(len(fallback) / 2))
    hunters = [f"hunter {i} {part}" for i in numbers for part in ("distance", "angle (rad)")]
    links = [f"link {i} {part}" for i in numbers for part in ("angle (rad)", "spin (rad/s)")]
    any_size = {
        "HunterPrey": [*hunters, "hunters alive"],
        "SwimmerLink": ["x velocity", "y velocity", *links],
    }
    return _known(env_id, _COORDINATES | any_size, fallback)


def action_names(agent: Agent) -> list[str]:
    plain = [", ".join(f"{x:.3g}" for x in np.ravel(action)) for action in agent.actions]
    if agent.actions.ndim != 1:
        return plain
    if agent.baseline is None:
        return _known(agent.env_id, _ACTIONS, plain)
    if agent.max_correction is None:  # the first leaves the choice to it, and the rest overrule it
        return ["the baseline's", *_known(agent.env_id, _ACTIONS, plain[1:])]
    return plain


def has_ordered_names(agent: Agent) -> bool:
    """Whether the actions are known to be levels of one force, though their space is Discrete."""
    return agent.baseline is None and _family(agent.env_id) in ("MountainCar", "Acrobot")


def _family(env_id: str | None) -> str:
    return re.sub(r"^.*:|Classic|Continuous|-v\d+$|\d", "", env_id or "")


def _known(env_id: str | None, table: dict[str, list[str]], fallback: list[str]) -> list[str]:
    names = table.get(_family(env_id), [])
    return names if len(names) == len(fallback) else fallback
