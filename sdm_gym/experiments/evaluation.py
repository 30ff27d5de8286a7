"""Score a greedy policy on fixed test starts, with all episodes in lockstep."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from itertools import count
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from sdm_gym.arrays import Floats

TEST_SEED = 1_000_000_000  # far from the seeds that people train with
FALLBACK_TIME_LIMIT = 1_000  # for an env that declares none: a greedy policy can loop for ever
_MOST_SINGLE_ENVS = 100  # alive at once, since a simulator can be large


class Policy(Protocol):
    """Anything with Stable-Baselines3's batched `predict`."""

    def predict(self, observation: Any, /, *, deterministic: bool) -> tuple[Any, Any]: ...


class RandomPolicy:
    """Uniform random actions, for a batch of observations."""

    def __init__(self, env: gym.Env[Any, Any], seed: int = 0) -> None:
        self._observations = batch_space(env.observation_space)
        self._actions = deepcopy(env.action_space)
        self._actions.seed(seed)

    def predict(self, observation: Any, /, *, deterministic: bool) -> tuple[Any, None]:
        actions = [self._actions.sample() for _ in iterate(self._observations, observation)]
        return actions, None


def evaluate(
    policy: Policy,
    env_id: str,
    env_kwargs: Mapping[str, Any] | None = None,
    episodes: int = 100,
    seed: int = TEST_SEED,
    starts: Sequence[Sequence[float]] | Floats | None = None,
    action_repeat: int = 1,
) -> Floats:
    """Return the greedy policy's undiscounted return in each test episode.

    The same `episodes` and `seed` give every policy the same starts. With `starts`, there is one
    episode from each of those states instead. Each action is held for `action_repeat` steps.
    """
    options = [None] * episodes if starts is None else [{"state": state} for state in starts]
    if not options:
        raise ValueError("An evaluation needs at least one episode.")
    kwargs = dict(env_kwargs or {})
    with closing(gym.make(env_id, **kwargs)) as env:
        spec, space = env.spec, env.observation_space
    assert spec is not None
    if spec.max_episode_steps is None:
        warnings.warn(
            f"{env_id} has no time limit, so a test episode ends after {FALLBACK_TIME_LIMIT:,} "
            "steps at the latest. The env setting max_episode_steps changes that.",
            stacklevel=2,
        )
        kwargs["max_episode_steps"] = FALLBACK_TIME_LIMIT
    elif (
        starts is None
        and spec.vector_entry_point
        and not spec.additional_wrappers  # which a native vector env would skip
        and isinstance(space, gym.spaces.Box)
    ):
        with closing(gym.make_vec(spec.id, episodes, **kwargs)) as envs:
            return _play_vector_env(policy, envs, seed, action_repeat)
    kwargs["disable_env_checker"] = True
    returns = []
    for first in range(0, len(options), _MOST_SINGLE_ENVS):
        batch = options[first : first + _MOST_SINGLE_ENVS]
        with ExitStack() as stack:
            singles = [stack.enter_context(gym.make(env_id, **kwargs)) for _ in batch]
            returns.append(_play_single_envs(policy, singles, seed + first, batch, action_repeat))
    return np.concatenate(returns)


def _play_vector_env(
    policy: Policy, envs: gym.vector.VectorEnv[Any, Any, Any], seed: int, action_repeat: int
) -> Floats:
    observations, _ = envs.reset(seed=seed)
    returns = np.zeros(envs.num_envs)
    playing = np.ones(envs.num_envs, dtype=bool)
    actions = np.array(policy.predict(observations, deterministic=True)[0])
    for step in count(1):
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns[playing] += rewards[playing]
        playing &= ~(terminated | truncated)
        if not playing.any():
            break
        if step % action_repeat == 0:
            actions[playing] = policy.predict(observations[playing], deterministic=True)[0]
    return returns


def _play_single_envs(
    policy: Policy,
    envs: list[gym.Env[Any, Any]],
    seed: int,
    options: Sequence[dict[str, Any] | None],
    action_repeat: int,
) -> Floats:
    """Unlike `SyncVectorEnv`, this spends nothing on an env whose episode is over."""
    space = envs[0].observation_space
    playing = {i: env.reset(seed=seed + i, options=options[i])[0] for i, env in enumerate(envs)}
    returns = np.zeros(len(envs))
    while playing:
        empty: Any = create_empty_array(space, len(playing))
        batch = concatenate(space, list(playing.values()), empty)
        actions, _ = policy.predict(batch, deterministic=True)
        for i, action in zip(list(playing), actions, strict=True):
            for _ in range(action_repeat):
                playing[i], reward, terminated, truncated, _ = envs[i].step(action)
                returns[i] += float(reward)
                if terminated or truncated:
                    del playing[i]
                    break
    return returns
