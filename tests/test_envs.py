"""What every registered task owes to Gymnasium and to its users."""

import copy
import os
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

import sdm_gym  # noqa: F401
from sdm_gym.envs.base import DynamicsEnv

IDS = [name for name, spec in gym.registry.items() if str(spec.entry_point).startswith("sdm_gym.")]
CONTINUOUS = ("Swimmer3Link-v0", {"continuous": True})


@pytest.fixture(params=[*((name, {}) for name in IDS), CONTINUOUS], ids=str)
def env(request, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    name, settings = request.param
    return gym.make(name, **settings)


def some_actions(env, count):
    env.action_space.seed(0)
    return [env.action_space.sample() for _ in range(count)]


def play(env, actions):
    results = []
    for action in actions:
        results.append(env.step(action))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


def run_python(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def test_the_ids_and_their_time_limits():
    assert {name: gym.spec(name).max_episode_steps for name in IDS} == {
        "MountainCarClassic-v0": 1000,
        "HunterPrey-v0": 200,
        "HunterPrey3-v0": 200,
        "HunterPrey5-v0": 200,
        "Swimmer2Link-v0": 2000,
        "Swimmer3Link-v0": 2000,
    }


@pytest.mark.filterwarnings("ignore:.*Box observation space m.* is -?infinity")
@pytest.mark.filterwarnings("ignore:.*we recommend using a symmetric")
def test_gymnasium_accepts_it(env):
    check_env(env.unwrapped)


def test_stable_baselines_accepts_it(env):
    from stable_baselines3.common.env_checker import check_env

    check_env(env)


def test_observations_are_fresh_and_inside_the_space(env):
    env.reset(seed=0)
    observations = [result[0] for result in play(env, some_actions(env, 500))]
    assert all(seen in env.observation_space for seen in observations)
    assert not np.shares_memory(observations[0], observations[1])


def test_the_declared_angles_are_the_coordinates_bounded_by_pi(env):
    bounded_by_pi = np.flatnonzero(env.observation_space.high == np.float32(np.pi))
    assert env.unwrapped.angles == tuple(bounded_by_pi)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_in_mid_episode_carries_on_identically(env, clone):
    actions = some_actions(env, 100)
    env.reset(seed=1)
    play(env, actions[:3])
    twin = clone(env)
    assert data_equivalence(play(twin, actions), play(env, actions), exact=True)


def test_unseeded_envs_differ(env):
    assert not np.array_equal(env.reset()[0], gym.make(env.spec).reset()[0])


def test_an_observation_can_be_used_as_a_start(env):
    env.reset(seed=2)
    for result in play(env, some_actions(env, 100)):
        if len(result) == 2 or not result[2]:
            np.testing.assert_array_equal(env.reset(options={"state": result[0]})[0], result[0])


def test_its_arrays_are_all_that_an_agent_needs_to_resume_an_episode(env):
    task, other = env.unwrapped, gym.make(env.spec).unwrapped
    assert (type(task).step, type(task).reset) == (DynamicsEnv.step, DynamicsEnv.reset)
    state, rng = task.state, task.rng
    task.reset(seed=3)
    other.reset(seed=4)
    other.state, other.rng[:] = state, rng
    actions = some_actions(env, 50)
    assert data_equivalence(play(other, actions), play(task, actions), exact=True)
    assert task.state is state
    assert task.rng is rng


def test_step_before_reset_is_refused(env):
    with pytest.raises(ResetNeeded, match="before step"):
        env.step(env.action_space.sample())


@pytest.mark.parametrize("action", [-1, 4, 10**30, 0.5, np.nan, None, "left", [0, 2], [np.nan, 0]])
def test_a_bad_action_is_named_and_changes_nothing(env, action):
    env.reset(seed=0)
    before = env.unwrapped.state.copy()
    with pytest.raises(ValueError, match=r"The action .* is not in"):
        env.step(action)
    np.testing.assert_array_equal(env.unwrapped.state, before)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("MountainCarClassic-v0", "start", "hill"),
        ("HunterPrey-v0", "n_hunters", 0),
        ("HunterPrey-v0", "n_hunters", 2.5),
        ("HunterPrey-v0", "n_hunters", 10**9),
        ("HunterPrey-v0", "n_to_capture", 3),
        ("HunterPrey-v0", "n_to_survive", True),
        ("Swimmer2Link-v0", "n_links", 1),
        ("Swimmer2Link-v0", "n_links", "3"),
        ("Swimmer2Link-v0", "continuous", "no"),
        ("Swimmer2Link-v0", "render_mode", "ansi"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not in the possible render_modes")
def test_a_bad_setting_is_named(name, setting, value):
    with pytest.raises(ValueError, match=f"{setting} must be .* not {value!r}"):
        gym.make(name, **{setting: value})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("MountainCarClassic-v0", {"state": [0]}, "must be 2 finite numbers"),
        ("MountainCarClassic-v0", {"state": [0, np.nan]}, "must be 2 finite numbers"),
        ("MountainCarClassic-v0", {"state": "valley"}, "must be 2 finite numbers"),
        ("MountainCarClassic-v0", {"state": [0, 0.08]}, r"Coordinate 1 .* 0\.08, outside"),
        ("MountainCarClassic-v0", {"start": [0, 0]}, "option of reset .* not 'start'"),
        ("HunterPrey-v0", {"state": [-1, 0, 9, 0, 2]}, "Coordinate 0"),
        ("HunterPrey-v0", {"state": [9, 0, 100, 0, 1]}, "1 hunters alive"),
        ("HunterPrey-v0", {"state": [9, 0, 9, 0, 1.5]}, "1.5 hunters alive"),
        ("Swimmer2Link-v0", {"state": [0, 0, 90, 0, 0, 0]}, "Coordinate 2"),
        ("Swimmer2Link-v0", {"state": [np.inf, 0, 0, 0, 0, 0]}, "6 finite numbers"),
    ],
)
def test_a_bad_start_is_named_and_changes_nothing(name, options, message):
    task = gym.make(name).unwrapped
    task.reset(seed=0)
    before = copy.deepcopy((task.state, task.rng))
    with pytest.raises(ValueError, match=message):
        task.reset(seed=1, options=options)
    assert data_equivalence((task.state, task.rng), before, exact=True)


def test_numpy_integers_as_settings_give_the_same_compiled_type():
    dynamics = gym.make("HunterPrey-v0", n_hunters=np.uint8(4)).unwrapped.dynamics
    assert [type(constant) for constant in dynamics] == [int] * 3


def test_registering_loads_no_compiler_and_making_compiles_nothing():
    code = """
import sys, gymnasium, sdm_gym
print("numba" in sys.modules)
gymnasium.make("sdm_gym:HunterPrey-v0", render_mode="rgb_array")
from sdm_gym.envs.base import _reset, _step
print(_reset.signatures + _step.signatures, "pygame" in sys.modules)
"""
    assert run_python(code, NUMBA_DISABLE_JIT="0") == "False\n[] False\n"


def test_the_tasks_behave_the_same_without_the_compiler(capsys):
    code = """
import gymnasium, sdm_gym
for name in ["MountainCarClassic-v0", "HunterPrey3-v0", "Swimmer3Link-v0"]:
    for mode in ["sync", "vector_entry_point"]:
        envs = gymnasium.make_vec(name, 2, mode)
        envs.reset(seed=0)
        for step in range(60):
            observations = envs.step([step % 3, 1])[0]
        print(*observations.ravel())
"""
    exec(code)
    compiled = capsys.readouterr().out.split()
    plain = run_python(code, NUMBA_DISABLE_JIT="1").split()
    np.testing.assert_allclose(np.array(plain, float), np.array(compiled, float), atol=1e-5)
