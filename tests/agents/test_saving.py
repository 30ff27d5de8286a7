"""Saving, loading and copying lose nothing."""

import copy
import io
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from small_envs import KINDS, Script, assert_same, make_task, on_cart_pole, on_its_task, stop_at
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

from sdm_gym import CMACSarsa, SDMSarsa, load

CLONES = [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))]


def saved(agent):
    file = io.BytesIO()
    agent.save(file)
    return file


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in KINDS),
        ("sdm", {"action_repeat": 7, "max_size": 300}),
        ("paper-sdm", {"trace_decay": 0.9, "max_size": 700, "radii": np.array([0.02, 0.002])}),
        ("paper-sdm", {"radii": [0.1, np.inf], "allocation": "threshold"}),
        ("paper-cmac", {"max_size": 100, "n_tiles": range(8, 10), "learning_rate": 0.1}),
    ],
)
def test_a_loaded_agent_carries_on_as_if_nothing_had_happened(kind, settings):
    agent = on_its_task(kind, **settings)
    for steps in (0, 123, 3456, 1000):
        agent.learn(steps, reset_num_timesteps=False)
        agent, before = load(saved(agent), make_task(kind)), agent
        assert (type(agent), agent.settings) == (type(before), before.settings)
        assert [each["r"] for each in agent.ep_info_buffer] == [
            each["r"] for each in before.ep_info_buffer
        ]
    assert_same(agent, on_its_task(kind, **settings).learn(4579))


@pytest.mark.parametrize("kind", ["sdm", "paper-sdm"])
def test_schedules_carry_on(kind):
    settings = {"epsilon": lambda left: left, "learning_rate": lambda left: left / 2}
    agent = on_its_task(kind, **settings).learn(2000, callback=stop_at(1500))
    agent = load(saved(agent), make_task(kind))
    assert agent.exploration_rate == pytest.approx(0.25)
    agent.learn(500, reset_num_timesteps=False)
    assert_same(agent, on_its_task(kind, **settings).learn(2000))


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("CartPole-v1"),
        lambda: make_vec_env("CartPole-v1", 3),
        lambda: gym.make_vec("CartPole-v1", 3, vectorization_mode="sync"),
    ],
)
def test_any_env_carries_on_if_it_stands_where_it_did(make):
    agent = on_cart_pole(make(), trace_decay=0.8)
    for _ in range(12):
        agent.learn(21, reset_num_timesteps=False)
        agent = load(saved(agent), agent.env, force_reset=False)
    assert_same(agent, on_cart_pole(make(), trace_decay=0.8).learn(252))


def test_a_fresh_env_starts_a_new_episode_and_nothing_is_learned_across_the_gap():
    agent = CMACSarsa.paper(Script([0, 2, 4], [0, 8]), trace_decay=1).learn(1)
    agent = load(saved(agent), Script([6, 8], [8])).learn(1, reset_num_timesteps=False)
    assert agent.q_values([[0], [2], [6]]).ravel().tolist() == [0, 0, 4]
    assert (agent.num_timesteps, agent.history["episode_length"].tolist()) == (2, [1])


def test_an_env_that_was_played_in_the_meantime_is_reset():
    env = gym.wrappers.TimeLimit(Script([0, 2, 4, 6], [1, 1, 1]), 9)
    agent = CMACSarsa.paper(env).learn(1)
    env.step(0)
    agent.learn(1, reset_num_timesteps=False)
    assert env.unwrapped.t == 1


def test_a_loaded_agent_needs_an_env_only_to_learn():
    agent = SDMSarsa(gym.make("HunterPrey-v0", n_hunters=3, max_episode_steps=9))
    loaded = load(saved(agent))
    assert (loaded.env, loaded.get_env(), loaded.env_id) == (None, None, "HunterPrey-v0")
    assert loaded.env_kwargs == {"n_hunters": 3, "max_episode_steps": 9}
    assert loaded.predict(np.zeros(7), deterministic=True)[0] == 0
    with pytest.raises(ValueError, match="has no env: call set_env"):
        loaded.learn(1)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"space": spaces.Box(0, 8, (2,))}, r"observation space is Box.*\(1,\).* Box.*\(2,\)"),
        ({"space": spaces.MultiDiscrete([8])}, "observation space"),
        ({"action_space": spaces.Discrete(2)}, r"action space is Discrete\(1\).* Discrete\(2\)"),
        ({"action_space": spaces.Discrete(1, start=1)}, "action space"),
    ],
)
def test_loading_against_the_wrong_env_names_the_mismatch(other, message):
    with pytest.raises(ValueError, match=message):
        load(saved(SDMSarsa(Script([], []))), Script([], [], **other))


