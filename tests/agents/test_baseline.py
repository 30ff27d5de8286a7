"""An agent beside a controller: it starts as that, keeps near it, and calls it in order."""

import copy
import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from plants import servo_pd
from small_envs import Quiz, Tape, assert_same, greedy_return, spaces_of, tick

from sdm_gym import SDMSarsa, load

STATES = np.random.default_rng(0).uniform(-0.1, 0.1, (50, 2))


def servo():
    return gym.make("Servo-v0")


def sluggish(observation):
    return servo_pd(observation, kp=2, kd=4)


def lean(observation):
    return int(observation[2] > 0)


class Counter:
    """A controller with state: its action tells how many steps it has seen since its reset."""

    def __init__(self):
        self.count, self.seen = 99, []

    def reset(self):
        self.count = 0

    def __call__(self, observation):
        self.seen.append(observation)
        self.count += 1
        return [self.count / 100]


def saved(agent):
    agent.save(file := io.BytesIO())
    return file


@pytest.mark.parametrize("settings", [{}, {"action_bins": 3}])
def test_it_starts_as_the_baseline(settings):
    agent = SDMSarsa(servo(), baseline=servo_pd, **settings)
    actions = agent.predict(STATES, deterministic=True)[0]
    assert np.array_equal(actions, [servo_pd(state) for state in STATES])
    assert (agent.action_space, agent.max_correction) == (servo().action_space, [2])


@pytest.mark.parametrize("own_loop", [False, True])
def test_it_explores_within_the_bound(own_loop):
    tape = Tape(servo())
    agent = SDMSarsa(tape, baseline=servo_pd, max_correction=0.5, epsilon=3 / 4, seed=0)
    tick(agent, tape, 1500) if own_loop else agent.learn(1500)
    gaps = [abs(action - servo_pd(before)) for before, _, action, *_ in tape.steps]
    assert 0.4 < np.max(gaps) <= 0.5 + 1e-6
    assert all(action in tape.action_space for _, _, action, *_ in tape.steps)


def test_it_improves_on_the_baseline_and_keeps_that_in_its_file():
    agent = SDMSarsa(servo(), baseline=sluggish, max_correction=4, seed=0)
    before = greedy_return(agent, servo())
    file = saved(agent.learn(16_000))
    with pytest.raises(ValueError, match=r"baseline \S*test_baseline:sluggish.*baseline=\.\.\."):
        load(file)
    after = greedy_return(load(file, baseline=sluggish), servo())
    assert after == greedy_return(agent, servo())
    assert after > before / 2


def test_a_model_with_no_baseline_refuses_one():
    plain = SDMSarsa(servo())
    with pytest.raises(ValueError, match="trained without a baseline"):
        load(saved(plain), baseline=sluggish)
    with pytest.raises(ValueError, match="corrections to the baseline"):
        plain.set_parameters(saved(SDMSarsa(servo(), baseline=sluggish, max_correction=10)))


@pytest.mark.parametrize(("task", "baseline"), [("Servo-v0", sluggish), ("CartPole-v1", lean)])
def test_the_own_loop_learns_what_learn_does(task, baseline):
    agent = SDMSarsa(**spaces_of(env := gym.make(task)), baseline=baseline, seed=0)
    observation = tick(agent, env, 750, idle=True)
    agent = load(saved(agent), baseline=baseline)
    agent.act(tick(agent, env, 500, observation, idle=True))
    assert_same(agent, SDMSarsa(task, baseline=baseline, seed=0).learn(1250))


@pytest.mark.parametrize("own_loop", [False, True])
def test_it_is_called_once_for_each_step_and_predicting_meanwhile_does_not_upset_it(own_loop):
    tape, counter = Tape(servo()), Counter()
    agent = SDMSarsa(tape, baseline=counter, max_correction=1e-4, action_repeat=3, seed=0)

    def predict(*_):
        return agent.predict(STATES[0], episode_start=True) is not None

    if own_loop:
        observation = tick(agent, tape, 130)
        predict()
        tick(agent, tape, 120, observation)
    else:
        agent.learn(250, callback=predict)
    assert np.array_equal(counter.seen[:250], [step[0] for step in tape.steps])
    counts = [round(100 * step[2][0]) for step in tape.steps]
    assert counts == [t % 100 + 1 for t in range(250)]


