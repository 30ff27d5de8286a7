"""The guards against noise ease off where an env leaves nothing to chance, and only there."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward
from small_envs import KINDS, assert_same

from sdm_gym import SDMSarsa, load

STEPS = 6_000
REVIEW = 100 * 1.3**15  # about the first after 5,000 decisions
EASED = pytest.approx(0.05 * 10_000 / (REVIEW + 10_000), rel=0.01)
draw = np.random.default_rng(0)


class Dial(gym.Env):
    """Turn a dial either way, for the cosine of its angle. The second coordinate is a wind."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, slip=0.0, wind=0.0, gust=0.0):
        self.slip, self.wind, self.gust = slip, wind, gust

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angle, self.t = self.np_random.uniform(-np.pi, np.pi), 0
        return np.array([self.angle, 0.0]), {}

    def step(self, action):
        turn = (action - 0.5) * (-1 if self.np_random.random() < self.slip else 1)
        wind = self.wind * self.np_random.normal()
        self.angle = np.angle(np.exp(1j * (self.angle + 0.3 * turn + self.gust * wind)))
        self.t += 1
        return np.array([self.angle, wind]), np.cos(self.angle), False, self.t == 20, {}


def seen_through(change):
    return TransformObservation(Dial(), change, Dial.observation_space)


def trained(env, kind="sdm", steps=STEPS, **settings):
    return KINDS[kind](env, seed=0, **settings).learn(steps)


@pytest.mark.parametrize("kind", ["sdm", "cmac"])
@pytest.mark.parametrize(
    "env",
    [
        pytest.param(Dial(), id="plain"),
        pytest.param(Dial(wind=100), id="a useless coordinate"),
        pytest.param(seen_through(lambda x: 1e-6 * x + 1e3), id="other units"),
        pytest.param(seen_through(lambda x: x + 1e30 * (draw.random() < 0.001)), id="glitches"),
    ],
)
def test_a_predictable_env_is_explored_less(env, kind):
    assert trained(env, kind).exploration_rate == EASED


@pytest.mark.parametrize(
    "env",
    [
        pytest.param(Dial(slip=0.3), id="actions that slip"),
        pytest.param(Dial(wind=1, gust=0.2), id="a wind that moves the dial"),
        pytest.param(TransformReward(Dial(), lambda r: r + draw.normal()), id="noisy rewards"),
        pytest.param(seen_through(lambda x: x + draw.normal(0, 0.2, 2)), id="noisy sensors"),
        pytest.param(TransformReward(Dial(), lambda r: 0.0), id="no reward found yet"),
        pytest.param("HunterPrey-v0", id="hunters"),
    ],
)
def test_any_other_env_keeps_its_exploration(env):
    assert trained(env).exploration_rate == 0.05


def test_the_default_chance_is_the_one_that_is_used_and_has_a_floor():
    """Once the dial is mastered, a turn away from 0 is an exploring one, as half of those are."""
    env, wrong = Dial(), []
    agent = trained(env, steps=80_000, angles=[0], replay_ratio=1)
    assert agent.exploration_rate == pytest.approx(0.0075)
    step = env.step

    def watched(action):
        if 0.5 < abs(env.angle) < 2.5:
            wrong.append((action == 1) == (env.angle > 0))
        return step(action)

    env.step = watched
    agent.learn(20_000, reset_num_timesteps=False)
    assert 0.001 < np.mean(wrong) < 0.01  # at 0.05 it would be 0.025


def test_a_chance_that_the_user_gives_is_kept():
    agent = trained(Dial(), epsilon=0.05)
    assert agent.exploration_rate == 0.05
    agent.epsilon = None
    assert agent.exploration_rate == EASED


def test_a_saved_agent_keeps_its_certainty(tmp_path):
    agent = trained(Dial())
    agent.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.exploration_rate == EASED
    assert_same(loaded, agent)


def test_only_a_predictable_env_gets_a_memory_past_the_budget():
    assert SDMSarsa("Acrobot-v1", seed=0).learn(30_000).memory_size > 5_000
    assert SDMSarsa("HunterPrey-v0", seed=0).learn(50_000).memory_size < 3_500
