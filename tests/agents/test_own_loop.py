"""`act` and `observe`: they learn what `learn` does, a little at each tick."""

import copy
import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from small_envs import KINDS, TASKS, Tape, assert_same, spaces_of, tick

from sdm_gym import CMACSarsa, SDMSarsa, load
from sdm_gym.learning.backlog import Backlog
from sdm_gym.slices import SLICE

LINE = spaces.Box(0, 1, (1,), np.float64)
CASES = [
    *((kind, task, {}) for kind, task in TASKS.items()),
    ("sdm", "Pendulum-v1", {}),
    ("sdm", "MountainCar-v0", {"action_repeat": 4}),
    ("sdm", "Taxi-v4", {}),
]
BOTH_ACTIONS = pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])


def saved(agent):
    agent.save(file := io.BytesIO())
    return file


def from_spaces(task, **settings):
    return SDMSarsa(**spaces_of(env := gym.make(task)), seed=0, **settings), env


def replay(agent, steps):
    for before, first_info, action, *outcome, info in steps:
        agent.act(before, first_info.get("action_mask"))
        mask = info.get("action_mask") if outcome[3] else None
        agent.observe(*outcome, action=action, action_masks=mask)


@pytest.mark.parametrize(("kind", "task", "settings"), CASES)
def test_fed_the_same_steps_it_learns_what_learn_does(kind, task, settings):
    tape = Tape(gym.make(task, max_episode_steps=150))
    teacher = KINDS[kind](tape, seed=0, **settings).learn(2500)
    if isinstance(tape.observation_space, spaces.Box):
        settings = settings | {"angles": teacher.settings.angles}
    agent = KINDS[kind](**spaces_of(tape), seed=0, **settings)
    replay(agent, tape.steps[:1111])
    agent = load(saved(agent))
    replay(agent, tape.steps[1111:1700])
    agent = copy.deepcopy(agent)
    replay(agent, tape.steps[1700:])
    assert agent.num_timesteps == 2500
    agent.act(tape.last, tape.info.get("action_mask"))
    assert agent.maintain()
    assert_same(agent, teacher)
    assert [e["r"] for e in agent.ep_info_buffer] == [e["r"] for e in teacher.ep_info_buffer]


@BOTH_ACTIONS
def test_with_idle_time_it_even_takes_the_actions_that_learn_takes(task):
    agent, env = from_spaces(task)
    agent.act(tick(agent, env, 1500, idle=True))
    assert_same(agent, SDMSarsa(task, seed=0).learn(1500))


def test_with_no_idle_time_it_still_learns_and_a_seed_gives_one_run():
    (agent, env), (twin, other) = from_spaces("CartPole-v1"), from_spaces("CartPole-v1")
    tick(agent, env, 6000), tick(twin, other, 6000)
    assert_same(agent, twin)
    assert agent.history["episode_return"][-5:].mean() > 100  # random play gets 22


def test_no_tick_does_much_more_than_a_slice_of_work(monkeypatch):
    """Work is counted, not timed. A long sweep, here of 2,000 actions' values, is spread too."""
    work, advance = [], Backlog.advance

    def counted(backlog):
        work[-1] += (done := advance(backlog))
        return done

    monkeypatch.setattr(Backlog, "advance", counted)
    agent = SDMSarsa(observation_space=LINE, action_space=spaces.Discrete(2000), seed=0)
    teacher = copy.deepcopy(agent)
    points = np.random.default_rng(0).random((700, 1))
    for x in points:
        work.append(0)
        agent.act(x)
        agent.observe(x, x[0], terminated=True, action=7)
    assert agent.locations().values.size * 4 > 200_000  # with means and slopes: two slices
    assert sum(work) > 500 * SLICE
    assert max(work) < 5 * SLICE  # a start and a step
    for x in points:
        work.append(0)
        teacher.act(x), teacher.maintain()
        teacher.observe(x, x[0], terminated=True, action=7), teacher.maintain()
    agent.maintain()
    assert_same(agent, teacher)


def test_maintain_says_whether_work_is_left():
    agent, env = from_spaces("CartPole-v1")
    observation = tick(agent, env, 80)
    while agent.maintain(0):
        observation = tick(agent, env, 1, observation)
    assert agent.memory_size == 0  # the first review has only begun
    assert agent.maintain(60)
    assert agent.memory_size > 0


@pytest.mark.parametrize("make", [SDMSarsa, CMACSarsa.paper])
def test_it_learns_from_the_action_that_was_applied(make):
    box = spaces.Box(-2, 2, (1,))
    agent = make(observation_space=LINE, action_space=box, action_bins=5, seed=0)
    for x in np.random.default_rng(0).random((600, 1)):
        agent.act(x)
        applied = [1.9] if int(1000 * x[0]) % 2 else [-2.0]  # an operator who does not listen
        agent.observe(x, applied[0], terminated=True, action=applied)
    agent.maintain()
    assert agent.q_values([0.5])[[0, 4]] == pytest.approx([-2, 1.9], abs=0.1)


