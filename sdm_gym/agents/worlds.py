"""The kinds of env that the loop can drive, each reporting through an `Exchange`."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from sdm_gym import checks
from sdm_gym.agents.loop import FILLER, STARTED, STEPPED, TERMINATED, TRUNCATED, Exchange
from sdm_gym.agents.spaces import Observations
from sdm_gym.agents.wrappers import only_dynamics, time_limit
from sdm_gym.arrays import Flags, Floats, Floats32, Ints, Words
from sdm_gym.dynamics import Dynamics, move, observe, start
from sdm_gym.jit import helper

Info = dict[str, Any]
_DONE, _NOT_DONE = np.array([True]), np.array([False])


class CompiledWorld(NamedTuple):
    """A `DynamicsEnv` and its time limit, stepped on the env's own arrays."""

    dynamics: Dynamics
    state: Floats
    rng: Words
    actions: Any  # as `move` takes them
    elapsed: Ints
    limit: int
    seen: Floats32
    exchange: Exchange

    def advance(self) -> None:
        exchange = self.exchange
        action = self.actions[exchange.actions[0]]
        exchange.rewards[0], terminated = move(self.dynamics, self.state, action, self.rng)
        _observe_into(self, exchange.observations)
        self.elapsed[0] += 1
        event = (
            STEPPED | TERMINATED * bool(terminated) | TRUNCATED * (self.elapsed[0] >= self.limit)
        )
        if event != STEPPED:
            start(self.dynamics, self.state, self.rng)
            _observe_into(self, exchange.starts)
            self.elapsed[0] = 0
            event |= STARTED
        exchange.events[0] = event


@helper
def _observe_into(world: CompiledWorld, rows: Floats) -> None:
    observe(world.dynamics, world.state, world.seen)
    for coordinate in range(len(world.seen)):
        rows[0, coordinate] = world.seen[coordinate]


class PythonWorld(ABC):
    """Steps an env through its own methods, so that every wrapper runs."""

    def __init__(
        self,
        env: Any,
        observations: Observations,
        actions: np.ndarray[Any, Any],
        exchange: Exchange,
    ) -> None:
        self.env, self.observations, self.actions = env, observations, actions
        self.exchange = exchange
        self.final_infos: list[Info] = []  # of episodes that the log has yet to see

    def restart(self, seed: int | None) -> None:
        self.exchange.starts[:] = self._rows(self._reset(seed))
        self.exchange.events[:] = STARTED
        self.final_infos.clear()

    def _rows(self, observation: Any) -> Floats:
        return self.observations.encode(observation)[0]

    @abstractmethod
    def _reset(self, seed: int | None) -> Any: ...

    @abstractmethod
    def advance(self) -> None: ...

    @abstractmethod
    def step_locals(self) -> Info:
        """The last step as SB3's callbacks see it."""


class SingleWorld(PythonWorld):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # Memory views and a list: every 100 ns here shows beside a cheap env.
        self._chosen, self._events = self.exchange.actions.data, self.exchange.events.data
        self._rewards: Any = self.exchange.rewards.data
        self._numbers = self.actions.tolist() if self.actions.ndim == 1 else None
        self._batches = list(self.actions[:, None])
        self._row, self._shape = self.exchange.observations[0], self.exchange.starts.shape[1:]

    def _reset(self, seed: int | None) -> Any:
        return self.env.reset(seed=seed)[0]

    def advance(self) -> None:
        chosen = self._chosen[0]
        action = self._numbers[chosen] if self._numbers else self.actions[chosen].copy()
        observation, reward, terminated, truncated, info = self.env.step(action)
        is_row = type(observation) is np.ndarray and observation.shape == self._shape
        self._row[...] = observation if is_row else self._rows(observation)
        if isinstance(reward, float):
            self._rewards[0] = reward
        else:
            self.exchange.rewards[...] = reward
        if terminated or truncated:
            self._events[0] = STEPPED | STARTED | (TERMINATED if terminated else TRUNCATED)
            info = info | {"terminal_observation": deepcopy(observation)}
            self.final_infos.append(info)
            observation = self._reset(None)
            self.exchange.starts[...] = self._rows(observation)
        else:
            self._events[0] = STEPPED
        self._last = chosen, observation, info

    def step_locals(self) -> Info:
        (chosen, observation, info), event = self._last, self._events[0]
        info["TimeLimit.truncated"] = event & TRUNCATED != 0
        return {
            "actions": self._batches[chosen].copy(),
            "new_obs": _batch_of_one(observation),
            "rewards": self.exchange.rewards.copy(),
            "dones": (_NOT_DONE if event == STEPPED else _DONE).copy(),
            "infos": [info],
        }

    def compiled(self) -> CompiledWorld | None:
        """The same env for the compiled loop, if that would skip nothing."""
        if not only_dynamics(self.env):
            return None
        task, clock = self.env.unwrapped, time_limit(self.env)
        is_discrete = isinstance(task.action_space, gym.spaces.Discrete)
        flat = self.actions.reshape(len(self.actions), -1).astype(np.float64)
        return CompiledWorld(
            task.dynamics,
            task.state,
            task.rng,
            self.actions.astype(np.int64) if is_discrete else flat,
            np.zeros(1, np.int64),
            int(clock._max_episode_steps) if clock else 2**62,
            np.zeros(self.observations.size, np.float32),
            self.exchange,
        )


