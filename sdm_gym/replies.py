"""Resetting and stepping envs. Every entry point reads an env's replies here."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from sdm_gym.arrays import Flags, Floats

Info = dict[Any, Any]
MASK = "action_mask"  # Gymnasium's key in an info
OLD_API = (
    "That is the old Gym API. In Gymnasium's, reset(seed=None, options=None) returns "
    "(observation, info), and step returns (observation, reward, terminated, truncated, info). "
    "Change the env, or wrap it in shimmy.GymV21CompatibilityV0."
)
# How the old API fails, here or in any wrapper on the way.
_SIGNS = {
    "reset": ("reset() got an unexpected keyword", "to unpack (expected 2", "cannot unpack"),
    "step": ("to unpack (expected 5, got 4)",),
}


def _blame_old_api(error: Exception, call: str) -> None:
    if any(sign in str(error) for sign in _SIGNS[call]):
        raise TypeError(f"The env's {call} failed: {error}. {OLD_API}") from error


def spaces_of(env: Any) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """The observation and action spaces of one env, or of one in a vector env."""
    if isinstance(env, VectorEnv) and hasattr(env, "single_action_space"):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def reset(env: Any, seed: int | None = None, options: Any = None) -> Any:
    """The first observation of a new episode, or a vector env's batch of them."""
    return reset_with_info(env, seed, options)[0]


