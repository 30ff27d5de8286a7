"""Score a greedy policy on fixed test starts."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from functools import cached_property
from itertools import batched, count
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from sdm_gym import checks, replies
from sdm_gym.arrays import Floats
from sdm_gym.playing import Player, Policy, batchable, play
from sdm_gym.spaces import action_table
lazy from sdm_gym.agents.masks import MaskFormat

TEST_SEED = 1_000_000_000  # far from the seeds that people train with
FALLBACK_TIME_LIMIT = 1_000  # for an env that declares none: a greedy policy can loop for ever
FEWEST_EPISODES, MOST_EPISODES = 100, 10_000  # when no count is given
_PRECISION = 0.01  # the standard error to aim for then, as a share of the mean
_VECTOR_STEPS, _SINGLE_STEPS = 4_000_000, 20_000  # and the steps that this may cost
_MOST_SINGLE_ENVS = 100  # open at once
_INDEPENDENT = ("gymnasium.", "sdm_gym.")  # other envs may share one simulator, even in silence

Played = tuple[Floats, int]  # each episode's return, and the steps of them all


class RandomPolicy:
    """Uniform random actions, among those that the masks allow, for a batch of observations."""

    def __init__(self, env: gym.Env[Any, Any], seed: int = 0) -> None:
        self._observations = batch_space(env.observation_space)
        self._actions = deepcopy(env.action_space)
        self._actions.seed(seed)

    def predict(
        self, observation: Any, /, *, deterministic: bool, action_masks: Any = None
    ) -> tuple[Any, None]:
        # A Box's mask is of some agent's grid, which says nothing of the actions between.
        if action_masks is not None and not isinstance(self._actions, gym.spaces.Box):
            return [self._allowed(mask) for mask in action_masks], None
        return [self._actions.sample() for _ in iterate(self._observations, observation)], None

    def _allowed(self, mask: Any) -> Any:
        choices = self._table[MaskFormat.check(self._masks.allowed([mask])[0])]
        return choices[self._actions.np_random.integers(len(choices))]

    @cached_property
    def _table(self) -> Any:
        return action_table(self._actions, None)

    @cached_property
    def _masks(self) -> MaskFormat:
        return MaskFormat(self._actions)


def evaluate(
    policy: Player,
    env_id: str,
    env_kwargs: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    seed: int = TEST_SEED,
    starts: Sequence[Sequence[float]] | Floats | None = None,
    action_repeat: int | None = None,
) -> Floats:
    """Return the greedy policy's undiscounted return in each test episode.

    `policy` has a batched `predict`, or is a controller: a function of one observation.
    The same `episodes` and `seed` give every policy the same starts. With no count, the spread of
    the returns decides it. With `starts`, there is one episode from each of those states instead.
    Each action is held for `action_repeat` steps: by default, the policy's attribute of that name.
    """
    if starts is not None:
        episodes = len(starts)
    if episodes is not None and episodes < 1:
        raise ValueError("An evaluation needs at least one episode.")
    own = getattr(policy, "action_repeat", 1)
    hold = checks.whole("action_repeat", own if action_repeat is None else action_repeat, 1)
    kwargs = dict(env_kwargs or {})
    with gym.make(env_id, **kwargs) as env:
        spec, space, maker = env.spec, env.observation_space, type(env.unwrapped).__module__
        in_batches = batchable(policy, env)
    assert spec is not None
    if spec.max_episode_steps is None:
        warnings.warn(
            f"{env_id} has no time limit, so a test episode ends after {FALLBACK_TIME_LIMIT:,} "
            "steps at the latest. The env setting max_episode_steps changes that.",
            stacklevel=2,
        )
        kwargs["max_episode_steps"] = FALLBACK_TIME_LIMIT
    elif (
        in_batches is not None
        and starts is None
        and spec.vector_entry_point
        and not spec.additional_wrappers  # which a native vector env would skip
        and isinstance(space, gym.spaces.Box)
    ):

        def play_together(numbers: range) -> Played:
            with closing(gym.make_vec(spec.id, len(numbers), **kwargs)) as envs:
                return _play_vector_env(in_batches, envs, seed + numbers[0], hold)

        return _play_enough(play_together, episodes, _VECTOR_STEPS)

    kwargs["disable_env_checker"] = True
    width = _MOST_SINGLE_ENVS if in_batches is not None and maker.startswith(_INDEPENDENT) else 1
    with ExitStack() as stack:
        lanes = range(min(width, episodes or width))
        singles = [stack.enter_context(gym.make(env_id, **kwargs)) for _ in lanes]

        def play_apart(numbers: range) -> Played:
            resets = [(seed + i, None if starts is None else {"state": starts[i]}) for i in numbers]
            if in_batches is None:
                played = [
                    _play_alone(policy, singles[0], *reset, action_repeat) for reset in resets
                ]
            else:
                batches = batched(resets, width, strict=False)
                played = [_play_single_envs(in_batches, singles, batch, hold) for batch in batches]
            return np.concatenate([each for each, _ in played]), sum(steps for _, steps in played)

        return _play_enough(play_apart, episodes, _SINGLE_STEPS)


def _play_enough(
    play_these: Callable[[range], Played], episodes: int | None, budget: int
) -> Floats:
    """The cost is counted in steps, not seconds, so that a score repeats exactly."""
    returns, steps = play_these(range(episodes or FEWEST_EPISODES))
    while episodes is None:
        count, tolerated = len(returns), (_PRECISION * returns.mean()) ** 2
        if not returns.var(ddof=1) / count > tolerated:
            break
        # Double the count: a test after every episode would stop on a lucky streak.
        more = range(count, min(2 * count, MOST_EPISODES, budget * count // steps))
        if len(more) < count / 10:
            break
        further, cost = play_these(more)
        returns, steps = np.append(returns, further), steps + cost
    return returns


def _play_alone(
    policy: Player, env: gym.Env[Any, Any], seed: int, options: Any, action_repeat: int | None
) -> Played:
    _, *rewards = (moment.reward for moment in play(policy, env, seed, options, action_repeat))
    return np.array([sum(rewards)]), len(rewards)


def _play_vector_env(
    policy: Policy, envs: gym.vector.VectorEnv[Any, Any, Any], seed: int, action_repeat: int
) -> Played:
    observations = replies.reset(envs, seed)
    returns, steps = np.zeros(envs.num_envs), 0
    playing = np.ones(envs.num_envs, dtype=bool)
    actions = np.array(policy.predict(observations, deterministic=True)[0])
    for step in count(1):
        observations, rewards, terminated, truncated, _ = replies.step(envs, actions, envs.num_envs)
        returns[playing] += rewards[playing]
        steps += envs.num_envs
        playing &= ~(terminated | truncated)
        if not playing.any():
            break
        if step % action_repeat == 0:
            actions[playing] = policy.predict(observations[playing], deterministic=True)[0]
    return returns, steps


def _play_single_envs(
    policy: Policy,
    envs: list[gym.Env[Any, Any]],
    resets: Sequence[tuple[int, Any]],
    action_repeat: int,
) -> Played:
    """Unlike `SyncVectorEnv`, this spends nothing on an env whose episode is over."""
    space = envs[0].observation_space
    playing = {i: replies.reset(envs[i], *arguments) for i, arguments in enumerate(resets)}
    returns, steps = np.zeros(len(resets)), 0
    while playing:
        empty: Any = create_empty_array(space, len(playing))
        batch = concatenate(space, list(playing.values()), empty)
        actions, _ = policy.predict(batch, deterministic=True)
        for i, action in zip(list(playing), actions, strict=True):
            for _ in range(action_repeat):
                playing[i], reward, terminated, truncated, _ = replies.step(envs[i], action)
                returns[i] += reward
                steps += 1
                if terminated or truncated:
                    del playing[i]
                    break
    return returns, steps