def _batch_of_one(observation: Any) -> Any:
    if type(observation) is np.ndarray:
        return observation[None].copy()
    if isinstance(observation, dict):
        return {key: _batch_of_one(part) for key, part in observation.items()}
    if isinstance(observation, tuple):
        return tuple(map(_batch_of_one, observation))
    return np.array(observation)[None]


class VecEnvWorld(PythonWorld):
    """SB3's VecEnv: the step that ends an episode returns the next one's first observation."""

    def _reset(self, seed: int | None) -> Any:
        if seed is not None:
            self.env.seed(seed)
        return self.env.reset()

    def advance(self) -> None:
        exchange, actions = self.exchange, self.actions[self.exchange.actions]
        observations, rewards, dones, infos = self.env.step(actions)
        exchange.observations[...] = exchange.starts[...] = self._rows(observations)
        exchange.rewards[...], exchange.events[...] = rewards, STEPPED
        for lane in dones.nonzero()[0]:
            info = infos[lane]
            exchange.observations[lane] = self._rows(info["terminal_observation"])[0]
            ending = TRUNCATED if info.get("TimeLimit.truncated") else TERMINATED
            exchange.events[lane] |= STARTED | ending
            self.final_infos.append(info)
        self._last = actions, observations, rewards, dones, infos

    def step_locals(self) -> Info:
        return dict(zip(_LOCALS, self._last, strict=True))


_LOCALS = ("actions", "new_obs", "rewards", "dones", "infos")


class VectorWorld(PythonWorld):
    """Gymnasium's vector env, in any of its autoreset modes."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        stated = self.env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(self.env.unwrapped, "autoreset_mode", stated))

    def _reset(self, seed: int | None) -> Any:
        return self.env.reset(seed=seed)[0]

    def advance(self) -> None:
        exchange, actions = self.exchange, self.actions[self.exchange.actions]
        awaiting_reset = (exchange.events & STARTED == 0) & (exchange.events != STEPPED)
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        exchange.observations[...] = exchange.starts[...] = self._rows(observations)
        exchange.rewards[...] = rewards
        dones: Flags = terminated | truncated
        exchange.events[...] = STEPPED | np.where(terminated, TERMINATED, TRUNCATED * dones)
        exchange.events[awaiting_reset] = FILLER | STARTED
        ended: list[int] = dones.nonzero()[0].tolist()
        finals = {lane: _info_of(infos, lane) for lane in ended}
        for lane, info in finals.items():
            info["TimeLimit.truncated"] = not terminated[lane]
        if ended and self._mode == AutoresetMode.SAME_STEP:
            for lane, info in finals.items():
                exchange.observations[lane] = self._rows(info["final_obs"])[0]
            exchange.events[ended] |= STARTED
        elif ended and self._mode == AutoresetMode.DISABLED:
            observations, _ = self.env.reset(options={"reset_mask": dones})
            exchange.starts[...] = self._rows(observations)
            exchange.events[ended] |= STARTED
        self.final_infos += finals.values()
        self._last = actions, observations, rewards, dones, infos, finals

    def step_locals(self) -> Info:
        *arrays, infos, finals = self._last
        lanes = range(len(self.exchange.events))
        infos = [finals[lane] if lane in finals else _info_of(infos, lane) for lane in lanes]
        return dict(zip(_LOCALS, [*arrays, infos], strict=True))


def _info_of(infos: Any, lane: int) -> Info:
    """One env's part of a vector env's info, with the ended episode's info laid over it."""
    if isinstance(infos, list):
        info = dict(infos[lane])
    else:
        info = {
            key: _info_of(value, lane) if isinstance(value, dict) else value[lane]
            for key, value in infos.items()
            if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][lane])
        }
    return {**info, **info.get("final_info", {})}


def world_class(env: Any) -> type[PythonWorld]:
    if isinstance(env, gym.Env):
        return SingleWorld
    if isinstance(env, gym.vector.VectorEnv):
        return VectorWorld
    if hasattr(env, "step_wait") and hasattr(env, "num_envs"):
        return VecEnvWorld
    raise TypeError(
        f"env must be an id, a Gymnasium env or vector env, or an SB3 VecEnv, not {env!r}"
    )


def spaces_of(env: Any) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """The observation and action spaces of one lane."""
    if world_class(env) is VectorWorld:
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def n_lanes_of(env: Any) -> int:
    if isinstance(env, gym.Env):
        return 1
    return checks.whole("The number of envs", env.num_envs, 1, checks.MAX_ENVS)