def reset_with_info(env: Any, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
    try:
        reply = env.reset(seed=seed) if options is None else env.reset(seed=seed, options=options)
    except (TypeError, ValueError) as error:
        _blame_old_api(error, "reset")
        raise
    if not (
        isinstance(reply, tuple | list) and len(reply) == 2 and isinstance(reply[1], dict | list)
    ):
        raise TypeError(f"The env's reset did not return (observation, info). {OLD_API}")
    return reply[0], reply[1]


def step(env: Any, action: Any, n_envs: int = 0) -> tuple[Any, Any, Any, Any, Any]:
    """Gymnasium's five values, with a float and two bools; or, for `n_envs`, arrays of those."""
    try:
        observation, reward, terminated, truncated, info = env.step(action)
    except ValueError as error:
        _blame_old_api(error, "step")
        raise
    if n_envs:
        ends = np.array([terminated, truncated], np.bool_).reshape(2, n_envs)
        return observation, rewards(reward, n_envs), ends[0], ends[1], info
    if not isinstance(reward, float):
        reward = float(reward) if type(reward) is int else rewards(reward, 1).item()
    return observation, reward, bool(terminated), bool(truncated), info


def rewards(given: Any, n_envs: int) -> Floats:
    """A float for each env, whatever array or type they came in."""
    array = np.asarray(given)
    if array.size != n_envs or array.dtype.kind in "SU" or given is None:
        raise ValueError(f"A reward must be one number for each env, not {given!r}")
    return array.astype(np.float64).reshape(n_envs)


def mask_method(env: Any) -> Callable[[], Any] | None:
    """The `action_masks` of sb3-contrib's convention. A vector env's gives a mask for each lane."""
    name = "action_masks"
    if isinstance(env, gym.Env):
        method = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    elif isinstance(core := env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
        method = all(core.call("has_wrapper_attr", name)) and partial(core.call, name)
    elif isinstance(core, VectorEnv):
        method = getattr(core, name, None)
    else:
        method = env.has_attr(name) and partial(env.env_method, name)
    return method if callable(method) else None


def mask(env: gym.Env[Any, Any], info: Info) -> Any:
    """What a single env allows now, by either convention; None if it does not say."""
    return method() if (method := mask_method(env)) else info.get(MASK)


def masks(env: Any, infos: Any) -> list[Any] | None:
    """The same for each lane of a vector env."""
    return list(method()) if (method := mask_method(env)) else masks_in(infos, env.num_envs)


def masks_in(infos: Any, n_envs: int) -> list[Any] | None:
    """The masks in a vector env's infos, with None for a lane that has none."""
    if isinstance(infos, dict):
        own = {key: infos[key] for key in (MASK, f"_{MASK}") if key in infos}  # not a final info's
        infos = [_info_of(own, lane) for lane in range(n_envs if own else 0)]
    found = [info.get(MASK) for info in infos]
    return found if any(each is not None for each in found) else None


class VectorStep(NamedTuple):
    """A step of many envs, as SB3 tells it."""

    observations: Any  # of the new episode, where one has started
    rewards: Floats
    dones: Flags
    infos: Any
    finals: dict[int, Info]  # of the envs that ended: "terminal_observation", "TimeLimit.truncated"
    restarted: bool  # else those envs spend their next step on a reset
    starts: Any = None  # the infos of a reset that `infos` leaves out

    def masks(self) -> list[Any] | None:
        """Those in the infos that go with `observations`."""
        found = masks_in(self.infos, len(self.dones))
        if found and self.starts is not None and self.finals:
            fresh = masks_in(self.starts, len(found)) or [None] * len(found)
            found = [(fresh if done else found)[lane] for lane, done in enumerate(self.dones)]
        return found

    def all_infos(self) -> list[Info]:
        if isinstance(self.infos, list) and not self.finals:
            return self.infos
        lanes = range(len(self.dones))
        return [self.finals[i] if i in self.finals else _info_of(self.infos, i) for i in lanes]


def _reset_infos(env: Any) -> Any:
    return getattr(env.unwrapped, "reset_infos", [])


def reset_vec_env(env: Any) -> tuple[Any, Any]:
    try:
        return env.reset(), _reset_infos(env)
    except (TypeError, ValueError) as error:
        _blame_old_api(error, "reset")
        raise


def step_vec_env(env: Any, actions: Any) -> VectorStep:
    """Step an SB3 VecEnv."""
    try:
        observations, paid, dones, infos = env.step(actions)
    except ValueError as error:
        _blame_old_api(error, "step")
        raise
    finals = {lane: infos[lane] for lane in np.flatnonzero(dones).tolist()}
    paid, starts = rewards(paid, env.num_envs), _reset_infos(env) if finals else None
    return VectorStep(observations, paid, dones, infos, finals, True, starts)


def step_vector(env: Any, actions: Any, always_restart: bool = False) -> VectorStep:
    """Step a Gymnasium vector env. `always_restart` saves the step that a reset would take."""
    observations, paid, terminated, truncated, infos = step(env, actions, env.num_envs)
    dones, restarted, starts = terminated | truncated, True, None
    finals = {lane: _info_of(infos, lane) for lane in np.flatnonzero(dones).tolist()}
    for lane, info in finals.items():
        info["TimeLimit.truncated"] = not terminated[lane]
        if "final_obs" in info:
            info["terminal_observation"] = info["final_obs"]
    if any("terminal_observation" not in info for info in finals.values()):
        lasts = list(iterate(batch_space(spaces_of(env)[0], 1), observations))
        for lane, info in finals.items():
            info["terminal_observation"] = lasts[lane]
        stated = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", stated))
        # Other vector envs, and their wrappers, may take a reset of some envs for one of all.
        can_restart = isinstance(env, SyncVectorEnv | AsyncVectorEnv)
        restarted = mode is AutoresetMode.DISABLED or (always_restart and can_restart)
        if restarted:
            observations, starts = reset_with_info(env, options={"reset_mask": dones})
    return VectorStep(observations, paid, dones, infos, finals, restarted, starts)


def _info_of(infos: Any, lane: int) -> Info:
    """One env's part of a vector env's info, with the ended episode's info laid over it."""
    if isinstance(infos, list | tuple):
        info = dict(infos[lane])
    else:
        masks = {f"_{key}" for key in infos}
        info = {
            key: _info_of(value, lane) if isinstance(value, dict) else value[lane]
            for key, value in infos.items()
            if key not in masks and (f"_{key}" not in infos or infos[f"_{key}"][lane])
        }
    return {**info, **info.get("final_info", {})}
