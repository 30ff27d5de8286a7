import gymnasium as gym
import numpy as np
import pytest
from toy_envs import COUNTDOWN, SHARED, SOLO

from sdm_gym import SDMSarsa
from sdm_gym.experiments import RandomPolicy, evaluate
from sdm_gym.plots import film, trace


class Rule:
    def __init__(self, rule):
        self.rule = rule

    def predict(self, observation, deterministic):
        assert deterministic
        return self.rule(observation).astype(int), None


ODD = Rule(lambda x: x[:, 0] % 2)
SLOW_POLE = "PoleWithoutVectorEnv-v0"
gym.register(SLOW_POLE, gym.spec("CartPole-v1").entry_point, max_episode_steps=500)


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
    [
        (COUNTDOWN, ODD),
        ("Acrobot-v1", Rule(lambda x: 2 * (x[:, 5] > 0))),
        ("HunterPrey-v0", Rule(lambda x: x[:, 1] > 0)),
    ],
    ids=["one env", "single envs", "our task"],
)
def test_lockstep_equals_one_episode_at_a_time(env_id, policy, repeat):
    returns = evaluate(policy, env_id, episodes=120, seed=7, action_repeat=repeat)
    assert returns.tolist() == [play(policy, env_id, 7 + i, repeat) for i in range(120)]
    assert len(set(returns)) > 1


@pytest.mark.parametrize("env_id", [SOLO, SHARED])
def test_an_env_that_cannot_have_company_scores_as_one_that_can(env_id):
    assert evaluate(ODD, env_id).tolist() == evaluate(ODD, COUNTDOWN).tolist()


def test_an_agent_is_scored_and_filmed_with_its_actions_held():
    agent = SDMSarsa("Swimmer2Link-v0", seed=0).learn(20_000)
    [held] = evaluate(agent, "Swimmer2Link-v0", episodes=1, seed=7)
    assert held == pytest.approx(play(agent, "Swimmer2Link-v0", 7, 15))
    assert held != pytest.approx(evaluate(agent, "Swimmer2Link-v0", None, 1, 7, action_repeat=1)[0])
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("Swimmer2Link-v0"))
    env.render = lambda: None
    list(film(agent, env, seed=7)[0])
    assert env.return_queue[0] == pytest.approx(held)


def test_with_no_count_the_spread_decides_it_within_a_bound():
    assert len(evaluate(Rule(lambda x: 0 * x[:, 0]), COUNTDOWN)) == 100  # all returns are 0
    returns = evaluate(ODD, COUNTDOWN)  # 1, 1, 2, 2 or 3: an error of 1% takes 1,728 episodes
    assert returns.tolist() == evaluate(ODD, COUNTDOWN, episodes=3200).tolist()
    noisy = RandomPolicy(gym.make("CartPole-v1"))  # it would take 3,000 episodes of 22 steps
    assert 10_000 < evaluate(noisy, SLOW_POLE).sum() < 22_000


def test_a_native_vector_env_stops_counting_when_an_episode_ends():
    returns = evaluate(Rule(lambda x: 0 * x[:, 0]), "CartPole-v1", episodes=50)
    assert set(returns) <= {8, 9, 10, 11}  # how long the pole stands under a constant push


def test_given_starts_and_env_settings_are_used():
    assert evaluate(ODD, COUNTDOWN, {"pay": 2}, starts=[[1], [2], [5]]).tolist() == [2, 2, 6]


def test_an_env_without_a_time_limit_is_cut_short_with_a_warning():
    with pytest.warns(UserWarning, match="max_episode_steps"):
        assert evaluate(Rule(lambda x: x[:, 0] > 0), "Unlimited-v0", episodes=1) == [1000]


class Picky(gym.Env):
    """Allows one action, which changes with every step, and pays 1 for it."""

    observation_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self, space, convention):
        self.action_space, self.convention = space, convention
        if convention == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        self.action_space.seed(seed)
        return self.ask()

    def ask(self):
        self.allowed = self.action_space.sample()
        counts = getattr(self.action_space, "nvec", None)
        if counts is None:
            counts = [2, 2] if self.action_space.shape else [self.action_space.n]
        parts = zip(counts, np.ravel(self.allowed), strict=True)
        self.mask = np.hstack([np.arange(count) == value for count, value in parts])
        return np.float32([0]), {"action_mask": self.mask} if self.convention == "info" else {}

    def step(self, action):
        reward = float(np.array_equal(action, self.allowed))
        observation, info = self.ask()
        return observation, reward, False, False, info


gym.register("Picky-v0", Picky, max_episode_steps=10)


@pytest.mark.parametrize("convention", ["info", "method"])
@pytest.mark.parametrize(
    "space", [gym.spaces.Discrete(4), gym.spaces.MultiDiscrete([2, 3]), gym.spaces.MultiBinary(2)]
)
def test_policies_that_take_masks_are_given_them(space, convention):
    kwargs = {"space": space, "convention": convention}
    env = gym.make("Picky-v0", **kwargs)
    for policy in (RandomPolicy(env), SDMSarsa(env, action_repeat=3)):
        assert evaluate(policy, "Picky-v0", kwargs, episodes=3).tolist() == [10, 10, 10]
        assert trace(policy, env).rewards.sum() == 10


def test_the_random_policy_serves_tuple_observations():
    policy = RandomPolicy(gym.make("Blackjack-v1"))
    returns = evaluate(policy, "Blackjack-v1", {"max_episode_steps": 20}, episodes=300)
    assert np.mean(returns) == pytest.approx(-0.39, abs=0.15)
