"""The defaults learn the right thing on slow, risky, offset, large and changing plants."""

import io
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from pitfalls import Kiln, Shortcut, Trolley, Warehouse, trial
from small_envs import KINDS, Quiz, Script, assert_same, greedy_return

from sdm_gym import SDMSarsa, load

GOOD = 0.8  # of the way from random to the expert, on one seed


def forgotten(agent):
    return agent._learner.rule.buffer.recorded[1]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e4), (1, -1e4), (1e-5, 1), (1e5, 0)])
@pytest.mark.parametrize("plant", [Trolley, Kiln])
def test_the_offset_and_scale_of_rewards_do_not_matter(plant, scale, offset):
    assert trial(partial(plant, scale=scale, offset=offset), 25_000)[0] > GOOD


def test_an_offset_moves_every_value_by_what_it_earns_for_ever():
    plain, raised = (SDMSarsa(Kiln(offset=each), gamma=0.9, seed=0).learn(500) for each in (0, 50))
    x = plain.typical_observation
    assert raised.q_values(x) - plain.q_values(x) == pytest.approx([500] * 3, abs=2)
    assert raised.explain(x).contributions.sum(axis=0) == pytest.approx(raised.q_values(x))


@pytest.mark.parametrize(("kind", "plant"), [("sdm", Trolley), ("sdm", Kiln), ("cmac", Kiln)])
def test_sampling_ten_times_faster_takes_at_most_ten_times_the_steps(kind, plant):
    faster = {Trolley: {"hertz": 250}, Kiln: {"lag": 1500}}[plant]
    covered, slow = trial(plant, 25_000, kind=KINDS[kind])
    covered_fast, fast = trial(partial(plant, **faster), 250_000, kind=KINDS[kind])
    assert min(covered, covered_fast) > GOOD
    assert fast.action_repeat > 3 * slow.action_repeat
    assert fast.horizon == pytest.approx(1 / (1 - fast.gamma))
    assert fast.horizon > 3 * slow.horizon


def test_a_noisy_sensor_does_not_pass_for_a_fast_plant():
    draw = np.random.default_rng(0)
    noisy = wrappers.TransformObservation(Kiln(lag=1500), lambda x: x + draw.normal(0, 5), None)
    assert SDMSarsa(noisy, seed=0).learn(60_000).horizon > 1000


@pytest.mark.parametrize("surprise", [{}, {"road": 2, "surprise": 4000}])
def test_a_rare_large_reward_counts_at_its_mean(surprise):
    covered, agent = trial(partial(Shortcut, **surprise), 60_000)
    assert covered > 0.95
    assert not forgotten(agent)


def test_a_rare_loss_that_is_worth_the_risk_is_risked():
    agent = SDMSarsa(Shortcut(surprise=-150), seed=0).learn(30_000)
    points = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    assert np.mean(agent.predict(points, deterministic=True)[0] == 1) > 0.9


@pytest.mark.parametrize("side", [4, 8, 12, 20, 70, 71])
def test_no_number_of_states_is_a_cliff(side):
    assert trial(partial(Warehouse, side=side), 30_000)[0] > 0.9


@pytest.mark.parametrize("levels", [64, 65])
def test_no_number_of_actions_is_a_cliff(levels):
    assert trial(partial(Trolley, levels=levels), 15_000)[0] > GOOD


def test_a_puzzle_in_several_categories_keeps_its_table():
    taxi, parts = gym.make("Taxi-v4"), spaces.MultiDiscrete([5, 5, 5, 4])
    env = wrappers.TransformObservation(taxi, lambda x: [*taxi.unwrapped.decode(x)], parts)
    assert greedy_return(SDMSarsa(env, seed=0).learn(50_000), env) > 5  # random: -760


def test_a_plant_that_changes_is_learned_anew_and_one_that_does_not_is_remembered():
    covered, agent = trial(Trolley, 15_000, {"polarity": -1})
    assert covered > GOOD
    assert 30_000 < forgotten(agent) < 35_000
    assert not forgotten(trial(Trolley, 45_000)[1])


def test_the_chosen_pace_is_saved_and_does_not_depend_on_where_a_run_is_cut():
    agent = SDMSarsa(Kiln(lag=600), seed=0).learn(7_777)
    agent.save(file := io.BytesIO())
    resumed = load(file, agent.env, force_reset=False).learn(22_223, reset_num_timesteps=False)
    assert resumed.action_repeat > 1
    assert_same(resumed, SDMSarsa(Kiln(lag=600), seed=0).learn(30_000))