def test_each_lane_and_each_row_of_a_batch_has_a_baseline_of_its_own():
    tapes = [Tape(gym.wrappers.TimeLimit(servo(), limit)) for limit in (7, 11)]
    envs = gym.vector.SyncVectorEnv([lambda tape=tape: tape for tape in tapes])
    agent = SDMSarsa(envs, baseline=Counter(), max_correction=1e-4, seed=0).learn(80)
    for tape, limit in zip(tapes, (7, 11), strict=True):
        counts = [round(100 * step[2][0]) for step in tape.steps]
        assert counts == [t % limit + 1 for t in range(len(counts))]
    for starts in ([True, True], [False, False], [False, True]):
        actions = agent.predict(STATES[:2], episode_start=starts)[0]
    assert (100 * actions).round().tolist() == [[3], [1]]
    assert copy.deepcopy(agent).learn(10).baseline is not agent.baseline


def test_an_operators_action_is_learned_as_a_correction_unless_it_is_far_out():
    agent = SDMSarsa(**spaces_of(servo()), baseline=lambda _: [3.0], max_correction=1, seed=0)
    for t, applied in enumerate([3.5, -8.0, 2.0]):
        agent.act(STATES[t])
        agent.observe(STATES[t + 1], 1.0, truncated=t == 2, action=applied)
    agent.maintain()
    buffer = agent._learner.rule.buffer
    assert buffer.applied[buffer.transitions(), 0].tolist() == [0.5, -1.0]
    assert np.array_equal(buffer.origins(buffer.transitions()), STATES[[0, 2]])
    assert agent.ep_info_buffer[0]["l"] == 3


def quiz(action_space, answers):
    return Quiz(spaces.Discrete(3), [0, 1, 2], action_space, answers)


@pytest.mark.parametrize(
    ("space", "guess", "answers"),
    [
        (spaces.Discrete(4, start=5), 6, [6, 8, 5]),
        (spaces.MultiDiscrete([2, 2]), [0, 1], [[0, 1], [1, 0], [1, 1]]),
    ],
)
def test_a_discrete_action_is_replaced_where_that_pays(space, guess, answers):
    agent = SDMSarsa(quiz(space, answers), baseline=lambda _: guess, epsilon=0.3, seed=0)
    assert agent.predict([0, 1, 2], deterministic=True)[0].tolist() == [guess] * 3
    assert agent.learn(3000).predict([0, 1, 2], deterministic=True)[0].tolist() == answers
    frozen = agent._learner.frozen()
    assert frozen.q_values(np.zeros(1)) == pytest.approx(agent.q_values(0))


def test_with_a_bound_a_discrete_action_moves_only_so_far():
    tape = Tape(quiz(spaces.Discrete(9), [4, 5, 8]))
    agent = SDMSarsa(tape, baseline=lambda _: 4, max_correction=1, epsilon=0.3, seed=0).learn(2000)
    assert {step[2] for step in tape.steps} == {3, 4, 5}
    assert agent.predict([0, 1], deterministic=True)[0].tolist() == [4, 5]
    with pytest.raises(ValueError, match="nothing within max_correction"):
        agent.predict(0, action_masks=np.arange(9) == 8)


def test_a_mask_overrules_the_baseline():
    tape = Tape(gym.make("Taxi-v4"))
    SDMSarsa(tape, baseline=lambda _: 0, seed=0).learn(1000)
    assert all(info["action_mask"][action] for _, info, action, *_ in tape.steps)


def test_it_improves_on_a_discrete_baseline():
    agent, env = SDMSarsa("CartPole-v1", baseline=lean, seed=0), gym.make("CartPole-v1")
    assert greedy_return(agent, env) < 60
    assert greedy_return(agent.learn(15_000), env) > 150


@pytest.mark.parametrize(
    ("settings", "error", "cause"),
    [
        ({"baseline": "pid"}, TypeError, "must be a function"),
        ({"baseline": Counter}, TypeError, "an instance of it"),
        ({"max_correction": 1}, TypeError, "there is none"),
        ({"baseline": sluggish, "max_correction": -1}, ValueError, "above 0"),
        ({"baseline": sluggish, "max_correction": np.nan}, ValueError, "above 0"),
        ({"baseline": sluggish, "max_correction": [1, 2]}, ValueError, "one number"),
        ({"baseline": sluggish, "action_bins": 4}, ValueError, "leaves out 0"),
        ({"baseline": lambda _: [np.nan]}, ValueError, "baseline .* NaN"),
        ({"baseline": lambda _: [1, 2]}, ValueError, "baseline .* shape"),
    ],
)
def test_what_cannot_work_is_refused(settings, error, cause):
    with pytest.raises(error, match=cause):
        SDMSarsa(servo(), **settings).learn(1)
