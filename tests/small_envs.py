"""Envs small enough to work out by hand, and agents that the tests share to save compiles."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sdm_gym import CMACSarsa, SDMSarsa

CART_POLE = [-2.4, -3, -0.21, -3], [2.4, 3, 0.21, 3]
KINDS = {
    "sdm": SDMSarsa,
    "cmac": CMACSarsa,
    "paper-sdm": SDMSarsa.paper,
    "paper-cmac": CMACSarsa.paper,
}
TASKS = {  # each pairing costs a compile
    "sdm": "HunterPrey-v0",
    "cmac": "HunterPrey-v0",
    "paper-sdm": "MountainCarClassic-v0",
    "paper-cmac": "MountainCarClassic-v0",
}


def on_its_task(kind, **settings):
    return KINDS[kind](make_task(kind), **{"seed": 0} | settings)


def make_task(kind):
    return gym.make(TASKS[kind], max_episode_steps=150)


def on_cart_pole(env="CartPole-v1", **settings):
    return CMACSarsa.paper(env, **{"bounds": CART_POLE, "gamma": 0.9, "seed": 0} | settings)


def assert_same(one, other):
    assert one.num_timesteps == other.num_timesteps
    assert one.memory_size == other.memory_size > 0
    for ours, theirs in zip(one.locations(), other.locations(), strict=True):
        assert np.array_equal(ours, theirs)
    for name, curve in one.history.items():
        assert np.array_equal(curve, other.history[name]), name


def stop_at(steps):
    return lambda variables, _: variables["self"].num_timesteps < steps


class Script(gym.Env):
    """Plays the same observations and rewards whatever is done, and notes the actions."""

    def __init__(self, points, rewards, terminates=True, action_space=None, space=None):
        self.points, self.rewards, self.terminates = points, rewards, terminates
        self.observation_space = space or spaces.Box(0, 8, (1,), np.float64)
        self.action_space = action_space or spaces.Discrete(1)
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.actions.append(action)
        self.t += 1
        last = self.t == len(self.rewards)
        ending = last and self.terminates, last and not self.terminates
        return self._observe(), self.rewards[self.t - 1], *ending, {}

    def _observe(self):
        point = self.points[self.t]
        is_box = isinstance(self.observation_space, spaces.Box)
        return np.array(point, np.float64, ndmin=1) if is_box else point


class Quiz(gym.Env):
    """Shows one of some observations for one step, and pays 1 for the answer that goes with it."""

    def __init__(self, observation_space, questions, action_space, answers):
        self.observation_space, self.action_space = observation_space, action_space
        self.questions, self.answers = questions, answers

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.asked = self.np_random.integers(len(self.questions))
        return self.questions[self.asked], {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(np.array_equal(action, self.answers[self.asked]))
        return self.questions[self.asked], reward, True, False, {}


def greedy_return(agent, env, episodes=10):
    total = 0.0
    for seed in range(episodes):
        observation, done = env.reset(seed=1000 + seed)[0], False
        while not done:
            action, _ = agent.predict(observation, deterministic=True)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, done = total + reward, terminated or truncated
    return total / episodes


def tick(agent, env, steps, observation=None, idle=False):
    """The user's own loop. Given back its last observation, it goes on from there."""
    if observation is None:
        observation = env.reset(seed=0)[0]
    for _ in range(steps):
        action = agent.act(observation)
        agent.maintain(np.inf if idle else 0)
        observation, reward, terminated, truncated, _ = env.step(action)
        agent.observe(observation, reward, terminated, truncated)
        agent.maintain(np.inf if idle else 0)
        if terminated or truncated:
            observation = env.reset()[0]
    return observation


def spaces_of(env):
    return {"observation_space": env.observation_space, "action_space": env.action_space}


class Tape(gym.Wrapper):
    """Notes each step: the observation, the action, and the five values that followed."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **arguments):
        self.last, self.info = self.env.reset(**arguments)
        return self.last, self.info

    def step(self, action):
        reply = self.env.step(action)
        self.steps.append((self.last, self.info, action, *reply))
        self.last, self.info = reply[0], reply[4]
        return reply
