"""Stable-Baselines3's agents, set up as RL Baselines3 Zoo does it. Importing this loads torch."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from sdm_gym import checks, replies
from sdm_gym.experiments.records import Run
from sdm_gym.extras import require
from sdm_gym.playing import Policy

sb3 = require("stable_baselines3", "sb3")
torch = require("torch", "sb3")

ALGORITHMS = {"dqn": sb3.DQN, "ppo": sb3.PPO, "a2c": sb3.A2C, "sac": sb3.SAC, "td3": sb3.TD3}
# Settings besides the algorithm's own keywords. All but the last are the zoo's.
SETUP_DEFAULTS = {"n_envs": 1, "normalize": False, "n_timesteps": 0, "action_repeat": 1}
NOISE_DEFAULTS = {"noise_type": None, "noise_std": 0.1}  # the zoo's way to give an `action_noise`
_NOISES = {
    "normal": sb3.common.noise.NormalActionNoise,
    "ornstein-uhlenbeck": sb3.common.noise.OrnsteinUhlenbeckActionNoise,
}


class HoldActions(gym.Wrapper[Any, Any, Any, Any]):
    """Apply each action `repeat` times, and sum the rewards."""

    def __init__(self, env: gym.Env[Any, Any], repeat: int) -> None:
        super().__init__(env)
        self.repeat = repeat
        self.steps_taken = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return replies.reset(self.env, seed, options), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self.repeat):
            observation, reward, terminated, truncated, info = replies.step(self.env, action)
            self.steps_taken += 1
            total += reward
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class _Trained(NamedTuple):
    network: Any
    normalizer: Any
    action_repeat: int
    space: gym.Space[Any]  # of the env's own observations

    def predict(self, observation: Any, /, *, deterministic: bool) -> tuple[Any, Any]:
        if isinstance(self.space, gym.spaces.Tuple):
            rows = iterate(batch_space(self.space), observation)
            observation = np.array([gym.spaces.flatten(self.space, row) for row in rows])
        if self.normalizer is not None:
            observation = self.normalizer.normalize_obs(observation)
        return self.network.predict(observation, deterministic=deterministic)[0], None


class SB3Contestant:
    loop = "python"

    def __init__(self, run: Run, open_env: Callable[[], gym.Env[Any, Any]]) -> None:
        torch.set_num_threads(1)
        settings: dict[str, Any] = SETUP_DEFAULTS | run.settings
        self.action_repeat = checks.whole("action_repeat", settings.pop("action_repeat"), 1)
        # The zoo's schedules are tuned for its own length of run, so a shorter run stops early.
        self._horizon = max(settings.pop("n_timesteps"), *run.checkpoints)
        lanes = range(settings.pop("n_envs"))
        self._envs = [HoldActions(open_env(), self.action_repeat) for _ in lanes]
        envs = sb3.common.vec_env.DummyVecEnv([partial(_without_tuples, e) for e in self._envs])
        if normalize := settings.pop("normalize"):
            options = normalize if isinstance(normalize, dict) else {}
            discount = {"gamma": settings.get("gamma", 0.99)}
            envs = sb3.common.vec_env.VecNormalize(envs, **options | discount)
        for name in ("learning_rate", "clip_range", "clip_range_vf"):
            if isinstance(settings.get(name), str):
                settings[name] = _linear_schedule(name, settings[name])
        noise, spread = (settings.pop(name, usual) for name, usual in NOISE_DEFAULTS.items())
        if noise is not None:
            checks.one_of("noise_type", noise, tuple(_NOISES))
            shape = envs.action_space.shape
            settings["action_noise"] = _NOISES[noise](np.zeros(shape), np.full(shape, spread))
        if isinstance(settings.get("train_freq"), list):  # TOML and JSON have no tuples
            settings["train_freq"] = tuple(settings["train_freq"])
        network = settings["policy_kwargs"] = dict(settings.get("policy_kwargs", {}))
        if "activation_fn" in network:
            network["activation_fn"] = getattr(torch.nn, network["activation_fn"])
        is_dict = isinstance(envs.observation_space, gym.spaces.Dict)
        policy = settings.pop("policy", "MultiInputPolicy" if is_dict else "MlpPolicy")
        self.model = ALGORITHMS[run.agent](policy, envs, seed=run.seed, device="cpu", **settings)

    @property
    def steps_taken(self) -> int:
        return sum(env.steps_taken for env in self._envs)

    @property
    def memory_size(self) -> int:
        parameters = self.model.policy.named_parameters()
        return sum(weights.numel() for name, weights in parameters if "_target." not in name)

    def compile(self) -> None:
        pass

    def snapshot(self) -> Callable[[], Policy]:
        normalizer = self.model.get_vec_normalize_env()  # which is pickled without its envs
        space = self._envs[0].observation_space
        return partial(_Trained, self.model.policy, normalizer, self.action_repeat, space)

    def train(self, checkpoints: Iterable[int], on_checkpoint: Callable[[int], None]) -> None:
        """One `learn`, paused after the first update that has seen each checkpoint's steps."""
        pending = list(checkpoints)

        def report_due() -> None:
            while pending and pending[0] <= self.steps_taken:
                on_checkpoint(pending.pop(0))

        class Pause(sb3.common.callbacks.BaseCallback):  # type: ignore[name-defined,misc]
            def _on_rollout_start(self) -> None:
                report_due()

            def _on_step(self) -> bool:
                return bool(pending)

        while pending:  # more than once only where episodes end in the middle of a held action
            remaining = max(self._horizon - self.steps_taken, 1)
            self.model.learn(
                math.ceil(remaining / self.action_repeat),
                Pause(),
                log_interval=None,
                reset_num_timesteps=self.steps_taken == 0,
            )
            report_due()


def _without_tuples(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """SB3 takes no Tuple of observations."""
    is_tuple = isinstance(env.observation_space, gym.spaces.Tuple)
    return gym.wrappers.FlattenObservation(env) if is_tuple else env


def _linear_schedule(name: str, text: str) -> Callable[[float], float]:
    if not text.startswith("lin_"):
        raise ValueError(f"{name} must be a number or 'lin_<start>', not {text!r}.")
    start = float(text.removeprefix("lin_"))
    return lambda progress_remaining: start * max(progress_remaining, 0.0)
