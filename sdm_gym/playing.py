"""One episode of a greedy policy, or of a user's controller."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, islice
from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from sdm_gym import checks, replies
from sdm_gym.arrays import Floats
from sdm_gym.spaces import Observations, leaves


@runtime_checkable
class Policy(Protocol):
    """Anything with Stable-Baselines3's batched `predict`."""

    def predict(self, observation: Any, /, *, deterministic: bool) -> tuple[Any, Any]: ...


# A function from one observation to an action. It may have state, and a `reset()` that clears it.
Controller = Callable[[Any], Any]
Player = Policy | Controller


class Moment(NamedTuple):
    """An observation, and the step that led to it. The first has no action."""

    observation: Any
    action: Any = None
    reward: float = 0.0
    is_last: bool = False


class Trace(NamedTuple):
    """An episode, flattened: a row for each step, and one more of observations."""

    observations: Floats
    actions: Floats
    rewards: Floats
    names: list[str]  # where each coordinate lies in an observation


def play(
    player: Player,
    env: gym.Env[Any, Any],
    seed: int | None,
    options: Any = None,
    action_repeat: int | None = None,
) -> Iterator[Moment]:
    """Reset the env and step it to the episode's end, as the moments are asked for."""
    hold = action_repeat or getattr(player, "action_repeat", 1)
    observation, info = replies.reset_with_info(env, seed, options)
    takes_masks = _takes_masks(player)
    yield Moment(observation)
    for step in count():
        if step % hold == 0:
            mask = replies.mask(env, info) if takes_masks else None
            action = _decide(player, env, observation, mask, is_first=step == 0)
        observation, reward, terminated, truncated, info = replies.step(env, action)
        yield Moment(observation, action, reward, terminated or truncated)
        if terminated or truncated:
            return


def trace(player: Player, env: gym.Env[Any, Any], seed: int = 0, max_steps: int = 1_000) -> Trace:
    """Record an episode of a greedy policy, or of a function from an observation to an action."""
    observations, actions = map(Observations, replies.spaces_of(env))
    states, moves, rewards = [], [], []
    for moment in islice(play(player, env, seed), 1 + checks.whole("max_steps", max_steps, 1)):
        # Copied at once, since an env or a controller may use one array again and again.
        states.append(observations.encode(moment.observation)[0][0].copy())
        if moment.action is not None:
            moves.append(actions.encode(moment.action)[0][0].copy())
            rewards.append(moment.reward)
    return Trace(np.array(states), np.array(moves), np.array(rewards), places(observations.space))


def places(space: gym.Space[Any]) -> list[str]:
    """Where each coordinate lies in an observation, as Python would index it."""
    return [
        "observation" + "".join(f"[{key!r}]" for key in path) + (f"{list(index)}" if index else "")
        for path, leaf in leaves(space)
        for index in np.ndindex(leaf.shape)
    ]


def batchable(player: Player, env: gym.Env[Any, Any]) -> Policy | None:
    """The player, if it needs only observations, so that it can play many episodes at once."""
    if not isinstance(player, Policy) or _has_baseline(player):
        return None
    if _takes_masks(player) and replies.mask(env, replies.reset_with_info(env)[1]) is not None:
        return None
    return player


def _has_baseline(policy: Policy) -> bool:
    return getattr(policy, "baseline", None) is not None


def _takes_masks(player: Player) -> bool:
    return (
        isinstance(player, Policy)
        and "action_masks" in inspect.signature(player.predict).parameters
    )


def _decide(
    player: Player, env: gym.Env[Any, Any], observation: Any, mask: Any, is_first: bool
) -> Any:
    if not isinstance(player, Policy):
        if is_first and hasattr(player, "reset"):
            player.reset()
        return _as_action(player(observation), env.action_space)
    empty: Any = create_empty_array(env.observation_space, 1)
    batch = concatenate(env.observation_space, [observation], empty)
    extras: dict[str, Any] = {} if mask is None else {"action_masks": [mask]}
    if _has_baseline(player):
        extras["episode_start"] = np.array([is_first])
    return player.predict(batch, deterministic=True, **extras)[0][0]


def _as_action(given: Any, space: gym.Space[Any]) -> Any:
    """A controller's output, as the env takes it. An actuator saturates at its range."""
    action = given
    with suppress(TypeError, ValueError):
        values = np.asarray(given, np.float64).reshape(space.shape or ())
        checks.finite("The action", values)
        if isinstance(space, gym.spaces.Box):
            values = values.clip(space.low, space.high)
        is_whole = not np.issubdtype(space.dtype, np.floating)
        action = (values.round() if is_whole else values).astype(space.dtype)[()]
    if not space.contains(action):
        raise ValueError(f"The controller gave {given!r}, which is no action of {space}")
    return action
