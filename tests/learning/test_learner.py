"""The learner with no env, its buffer, and its frozen policy."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from small_envs import KINDS, Script, make_task, on_its_task

from sdm_gym import SDMSarsa, load
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.settings import PaperCMACSettings, SDMSettings

LINE, THREE = spaces.Box(0, 1, (1,), np.float64), spaces.Discrete(3)
BOTH_RULES = pytest.mark.parametrize("kind", [SDMSettings, PaperCMACSettings])


class Forgetful(SDMSarsa):
    CONSTANTS = Constants(capacity=300)


@pytest.mark.parametrize("kind", KINDS)
def test_fed_the_same_steps_it_learns_what_learn_does(kind):
    agent, env = on_its_task(kind).learn(1500), make_task(kind)
    learner = Learner(env.observation_space, env.action_space, agent.settings, seed=0)
    learner.start(env.reset(seed=0)[0])
    for step in range(1500):
        if step == 700:  # between observing and acting, with nothing compiled at hand
            learner = copy.deepcopy(learner)
        observation, reward, terminated, truncated, _ = env.step(learner.act())
        learner.observe(observation, reward, terminated, truncated)
        if terminated or truncated:
            learner.start(env.reset()[0])
    learner.act()
    assert np.array_equal(learner.frozen().terms, agent._learner.frozen().terms)


def test_it_needs_no_env_code(python):
    python("""
        import sys
        import sdm_gym.learning.learner
        unwanted = "gymnasium.envs.classic", "sdm_gym.envs.", "sdm_gym.agents", "stable_baselines3"
        assert not [name for name in sys.modules if name.startswith(unwanted)]
    """)


@BOTH_RULES
def test_it_learns_from_the_action_that_was_applied(kind):
    learner = Learner(LINE, spaces.Box(-2, 2, (1,)), kind(action_bins=5), seed=0)
    for x in np.random.default_rng(0).random((600, 1)):
        learner.start(x)
        learner.act()
        applied = [1.9] if int(1000 * x[0]) % 2 else [-2.0]  # an operator who does not listen
        learner.observe(x, applied[0], terminated=True, applied=applied)
    assert learner.frozen().q_values(np.array([0.5]))[4] == pytest.approx(1.9, abs=0.1)
    if kind is SDMSettings:
        assert set(learner.rule.buffer.applied[1:1200:2, 0]) == {1.9, -2.0}


@BOTH_RULES
def test_a_forbidden_action_is_neither_taken_nor_bootstrapped_from(kind):
    """Action 2 pays 10 and ends the episode. Only the start state allows it."""
    learner = Learner(spaces.Discrete(2), THREE, kind(gamma=1.0, epsilon=0.5), seed=0)
    for episode in range(3000):
        learner.start(episode % 2, mask=[1, 1, 1])
        if (action := learner.act()) == 2 or episode % 2:
            learner.observe(0, 10.0 * (action == 2), terminated=True)
        else:  # the state that is worth 10 elsewhere
            learner.observe(1, 0.0, mask=[1, 1, 0])
            assert learner.act() != 2
            learner.observe(0, 0.0, terminated=True)
    assert learner.frozen().q_values(np.zeros(1)) == pytest.approx([0, 0, 10], abs=0.5)
    with pytest.raises(ValueError, match="mask must allow some"):
        learner.start(0, mask=[0, 0, 0])


def test_after_the_ring_wraps_only_what_it_holds_is_learned(tmp_path):
    env = Script([0, 1, 2, 3], [1, 2, 4], space=spaces.Discrete(4))
    agent = Forgetful(env, gamma=1, seed=0).learn(1000)
    assert agent.q_values([0, 1, 2]).ravel() == pytest.approx([7, 6, 4], abs=0.01)
    env.rewards = [1, 2, 5]
    agent.learn(100, reset_num_timesteps=False).save(tmp_path / "model")
    twin = load(tmp_path / "model", copy.deepcopy(env), force_reset=False)
    assert twin._learner.constants.capacity == 300
    for each in (agent, twin):
        each.learn(4000, reset_num_timesteps=False)
    assert agent.q_values([0, 1, 2]).ravel() == pytest.approx([8, 7, 5], abs=0.03)
    assert np.array_equal(twin.locations().values, agent.locations().values)


@pytest.mark.parametrize(
    ("kind", "env", "settings"),
    [
        *((kind, "HunterPrey-v0", {}) for kind in KINDS),  # with angles
        *((kind, "Blackjack-v1", {}) for kind in KINDS),
        ("sdm", "CartPole-v1", {"max_size": 200}),
        ("cmac", "CartPole-v1", {"max_size": 200}),  # full, so tiles share rows
    ],
)
def test_the_compiled_reader_agrees_with_the_frozen_policy(kind, env, settings):
    agent = KINDS[kind](gym.Wrapper(gym.make(env)), seed=0, **settings).learn(2000)
    (low, high), frozen = agent.visited_range, agent._learner.frozen()
    points = np.random.default_rng(0).uniform(1.2 * low, 1.2 * high, (60, len(low)))
    points = np.where(frozen.categorical, points.round(), points)
    points = np.vstack([points, frozen.addresses[::29] + 1e-4 * ~frozen.categorical])
    compiled = agent._learner.reader.values(points)
    assert np.count_nonzero(compiled) > 10
    assert np.allclose([frozen.q_values(x) for x in points], compiled, rtol=1e-9, atol=1e-9)