def stored_steps(agent):
    agent.maintain()
    buffer = agent._learner.rule.buffer
    steps = buffer.steps_at(serials := buffer.transitions())
    columns = buffer.origins(serials)[:, 0], buffer.applied[serials, 0], steps["reward"]
    return np.column_stack([*columns, buffer.states_at(serials)[:, 0]]).tolist()


def test_a_hold_that_an_operator_breaks_off_counts_as_shorter_ones():
    agent = SDMSarsa(
        observation_space=LINE, action_space=spaces.Discrete(9), action_repeat=4, seed=0
    )
    proposed = []
    for t, applied in enumerate([1, 1, 2, 2, 3, 3, 3, 3]):
        proposed.append(agent.act([t]))
        agent.observe([t + 1], 1.0, action=applied)
    assert stored_steps(agent) == [[0, 1, 2, 2], [2, 2, 2, 4], [4, 3, 4, 8]]
    assert len(set(proposed[:4])) == len(set(proposed[4:])) == 1  # it still asks for its own


def test_nothing_is_learned_across_a_gap_or_a_new_start():
    agent = SDMSarsa(
        observation_space=LINE, action_space=spaces.Discrete(1), action_repeat=4, seed=0
    )
    agent.act([0]), agent.observe([1], 1.0)
    agent.act([5]), agent.observe([6], 2.0, truncated=True)
    agent.act([7])
    agent.act([8], episode_start=True), agent.observe([9], 4.0, terminated=True)
    assert stored_steps(agent) == [[0, 0, 1, 1], [5, 0, 2, 6], [8, 0, 4, 9]]
    assert [episode["r"] for episode in agent.ep_info_buffer] == [3, 4]


@BOTH_ACTIONS
def test_a_bad_call_names_its_cause_and_changes_nothing(task):
    (agent, env), (twin, other) = from_spaces(task), from_spaces(task)
    with pytest.raises(RuntimeError, match="call act first"):
        agent.observe(env.observation_space.sample(), 0.0)
    good, same = tick(agent, env, 600), tick(twin, other, 600)
    bad = [(good * [np.nan, *good[1:]], r"NaN.*\[0\]"), (good[1:], "shape"), ([good], "batch")]
    for observation, cause in bad:
        with pytest.raises(ValueError, match=cause):
            agent.act(observation)
    action = agent.act(good)
    with pytest.raises(RuntimeError, match="twice in a row"):
        agent.act(good)
    for *arguments, cause in [
        *((observation, 0.0, cause) for observation, cause in bad),
        (good, np.nan, "reward is NaN"),
        (good, None, "reward must be one number"),
        (good, 0.0, {}, "True or False"),
        (good, 0.0, False, False, {}, "takes no info"),
        (good, 0.0, False, False, [0, 0], "does not fit the shape"),
        (good, 0.0, False, False, np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            agent.observe(*arguments)
    agent.observe(*(reply := env.step(action))[:4])
    tick(agent, env, 200, reply[0]), tick(twin, other, 201, same)
    assert_same(agent, twin)


def test_an_applied_action_must_be_one_of_a_discrete_space():
    agent, env = from_spaces("CartPole-v1")
    agent.act(observation := env.reset()[0])
    for action in (2, 0.5):
        with pytest.raises(ValueError, match="not in Discrete"):
            agent.observe(observation, 0.0, action=action)


def test_it_takes_turns_with_learn_on_a_vector_env():
    agent = SDMSarsa(gym.make_vec("CartPole-v1", 3, "sync"), seed=0).learn(300)
    tick(agent, gym.make("CartPole-v1"), 100)
    agent.learn(300, reset_num_timesteps=False)
    assert (agent.num_timesteps, agent.n_envs) == (700, 3)


def test_an_env_and_spaces_exclude_each_other():
    for keywords in ({"action_space": LINE}, {"env": "CartPole-v1", "action_space": LINE}):
        with pytest.raises(TypeError, match="either an env, or an observation_space and"):
            SDMSarsa(**keywords)
    with pytest.raises(ValueError, match="no env"):
        from_spaces("CartPole-v1")[0].learn(1)


def test_it_reports_episodes_as_learn_does(capsys):
    tick(*from_spaces("CartPole-v1", verbose=1), 300, idle=True)
    assert "rollout/ep_rew_mean" in capsys.readouterr().out


def test_a_step_that_waits_for_a_mask_still_counts_when_the_episode_is_given_up():
    agent = SDMSarsa(observation_space=LINE, action_space=spaces.Discrete(2), seed=0)
    agent.act([0], [True, False]), agent.observe([1], 1.0)
    agent.set_random_seed(1)
    assert (agent.num_timesteps, stored_steps(agent)) == (1, [])
