"""Wrappers, and the vector envs of Gymnasium and SB3."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from small_envs import KINDS, Script, assert_same, make_task, on_cart_pole, on_its_task
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

from sdm_gym import CMACSarsa, SDMSarsa
from sdm_gym.envs.mountain_car import MountainCarEnv

VECTORS = {mode.name: partial(SyncVectorEnv, autoreset_mode=mode) for mode in AutoresetMode}
VECTORS["dummy"] = DummyVecEnv
VECTORS["listed"] = lambda makers: wrappers.vector.DictInfoToList(VECTORS["SAME_STEP"](makers))
cart_pole = partial(gym.make, "CartPole-v1", max_episode_steps=20)
swimmer = partial(gym.make, "Swimmer2Link-v0")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("vector", ["dummy", "SAME_STEP", "DISABLED"])
def test_a_vector_of_one_gives_the_same_agent_as_the_env_alone(kind, vector):
    envs = VECTORS[vector]([partial(make_task, kind)])
    assert_same(KINDS[kind](envs, seed=0).learn(1000), on_its_task(kind).learn(1000))


@pytest.mark.parametrize("vector", VECTORS)
def test_each_env_has_its_own_trace_and_no_filler_is_learned(vector):
    """Three envs on separate ground must each teach what it would teach alone."""
    scripts = [
        partial(Script, [0, 1, 2], [1, 5]),
        partial(Script, [10, 11, 12, 11], [2, 0, -7], terminates=False),
        partial(Script, [20, 20], [3], terminates=False),
    ]
    settings = {"gamma": 0.9, "trace_decay": 0.8, "bounds": (0, 8)}
    envs = VECTORS[vector](scripts)
    together = CMACSarsa.paper(envs, **settings).learn(3 * 17 - 2)
    assert together.num_timesteps == 3 * 17
    for make, member in zip(scripts, envs.unwrapped.envs, strict=True):
        alone = CMACSarsa.paper(make(), **settings).learn(len(member.actions))
        points = np.array(member.points)[:, None]
        assert np.array_equal(together.q_values(points), alone.q_values(points))
    assert {episode["r"] for episode in together.ep_info_buffer} == {6, -5, 3}


def test_envs_in_other_processes_give_the_same_agent():
    local = on_cart_pole(DummyVecEnv([cart_pole] * 2)).learn(500)
    for envs in (
        SubprocVecEnv([cart_pole] * 2, start_method="fork"),
        AsyncVectorEnv([cart_pole] * 2, autoreset_mode=AutoresetMode.SAME_STEP, context="fork"),
    ):
        assert_same(on_cart_pole(envs).learn(500), local)
        envs.close()


@pytest.mark.parametrize("env_id", ["CartPole-v1", "HunterPrey-v0"])
def test_a_native_vector_env_is_learned_from_in_whole_steps(env_id):
    envs = wrappers.vector.RecordEpisodeStatistics(gym.make_vec(env_id, 16), buffer_length=10**4)
    agent = SDMSarsa(envs, seed=0, stats_window_size=10**4).learn(3000)
    assert (agent.n_envs, agent.num_timesteps) == (16, 3008)
    assert [each["l"] for each in agent.ep_info_buffer] == list(envs.length_queue) != []


def test_more_envs_than_the_buffer_of_episodes_can_end_at_once():
    envs = DummyVecEnv([partial(Script, [lane % 8, 0], [lane]) for lane in range(1500)])
    agent = SDMSarsa.paper(envs, stats_window_size=10**4).learn(3000)
    assert [each["r"] for each in agent.ep_info_buffer] == list(range(1500)) * 2


def test_the_number_of_envs_can_change_between_runs():
    agent = on_cart_pole(trace_decay=0.5).learn(50)
    agent.set_env(DummyVecEnv([cart_pole] * 3))
    assert agent.learn(50, reset_num_timesteps=False).num_timesteps == 101
    agent.env = cart_pole()
    assert agent.learn(50, reset_num_timesteps=False).num_timesteps == 151


class Unpaid(MountainCarEnv):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 0.0, *rest


class UnpaidLimit(wrappers.TimeLimit):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 0.0, *rest


@pytest.mark.parametrize(
    "make",
    [
        Unpaid,
        lambda: UnpaidLimit(MountainCarEnv(), 50),
        lambda: wrappers.TransformReward(make_task("paper-sdm"), lambda reward: 0.0),
    ],
)
def test_no_wrapper_or_override_is_skipped(make):
    agent = SDMSarsa.paper(make()).learn(300)
    assert agent.loop == "python"
    assert not agent.locations().values.any()


def test_every_time_limit_and_monitor_counts():
    monitor = Monitor(make_task("paper-sdm"))
    SDMSarsa.paper(monitor, seed=0).learn(1000)
    assert monitor.get_total_steps() == 1000
    for env in (wrappers.TimeLimit(make_task("paper-sdm"), limit) for limit in (10, 1000)):
        lengths = SDMSarsa.paper(env, seed=0).learn(1000).history["episode_length"]
        assert lengths.max() == min(env._max_episode_steps, 150)


def test_an_env_that_is_patched_between_runs_is_run_as_patched():
    agent, steps = on_its_task("paper-sdm").learn(100), []
    agent.env._max_episode_steps = 7
    assert max(each["l"] for each in agent.learn(100).ep_info_buffer) == 7
    step = agent.env.step
    agent.env.step = lambda action: steps.append(action) or step(action)
    assert (agent.learn(100).loop, len(steps)) == ("python", 100)


class Repeats(gym.Wrapper):
    action_repeat = 4

    def step(self, action):
        return [self.env.step(action) for _ in range(self.action_repeat)][-1]


class Reversed(gym.ObservationWrapper):
    angles = (3,)

    def observation(self, observation):
        return observation[::-1]


def normalized():
    return wrappers.NormalizeObservation(swimmer())


@pytest.mark.parametrize(
    ("make", "keeps_angles", "keeps_repeat"),
    [
        (swimmer, True, True),
        (lambda: Monitor(wrappers.ClipReward(swimmer(), 0, 1)), True, True),
        (normalized, False, True),
        (lambda: wrappers.FrameStackObservation(swimmer(), 2), False, False),
        (lambda: Repeats(swimmer()), False, False),
        (lambda: gym.make_vec("Swimmer2Link-v0", 2), True, True),
        (lambda: SyncVectorEnv([swimmer]), True, True),
        (lambda: AsyncVectorEnv([swimmer], context="fork"), True, True),
        (lambda: wrappers.vector.NormalizeObservation(SyncVectorEnv([swimmer])), False, None),
        (lambda: VecMonitor(DummyVecEnv([swimmer])), True, True),
        (lambda: DummyVecEnv([normalized]), False, True),
        (lambda: VecNormalize(DummyVecEnv([swimmer])), False, True),
        (lambda: VecNormalize(DummyVecEnv([swimmer]), norm_obs=False), True, True),
        (lambda: VecFrameStack(DummyVecEnv([swimmer]), 2), False, None),
        (lambda: SubprocVecEnv([lambda: Monitor(swimmer())], start_method="fork"), True, True),
        (lambda: SubprocVecEnv([normalized], start_method="fork"), False, None),
    ],
)
def test_a_declaration_passes_only_wrappers_that_keep_it_true(make, keeps_angles, keeps_repeat):
    task, env = swimmer().unwrapped, make()
    settings = SDMSarsa(env).settings
    env.close()
    assert task.angles
    assert settings.angles == (task.angles if keeps_angles else ())
    assert keeps_repeat is None or settings.action_repeat == (
        (keeps_repeat and task.action_repeat) or None
    )


def test_wrappers_and_users_can_declare_angles():
    assert SDMSarsa(Reversed(swimmer())).settings.angles == (3,)
    assert SDMSarsa(swimmer(), angles=()).settings.angles == ()
    agent = SDMSarsa.paper(Script([3.1, 0], [1]), radii=0.5, angles=[0], seed=0).learn(100)
    assert agent.q_values([3.1 - 2 * np.pi]) == pytest.approx([1], abs=1e-3)


def test_an_env_may_use_our_names_for_its_own_ends():
    class Arm(Script):
        angles, envs, venv = np.array([0.5, 1.5]), "left and right", 3

        def step(self, action):
            return *super().step(action)[:4], {"episode": 7}

    agent = CMACSarsa.paper(Arm([0, 1], [2]), verbose=1).learn(5)
    assert (agent.settings.angles, agent.ep_info_buffer[0]["r"]) == ((), 2)


def test_too_many_envs_are_refused():
    with pytest.raises(ValueError, match=r"number of envs .* to 65,536"):
        SDMSarsa(gym.make_vec("CartPole-v1", 65_537))
