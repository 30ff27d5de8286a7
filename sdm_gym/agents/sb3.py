"""Envs as Stable-Baselines3's tools want them. Importing this loads torch."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from sdm_gym import replies
from sdm_gym.agents.rollout.wrappers import layers, members
from sdm_gym.extras import require
from sdm_gym.spaces import leaves

common = require("stable_baselines3.common", "sb3")


def as_vec_env(env: Any) -> Any:
    if isinstance(env, gym.Env):
        if all(len(path) <= 1 for path, _ in leaves(env.observation_space)):
            return common.base_class.BaseAlgorithm._wrap_env(env)
        # SB3's own refuses nested spaces.
        env = SyncVectorEnv([lambda: env], autoreset_mode=AutoresetMode.SAME_STEP)
    return VectorVecEnv(env) if isinstance(env, gym.vector.VectorEnv) else env


class VectorVecEnv(common.vec_env.VecEnv):  # type: ignore[misc,name-defined]
    """A Gymnasium vector env, in any autoreset mode, as a VecEnv."""

    def __init__(self, vector: Any) -> None:
        self.vector = vector
        super().__init__(vector.num_envs, *replies.spaces_of(vector))

    def reset(self) -> Any:
        seed = self._seeds[0]
        self._reset_seeds()
        return replies.reset(self.vector, seed)

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, ...]:
        step = replies.step_vector(self.vector, self._actions, always_restart=True)
        return step.observations, step.rewards.astype(np.float32), step.dones, step.all_infos()

    def close(self) -> None:
        self.vector.close()

    def get_images(self) -> Any:
        return self.vector.render()

    def _singles(self, indices: Any) -> list[Any]:
        """A native vector env stands for each of its lanes."""
        singles = members(self.vector) or [self.vector.unwrapped] * self.num_envs
        return [singles[lane] for lane in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(_owner(env, attr_name), attr_name) for env in self._singles(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        for env in self._singles(indices):
            setattr(_owner(env, attr_name), attr_name, value)

    def env_method(self, name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        return [method(*args, **kwargs) for method in self.get_attr(name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        singles = self._singles(indices)
        return [any(isinstance(each, wrapper_class) for each in layers(env)) for env in singles]


def _owner(env: Any, name: str) -> Any:
    return next((layer for layer in layers(env) if hasattr(layer, name)), env)
