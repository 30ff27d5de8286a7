"""With no settings, the default agents find their scales from the data and get values right."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import (
    TransformObservation,
    TransformReward,
)
from small_envs import KINDS, Script, greedy_return
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

defaults = pytest.mark.parametrize("kind", ["sdm", "cmac"])
STEPS, BALANCED = 12_000, 300  # a random policy holds the pole for 22 steps, out of 500


def cart_pole(change=lambda x: x, bound=np.inf):
    space = spaces.Box(-bound, bound, change(np.zeros(4)).shape, np.float64)
    return TransformObservation(gym.make("CartPole-v1"), lambda x: change(x.astype(float)), space)


def score(kind, env):
    return greedy_return(KINDS[kind](env, seed=0).learn(STEPS), env, episodes=5)


@defaults
def test_declared_bounds_do_not_matter(kind):
    values = [
        KINDS[kind](cart_pole(bound=bound), seed=0).learn(2000).locations().values
        for bound in (np.inf, 3.4e38, 1e3, 1e-3)
    ]
    assert values[0].any()
    assert all(np.array_equal(values[0], other) for other in values[1:])


@defaults
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x * [1e6, 1e-6, -1e3, 1e-12] + [0, 5, -1e6, 0],
        lambda x: np.array([0.1, x[0], x[1], -7e9, x[2], 0, x[3]]),
    ],
    ids=["plain", "units and offsets", "constant coordinates"],
)
def test_the_pole_is_balanced_in_any_coordinates(kind, change):
    assert score(kind, cart_pole(change)) > BALANCED


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_pole_is_balanced_at_any_scale_of_reward(scale):
    assert score("sdm", TransformReward(cart_pole(), lambda r: scale * r)) / scale > BALANCED


def test_the_pole_is_balanced_under_vec_normalize():
    envs = VecNormalize(make_vec_env("CartPole-v1", 2))
    agent = KINDS["sdm"](envs, seed=0).learn(STEPS)
    envs.training = False
    assert evaluate_policy(agent, envs, 4)[0] > BALANCED


def test_box_actions_swing_the_pendulum_up():
    env = gym.make("Pendulum-v1")
    assert greedy_return(KINDS["sdm"](env, seed=0).learn(15_000), env, 5) > -500  # random: -1,200


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("space", [spaces.Discrete(1), spaces.Box(-1, 1, (1,))], ids=str)
def test_truncation_does_not_cut_the_value_short(kind, space):
    env = Script([0] * 6, [1] * 5, terminates=False, space=space)
    agent = KINDS[kind](env, gamma=0.9, seed=0).learn(3000)
    assert agent.q_values(env.reset()[0]) == pytest.approx([10], abs=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_a_small_discrete_problem_is_learned_as_a_table_would(kind):
    env = gym.make("CliffWalking-v1", max_episode_steps=100)
    agent = KINDS[kind](env, gamma=0.9, epsilon=0, seed=0).learn(15_000)
    assert greedy_return(agent, env, 1) == -13
    assert agent.q_values(36).max() == pytest.approx(-(1 - 0.9**13) / 0.1, abs=0.01)


@defaults
def test_a_goal_with_no_reward_on_the_way_is_found(kind):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    assert greedy_return(KINDS[kind](env, seed=0).learn(10_000), env, 1) == 1


def test_a_distant_goal_is_found_although_moving_has_a_cost():
    env = gym.make("MountainCarContinuous-v0")
    assert greedy_return(KINDS["sdm"](env, seed=0).learn(20_000), env, 2) > 80  # standing still: 0
