"""What an env's wrappers allow: the compiled loop, and the task's own declarations."""

import re
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from sdm_gym.envs.base import DynamicsEnv

# By name, since the wrappers of an env in another process can be seen only in its `str`.
_KEEP_OBSERVATIONS = frozenset(
    [
        *("TimeLimit", "PatchedTimeLimit", "OrderEnforcing", "PassiveEnvChecker"),
        *("Monitor", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection"),
        *("HumanRendering", "ClipReward", "NormalizeReward", "TransformReward"),
        *("ClipAction", "RescaleAction", "DictInfoToList"),
        *("VecMonitor", "VecCheckNan", "VecVideoRecorder"),
    ]
)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, then the env or vector env that they wrap."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        return [env, *layers(env.env)]
    inner = None if isinstance(env, gym.Env) else vars(env).get("venv")
    return [env] if inner is None else [env, *layers(inner)]


def members(env: Any) -> list[Any]:
    """The single envs in a vector env, if they live in this process."""
    core = layers(env)[-1]
    return [] if isinstance(core, gym.Env) else list(getattr(core, "envs", []))


def cores(env: Any) -> list[Any]:
    """What lies under all wrappers: of each single env, as far as this process can see."""
    return [layers(each)[-1] for each in members(env) or [env]]


def time_limit(env: gym.Env[Any, Any]) -> Any:
    return next((layer for layer in layers(env) if isinstance(layer, TimeLimit)), None)


def _inherits_stepping(env: Any, base: type) -> bool:
    return isinstance(env, base) and all(
        name not in vars(env) and getattr(type(env), name) is getattr(base, name)
        for name in ("step", "reset")
    )


def only_dynamics(env: gym.Env[Any, Any]) -> bool:
    """Whether stepping the env does no more than run its dynamics under one time limit."""
    *wrappers, core = layers(env)
    plain = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
    return (
        _inherits_stepping(core, DynamicsEnv)
        and core.render_mode != "human"
        and sum(isinstance(wrapper, TimeLimit) for wrapper in wrappers) <= 1
        and all(any(_inherits_stepping(each, base) for base in plain) for each in wrappers)
    )


def _keeps_observations(wrapper: Any) -> bool:
    return (
        type(wrapper).__name__ in _KEEP_OBSERVATIONS
        or (type(wrapper).__name__ == "VecNormalize" and not wrapper.norm_obs)
        or any(
            _inherits_stepping(wrapper, base)
            for base in (gym.Wrapper, gym.RewardWrapper, gym.ActionWrapper)
        )
    )


def _keeps_steps(wrapper: Any) -> bool:
    return (
        _keeps_observations(wrapper)
        or type(wrapper).__name__ == "VecNormalize"
        or _inherits_stepping(wrapper, gym.ObservationWrapper)
    )


def declared(env: Any, name: str) -> Any:
    """The task's `angles` or `action_repeat`, or None.

    A wrapper may declare its own. One that we do not know may have changed the observations or
    the length of a step, so it hides the declarations beneath it.
    """
    value = _attribute(env, name)
    # An env that never heard of this package may keep something else, such as joint angles, there.
    if name == "angles":
        is_list = isinstance(value, tuple | list | range | np.ndarray) and np.iterable(value)
        return value if is_list and all(isinstance(each, Integral) for each in value) else None
    return value if isinstance(value, Integral) else None


def _attribute(env: Any, name: str) -> Any:
    *wrappers, core = layers(env)
    for wrapper in wrappers:
        if name == "action_repeat" and not _keeps_steps(wrapper):
            return None  # if it has an `action_repeat` of its own, it does the repeating itself
        if name in vars(wrapper) or hasattr(type(wrapper), name):
            return getattr(wrapper, name)
        if name == "angles" and not _keeps_observations(wrapper):
            return None
    if inner := members(core):
        return _attribute(inner[0], name)
    call = getattr(core, "env_method", None) or getattr(core, "call", None)
    if call is None or isinstance(core, gym.Env) or hasattr(core, name):
        return getattr(core, name, None)
    wrapper_names = re.findall(r"<(\w+)(?=<\w+[< ])", call("__str__")[0])
    if _KEEP_OBSERVATIONS.issuperset(wrapper_names) and call("has_wrapper_attr", name)[0]:
        return call("get_wrapper_attr", name)[0]
    return None