def test_the_wrong_class_is_named():
    with pytest.raises(ValueError, match=r"PaperCMACSettings\. Try sdm_gym\.load"):
        SDMSarsa.load(saved(on_cart_pole()))


def test_load_changes_what_can_be_changed_and_names_what_cannot():
    file = saved(on_its_task("paper-sdm", radii=[0.1, np.inf]))
    custom = {"learning_rate": 0.0, "clip_range": lambda _: 0.0}
    agent = SDMSarsa.load(
        file, custom_objects=custom, gamma=0.5, radii=[0.1, np.inf], stats_window_size=3, seed=4
    )
    assert (agent.learning_rate, agent.gamma, agent.seed) == (0, 0.5, 4)
    assert agent.ep_info_buffer.maxlen == 3
    with pytest.raises(ValueError, match="min_active is 5 in the model"):
        load(file, min_active=3)
    with pytest.raises(TypeError, match="unknown setting 'gama'"):
        load(file, gama=1)


def test_paths_follow_sb3s_rules(tmp_path):
    agent = on_cart_pole().learn(50)
    (tmp_path / "notes").write_text("another file of the same name")
    for name, written in [
        ("new/a", "new/a.zip"),
        ("b.zip",) * 2,
        ("c.1",) * 2,
        ("notes", "notes.zip"),
    ]:
        agent.save(str(tmp_path / name))
        assert zipfile.is_zipfile(tmp_path / written)
        assert_same(load(tmp_path / name), agent)
    with pytest.raises(FileNotFoundError, match="missing"):
        load(tmp_path / "missing")


def test_a_save_that_fails_leaves_the_earlier_file_and_no_litter(tmp_path):
    agent = on_cart_pole()
    agent.save(tmp_path / "model")
    agent.learn(10).env_kwargs = {"unwritable": object()}
    with pytest.raises(Exception, match="object"):
        agent.save(tmp_path / "model")
    assert [each.name for each in tmp_path.iterdir()] == ["model.zip"]
    assert load(tmp_path / "model").num_timesteps == 0


@pytest.mark.parametrize("clone", CLONES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_carries_on_alike_and_apart(kind, clone):
    agent = on_its_task(kind, epsilon=lambda left: 0.1).learn(1111)
    twin = clone(agent).learn(500, reset_num_timesteps=False)
    assert (agent.num_timesteps, twin.loop) == (1111, "compiled")
    assert_same(agent.learn(500, reset_num_timesteps=False), twin)


@pytest.mark.parametrize("clone", CLONES)
@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("CartPole-v1"),
        lambda: make_vec_env("CartPole-v1", 2),
        lambda: VecNormalize(make_vec_env("CartPole-v1", 2), norm_reward=False),
    ],
)
def test_a_copy_takes_a_copy_of_the_env(make, clone):
    agent = on_cart_pole(make()).learn(100)
    agent.dump_logs()
    twin = clone(agent).learn(100, reset_num_timesteps=False)
    assert_same(agent.learn(100, reset_num_timesteps=False), twin)


def test_a_copy_leaves_behind_an_env_that_holds_files_or_processes(tmp_path):
    for env in (
        Monitor(gym.make("CartPole-v1"), str(tmp_path)),
        SubprocVecEnv([lambda: gym.make("CartPole-v1")], start_method="fork"),
    ):
        agent = on_cart_pole(env, tensorboard_log=tmp_path).learn(100)
        with pytest.warns(UserWarning, match="has no env, which cannot be pickled.* set_env"):
            twin = copy.deepcopy(agent)
        env.close()
        assert twin.env is None
        assert_same(twin, agent)
