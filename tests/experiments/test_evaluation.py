import gymnasium as gym
import numpy as np
import pytest
from toy_envs import COUNTDOWN

from sdm_gym.experiments import RandomPolicy, evaluate


class Rule:
    def __init__(self, rule):
        self.rule = rule

    def predict(self, observation, deterministic):
        assert deterministic
        return self.rule(observation).astype(int), None


ODD = Rule(lambda x: x[:, 0] % 2)


def play(policy, env_id, seed, repeat):
    env, total, step, done = gym.make(env_id), 0.0, 0, False
    observation, _ = env.reset(seed=seed)
    while not done:
        if step % repeat == 0:
            action = policy.predict(observation[None], deterministic=True)[0][0]
        observation, reward, terminated, truncated, _ = env.step(action)
        total, step, done = total + reward, step + 1, terminated or truncated
    return total


@pytest.mark.parametrize("repeat", [1, 3])
@pytest.mark.parametrize(
    ("env_id", "policy"),
    [(COUNTDOWN, ODD), ("HunterPrey-v0", Rule(lambda x: x[:, 1] > 0))],
    ids=["single envs", "our task"],
)
def test_lockstep_equals_one_episode_at_a_time(env_id, policy, repeat):
    returns = evaluate(policy, env_id, episodes=120, seed=7, action_repeat=repeat)
    assert returns.tolist() == [play(policy, env_id, 7 + i, repeat) for i in range(120)]
    assert len(set(returns)) > 1


def test_a_native_vector_env_stops_counting_when_an_episode_ends():
    returns = evaluate(Rule(lambda x: 0 * x[:, 0]), "CartPole-v1", episodes=50)
    assert set(returns) <= {8, 9, 10, 11}  # how long the pole stands under a constant push


def test_given_starts_and_env_settings_are_used():
    assert evaluate(ODD, COUNTDOWN, {"pay": 2}, starts=[[1], [2], [5]]).tolist() == [2, 2, 6]


def test_an_env_without_a_time_limit_is_cut_short_with_a_warning():
    with pytest.warns(UserWarning, match="max_episode_steps"):
        assert evaluate(Rule(lambda x: x[:, 0] > 0), "Unlimited-v0", episodes=1) == [1000]


def test_the_random_policy_serves_tuple_observations():
    policy = RandomPolicy(gym.make("Blackjack-v1"))
    returns = evaluate(policy, "Blackjack-v1", {"max_episode_steps": 20}, episodes=300)
    assert np.mean(returns) == pytest.approx(-0.39, abs=0.15)
