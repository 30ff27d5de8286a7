"""Many copies of a task, stepped in one compiled call."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from sdm_gym import checks
from sdm_gym._jit import bind, kernel
from sdm_gym.arrays import Flags, Floats, Floats32, Ints, Words
from sdm_gym.dynamics import Dynamics, move, observe, start
from sdm_gym.envs import inputs
from sdm_gym.envs.base import DynamicsEnv, without_cached
from sdm_gym.rng import seeded

_NO_LIMIT = -1  # as in gym.make


class _Copies(NamedTuple):
    """Each array has a row for each env."""

    dynamics: Dynamics
    time_limit: int
    states: Floats
    rngs: Words
    elapsed: Ints
    ended: Flags


@kernel
def _reset(copies: _Copies, chosen: Flags, draw: bool, observations: Floats32) -> None:
    dynamics, states, rngs = copies.dynamics, copies.states, copies.rngs
    for env in range(len(states)):
        if chosen[env]:
            copies.elapsed[env], copies.ended[env] = 0, False
            if draw:
                start(dynamics, states[env], rngs[env])
        observe(dynamics, states[env], observations[env])


@kernel
def _step(
    copies: _Copies,
    actions: Any,
    observations: Floats32,
    rewards: Floats,
    terminations: Flags,
    truncations: Flags,
) -> None:
    """Move each env, but restart those that ended on the step before."""
    dynamics, states, elapsed, ended = copies.dynamics, copies.states, copies.elapsed, copies.ended
    for env in range(len(states)):
        state, rng = states[env], copies.rngs[env]
        if ended[env]:
            start(dynamics, state, rng)
            elapsed[env] = 0
        else:
            rewards[env], terminations[env] = move(dynamics, state, actions[env], rng)
            elapsed[env] += 1
            truncations[env] = elapsed[env] == copies.time_limit
        ended[env] = terminations[env] or truncations[env]
        observe(dynamics, state, observations[env])


class DynamicsVectorEnv(VectorEnv[Floats32, Any, Any]):
    """Gives what a `SyncVectorEnv` of time-limited `make_env(**settings)` would, much faster.

    `partial(DynamicsVectorEnv, make_env)` is a `vector_entry_point` for `gym.register`.
    """

    def __init__(
        self,
        make_env: Callable[..., DynamicsEnv],
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        self.num_envs = count = checks.whole("num_envs", num_envs, 1)
        limit = _NO_LIMIT
        if max_episode_steps not in (None, _NO_LIMIT):
            limit = checks.whole("max_episode_steps", max_episode_steps, 1)
        self._task = task = make_env(**settings)
        if type(task).step is not DynamicsEnv.step or type(task).reset is not DynamicsEnv.reset:
            raise TypeError(f"{task} has its own step or reset: use vectorization_mode='sync'.")
        checks.one_of("A vector env's render_mode", task.render_mode, [None, "rgb_array"])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.render_mode = task.render_mode
        self.metadata = task.metadata | {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": [mode for mode in task.metadata["render_modes"] if mode != "human"],
        }
        self.angles, self.action_repeat = task.angles, task.action_repeat
        self.single_observation_space = task.observation_space
        self.single_action_space = task.action_space
        self.observation_space = batch_space(task.observation_space, count)
        self.action_space = batch_space(task.action_space, count)
        self._shape = (count, len(task.observation_space.low))
        self._actions = inputs.actions_of(task.action_space)
        self._copies = _Copies(
            task.dynamics,
            limit,
            states=np.zeros((count, len(task.state))),
            rngs=np.random.SFC64().random_raw((count, len(task.rng))),
            elapsed=np.zeros(count, np.int64),
            ended=np.zeros(count, np.bool_),
        )
        self._has_reset = False

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Floats32, dict[str, Any]]:
        """Env i takes `seed + i` or `seed[i]`. `options["reset_mask"]` picks the envs to reset."""
        options = dict(options or {})
        chosen = self._chosen(options.pop("reset_mask", np.ones(self.num_envs, np.bool_)))
        requested = self._task.requested_state(options)
        if seed is not None:
            self._seed(seed, chosen)
        if requested is not None:
            self._copies.states[chosen] = requested
        self._has_reset = True
        return self._restart(chosen, draw=requested is None), {}

    def step(self, actions: Any) -> tuple[Floats32, Floats, Flags, Flags, dict[str, Any]]:
        ended, mode = self._copies.ended, self.autoreset_mode
        if not self._has_reset:
            raise ResetNeeded("Call reset() before step().")
        if mode is AutoresetMode.DISABLED and ended.any():
            raise ResetNeeded(f"Autoreset is disabled: reset the envs {np.flatnonzero(ended)}.")
        actions = self._actions.many(actions, self.num_envs)
        observations, rewards, terminations, truncations = results = self._blank_results()
        moved = ~ended
        self._compiled_step(actions, *results)
        infos = self._successes(moved, terminations)
        if mode is AutoresetMode.SAME_STEP and np.count_nonzero(ended):
            final = np.full(self.num_envs, None, dtype=object)
            for env in ended.nonzero()[0].tolist():
                final[env] = observations[env]
            infos = self._successes(~ended, np.zeros_like(ended)) | {
                "final_obs": final,
                "_final_obs": ended.copy(),
                "final_info": self._successes(ended.copy(), terminations),
                "_final_info": ended.copy(),
            }
            observations = self._restart(ended.copy(), draw=True)
        return observations, rewards, terminations, truncations, infos

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        if not self._has_reset:
            raise ResetNeeded("Call reset() before render().")
        for artist, state in zip(self._artists, self._copies.states, strict=True):
            artist.state = state
        return tuple(artist.draw() for artist in self._artists)

    def _successes(self, reporting: Flags, terminations: Flags) -> dict[str, Any]:
        if not (self._task.reports_success and np.count_nonzero(reporting)):
            return {}
        won = np.zeros(self.num_envs, np.bool_)
        for env in terminations.nonzero()[0].tolist():
            won[env] = self._task.is_success(self._copies.states[env])
        return {"is_success": won, "_is_success": reporting}

    def _chosen(self, mask: Any) -> Flags:
        chosen = np.array(mask)
        if chosen.shape != (self.num_envs,) or chosen.dtype != np.bool_:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {mask!r}.")
        if not (self._has_reset or chosen.all()):
            raise ResetNeeded("The first reset() must include every env.")
        return chosen

    def _seed(self, seed: Any, chosen: Flags) -> None:
        seeds = seed
        if np.ndim(seed) == 0:
            first = checks.whole("seed", seed, 0)
            super().reset(seed=first)
            seeds = range(first, first + self.num_envs)
        if len(seeds) != self.num_envs:
            raise ValueError(f"Expected one seed or {self.num_envs} of them, not {len(seeds)}.")
        for env in np.flatnonzero(chosen).tolist():
            if seeds[env] is not None:
                self._copies.rngs[env] = seeded(checks.whole("seed", seeds[env], 0))

    def _restart(self, chosen: Flags, draw: bool) -> Floats32:
        observations = np.zeros(self._shape, np.float32)
        self._compiled_reset(chosen, draw, observations)
        return observations

    def _blank_results(self) -> tuple[Floats32, Floats, Flags, Flags]:
        count = self.num_envs
        observations = np.zeros(self._shape, np.float32)
        return observations, np.zeros(count), np.zeros(count, np.bool_), np.zeros(count, np.bool_)

    @cached_property
    def _compiled_reset(self) -> Callable[..., None]:
        return bind(_reset, self._copies, self._copies.ended, True, self._blank_results()[0])

    @cached_property
    def _compiled_step(self) -> Callable[..., None]:
        actions = np.array([self._actions.example])
        return bind(_step, self._copies, actions, *self._blank_results())

    @cached_property
    def _artists(self) -> list[DynamicsEnv]:
        """A task for each env, since a picture can depend on the ones before it."""
        return [copy.deepcopy(self._task) for _ in range(self.num_envs)]

    def __getstate__(self) -> dict[str, Any]:
        return without_cached(self)
