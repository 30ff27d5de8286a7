"""Eq. 4 and traces, worked by hand. `test_jit.py` runs these again with the compiler off.

Under the threshold rule, locations lie on the samples, so every activation is known.
"""

import numpy as np
import pytest
from gymnasium import spaces
from small_envs import Script

from sdm_gym import CMACSarsa, SDMSarsa


def sdm(env, **settings):
    plain = {"radii": 1, "min_active": 2, "allocation": "threshold", "seed": 0}
    return SDMSarsa.paper(env, **plain | {"learning_rate": 0.5, "gamma": 0.5} | settings)


def contents(agent):
    return agent.locations().values[:, 0].tolist()


def test_eq_4_shares_the_td_error_by_activation():
    agent = sdm(Script([0, 0.5, 5], [8, 11]))
    agent.learn(1)  # nothing is at 0.5 yet: w0 = 0 + (8 + 0 - 0) / 2
    assert contents(agent) == [4]
    agent.learn(1, reset_num_timesteps=False)
    # w1 starts at the prediction, 4. The activations are 1/3 and 2/3, and the error is 11 - 4.
    w0, w1 = 4 + 3.5 / 3, 4 + 3.5 * 2 / 3
    assert contents(agent) == pytest.approx([w0, w1])
    agent.learn(1, reset_num_timesteps=False)
    step = (8 + 0.5 * (w0 / 3 + 2 * w1 / 3) - (2 * w0 / 3 + w1 / 3)) / 2
    assert contents(agent) == pytest.approx([w0 + 2 * step / 3, w1 + step / 3])


@pytest.mark.parametrize(
    ("terminates", "bootstrap", "value"), [(True, True, 6), (False, True, 7), (False, False, 6)]
)
def test_only_truncation_bootstraps(terminates, bootstrap, value):
    """The first episode leaves 4. The second aims at 8, or at 8 + 4 / 2."""
    agent = sdm(Script([0, 0], [8], terminates), bootstrap_on_truncation=bootstrap)
    assert contents(agent.learn(2)) == [value]


def test_truncation_bootstraps_from_the_last_state_and_not_the_next_start():
    assert contents(sdm(Script([0, 5], [8], terminates=False)).learn(2)) == [6]


def test_the_target_takes_the_value_of_the_action_that_follows():
    env = Script([0] * 41, range(40), action_space=spaces.Discrete(2))
    agent, q = sdm(env, epsilon=1).learn(40), [0, 0]
    for reward, action in enumerate(env.actions):
        following = q[env.actions[reward + 1]] if reward < 39 else 0
        q[action] += 0.5 * (reward + 0.5 * following - q[action])
    assert agent.q_values([0]).tolist() == q


def test_traces_pass_the_error_back_and_end_with_the_episode():
    agent = sdm(Script([0, 2, 4, 6], [0, 0, 32]), trace_decay=0.5).learn(3)
    assert contents(agent) == [16 / 16, 16 / 4, 16]
    agent.learn(1, reset_num_timesteps=False)  # the error is 4 / 2 - 1, for state 0 alone
    assert contents(agent) == [1.5, 4, 16]


def test_a_second_visit_replaces_the_trace():
    agent = sdm(Script([0, 0, 2, 6], [0, 0, 32]), trace_decay=0.5).learn(3)
    assert contents(agent) == [4, 16]  # an accumulating trace would give 5


def test_an_evicted_location_takes_its_trace_with_it():
    """The location at 4 takes the row of the one at 0, since the one at 3.25 is active."""
    env = Script([0, 3.25, 4, 8], [0, 0, 10])
    agent = sdm(env, gamma=1, trace_decay=1, learning_rate=1, max_size=2).learn(3)
    assert agent.locations().addresses.tolist() == [[4], [3.25]]
    assert contents(agent) == pytest.approx([10 * 0.8, 10 * 1])


def test_allocation_on_prediction_serves_every_action():
    env = Script([0, 2, 4], [1, 1], action_space=spaces.Discrete(3))
    assert sdm(env).learn(1).memory_size == 1
    agent = sdm(env, allocate_on_prediction=True).learn(1)
    agent.predict([6])
    addresses, _, banks, _ = agent.locations()
    assert (addresses.ravel().tolist(), banks.tolist()) == ([0, 0, 0, 2, 2, 2], [0, 1, 2] * 2)


def test_tiles_correct_the_stated_share_of_the_error():
    """Tiles are 1 wide, and the second tiling is offset by a half."""
    agent = CMACSarsa.paper(Script([2.25, 7], [8]), n_tilings=2, learning_rate=0.25).learn(1)
    points = [[1.25], [1.75], [2.1], [2.75], [3.1]]
    assert agent.q_values(points).ravel().tolist() == [0, 1, 2, 1, 0]


def test_a_held_action_learns_from_the_sum_of_its_rewards():
    env = Script([0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5], action_space=spaces.Discrete(50))
    agent = sdm(env, action_repeat=3, learning_rate=1).learn(5)
    assert env.actions[0] == env.actions[2] != env.actions[3] == env.actions[4]
    assert agent.q_values([[0], [1.5], [3]]).max(axis=1).tolist() == [6, 0, 9]


def test_a_schedule_is_a_function_of_the_progress_remaining():
    agent = sdm(Script([0, 2, 4, 6, 8], [1] * 4), learning_rate=lambda left: left**2).learn(4)
    assert contents(agent) == pytest.approx(np.array([0.75, 0.5, 0.25, 0]) ** 2)
