"""Resetting and stepping one env. Every entry point reads an env's replies here."""

from typing import Any

import gymnasium as gym
import numpy as np

Info = dict[Any, Any]
OLD_API = (
    "That is the old Gym API. In Gymnasium's, reset(seed=None, options=None) returns "
    "(observation, info), and step returns (observation, reward, terminated, truncated, info). "
    "Change the env, or wrap it in shimmy.GymV21CompatibilityV0."
)


def reset(env: gym.Env[Any, Any], seed: int | None = None, options: Any = None) -> Any:
    """The first observation of a new episode."""
    try:
        reply = env.reset(seed=seed) if options is None else env.reset(seed=seed, options=options)
    except TypeError as error:
        if "reset() got an unexpected keyword" in str(error):
            raise TypeError(f"{error}. {OLD_API}") from error
        raise
    if not (isinstance(reply, tuple | list) and len(reply) == 2 and isinstance(reply[1], dict)):
        raise TypeError(f"The env's reset did not return (observation, info). {OLD_API}")
    return reply[0]


def step(env: gym.Env[Any, Any], action: Any) -> tuple[Any, float, bool, bool, Info]:
    """Gymnasium's five values, with the reward as a float and the flags as bools."""
    try:
        observation, reward, terminated, truncated, info = env.step(action)
    except ValueError as error:  # the unpacking may fail here, or in any wrapper
        if "values to unpack (expected 5, got 4)" in str(error):
            raise TypeError(f"The env's step returned four values. {OLD_API}") from error
        raise
    if not isinstance(reward, float):
        reward = rewards(reward, 1).item()
    return observation, reward, bool(terminated), bool(truncated), info


def rewards(given: Any, n_envs: int) -> np.ndarray[Any, Any]:
    """A float for each env, whatever array or type they came in."""
    array = np.asarray(given)
    if array.size != n_envs or array.dtype.kind in "SU" or given is None:
        raise ValueError(f"A reward must be one number for each env, not {given!r}")
    return array.astype(np.float64).reshape(n_envs)
