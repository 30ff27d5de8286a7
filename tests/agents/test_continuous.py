"""The actor, through the calls that users make."""

import copy
import io
from functools import cache
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from scipy.linalg import solve_discrete_are
from small_envs import Script, assert_same, greedy_return

from sdm_gym import CMACSarsa, SDMSarsa
from sdm_gym.envs.base import DynamicsEnv
from sdm_gym.rng import uniform

A, B, EFFORT = np.array([[1, 0.1], [0, 0.95]]), np.array([[0], [0.2]]), 0.2


class Cart(gym.Env):
    """A linear plant with a quadratic cost, whose best gains Riccati's equation gives."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,), np.float64), Box(-3, 3, (1,))
    units, origin, pay, polarity = 1, 0, staticmethod(float), 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 1, 2), 0
        return self.x * self.units + self.origin, {}

    def step(self, action):
        cost = self.x @ self.x + EFFORT * float(action[0]) ** 2
        self.x, self.t = A @ self.x + self.polarity * B @ action, self.t + 1
        return self.x * self.units + self.origin, self.pay(-cost), False, self.t == 50, {}


class Riccati:
    cost = solve_discrete_are(A, B, np.eye(2), [[EFFORT]])
    gains = -np.linalg.solve(EFFORT + B.T @ cost @ B, B.T @ cost @ A)

    def predict(self, x, deterministic):
        return self.gains @ x, None


BEST = greedy_return(Riccati(), Cart())


class Match(gym.Env):
    """One step, which pays more the nearer the action is to a function of the observation."""

    def __init__(self, observation_space, action_space, best):
        self.observation_space, self.action_space, self.best = observation_space, action_space, best
        self.width = np.maximum(action_space.high - action_space.low.astype(float), 1e-9)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.seen = self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = np.abs((action - self.best(self.seen)) / self.width).mean()
        return self.seen, -miss, True, False, {}


@cache
def on_the_cart(kind=SDMSarsa):
    return kind(Cart(), seed=0).learn(8_000)


@pytest.mark.parametrize("kind", [SDMSarsa, CMACSarsa])
def test_it_comes_near_the_optimal_controller(kind):
    assert greedy_return(on_the_cart(kind), Cart()) > 1.08 * BEST


def test_explain_shows_about_the_optimal_gains_and_the_plant_comes_to_rest():
    agent, env = on_the_cart(), Cart()
    x, actions = env.reset(seed=1)[0], []
    for _ in range(150):
        actions.append(agent.predict(x, deterministic=True)[0])
        x = env.step(actions[-1])[0]
    assert np.abs(np.diff(actions[100:], axis=0)).max() < 1e-3
    assert np.abs(x).max() < 0.1
    gains = np.mean([agent.explain(env.reset()[0] / 2).gains for _ in range(30)], axis=0)
    assert gains == pytest.approx(Riccati.gains, rel=0.35)


def test_units_and_offsets_of_states_and_rewards_play_no_part():
    env = Cart()
    env.units, env.origin, env.pay = np.array([1e-9, 1e30]), [1, 0], lambda r: 1e25 * (r - 500)
    agent, env.pay = SDMSarsa(env, seed=0).learn(8_000), float
    assert greedy_return(agent, env) > 1.08 * BEST


def test_it_learns_a_changed_plant_anew():
    agent = copy.deepcopy(on_the_cart())
    agent.env.polarity = -1
    assert greedy_return(copy.deepcopy(agent), copy.deepcopy(agent.env)) < 20 * BEST
    assert greedy_return(agent.learn(16_000, reset_num_timesteps=False), agent.env) > 1.2 * BEST


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rare_large_reward_counts_at_its_mean(sign):
    class Bet(Cart):
        def step(self, action):
            stake, self.t = (float(action[0]) + 3) / 6, self.t + 1
            reward = sign * (stake - 3000 * (self.np_random.random() < stake / 400))
            return self.np_random.random(2), reward, False, self.t == 50, {}

    agent = SDMSarsa(Bet(), seed=0).learn(12_000)
    actions = agent.predict(np.random.default_rng(0).random((200, 2)), deterministic=True)[0]
    assert sign * actions.mean() < -2.4


MIXED = Dict(angle=Box(-np.pi, np.pi, ()), gear=Discrete(4, start=2), load=Box(0, 1, (2,)))


@cache
def on_mixed_coordinates(kind):
    def best(seen):
        return [
            np.sin(seen["angle"]) / 2,
            [0.5, -0.7, 0.2, -0.3][seen["gear"] - 2] * seen["load"][0],
        ]

    return kind(Match(MIXED, Box(-1, 1, (2,)), best), angles=[0], seed=0).learn(4_000)


@pytest.mark.parametrize("kind", [SDMSarsa, CMACSarsa])
def test_the_compiled_reader_agrees_with_the_plain_one(kind):
    agent, draw = on_mixed_coordinates(kind), np.random.default_rng(0)
    assert greedy_return(agent, agent.env, 100) > -0.04
    x = draw.uniform([-9, 2, -2, -2], [9, 6, 3, 3], (2000, 4))
    x[:, 1], x[:1000, 2:] = np.floor(x[:, 1]), draw.random((1000, 2))
    seen, frozen = {"angle": x[:, 0], "gear": x[:, 1], "load": x[:, 2:]}, agent._learner.frozen()
    misses = np.abs(agent.predict(seen, deterministic=True)[0] - frozen.action(x)).max(axis=1)
    assert np.quantile(misses, 0.995) < 1e-4  # a CMAC's step can round either way
    coverage = agent.coverage(seen)
    assert np.quantile(np.abs(coverage - frozen.coverage(x)), 0.995) < 1e-3
    is_far = (np.abs(x[:, 2:] - 0.5) > 2).any(axis=1)
    assert coverage[:1000].mean() > 0.9 > 0.05 > coverage[is_far].mean()


def test_the_law_in_force_is_what_predict_does_nearby():
    agent = on_mixed_coordinates(SDMSarsa)

    def seen(x):
        return {"angle": x[0], "gear": x[1], "load": x[2:]}

    def act(x):
        return agent.predict(seen(x), deterministic=True)[0]

    misses = []
    for x in np.random.default_rng(1).uniform([-3, 3, 0, 0], [3, 3, 1, 1], (20, 4)):
        law = agent.explain(seen(x))
        assert law.offset + law.gains @ x == pytest.approx(act(x), abs=1e-4)
        assert law.contributions.sum(axis=0) == pytest.approx(act(x), abs=1e-4)
        assert not law.gains[:, 1].any()
        for k in (0, 2, 3):
            nudge = 1e-3 * np.eye(4)[k]
            misses += [law.gains[:, k] - (act(x + nudge) - act(x - nudge)) / 2e-3]
    assert np.quantile(np.abs(misses), 0.9) < 0.005  # the rest straddle a corner
    assert f"u1 = {law.offset[1]:.4g} {law.gains[1, 0]:+.4g} x0" in str(law)


def test_the_active_locations_addresses_and_slopes_give_the_action():
    agent, x = on_the_cart(), np.array([0.3, -0.2])
    law, everything = agent.explain(x), agent.locations()
    assert len(everything.slopes) == agent.memory_size > 0
    near = agent.coverage(law.locations.addresses) > 0  # elsewhere inputs may be clipped
    addresses, _, _, values, slopes = (column[near] for column in law.locations)
    local = values + np.einsum("lac,lc->la", slopes, x - addresses)
    assert near.sum() > 16
    assert law.weights[near, None] * local == pytest.approx(law.contributions[near], abs=1e-6)


def test_q_values_are_the_critics_on_the_usual_grid():
    agent = on_the_cart()
    assert agent.actions.tolist() == [[-3], [-1.5], [0], [1.5], [3]]
    q = agent.q_values(np.array([[0.8, 0.3], [0, 0], [-0.8, -0.3]]))
    assert q.argmax(axis=1).tolist() == [1, 2, 3]
    assert q[0, 1] == pytest.approx(-Riccati.cost @ [0.8, 0.3] @ [0.8, 0.3] + q[1, 2], rel=0.3)


@pytest.mark.parametrize(
    "space",
    [
        Box(np.float32([1e6, -3e-9, 7]), np.float32([3e6, -1e-9, 7])),
        Box(0, 90, (3,), np.int16),
        Box(-1, 1, (2, 2), np.float16),
        Box(0, 1, (), np.float64),
    ],
    ids=["lopsided and zero-width", "whole", "a matrix of halves", "a scalar"],
)
def test_it_serves_any_bounded_box(space):
    def best(x):
        return space.low + (space.high - space.low.astype(float)) * (0.2 + 0.6 * x[0])

    agent = SDMSarsa(env := Match(Box(0, 1, (1,)), space, best), seed=0).learn(3_000)
    assert greedy_return(agent, env, 50) > -0.03
    assert all(space.contains(np.asarray(agent.predict([x])[0])) for x in (-1e300, 0.5, 1e9))
    assert agent.explain([0.5]).gains.shape == (space.low.size, 1)


def test_it_tells_24_actuators_apart_and_needs_no_grid():
    env = Match(Box(0, 1, (1,)), Box(-1, 1, (24,)), lambda _: (-1) ** np.arange(24))
    agent = SDMSarsa(env, seed=0).learn(4_000)
    assert greedy_return(agent, env, 20) > -0.05  # the middle of the range: -0.5
    assert agent.explain([0.5]).gains.shape == (24, 1)
    with pytest.raises(AttributeError, match="too many axes"):
        agent.q_values([0.5])


def test_action_bins_takes_a_count_or_levels_for_each_axis():
    env = Script([], [], action_space=Box(-1, 1, (2,), np.float64))
    SDMSarsa(env, action_bins=[2, [-1, 0.2, 1]]).save(file := io.BytesIO())
    grid = [[a, b] for a in (-1, 1) for b in (-1, 0.2, 1)]
    assert SDMSarsa.load(file).actions.tolist() == grid
    for bins, cause in [
        ([3], "each of the 2 axes"),
        ([3, [0, 2]], "from -1 to 1"),
        ([3, [0, 0]], "distinct"),
        ([3, []], "distinct"),
        ([3, 0.5], "whole number"),
        ([3, ["0"]], "a level"),
        ([200, 200], "more than 10,000"),
    ]:
        with pytest.raises(ValueError, match=cause):
            SDMSarsa(env, action_bins=bins)


class Slide(NamedTuple):
    def start(self, state, rng):
        state[0] = uniform(rng, -1, 1)

    def move(self, state, action, rng):
        state[0] += 0.3 * action[0]
        return -abs(state[0]), False

    def observe(self, state, observation):
        observation[0] = state[0]


def test_either_loop_and_a_saved_file_give_the_same_agent():
    def make():
        return gym.wrappers.TimeLimit(DynamicsEnv(Slide(), Box(-9, 9, (1,)), Box(-1, 1, (1,))), 20)

    whole, stepped = SDMSarsa(make(), seed=0).learn(1_500), SDMSarsa(gym.Wrapper(make()), seed=0)
    assert (whole.loop, stepped.learn(1_500).loop) == ("compiled", "python")
    assert_same(whole, stepped)
    stepped.save(file := io.BytesIO())
    resumed = SDMSarsa.load(file, env=copy.deepcopy(stepped.env), force_reset=False)
    assert_same(*(each.learn(700, reset_num_timesteps=False) for each in (whole, resumed)))


def test_a_given_discount_and_hold_are_obeyed_in_a_vector_env():
    agent = SDMSarsa(gym.vector.SyncVectorEnv([Cart] * 4), gamma=0.9, action_repeat=2, seed=0)
    assert greedy_return(agent.learn(12_000), Cart()) > 1.2 * BEST
    assert (agent.gamma, agent.action_repeat) == (0.9, 2)
    first, state = agent.predict(np.eye(2))
    held, state = agent.predict(-np.eye(2), state, episode_start=np.array([False, True]))
    assert held[0] == first[0]
    assert held[1] * first[1] < 0
