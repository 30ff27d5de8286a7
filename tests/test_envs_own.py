"""A user's own dynamics in the public shell."""

import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from sdm_gym.envs.base import DynamicsEnv
from sdm_gym.envs.vector import DynamicsVectorEnv
from sdm_gym.rng import random

PLANE = spaces.Box(-99, 99, (2,))


class Walk(NamedTuple):
    """Loose on purpose: it allocates, holds an array and returns an int as its reward."""

    gains: np.ndarray

    def start(self, s, generator):
        s[:] = np.array([0.0, random(generator)])

    def move(self, s, a, generator):
        s += self.gains * a
        return -1, s[0] >= 3

    def observe(self, s, out):
        out[:] = s


def make_walk(action_space=None, **settings):
    actions = spaces.Discrete(3, start=-1) if action_space is None else action_space
    return DynamicsEnv(Walk(np.array([1.0, 2.0])), PLANE, actions, **settings)


def test_own_dynamics_make_a_whole_env():
    env = make_walk(angles=[1], action_repeat=4)
    check_env(env, skip_render_check=True)
    assert (env.angles, env.action_repeat) == ((1,), 4)
    assert env.reset(seed=5)[0][1] == np.float32(np.random.Generator(np.random.SFC64(5)).random())
    env.reset(options={"state": [3, 0]})
    env.step(-1)
    seen, reward, terminated, truncated, info = pickle.loads(pickle.dumps(env)).step(1)
    assert (seen.tolist(), reward, terminated, truncated, info) == ([3, 0], -1, True, False, {})
    assert (type(reward), type(terminated)) == (float, bool)


def test_own_dynamics_make_a_vector_env():
    envs = partial(DynamicsVectorEnv, make_walk)(num_envs=2, max_episode_steps=3, angles=[1])
    envs.reset(options={"state": [0, 0]})
    seen, _, terminated, truncated, _ = [envs.step([1, -1]) for _ in range(3)][-1]
    assert seen.tolist() == [[3, 6], [-3, -6]]
    assert (terminated.tolist(), truncated.tolist()) == ([True, False], [True, True])
    assert envs.angles == (1,)


def test_own_dynamics_run_without_the_compiler():
    tests = "test_own_dynamics_make_a_whole_env(); test_own_dynamics_make_a_vector_env()"
    code = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
    code += f"from {Path(__file__).stem} import *; {tests}"
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (spaces.Box(-0.7, 1, (2, 1)), [[-0.7], [1]], [[-0.71], [1]]),
        (spaces.Box(-np.inf, np.inf, (2,)), [5, -5], [np.inf, 0]),
        (spaces.MultiDiscrete([3, 2], start=[-1, 5]), [-1, 6], [0, 7]),
        (spaces.MultiBinary(2), [1, 0], [0.5, 0]),
    ],
)
def test_other_actions_are_checked_and_arrive_as_flat_arrays(space, good, bad):
    env = make_walk(space)
    env.reset(options={"state": [0, 0]})
    assert env.step(good)[0] == pytest.approx(np.ravel(good) * [1, 2])
    with pytest.raises(ValueError, match="is not in"):
        env.step(bad)


def test_an_array_that_is_too_short_is_caught_before_compiled_code_overruns_it():
    class Overrun(NamedTuple):
        def start(self, state, rng):
            state[2] = 0

        move = observe = start

    with pytest.raises(ValueError, match=r"Overrun indexes past the end .* state_size \(2\)"):
        DynamicsEnv(Overrun(), PLANE, spaces.Discrete(2))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"dynamics": Walk}, TypeError, "instance of a NamedTuple"),
        ({"dynamics": (1, 2)}, TypeError, "methods start, move and observe"),
        ({"observation_space": spaces.Discrete(2)}, TypeError, "float32 Box"),
        ({"observation_space": spaces.Box(0, 1, (2,), np.float64)}, TypeError, "float32 Box"),
        ({"action_space": spaces.Text(2)}, TypeError, "action_space must be"),
        ({"angles": [2]}, ValueError, "from 0 to 1, not 2"),
        ({"action_repeat": 0}, ValueError, "action_repeat must be"),
        ({"state_size": 0}, ValueError, "state_size must be"),
    ],
)
def test_a_wrong_part_is_named(change, error, message):
    parts = {"dynamics": Walk(np.ones(2)), "observation_space": PLANE, "action_space": PLANE}
    with pytest.raises(error, match=message):
        DynamicsEnv(**parts | change)


def test_what_compiled_code_holds_cannot_be_swapped_behind_its_back():
    env = make_walk()
    env.reset()
    env.step(0)
    env.state = np.array([1.0, 1.0])
    assert env.step(1)[0].tolist() == [2, 3]
    with pytest.raises(AttributeError):
        env.dynamics = Walk(np.zeros(2))


def test_the_vector_env_does_not_skip_an_overridden_step():
    class Shaped(DynamicsEnv):
        def step(self, action):
            return super().step(-action)

    with pytest.raises(TypeError, match="its own step or reset"):
        DynamicsVectorEnv(partial(Shaped, Walk(np.ones(2)), PLANE, PLANE))
