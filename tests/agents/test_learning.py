"""The one loop, and what `learn` promises."""

import random
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from small_envs import (
    KINDS,
    Script,
    assert_same,
    greedy_return,
    make_task,
    on_cart_pole,
    on_its_task,
    stop_at,
)

from sdm_gym import CMACSarsa, SDMSarsa, load

every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in KINDS),
        ("sdm", {"action_repeat": 4, "max_size": 300}),
        ("paper-sdm", {"trace_decay": 0.9, "max_size": 40, "allocate_on_prediction": True}),
        ("paper-sdm", {"max_size": 40, "eviction": "error", "epsilon": lambda left: left}),
        ("paper-cmac", {"trace_decay": 0.5, "max_size": 100, "learning_rate": 0.1}),
    ],
)
def test_the_compiled_loop_and_the_python_loop_give_the_same_agent(kind, settings):
    compiled = on_its_task(kind, **settings).learn(3000)
    python = KINDS[kind](gym.Wrapper(make_task(kind)), seed=0, **settings)
    python.learn(3000, callback=stop_at(np.inf))
    assert (compiled.loop, python.loop) == ("compiled", "python")
    assert_same(compiled, python)


@every_kind
def test_learning_in_parts_equals_learning_at_once(kind):
    parts = on_its_task(kind).learn(1).learn(0, reset_num_timesteps=False)
    parts.learn(1233, callback=stop_at(777), reset_num_timesteps=False)
    assert parts.num_timesteps == 777
    parts.learn(2223, reset_num_timesteps=False)
    assert_same(parts, on_its_task(kind).learn(3e3))


@every_kind
def test_a_seed_decides_the_agent_whatever_else_goes_on(kind, tmp_path):
    global_states = random.getstate(), str(np.random.get_bit_generator().state)
    quiet, busy, other = on_its_task(kind), on_its_task(kind), on_its_task(kind, seed=2**40)
    for _ in range(3):
        for agent in (quiet, busy, other):
            agent.learn(700, reset_num_timesteps=False)
        greedy_return(busy, busy.env, episodes=1)
        busy.predict(1e3 * np.ones((50, *busy.observation_space.shape)))
        busy.explain(busy.typical_observation)
        busy.save(tmp_path / "model")
    assert_same(quiet, busy)
    assert not np.array_equal(quiet.locations().values, other.locations().values)
    assert global_states == (random.getstate(), str(np.random.get_bit_generator().state))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("paper-sdm", {"radii": [0.17, 0.014], "learning_rate": 0.5}),
        ("paper-sdm", {"radii": [0.17, 0.014], "learning_rate": 0.3, "trace_decay": 0.8}),
        ("paper-sdm", {"allocation": "none", "prefill": True, "max_size": 400}),
        ("paper-cmac", {"learning_rate": 0.3}),
    ],
)
def test_the_published_agents_climb_the_mountain(kind, settings):
    agent = KINDS[kind]("MountainCarClassic-v0", seed=0, **settings).learn(150_000)
    assert greedy_return(agent, agent.env, episodes=20) > -100  # a random driver gets about -700


def test_ties_break_at_random_while_learning_and_not_in_predict():
    env = Script([0, 0], [0], action_space=spaces.Discrete(3))
    agent = CMACSarsa.paper(env, epsilon=0, seed=0).learn(3000)
    assert np.bincount(env.actions) == pytest.approx([1000] * 3, rel=0.1)
    assert not agent.predict(np.zeros((50, 1)))[0].any()


def test_exploration_follows_its_schedule():
    class FirstIsBest(gym.RewardWrapper):
        def reward(self, reward):
            return float(self.env.actions[-1] == 0)

    env = Script([0, 0], [0], action_space=spaces.Discrete(2))
    agent = CMACSarsa.paper(FirstIsBest(env), epsilon=lambda left: 0.2 + 0.8 * left, seed=0)
    assert agent.exploration_rate == 1
    agent.learn(8000)
    shares = np.reshape(env.actions, (4, -1)).mean(axis=1)
    assert shares == pytest.approx(np.array([0.9, 0.7, 0.5, 0.3]) / 2, abs=0.03)
    assert agent.predict(np.zeros((5000, 1)))[0].mean() == pytest.approx(0.1, abs=0.02)


def test_a_setting_can_be_changed_on_a_live_agent():
    agent = on_its_task("paper-sdm").learn(500)
    before, agent.learning_rate = agent.locations().values, 0
    agent.learn(500)
    assert np.array_equal(agent.locations().values[: len(before)], before)
    assert agent.num_timesteps == 500
    with pytest.raises(ValueError, match="gamma"):
        agent.gamma = 2


def test_the_history_pools_every_episode_in_bounded_space():
    agent = CMACSarsa.paper(Script([0, 1, 2, 3], [1, 2, 4]), seed=0).learn(9000)
    history = agent.history
    assert 512 <= len(history["steps"]) <= 1024
    assert history["steps"][-1] == 9000
    assert (set(history["episode_return"]), set(history["episode_length"])) == ({7}, {3})
    assert history["memory_size"][-1] == agent.memory_size


def test_refining_an_agent_keeps_its_policy(tmp_path):
    agent = SDMSarsa.paper("MountainCarClassic-v0", radii=[0.2, 0.016], seed=0).learn(100_000)
    agent.refine([0.15, 0.012])
    assert greedy_return(agent, agent.env) > -200
    agent.save(tmp_path / "fine")
    assert load(tmp_path / "fine").locations().radii[0].tolist() == [0.15, 0.012]
    assert agent.learn(50_000).history["episode_length"][-20:].mean() < 100


