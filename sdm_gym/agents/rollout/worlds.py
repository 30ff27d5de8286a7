"""The kinds of env that the loop can drive, each reporting through an `Exchange`."""

import math
from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from sdm_gym import checks, replies
from sdm_gym._jit import helper
from sdm_gym.agents.baseline import rows_of
from sdm_gym.agents.rollout.guide import Guide
from sdm_gym.agents.rollout.wrappers import cores, layers, only_dynamics, time_limit
from sdm_gym.arrays import Floats, Floats32, Ints, Records, Words
from sdm_gym.dynamics import Dynamics, move, observe, start
from sdm_gym.learning.loop import FILLER, STARTED, STEPPED, TERMINATED, TRUNCATED, Exchange
from sdm_gym.replies import MASK, Info, VectorStep
from sdm_gym.spaces import as_actions

_LOCALS = ("actions", "new_obs", "rewards", "dones", "infos")
_DONE, _NOT_DONE = np.array([True]), np.array([False])


class CompiledWorld(NamedTuple):
    """A `DynamicsEnv` and its time limit, stepped on the env's own arrays."""

    dynamics: Dynamics
    state: Floats
    rng: Words
    actions: Any  # as `move` takes them; an actor's one row is the exchange's own
    elapsed: Ints
    limit: int
    seen: Floats32
    last_states: Floats  # of each episode that the learner holds; NaN unless it terminated
    cursor: Records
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
            for i in range(len(self.state)):
                last = self.state[i] if terminated else math.nan
                self.last_states[self.cursor[0]["episodes"], i] = last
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

    def __init__(self, env: Any, guide: Guide) -> None:
        learner = guide.learner
        self.env, self.guide, self.exchange = env, guide, learner.exchange
        self.observations = learner.observations
        # An actor has no table: its numbers are in the exchange.
        self.actions = learner.actions[:0] if learner.is_actor else learner.actions
        self.final_infos: list[Info] = []  # of episodes that the log has yet to see
        self.inspect()

    def inspect(self) -> None:
        """See whether the guide has work at every step, and not only if an info has a mask."""
        self.mask_method = replies.mask_method(self.env) if self.guide.reads_masks else None
        has_masks = self.guide.learner.exchange.forbidden.size
        self._is_guided = bool(self.mask_method or self.guide.baseline or has_masks)

    def restart(self, seed: int | None) -> None:
        observation, info = self._reset(seed)
        self.exchange.starts[:] = self._rows(observation)
        self.exchange.events[:] = STARTED
        self.final_infos.clear()
        self._guide(observation, info)

    def _taken(self) -> Any:
        if self.guide.baseline:
            return self.guide.corrected()
        if len(self.actions):
            return np.array(self.actions[self.exchange.actions])
        return as_actions(self.exchange.applied, self.actions)

    def _rows(self, observation: Any) -> Floats:
        return self.observations.encode(observation)[0]

    def _reset(self, seed: int | None) -> tuple[Any, Any]:
        return replies.reset_with_info(self.env, seed)

    @abstractmethod
    def _guide(self, observation: Any, info: Any) -> None: ...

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
        table = self.actions[:0] if self.guide.baseline else self.actions
        self._numbers = table.tolist() if table.ndim == 1 else None
        self._batches = list(table[:, None])
        self._row, self._shape = self.exchange.observations[0], self.exchange.starts.shape[1:]

    def advance(self) -> None:
        chosen = self._chosen[0]
        batch = self._batches[chosen] if self._batches else self._taken()
        action = self._numbers[chosen] if self._numbers else _only(batch)
        observation, reward, terminated, truncated, info = replies.step(self.env, action)
        is_row = type(observation) is np.ndarray and observation.shape == self._shape
        self._row[...] = observation if is_row else self._rows(observation)
        self._rewards[0] = reward
        if terminated or truncated:
            self._events[0] = STEPPED | STARTED | (TERMINATED if terminated else TRUNCATED)
            info = info | {"terminal_observation": deepcopy(observation)}
            self.final_infos.append(info)
            last = None if terminated else deepcopy(self._mask(info))
            observation, first_info = self._reset(None)
            self.exchange.starts[...] = self._rows(observation)
            self._guide(observation, first_info, last)
        else:
            self._events[0] = STEPPED
            if self._is_guided or MASK in info:
                self._guide(observation, info)
        self._last = batch, observation, info

    def _mask(self, info: Info) -> Any:
        return self.mask_method() if self.mask_method else info.get(MASK)

    def _guide(self, observation: Any, info: Any, last: Any = None) -> None:
        mask = self._mask(info) if isinstance(info, dict) else None
        if self._is_guided or mask is not None:
            self._is_guided = True
            self.guide.arrive([observation], None if mask is None else [mask], {0: last})

    def step_locals(self) -> Info:
        (batch, observation, info), event = self._last, self._events[0]
        info["TimeLimit.truncated"] = event & TRUNCATED != 0
        return {
            "actions": batch.copy(),
            "new_obs": _batch_of_one(observation),
            "rewards": self.exchange.rewards.copy(),
            "dones": (_NOT_DONE if event == STEPPED else _DONE).copy(),
            "infos": [info],
        }

    def compiled(self, episodes: Records, cursor: Records) -> CompiledWorld | None:
        """The same env for the compiled loop, if that would skip nothing."""
        if self.guide.baseline or self.mask_method or not only_dynamics(self.env):
            return None
        task, clock = self.env.unwrapped, time_limit(self.env)
        is_discrete = isinstance(task.action_space, gym.spaces.Discrete)
        flat = self.exchange.applied
        if len(self.actions):
            flat = self.actions.reshape(len(self.actions), -1).astype(np.float64)
        return CompiledWorld(
            task.dynamics,
            task.state,
            task.rng,
            self.actions.astype(np.int64) if is_discrete else flat,
            np.zeros(1, np.int64),
            int(clock._max_episode_steps) if clock else 2**62,
            np.zeros(self.observations.size, np.float32),
            np.zeros((len(episodes), len(task.state))),
            cursor,
            self.exchange,
        )


