from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize
from toy_envs import COUNTDOWN, SOLO

from sdm_gym.experiments import Experiment
from sdm_gym.experiments.contestants import OWN_AGENTS, SB3_AGENTS, check_settings, make_contestant
from sdm_gym.experiments.execution import execute
from sdm_gym.experiments.presets import packaged, with_presets
from sdm_gym.experiments.sb3 import HoldActions


def run_of(env, agent, steps, checkpoints, **settings):
    task = {"env": env, "steps": steps, "checkpoints": checkpoints, "episodes": 5}
    data = {"tasks": [task], "agents": {agent: {"settings": settings}}, "seeds": [3]}
    return next(Experiment.parse(data).entries()).runs[0]


@pytest.mark.parametrize("agent", ["dqn", "ppo", "a2c", "sac", "td3"])
def test_our_copy_of_the_zoos_settings_is_true_to_the_zoo(agent):
    # Found without importing it, which would replace Gymnasium's TimeLimit for later tests.
    path = Path(find_spec("rl_zoo3").origin).with_name("hyperparams") / f"{agent}.yml"
    zoo = yaml.safe_load(path.read_text())
    names = {"nn": SimpleNamespace(ReLU="ReLU", Tanh="Tanh")}
    usual = {"Pendulum-v1", "default"} if agent in ("sac", "td3") else {"CartPole-v1", "Acrobot-v1"}
    assert usual < packaged("zoo")[agent].keys()
    for env in packaged("zoo")[agent]:
        theirs = {k: eval(v, names) if "dict(" in str(v) else v for k, v in zoo[env].items()}
        assert with_presets(agent, env, {}, {}) | {"policy": "MlpPolicy"} == theirs


@pytest.mark.parametrize("agent", SB3_AGENTS + OWN_AGENTS)
def test_packaged_settings_and_search_spaces_name_real_settings(agent):
    presets = [packaged(name).get(agent, {}).values() for name in ("paper", "zoo", "tuned")]
    for settings in [*(table for tables in presets for table in tables), packaged("search")[agent]]:
        check_settings(agent, settings)
    with pytest.raises(ValueError, match="did you mean 'learning_rate'"):
        check_settings(agent, {"learning_rat": 0.1})


@pytest.mark.parametrize("env", ["CartPole", "gymnasium.envs:CartPole-v1"])
def test_every_spelling_of_an_id_gets_the_zoos_settings(env):
    assert (
        with_presets("ppo", env, {}, {"gamma": 0.5}).items() >= {"n_envs": 8, "gamma": 0.5}.items()
    )


def plain_ppo():
    envs = VecNormalize(make_vec_env("CartPole-v1", 2), gamma=0.98)
    zoo = {"n_steps": 32, "gae_lambda": 0.8, "gamma": 0.98, "ent_coef": 0.0}
    schedules = {"learning_rate": lambda left: 0.001 * left, "clip_range": lambda left: 0.2 * left}
    model = PPO("MlpPolicy", envs, seed=3, batch_size=64, n_epochs=2, **zoo, **schedules)
    return model.learn(1000, lambda *_: model.num_timesteps <= 256)


def plain_dqn():
    model = DQN("MlpPolicy", gym.make("Countdown-v0"), seed=3, learning_starts=50)
    return model.learn(200)


@pytest.mark.parametrize(
    ("run", "plain", "steps_taken"),
    [
        (
            ("CartPole-v1", "ppo", {"n_envs": 2, "normalize": True, "n_timesteps": 1000}),
            plain_ppo,
            [64, 128, 256],
        ),
        ((COUNTDOWN, "dqn", {"learning_starts": 50}), plain_dqn, [12, 100, 200]),
    ],
)
def test_tests_along_the_way_leave_the_weights_of_a_plain_learn(
    monkeypatch, run, plain, steps_taken
):
    env, agent, settings = run
    if agent == "ppo":
        settings |= {"batch_size": 64, "n_epochs": 2}
    run = run_of(env, agent, 200, [10, 100], **settings)
    contestant = make_contestant(run, lambda: gym.make(env))
    monkeypatch.setattr("sdm_gym.experiments.execution.make_contestant", lambda *_: contestant)
    result = execute(run)
    assert [point.steps_taken for point in result.checkpoints] == steps_taken
    torch.testing.assert_close(
        contestant.model.policy.state_dict(), plain().policy.state_dict(), rtol=0, atol=0
    )


SMALL = {"policy_kwargs": {"net_arch": [8]}, "learning_starts": 20, "batch_size": 8}


@pytest.mark.parametrize(
    ("agent", "kind", "keywords", "weights"),
    [  # an actor and two critics, of 8 hidden units each
        ("sac", SAC, {}, (3 * 8 + 2 * 9) + 2 * (4 * 8 + 9)),
        ("td3", TD3, {"action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1))}, 33 + 82),
    ],
)
def test_sac_and_td3_learn_as_the_zoo_would_have_them(agent, kind, keywords, weights):
    env = "plants:Servo-v0"
    contestant = make_contestant(run_of(env, agent, 40, [], **SMALL), lambda: gym.make(env))
    contestant.train([30, 40], lambda steps: None)
    plain = kind("MlpPolicy", gym.make(env), seed=3, **deepcopy(SMALL), **keywords).learn(40)
    ours, theirs = (each.policy.state_dict() for each in (contestant.model, plain))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert contestant.memory_size == weights


def test_sb3_is_given_a_tuple_of_observations_flat():
    result = execute(run_of("Blackjack-v1", "dqn", 20, [], learning_starts=5))
    assert -1 <= result.checkpoints[-1].mean_return <= 1
    assert result.episode.names == ["observation[0]", "observation[1]", "observation[2]"]


def test_a_held_action_sums_rewards_and_stops_with_the_episode():
    env = HoldActions(gym.make(COUNTDOWN), 3)
    env.reset(options={"state": [5]})
    assert [env.step(1)[1:3] for _ in range(2)] == [(3, False), (2, True)]
    assert env.steps_taken == 5


def test_dqn_takes_a_list_as_train_freq_and_a_reward_in_an_array():
    run = run_of(SOLO, "dqn", 30, [], train_freq=[1, "episode"], learning_starts=5)
    assert execute(run).checkpoints[-1].steps_taken >= 30


def test_a_checkpoint_scores_the_network_and_normalizer_of_its_own_time():
    settings = {"normalize": True, "n_timesteps": 300}
    longer, shorter = (run_of("CartPole-v1", "a2c", steps, [80], **settings) for steps in (280, 80))
    first, last = (point.mean_return for point in execute(longer).checkpoints)
    assert execute(shorter).checkpoints[0].mean_return == first != last


def test_steps_are_the_envs_own_when_actions_are_held():
    last = execute(run_of(COUNTDOWN, "a2c", 200, [], action_repeat=4)).checkpoints[-1]
    assert 200 <= last.steps_taken < 200 + 4 * 5  # within one rollout
