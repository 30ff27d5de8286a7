"""Forbidden actions are neither taken nor bootstrapped from, whichever way an env tells of them."""

import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from small_envs import KINDS, Tape, greedy_return, spaces_of

from sdm_gym import CMACSarsa, SDMSarsa, load

THREE, PAIRS = spaces.Discrete(3), spaces.MultiDiscrete([2, 3])


class Doors(gym.Env):
    """Each state shuts other doors, and the next one is drawn afresh."""

    observation_space, action_space = spaces.Discrete(7), spaces.Discrete(3, start=1)

    def __init__(self, convention):
        self.convention, self.taken = convention, 0
        if convention == "method":
            self.action_masks = self.open

    def open(self):
        return (self.state + 1) >> np.arange(3) & 1

    def show(self):
        self.state = int(self.np_random.integers(7))
        return self.state, {"action_mask": self.open()} if self.convention == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show()

    def step(self, action):
        assert self.open()[action - 1], "a forbidden action"
        self.taken += 1
        state, info = self.show()
        return state, float(action), *(self.np_random.random(2) < 0.1), info


def vector(mode):
    return lambda make: SyncVectorEnv([make] * 3, autoreset_mode=mode)


def vec_env(make):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

    return VecMonitor(DummyVecEnv([make] * 3))


@pytest.mark.parametrize("convention", ["info", "method"])
@pytest.mark.parametrize("wrap", [lambda make: make(), *map(vector, AutoresetMode), vec_env])
@pytest.mark.parametrize("settings", [{}, {"action_repeat": 3}])
def test_learning_takes_no_forbidden_action(convention, wrap, settings):
    doors = []
    env = wrap(lambda: doors.append(Doors(convention)) or gym.Wrapper(doors[-1]))
    agent = SDMSarsa(env, seed=0, epsilon=0.5, **settings).learn(900)
    assert sum(each.taken for each in doors) > 700
    buffer = agent._learner.rule.buffer
    going = np.flatnonzero(buffer.steps["terminal"][: buffer.recorded[0]] == 0)
    shut = (buffer.states[going].astype(int) + 1) >> np.arange(3) & 1 == 0
    assert np.array_equal(buffer.forbidden[going], shut)  # at time limits too


@pytest.mark.parametrize("kind", KINDS)
def test_on_taxi_no_agent_takes_one_and_use_masking_turns_that_off(kind):
    def count(**options):
        KINDS[kind](tape := Tape(gym.make("Taxi-v4")), seed=0).learn(2000, **options)
        return sum(not info["action_mask"][action] for _, info, action, *_ in tape.steps)

    assert count() == 0
    assert count(use_masking=False) > 500


def test_a_table_that_learned_with_masks_can_do_without_them():
    agent = SDMSarsa("Taxi-v4", seed=0).learn(30_000)
    assert greedy_return(agent, gym.make("Taxi-v4"), 20) > 6  # the best is about 8


@pytest.mark.parametrize("make", [SDMSarsa, CMACSarsa.paper])
def test_a_forbidden_action_is_not_bootstrapped_from(make):
    """Action 2 pays 10 and ends the episode. Only the start state allows it."""
    two = spaces.Discrete(2)
    agent = make(observation_space=two, action_space=THREE, gamma=1.0, epsilon=0.5, seed=0)
    for episode in range(3000):
        if episode == 1500:
            agent.save(file := io.BytesIO())
            agent = load(file)
        if (action := agent.act(episode % 2, [1, 1, 1])) == 2 or episode % 2:
            agent.observe(0, 10.0 * (action == 2), terminated=True)
        else:  # the state that is worth 10 elsewhere
            agent.observe(1, 0.0, truncated=(cut := episode % 3 == 0))
            if not cut:
                assert agent.act(1, [1, 1, 0]) != 2
                agent.observe(0, 0.0, terminated=True)
    agent.maintain()
    assert agent.q_values(0) == pytest.approx([0, 0, 10], abs=0.5)


def test_predict_takes_the_best_allowed_action_and_explores_among_those():
    agent = SDMSarsa(Doors("info"), seed=0, gamma=0, epsilon=0.5).learn(1000)
    masks = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 0]], bool)
    assert agent.predict([6] * 3, deterministic=True, action_masks=masks)[0].tolist() == [3, 2, 1]
    assert agent.predict(6, deterministic=True, action_masks=masks[1])[0] == 2
    assert set(agent.predict([6] * 200, action_masks=masks[1])[0]) == {1, 2}


def test_a_held_action_is_dropped_once_it_is_forbidden():
    agent = SDMSarsa(Doors("info"), seed=0, action_repeat=5)
    _, state = agent.predict(6, action_masks=[0, 1, 0])
    action, state = agent.predict(6, state, action_masks=[1, 1, 1])
    assert action == 2
    assert agent.predict(6, state, action_masks=[0, 0, 1])[0] == 3


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (PAIRS, [0, 1, 1, 0, 1], {(1, 0), (1, 2)}),  # sb3-contrib's
        (PAIRS, (np.int8([0, 1]), np.int8([1, 0, 1])), {(1, 0), (1, 2)}),  # Gymnasium's
        (PAIRS, [1, 0, 0, 0, 0, 1], {(0, 0), (1, 2)}),  # one for each of `actions`
        (spaces.MultiBinary(3), [1, 0, 0, 1, 1, 1], {(0, 1, 0), (0, 1, 1)}),  # sb3-contrib's
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), {(0, 1, 0), (0, 1, 1)}),  # Gymnasium's
    ],
)
def test_actions_with_several_axes(space, mask, allowed):
    agent = SDMSarsa(observation_space=THREE, action_space=space, epsilon=1, seed=0)
    assert set(map(tuple, agent.predict([0] * 50, action_masks=mask)[0])) == allowed
    assert tuple(agent.act(0, mask)) in allowed


@pytest.mark.parametrize(
    ("mask", "cause"), [([0, 0, 0], "mask is empty"), ([1, 1], "3 flags"), ([0, 1, 2], "3 flags")]
)
def test_a_bad_mask_is_a_clear_error(mask, cause):
    env = Doors("info")
    env.open = lambda: mask
    agent = SDMSarsa(env)
    for call in (agent.act, agent.predict, lambda *_, **__: agent.learn(5)):
        with pytest.raises(ValueError, match=cause):
            call(0, action_masks=mask)


def test_real_valued_actions_have_no_masks():
    env = gym.make("Pendulum-v1")
    with pytest.raises(ValueError, match="needs a list of actions"):
        SDMSarsa(**spaces_of(env)).act(env.reset()[0], [1] * 5)
