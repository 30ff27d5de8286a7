"""An agent's hold on its env: where the open episodes stand, and how to take steps."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from sdm_gym import checks, replies
from sdm_gym._jit import bind
from sdm_gym.agents.baseline import Baseline
from sdm_gym.agents.rollout.guide import Guide
from sdm_gym.agents.rollout.worlds import (
    CompiledWorld,
    PythonWorld,
    SingleWorld,
    n_lanes_of,
    world_class,
)
from sdm_gym.agents.rollout.wrappers import cores, layers, members, time_limit
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.loop import Pair, run_compiled
from sdm_gym.replies import Info
lazy from sdm_gym.agents.sb3 import as_vec_env

Bookmark = dict[str, Any]  # plain data: a compiled task's whole state, else only its step count


class Driver:
    world: PythonWorld

    def __init__(self, learner: Learner, baseline: Baseline | None) -> None:
        self.learner, self.guide = learner, Guide(learner, baseline)
        self.resets: list[None] = []  # of the env, by others, since its last step
        self.steps = learner.clock["steps"].data
        self.bookmark: Bookmark | None = None  # None when no episode is open
        self._learning = False
        self.attach(None)

    def attach(self, env: Any, carries_on: bool = False) -> None:
        if env is not None and n_lanes_of(env) != len(self.learner.lanes):
            self.learner.resize(n_lanes_of(env), self.learner.exchange.forbidden.shape[2])
            self.bookmark = None
        self.env, self._env_is_new = env, not carries_on
        if self._learning and not carries_on:
            self.resets.append(None)
        self.compiled: CompiledWorld | None = None
        self._limit: Any = None
        self._left: list[Any] | None = None  # the env's signs of use, as learning left them
        self._vec_env: Any = env
        self._bound: tuple[Any, Any] = (None, None)  # a core, and the compiled loop over it
        if env is not None:
            self.world = world_class(env)(env, self.guide)
            self.inspect_env()

    def inspect_env(self) -> None:
        """See whether the env can be compiled. Between runs, a user may have patched it."""
        if self.env is None:
            raise ValueError(
                "This agent has no env: call set_env(env), or load(path, env=env). "
                "In a loop of your own, call act and observe."
            )
        if self.world.exchange.events is not self.learner.exchange.events:
            self.attach(self.env)  # `act` has left the learner with one lane
        self.world.inspect()
        if isinstance(self.world, SingleWorld):
            before, now = (
                self.compiled,
                self.world.compiled(self.learner.episodes, self.learner.cursor),
            )
            if not (before and now and before.limit == now.limit):
                self.compiled, self._limit, self._bound = now, time_limit(self.env), (None, None)

    def vec_env(self) -> Any:
        if isinstance(self._vec_env, gym.Env | gym.vector.VectorEnv):
            self._vec_env = as_vec_env(self.env)
        return self._vec_env

    def final_infos(self, count: int) -> Callable[[int], Info]:
        """The last info of each of the episodes just taken from the learner, by position."""
        if infos := self.world.final_infos[:count]:
            del self.world.final_infos[:count]
            return infos.__getitem__
        assert self.compiled
        task, states = self.env.unwrapped, self.compiled.last_states

        def info(episode: int) -> Info:
            if not task.reports_success:
                return {}
            terminated = not np.isnan(states[episode, 0])
            return {"is_success": terminated and bool(task.is_success(states[episode]))}

        return info

    @contextmanager
    def learning(self) -> Iterator[None]:
        """An error or Ctrl-C may strike in mid-step, so it leaves no episode to carry on."""
        self._learning, self.bookmark = True, None
        self.resets.clear()
        self._tell_baseline()
        try:
            yield
            self.bookmark, self._left = self.current_bookmark(), _signs_of_use(self.env)
        finally:
            self._learning = False
            self._tell_baseline()

    def _tell_baseline(self) -> None:
        if self.guide.baseline:
            self.guide.baseline.is_learning = self._learning

    def current_bookmark(self) -> Bookmark | None:
        return (None if self.resets else self._mark()) if self._learning else self.bookmark

    def restore(self, mark: Any) -> None:
        """Take a bookmark from a model file."""
        if self.guide.baseline:  # its state is not in the file
            mark = None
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
            untouched = mark == now and self._left in (None, _signs_of_use(self.env))
            return untouched and not self._env_is_new
        if len(mark["state"]) != len(now["state"]):
            return False
        if self._env_is_new:
            replies.reset(self.env)  # for the wrappers' sake
        self.compiled.state[:], self.compiled.rng[:] = mark["state"], mark["rng"]
        if self._limit:
            self._limit._elapsed_steps = mark["elapsed"] or 0
        self._env_is_new = False
        return True

    def restart(self, seed: int | None) -> None:
        """Reset the env. A run of 0 steps then chooses the first actions."""
        age = int(self.learner.clock[0]["age"])
        if seed is not None and age:  # a trained agent must not meet its first episodes again
            seed = int(np.random.SeedSequence([seed, age]).generate_state(1)[0])
        self.world.restart(seed if self._env_is_new else None)
        self.learner.take_episodes()
        self.resets.clear()
        self._env_is_new, self.learner.cursor["lane"] = False, 0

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
        core = self.learner.core
        if self._bound[0] is not core:
            self._bound = core, bind(run_compiled, Pair(self.compiled, core), 0)
        loop: Callable[[int], bool] = self._bound[1]
        return loop

    def compile(self) -> None:
        for core in cores(self.env) if self.env is not None else ():
            for kernel in ("_compiled_reset", "_compiled_step"):
                getattr(core, kernel, None)  # our own envs compile these on first use
        if self.compiled:
            self._compiled_loop()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has a copy of the env, unless that holds processes, windows or open files."""
        try:
            env = cloudpickle.dumps(_whole_layers(self.env))
        except Exception as error:  # each kind of handle refuses in its own way
            warnings.warn(
                f"The copy of the agent has no env, which cannot be pickled ({error}). "
                "Call set_env on the copy before it learns.",
                stacklevel=2,
            )
            env = pickle.dumps([None])
        return {
            "learner": self.learner,
            "baseline": self.guide.baseline,
            "env": env,
            "bookmark": self.current_bookmark(),
            "carries_on": not (self._env_is_new or _copies_lose_state(self.env)),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Driver.__init__(self, state["learner"], state["baseline"])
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
    return env is not None and any(isinstance(each, gym.utils.EzPickle) for each in cores(env))


def _signs_of_use(env: Any) -> list[Any]:
    """What changes when someone else plays an env: its step counts and its random state."""
    every = [layer for each in members(env) or [env] for layer in layers(each)]
    sources = [getattr(vars(layer).get("_np_random"), "bit_generator", None) for layer in every]
    counts = [vars(layer).get("_elapsed_steps") for layer in every]
    return [*counts, *(repr(source.state) for source in sources if source)]
