"""The replaying rule, worked by hand. States lie far apart, so each has locations of its own."""

import numpy as np
import pytest
from gymnasium import spaces
from small_envs import Script

from sdm_gym import SDMSarsa

PLAIN = {"learning_rate": 0.5, "gamma": 0.5, "trace_decay": 0.5, "replay_ratio": 0, "seed": 0}
TWO = spaces.Discrete(2)


def with_banks(env, n_banks=1, **settings):
    """An agent with banks of radius 1 from the start, and no reviews."""
    agent = SDMSarsa(env, **PLAIN | settings)
    learner, radii = agent._learner, np.ones((n_banks, 1))
    learner.replace(banks=learner.banks.with_banks(np.zeros(0, bool), radii), growth=None)
    return agent


def rows(agent):
    """A row for each location: 4 live values and 4 means, the same for the slope, the noise."""
    return agent._learner.banks.filled().values


def exactly(values):
    return pytest.approx(np.array(values), rel=1e-3)  # the step size has begun to fall


def primed(agent, steps, live, means):
    """Place the locations in one episode, then overwrite what they hold."""
    values, n_actions = rows(agent.learn(steps)), len(agent.actions)
    values[:] = 0
    values[:, :n_actions], values[:, 4 : 4 + n_actions] = live, means
    return agent


def test_a_stretch_is_learned_from_its_lambda_returns():
    """The returns are 8, then 2 + (8 / 2) / 2 = 4, then 1 + (4 / 2) / 2 = 2. Half is learned."""
    agent = with_banks(Script([0, 2, 4, 6], [1, 2, 8])).learn(3)
    assert rows(agent)[:, 0] == exactly([1, 2, 4])


@pytest.mark.parametrize(
    ("trace_decay", "returns"),
    [(0, [1 + 8 / 2, 18]), (0.5, [1 + (8 + 18) / 2 / 2, 18]), (1, [1 + 18 / 2, 18])],
)
def test_lambda_mixes_the_return_with_the_value_and_truncation_bootstraps(trace_decay, returns):
    """The states are worth 4, 8 and 32, so the last step's return is 2 + 32 / 2."""
    env, values = Script([0, 2, 4], [1, 2], terminates=False), [[4], [8], [32]]
    agent = with_banks(env, trace_decay=trace_decay, learning_rate=1)
    primed(agent, 2, values, values).learn(2, reset_num_timesteps=False)
    assert rows(agent)[:, 0] == exactly([*returns, 32])


def test_a_long_episode_is_learned_16_steps_at_a_time():
    env = Script(range(0, 82, 2), [1] * 40)
    agent = with_banks(env, gamma=1, trace_decay=1, learning_rate=1).learn(15)
    assert not rows(agent).any()
    agent.learn(1, reset_num_timesteps=False)
    assert rows(agent)[:, 0] == exactly(range(16, -1, -1))


def test_no_return_passes_from_one_episode_to_the_one_before():
    env = Script([0, 2, 4], [0, 8], terminates=False)
    agent = with_banks(env, replay_ratio=8).learn(400)
    assert rows(agent)[:, 0] == exactly([4, 8, 0])


@pytest.mark.parametrize("n_banks", [1, 3])
def test_the_other_actions_share_the_update_however_many_banks_there_are(n_banks):
    env = Script([0, 2], [10], action_space=spaces.Discrete(3))
    live = rows(with_banks(env, n_banks).learn(1))[:, :3].sum(axis=0)
    assert live == exactly([5 if action == env.actions[0] else 3 for action in range(3)])


def test_the_means_pick_the_action_whose_live_value_is_passed_on():
    env = Script([0, 2], [3], terminates=False, action_space=TWO)
    agent = primed(with_banks(env, learning_rate=1), 1, [[0, 0], [8, 2]], [[0, 0], [0, 1]])
    agent.learn(1, reset_num_timesteps=False)
    assert rows(agent)[0, env.actions[-1]] == exactly(3 + 2 / 2)


def test_predictions_read_a_running_mean():
    """Step 160 brings the 320th decision. The mean then moves 32 / (20% of 320) of the way."""
    agent = primed(with_banks(Script([0, 2], [0]), learning_rate=0), 159, 9, 3)
    assert agent.q_values([0]) == [3]
    assert agent.learn(1, reset_num_timesteps=False).q_values([0]) == pytest.approx([6])


def test_an_error_away_from_the_address_is_split_between_the_value_and_the_slope():
    """Half a radius away the slope weighs 2 / 2, as much as the value. Half of 8 is learned."""
    agent = with_banks(Script([0, 0.5, 9], [0, 8]), trace_decay=0, gamma=0).learn(2)
    # Then the step from the address itself finds 2 for its return of 0, and halves the value.
    assert rows(agent)[0, [0, 8]] == pytest.approx([1, 2], rel=0.02)  # trust has begun to fall


