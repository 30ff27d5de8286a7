"""One episode of a greedy policy, or of a user's controller."""

import inspect
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from sdm_gym import checks, replies
from sdm_gym.arrays import Floats
from sdm_gym.replies import Info
from sdm_gym.spaces import Observations, leaves
lazy from sdm_gym.agents.plant_actions import PlantActions
lazy from sdm_gym.agents.policy_only import PolicyOnly
lazy from sdm_gym.agents.predictor import Predictor


@runtime_checkable
class Policy(Protocol):
    """Anything with Stable-Baselines3's batched `predict`."""

    def predict(self, observation: Any, /, *, deterministic: bool) -> tuple[Any, Any]: ...


# A function from one observation to an action. It may have state, and a `reset()` that clears it.
Controller = Callable[[Any], Any]
Player = Policy | Controller
_Decide = Callable[[Any, Info], Any]  # serves one episode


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
    observation, info = replies.reset_with_info(env, seed, options)
    yield Moment(observation)
    if isinstance(player, Policy):
        decide = _of_policy(player, env, action_repeat)
    else:
        decide = _held(_of_controller(player, env), action_repeat or 1)
    while True:
        action = decide(observation, info)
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
    if not isinstance(player, Policy) or getattr(player, "baseline", None) is not None:
        return None
    if _takes_masks(player) and replies.mask(env, replies.reset_with_info(env)[1]) is not None:
        return None
    return player


def _takes_masks(policy: Policy) -> bool:
    return "action_masks" in inspect.signature(policy.predict).parameters


def _of_policy(policy: Policy, env: gym.Env[Any, Any], action_repeat: int | None) -> _Decide:
    """Our agents hold their own actions: a baseline runs on, and a mask can end a hold."""
    is_ours, takes_masks = isinstance(policy, Predictor | PolicyOnly), _takes_masks(policy)
    extras: dict[str, Any] = {"episode_start": True} if is_ours else {}

    def decide(observation: Any, info: Info) -> Any:
        empty: Any = create_empty_array(env.observation_space, 1)
        batch = concatenate(env.observation_space, [observation], empty)
        if takes_masks:
            mask = replies.mask(env, info)
            extras["action_masks"] = None if mask is None else [mask]
        actions, state = policy.predict(batch, deterministic=True, **extras)
        if is_ours:
            extras.update(episode_start=False, state=None if action_repeat else state)
        return actions[0]

    return _held(decide, action_repeat or (1 if is_ours else getattr(policy, "action_repeat", 1)))


def _of_controller(controller: Controller, env: gym.Env[Any, Any]) -> _Decide:
    """Its output is read as a baseline's is, so an actuator saturates at its range."""
    if hasattr(controller, "reset"):
        controller.reset()
    actions = PlantActions(env.action_space)

    def decide(observation: Any, info: Info) -> Any:
        row = actions.numbers(controller(observation), "The controller")
        return actions.batch(actions.clipped(row)[None])[0]

    return decide


def _held(decide: _Decide, hold: int) -> _Decide:
    steps, action = count(), None

    def holding(observation: Any, info: Info) -> Any:
        nonlocal action
        if next(steps) % hold == 0:
            action = decide(observation, info)
        return action

    return holding