@pytest.mark.parametrize("repeat", [1, 3])
def test_a_given_hold_is_obeyed_on_a_slow_plant(repeat):
    env = Script(np.linspace(0, 8, 3001), [0] * 3000, action_space=spaces.Discrete(50))
    agent = SDMSarsa(env, action_repeat=repeat, epsilon=1, seed=0).learn(9000)
    changes = np.flatnonzero(np.diff(env.actions)) + 1
    assert agent.action_repeat == np.gcd.reduce(changes) == np.diff(changes).min() == repeat


@pytest.mark.parametrize(
    ("settings", "value"),
    [({"gamma": 0.9}, 10), ({"gamma": 0.9, "action_repeat": 4}, 40), ({"gamma": 0.999}, 1000)],
)
def test_a_given_discount_is_obeyed_on_a_slow_plant(settings, value):
    env = Script(np.linspace(0, 8, 2001), [1] * 2000, terminates=False)
    agent = SDMSarsa(env, seed=0, **settings).learn(20_000)
    assert agent.gamma == settings["gamma"]
    assert agent.q_values([4]) == pytest.approx([value], rel=1e-3)


def test_rewards_within_a_chosen_hold_are_discounted_step_by_step():
    env = Script(np.linspace(0, 8, 2001), [1] * 2000)
    agent = SDMSarsa(env, gamma=0.999, seed=0).learn(100_000)
    assert agent.action_repeat == 10
    assert agent.q_values([4]) == pytest.approx([(1 - 0.999**1000) / 0.001], rel=0.002)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("normalised", [False, True])
def test_only_a_real_reward_ends_the_search_for_one(normalised, seed):
    make = partial(gym.make, "MountainCarContinuous-v0")
    env, hold = (wrappers.NormalizeReward(make()), None) if normalised else (make(), 3)
    agent = SDMSarsa(env, action_repeat=hold, seed=seed).learn(40_000)
    assert greedy_return(agent, make(), 2) > 80  # standing still: 0


def test_whole_numbers_in_a_box_are_ordered():
    seen, unseen = np.random.default_rng(0).integers(61, size=(2, 3000, 2))
    env = Quiz(spaces.Box(0, 60, (2,), np.int64), seen, spaces.Discrete(2), seen @ [1, -1] > 0)
    answers, _ = SDMSarsa(env, seed=0).learn(3000).predict(unseen, deterministic=True)
    assert np.mean(answers == (unseen @ [1, -1] > 0)) > 0.9


def test_whole_actions_keep_all_their_values_and_share_with_their_neighbours():
    env = Script([0, 0], [1], action_space=spaces.Box(0, 60, (1,), np.int64))
    agent = SDMSarsa(env, replay_ratio=0, seed=0).learn(51)
    assert agent.actions.ravel().tolist() == list(range(61))
    gaps, values = abs(np.arange(61) - env.actions[-1]), agent._learner.rule.models.changes[:61]
    assert values / values.max() == pytest.approx(0.6 + 0.4 * np.maximum(0, 1 - gaps / 15))


@pytest.mark.parametrize("cue", [spaces.Discrete(2), spaces.Box(0, 1, (), np.float64)], ids=str)
def test_a_slow_clock_does_not_set_the_hold_beside_a_fast_cue(cue):
    cues = np.random.default_rng(0).integers(2, size=1001)
    space = spaces.Tuple([cue, spaces.Box(0, 1000, (), np.float64)])
    env = Script(list(zip(cues, range(1001), strict=True)), [0] * 1000, False, space=space)
    assert SDMSarsa(env, seed=0).learn(4000).action_repeat == 1


def test_hope_does_not_outlast_the_episodes():
    env = Script(np.linspace(0, 8, 301), [1] * 300)
    agent = SDMSarsa(env, gamma=0.999999, action_repeat=1, seed=0).learn(9000)
    assert agent.q_values([4]) == pytest.approx([150], rel=0.1)


def test_many_lanes_find_the_pace_the_first_banks_and_the_table_that_one_would():
    kilns = gym.vector.SyncVectorEnv([partial(Kiln, lag=600)] * 16)
    assert SDMSarsa(kilns, seed=0).learn(150_000).action_repeat > 5
    cars = SDMSarsa(gym.make_vec("MountainCarClassic-v0", 128, start="valley"), seed=0).learn(1000)
    assert np.isfinite(cars._learner.banks.geometry.radii).all(axis=1).any()
    cliffs = SDMSarsa(gym.make_vec("CliffWalking-v1", 256), seed=0).learn(70_000)
    assert cliffs.memory_size <= 48


def test_a_shorter_discount_can_be_given_after_long_holds_were_stored():
    env = Script(np.linspace(0, 8, 2001), [1] * 2000, terminates=False)
    agent = SDMSarsa(env, seed=0).learn(20_000)
    assert agent.action_repeat > 10
    agent.gamma = 0.5
    assert agent.learn(20_000).q_values([4]) == pytest.approx([2], rel=0.01)