def test_a_prediction_follows_the_slope_as_far_as_the_radius():
    agent = primed(with_banks(Script([0, 9], [0])), 1, 0, 1)
    rows(agent)[0, 12] = 3
    assert agent.q_values([[-0.5], [0], [0.25], [1]])[:, 0] == pytest.approx([-2, 1, 2.5, 0])
    assert agent.explain([0.25]).contributions == pytest.approx(np.array([[2.5]]))


def test_a_slope_runs_across_an_angles_seam():
    agent = primed(with_banks(Script([3, 0], [0]), angles=[0]), 1, 0, 0)
    rows(agent)[0, 12] = 1
    assert agent.q_values([-3]) == pytest.approx([2 * (2 * np.pi - 6)])


@pytest.mark.parametrize("certainty", [0, 0.75])
def test_unvisited_actions_shrink_towards_each_other(certainty):
    """The 128th decision ends 128 / (2,000 + 128) of a pass, at a penalty of 1.5 and step 0.5."""
    env = Script([0, 2], [1], terminates=False, action_space=TWO)  # no action is taken at 2
    agent = primed(with_banks(env), 63, [[0, 0], [9, 1]], 0)
    agent._learner.rule.tally["certainty"] = certainty
    agent.learn(1, reset_num_timesteps=False)
    closer = 4 * 1.5 * (1 - certainty) * 0.5 * 128 / 2128
    assert rows(agent)[1, :2] == exactly([9 - closer, 1 + closer])


@pytest.mark.parametrize(("certainty", "trust"), [(0, 1 / 8), (0.1, 1 / 8), (0.5, 0.5)])
def test_a_noisy_state_passes_on_less_of_its_return(certainty, trust):
    """Noise of log 4 gives a trust of 4 ** -1.5, or the certainty. Lambda gets its 1.5th power."""
    agent = primed(with_banks(Script([0, 2, 4], [0, 8]), learning_rate=1), 2, 0, 0)
    rows(agent)[1, -1] = np.log(4)
    agent._learner.rule.tally["certainty"] = certainty
    agent.learn(2, reset_num_timesteps=False)
    assert rows(agent)[:, 0] == exactly([0.5 * 0.5 * trust**1.5 * 8, trust * 8])


def test_a_table_shares_nothing_and_cuts_the_return_at_an_exploring_action():
    """State 1 is worth 4. After its greedy action, 0, that is mixed with the return of 8."""
    seen, values = set(), [[0, 0], [4, 0]]
    for seed in range(6):
        env = Script([0, 1, 2], [0, 8], action_space=TWO, space=spaces.Discrete(3))
        agent = SDMSarsa(env, **PLAIN | {"learning_rate": 1, "epsilon": 1, "seed": seed})
        primed(agent, 2, values, values).learn(2, reset_num_timesteps=False)
        first, second = env.actions[-2:]
        assert rows(agent)[0, [first, 1 - first]] == exactly([4 / 2 if second else 6 / 2, 0])
        seen.add(second)
    assert seen == {0, 1}


def test_the_local_noise_moves_by_how_far_an_error_outgrew_it():
    """The mean error goes 1 / 1.4 of the way from 2 to 16, to 12. Noise of log 2 expects 24."""
    agent = primed(with_banks(Script([0, 2], [16])), 1, 0, 0)
    rows(agent)[0, -1], agent._learner.rule.tally["mean_error"] = np.log(2), 2
    agent.learn(1, reset_num_timesteps=False)
    assert agent._learner.rule.tally["mean_error"] == exactly([12])
    assert np.exp(rows(agent)[0, -1]) == pytest.approx(2 * (1 + 0.03 * (16 / 24 - 1)))


def test_an_error_far_past_the_noise_is_shared_by_all_steps_of_its_action():
    """The mean error becomes 1 + 1,000 / 1,000 = 2. So 20 of the 1,001 are the state's own."""
    agent = primed(with_banks(Script([0, 2], [1001]), learning_rate=1), 1, 0, 0)
    rule = agent._learner.rule
    rows(agent)[0, -1], rule.tally["mean_error"], rule.accidents[0] = 0, 1, (0, 999)
    agent._learner.replace(
        rule=rule._replace(constants=rule.constants._replace(error_spans_lived=1e-9))
    )
    agent.learn(1, reset_num_timesteps=False)
    premium = (1001 - 20) / (1 + 0.3 * 1000)
    assert rule.accidents["premium"] == exactly([premium])
    assert rows(agent)[0, 0] == exactly(20 + premium)


def test_no_state_passes_on_more_than_the_best_reward_would_earn_for_ever():
    """The last state claims 100. With rewards of 3 and gamma 0.5, none is worth more than 6."""
    env = Script([0, 2], [3], terminates=False)
    agent = primed(with_banks(env, learning_rate=1), 1, [[0], [100]], 0)
    agent._learner.rule.tally["informed"] = 1
    assert rows(agent.learn(1, reset_num_timesteps=False))[0, 0] == exactly(3 + 6 / 2)
