"""What an env's wrappers allow: the compiled loop, and the task's own declarations."""

import re
from typing import Any

import gymnasium as gym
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
    inner = vars(env).get("venv")
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        inner = env.env
    return [env] if inner is None else [env, *layers(inner)]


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


def declared(env: Any, name: str) -> Any:
    """The task's `angles` or `action_repeat`, or None.

    A wrapper may declare its own. One that we do not know may have changed the observations or
    the length of a step, so it hides the declarations beneath it.
    """
    *wrappers, core = layers(env)
    for wrapper in wrappers:
        if name in vars(wrapper) or hasattr(type(wrapper), name):
            return getattr(wrapper, name)
        is_observation_wrapper = _inherits_stepping(wrapper, gym.ObservationWrapper)
        keeps_steps = is_observation_wrapper or type(wrapper).__name__ == "VecNormalize"
        if not (_keeps_observations(wrapper) or (name == "action_repeat" and keeps_steps)):
            return None
    if hasattr(core, "envs"):
        return declared(core.envs[0], name)
    call = getattr(core, "env_method", None) or getattr(core, "call", None)
    if call is None or isinstance(core, gym.Env) or hasattr(core, name):
        return getattr(core, name, None)
    wrapper_names = re.findall(r"<(\w+)(?=<\w+[< ])", call("__str__")[0])
    if _KEEP_OBSERVATIONS.issuperset(wrapper_names) and call("has_wrapper_attr", name)[0]:
        return call("get_wrapper_attr", name)[0]
    return None