@every_kind
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize("where", ["observation", "reward"])
def test_a_number_that_is_not_finite_is_named_and_nothing_is_lost(kind, where, bad, tmp_path):
    env = Script([0, 1, 2, 3], [1, 1, 1])
    agent = KINDS[kind](env, seed=0).learn(900)
    series = env.points if where == "observation" else env.rewards
    series[1] = bad
    with pytest.raises(ValueError, match=rf"{where} that .*NaN .* at step [12]\b"):
        agent.learn(10)
    agent.save(tmp_path / "model")
    series[1] = 1
    assert np.isfinite(load(tmp_path / "model", env).learn(10).locations().values).all()
    assert agent.learn(10).q_values([0]) > 0


@every_kind
def test_a_diverging_step_size_is_named_and_the_agent_stays_finite(kind, tmp_path):
    agent = on_its_task(kind, learning_rate=1e4)
    with pytest.raises(FloatingPointError, match="lower learning_rate"):
        agent.learn(100_000)
    agent.save(tmp_path / "model")
    assert np.isfinite(load(tmp_path / "model").locations().values).all()


def test_an_env_that_raises_leaves_an_agent_that_goes_on():
    env = Script([0, 1], [1, 1])
    agent = CMACSarsa.paper(env)
    with pytest.raises(IndexError):
        agent.learn(5)
    env.points.append(2)
    assert agent.learn(4, reset_num_timesteps=False).num_timesteps == 5


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"total_timesteps": -1}, ValueError, "total_timesteps"),
        ({"total_timesteps": np.inf}, ValueError, "total_timesteps"),
        ({"log_interval": 0}, ValueError, "log_interval"),
        ({"callback": "stop"}, TypeError, "callback must be"),
    ],
)
def test_a_bad_call_of_learn_changes_nothing(arguments, error, message):
    agent = on_cart_pole().learn(100)
    with pytest.raises(error, match=message):
        agent.learn(**{"total_timesteps": 10} | arguments)
    assert_same(agent.learn(100, reset_num_timesteps=False), on_cart_pole().learn(200))


@pytest.mark.parametrize(
    ("kind", "settings", "error", "message"),
    [
        ("sdm", {"learning_rat": 1}, TypeError, "did you mean 'learning_rate'"),
        ("sdm", {"learning_rate": -1}, ValueError, "learning_rate"),
        ("sdm", {"epsilon": lambda left: 2 * left}, ValueError, "epsilon"),
        ("sdm", {"gamma": np.nan}, ValueError, "gamma"),
        ("sdm", {"seed": 1.5}, ValueError, "seed"),
        ("sdm", {"verbose": None}, ValueError, "verbose"),
        ("sdm", {"angles": [99]}, ValueError, "angles"),
        ("sdm", {"action_repeat": 0}, ValueError, "action_repeat"),
        ("cmac", {"max_size": 10**9}, ValueError, "max_size.* 100000000"),
        ("paper-sdm", {"radii": [1, 2, 3]}, ValueError, "radii must be one number or 2"),
        ("paper-sdm", {"radii": "wide"}, ValueError, "radii"),
        ("paper-sdm", {"allocation": "none"}, ValueError, "prefill=True"),
        ("paper-cmac", {"n_tilings": 2000}, ValueError, "n_tilings"),
        ("paper-cmac", {"n_tiles": 0}, ValueError, "n_tiles"),
        ("paper-cmac", {"bounds": (1, 0)}, ValueError, "low <= high"),
    ],
)
def test_a_bad_setting_is_named(kind, settings, error, message):
    with pytest.raises(error, match=message):
        on_its_task(kind, **settings)


def test_settings_do_not_follow_the_array_that_they_came_from():
    radii = np.array([0.2, 0.02])
    agent = on_its_task("paper-sdm", radii=radii)
    radii[:] = 1
    assert agent.settings == replace(agent.settings, radii=[0.2, 0.02])


def test_the_published_agents_ask_for_bounds_that_the_env_lacks():
    with pytest.raises(ValueError, match=r"Coordinate 1 has no usable bounds.* Give radii"):
        SDMSarsa.paper("CartPole-v1")


@pytest.mark.parametrize("arguments", [("MlpPolicy", "CartPole-v1"), ("MultiInputPolicy",)])
def test_a_policy_name_out_of_habit_gets_the_right_call(arguments):
    with pytest.raises(TypeError, match=r"SDMSarsa\(env, seed=0\)"):
        SDMSarsa(*arguments)


def test_a_policy_name_before_the_env_keyword_gets_the_right_call():
    with pytest.raises(TypeError, match=r"SDMSarsa\(env, seed=0\)"):
        SDMSarsa("MlpPolicy", env="CartPole-v1")


def test_verbose_and_the_progress_bar_keep_the_compiled_loop(capsys):
    agent = on_its_task("paper-sdm", verbose=1).learn(3000, progress_bar=True)
    out, err = capsys.readouterr()
    assert "rollout/ep_rew_mean" in out
    assert "3.00k/3.00k" in err
    assert agent.loop == "compiled"
    assert_same(agent, on_its_task("paper-sdm").learn(3000))
    assert capsys.readouterr() == ("", "")