def _only(batch: Any) -> Any:
    """A plain number for a Discrete space, and else an array."""
    is_number = batch.ndim == 1 and batch.dtype.kind != "f"
    return batch.item() if is_number else batch[0, ...].copy()


def _batch_of_one(observation: Any) -> Any:
    if type(observation) is np.ndarray:
        return observation[None].copy()
    if isinstance(observation, dict):
        return {key: _batch_of_one(part) for key, part in observation.items()}
    if isinstance(observation, tuple):
        return tuple(map(_batch_of_one, observation))
    return np.array(observation)[None]


class VectorWorld(PythonWorld):
    """Gymnasium's vector env, in any of its autoreset modes."""

    _step: Any = staticmethod(replies.step_vector)

    def advance(self) -> None:
        exchange, self._actions = self.exchange, self._taken()
        awaiting_reset = (exchange.events & STARTED == 0) & (exchange.events != STEPPED)
        step = self._last = self._step(self.env, self._actions)
        exchange.observations[...] = exchange.starts[...] = self._rows(step.observations)
        exchange.rewards[...], exchange.events[...] = step.rewards, STEPPED
        exchange.events[awaiting_reset] = FILLER | STARTED
        for lane, info in step.finals.items():
            exchange.observations[lane] = self._rows(info["terminal_observation"])[0]
            ending = TRUNCATED if info.get("TimeLimit.truncated") else TERMINATED
            exchange.events[lane] |= ending | STARTED * step.restarted
        self.final_infos += step.finals.values()
        self._guide_lanes(step.observations, step.masks(), step)

    def _guide(self, observation: Any, info: Any) -> None:
        self._guide_lanes(observation, replies.masks_in(info, len(self.exchange.events)))

    def _guide_lanes(self, batch: Any, masks: Any, step: VectorStep | None = None) -> None:
        if not self._is_guided and masks is None:
            return
        self._is_guided, masks = True, list(self.mask_method()) if self.mask_method else masks
        last: dict[int, Any] = {}
        if step and masks and not step.restarted:
            last = dict(enumerate(masks))
        elif step and not self.mask_method:  # which would tell of the new episode
            last = {lane: info.get(MASK) for lane, info in step.finals.items()}
        rows = rows_of(batch, self.observations.space) if self.guide.baseline else []
        self.guide.arrive(rows, masks, last)

    def step_locals(self) -> Info:
        step = self._last
        return dict(zip(_LOCALS, (self._actions, *step[:3], step.all_infos()), strict=True))


class VecEnvWorld(VectorWorld):
    """SB3's VecEnv."""

    _step = staticmethod(replies.step_vec_env)

    def _reset(self, seed: int | None) -> tuple[Any, Any]:
        if seed is not None and isinstance(core := layers(self.env)[-1], gym.vector.VectorEnv):
            replies.reset(core, seed)  # as under SuperSuit: it takes a seed in no other way
        elif seed is not None:
            self.env.seed(seed)
        return replies.reset_vec_env(self.env)


def world_class(env: Any) -> type[PythonWorld]:
    if isinstance(env, gym.Env):
        return SingleWorld
    if isinstance(env, gym.vector.VectorEnv):
        return VectorWorld
    if hasattr(env, "step_wait") and hasattr(env, "num_envs"):
        return VecEnvWorld
    is_old = any(kind.__module__.partition(".")[0] == "gym" for kind in type(env).__mro__)
    raise TypeError(
        f"env must be an id, a Gymnasium env or vector env, or an SB3 VecEnv, not {env!r}. "
        + (replies.OLD_API if is_old else "An env of your own must subclass gymnasium.Env.")
    )


def spaces_of(env: Any) -> tuple[gym.Space[Any], gym.Space[Any]]:
    world_class(env)  # refuses what is no env
    return replies.spaces_of(env)


def n_lanes_of(env: Any) -> int:
    if isinstance(env, gym.Env):
        return 1
    if len(set(map(id, singles := cores(env)))) < len(singles):
        raise ValueError(
            "Several lanes of this vector env are one env object, so their episodes would mix. "
            "Make a new env in each function: lambda: gym.make(...), not lambda: env."
        )
    return checks.whole("The number of envs", env.num_envs, 1, checks.MAX_ENVS)
