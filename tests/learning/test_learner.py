"""The learner with no env, its buffer, and its frozen policy."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from small_envs import KINDS, Script

from sdm_gym import SDMSarsa, load
from sdm_gym.learning.constants import Constants


class Forgetful(SDMSarsa):
    CONSTANTS = Constants(capacity=300)


def test_it_needs_no_env_code(python):
    python("""
        import sys
        import sdm_gym.learning.learner
        unwanted = "gymnasium.envs.classic", "sdm_gym.envs.", "sdm_gym.agents", "stable_baselines3"
        assert not [name for name in sys.modules if name.startswith(unwanted)]
    """)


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
