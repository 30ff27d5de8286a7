"""An agent's hold on its env: where the open episodes stand, and how to take steps."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from sdm_gym import checks
from sdm_gym.agents.engine import Engine
from sdm_gym.agents.loop import Pair, run, run_compiled
from sdm_gym.agents.spaces import Observations
from sdm_gym.agents.worlds import CompiledWorld, PythonWorld, SingleWorld, n_lanes_of, world_class
from sdm_gym.agents.wrappers import layers, members, normalises, time_limit
from sdm_gym.extras import require
from sdm_gym.jit import bind

Bookmark = dict[str, Any]  # plain data: a compiled task's whole state, else only its step count


class Stage:
    world: PythonWorld

    def __init__(
        self, engine: Engine, observations: Observations, actions: np.ndarray[Any, Any]
    ) -> None:
        self.engine, self._observations, self._actions = engine, observations, actions
        self.steps = engine.clock["steps"].data
        self.bookmark: Bookmark | None = None  # None when no episode is open
        self._learning = False
        self.attach(None)

    def attach(self, env: Any, carries_on: bool = False) -> None:
        if env is not None and n_lanes_of(env) != len(self.engine.lanes):
            self.engine.set_lanes(n_lanes_of(env))
            self.bookmark = None
        self.env, self._env_is_new = env, not carries_on
        self.compiled: CompiledWorld | None = None
        self._limit: Any = None
        self._vec_env: Any = env
        self._bound: tuple[Any, Any] = (None, None)  # a learner, and the compiled loop over it
        if env is not None:
            self.engine.expect_drift(normalises(env))
            exchange = self.engine.exchange
            self.world = world_class(env)(env, self._observations, self._actions, exchange)
            self.inspect_env()

    def inspect_env(self) -> None:
        """See whether the env can be compiled. Between runs, a user may have patched it."""
        if self.env is None:
            raise ValueError("This agent has no env: call set_env(env), or load(path, env=env)")
        if isinstance(self.world, SingleWorld):
            before, now = self.compiled, self.world.compiled()
            if not (before and now and before.limit == now.limit):
                self.compiled, self._limit, self._bound = now, time_limit(self.env), (None, None)

    def vec_env(self) -> Any:
        if isinstance(self._vec_env, gym.Env):
            wrap = require("stable_baselines3.common.base_class", "sb3").BaseAlgorithm._wrap_env
            self._vec_env = wrap(self.env)
        return self._vec_env

    @contextmanager
    def learning(self) -> Iterator[None]:
        """An error or Ctrl-C may strike in mid-step, so it leaves no episode to carry on."""
        self._learning, self.bookmark = True, None
        try:
            yield
            self.bookmark = self._mark()
        finally:
            self._learning = False

    def current_bookmark(self) -> Bookmark | None:
        return self._mark() if self._learning else self.bookmark

    def restore(self, mark: Any) -> None:
        """Take a bookmark from a model file."""
        if mark is not None:
            if mark["elapsed"] is not None:
                checks.whole("elapsed", mark["elapsed"], 0, 2**62)
            if mark["task"] is not None:
                mark["state"] = [float(each) for each in mark["state"]]
                checks.finite("The env's state", np.array(mark["state"]))
                mark["rng"] = np.array(mark["rng"], np.uint64).reshape(4).tolist()
        self.bookmark = mark

    def _mark(self) -> Bookmark:
        mark = {"task": None, "elapsed": self._limit and self._limit._elapsed_steps}
        if task := self.compiled:
            mark["task"] = f"{task.dynamics!r}, limit {task.limit}"
            mark |= {"state": task.state.tolist(), "rng": task.rng.tolist()}
        return mark

    def resume(self) -> bool:
        """Put the env back in the episodes that the agent left, if that can be done."""
        mark, now = self.bookmark, self._mark()
        if mark is None or mark["task"] != now["task"]:
            return False
        if self.compiled is None:
            return not self._env_is_new and mark == now  # else it was stepped in the meantime
        if len(mark["state"]) != len(now["state"]):
            return False
        if self._env_is_new:
            self.env.reset()  # for the wrappers' sake
        self.compiled.state[:], self.compiled.rng[:] = mark["state"], mark["rng"]
        if self._limit:
            self._limit._elapsed_steps = mark["elapsed"] or 0
        self._env_is_new = False
        return True

    def restart(self, seed: int | None) -> None:
        """Reset the env. A run of 0 steps then chooses the first actions."""
        age = int(self.engine.clock[0]["age"])
        if seed is not None and age:  # a trained agent must not meet its first episodes again
            seed = int(np.random.SeedSequence([seed, age]).generate_state(1)[0])
        self.world.restart(seed if self._env_is_new else None)
        self.engine.take_episodes()
        self._env_is_new, self.engine.cursor["lane"] = False, 0

    def run_python(self, steps: int) -> bool:
        return run(self.world, self.engine, steps)

    def run_compiled(self, steps: int) -> bool:
        assert self.compiled
        if self._limit:
            self.compiled.elapsed[0] = self._limit._elapsed_steps
        ready = self._compiled_loop()(steps)
        if self._limit:
            self._limit._elapsed_steps = int(self.compiled.elapsed[0])
        return ready

    def _compiled_loop(self) -> Callable[[int], bool]:
        assert self.compiled
        learner = self.engine.learner
        if self._bound[0] is not learner:
            self._bound = learner, bind(run_compiled, Pair(self.compiled, learner), 0)
        loop: Callable[[int], bool] = self._bound[1]
        return loop

    def compile(self) -> None:
        if self.compiled:
            _ = self.env.unwrapped._compiled_reset
            self._compiled_loop()
        else:
            _ = self.engine.respond

    def __getstate__(self) -> dict[str, Any]:
        """A copy has a copy of the env, unless that holds processes, windows or open files."""
        try:
            env = cloudpickle.dumps(_whole_layers(self.env))
        except pickle.PicklingError, TypeError, ValueError, RuntimeError:
            env = pickle.dumps([None])
        return {
            "parts": (self.engine, self._observations, self._actions),
            "env": env,
            "bookmark": self.current_bookmark(),
            "carries_on": not (self._env_is_new or _copies_lose_state(self.env)),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Stage.__init__(self, *state["parts"])
        self.bookmark = state["bookmark"]
        copies = pickle.loads(state["env"])
        for wrapper, inner in pairwise(copies):
            if vars(wrapper).get("venv", inner) is None:
                wrapper.set_venv(inner)
        self.attach(copies[0], state["carries_on"])


def _whole_layers(env: Any) -> list[Any]:
    """What to pickle of an env: every layer, since a pickled VecNormalize drops what it wraps."""
    return [None] if env is None else layers(env)


def _copies_lose_state(env: Any) -> bool:
    singles = [] if env is None else members(env) or [env]
    return any(isinstance(layers(each)[-1], gym.utils.EzPickle) for each in singles)
