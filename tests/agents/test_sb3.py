"""Stable-Baselines3's own tools, on our agents."""

import csv
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from small_envs import (
    KINDS,
    Script,
    assert_same,
    make_task,
    on_cart_pole,
    on_its_task,
    stop_at,
)
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sdm_gym import CMACSarsa, SDMSarsa, load

ENVS = {
    "single": (lambda: gym.make("CartPole-v1", max_episode_steps=15), 1),
    "sb3": (lambda: make_vec_env(ENVS["single"][0], 2), 2),
    "gymnasium": (lambda: gym.vector.SyncVectorEnv([ENVS["single"][0]] * 2), 2),
}


def rows_of(folder):
    with (folder / "progress.csv").open() as file:
        return list(csv.DictReader(file))


def monitored():
    return make_vec_env("CartPole-v1", seed=5)


@pytest.mark.parametrize("kind", KINDS)
def test_evaluate_policy_scores_the_greedy_policy(kind):
    agent = on_its_task(kind).learn(2000)
    envs = make_vec_env(partial(make_task, kind), 2, seed=7)
    returns, _ = evaluate_policy(agent, envs, 2, return_episode_rewards=True)
    expected = [0.0, 0.0]
    for lane in range(2):
        env, done = make_task(kind), False
        observation, _ = env.reset(seed=7 + lane)
        while not done:
            observation, reward, *ends, _ = env.step(agent.q_values(observation).argmax())
            expected[lane], done = expected[lane] + reward, any(ends)
    assert sorted(returns) == pytest.approx(sorted(expected))


def test_evaluations_and_checkpoints_come_on_time_and_change_nothing(tmp_path):
    evaluate = callbacks.EvalCallback(
        Monitor(make_task("sdm")), eval_freq=400, log_path=tmp_path, best_model_save_path=tmp_path
    )
    checkpoint = callbacks.CheckpointCallback(500, tmp_path, save_replay_buffer=True)
    agent = on_its_task("sdm").learn(1300, callback=callbacks.CallbackList([evaluate, checkpoint]))
    assert np.load(tmp_path / "evaluations.npz")["timesteps"].tolist() == [400, 800, 1200]
    assert load(tmp_path / "best_model").num_timesteps in (400, 800, 1200)
    assert_same(agent, on_its_task("sdm").learn(1300))
    resumed = load(tmp_path / "rl_model_1000_steps.zip", make_task("sdm"))
    assert_same(resumed.learn(300, reset_num_timesteps=False), agent)


def test_vec_normalize_is_synchronised_and_saved(tmp_path):
    envs, judge = VecNormalize(monitored()), VecNormalize(monitored(), training=False)
    agent = on_cart_pole(envs)
    checkpoint = callbacks.CheckpointCallback(200, tmp_path, save_vecnormalize=True)
    agent.learn(200, callback=[callbacks.EvalCallback(judge, eval_freq=200), checkpoint])
    assert agent.get_vec_normalize_env() is agent.get_env() is envs
    saved = VecNormalize.load(tmp_path / "rl_model_vecnormalize_200_steps.pkl", monitored())
    assert envs.obs_rms.count == judge.obs_rms.count == saved.obs_rms.count > 200
    assert all(each["r"] == each["l"] for each in agent.ep_info_buffer)  # the Monitor's, unscaled
    assert on_cart_pole().get_vec_normalize_env() is None


def test_the_stopping_callbacks_stop():
    def stopped_at(callback):
        return CMACSarsa.paper(Script([0] * 4, [1] * 3)).learn(1000, callback).num_timesteps

    evaluate = partial(callbacks.EvalCallback, Monitor(Script([0, 0], [5])), eval_freq=20)
    no_better = callbacks.StopTrainingOnNoModelImprovement(2)
    assert stopped_at(callbacks.StopTrainingOnMaxEpisodes(4)) == 12
    assert stopped_at(evaluate(callbacks.StopTrainingOnRewardThreshold(5))) == 20
    assert stopped_at(evaluate(callback_after_eval=no_better)) == 80
    assert stopped_at(callbacks.ConvertCallback(stop_at(9))) == 9
    assert stopped_at([callbacks.EveryNTimesteps(7, callbacks.ConvertCallback(stop_at(9)))]) == 14


@pytest.mark.filterwarnings("ignore:rich is experimental")
def test_the_progress_callback_counts_what_is_left_when_resuming():
    bar = callbacks.ProgressBarCallback()
    on_cart_pole(ENVS["sb3"][0]()).learn(100).learn(50, bar, reset_num_timesteps=False)
    assert (bar.pbar.n, bar.pbar.total) == (50, 50)


class Witness(callbacks.BaseCallback):
    def __init__(self):
        super().__init__()
        self.hooks, self.steps = "", []

    def _on_training_start(self):
        self.hooks += "["

    def _on_rollout_start(self):
        self.hooks += "("

    def _on_step(self):
        self.hooks += "."
        self.steps.append(self.locals | {"time": self.num_timesteps})
        return True

    def _on_rollout_end(self):
        self.hooks += ")"

    def _on_training_end(self):
        self.hooks += "]"


def test_hooks_come_in_order_with_a_rollout_for_each_episode():
    witness = Witness()
    CMACSarsa.paper(Script([0] * 4, [1] * 3)).learn(7, witness)
    assert witness.hooks == "[(...)(...)(.)]"


@pytest.mark.parametrize("name", ENVS)
def test_a_users_callback_sees_every_step(name):
    (make, n_envs), witness = ENVS[name], Witness()
    agent = on_cart_pole(make()).learn(400, witness)
    assert [step["time"] for step in witness.steps] == list(range(n_envs, 401, n_envs))
    assert witness.training_env.num_envs == agent.n_envs == n_envs
    ended = []
    for step in witness.steps:
        assert (step["self"], step["env"]) == (agent, agent.get_env())
        assert step["new_obs"].shape == (n_envs, 4)
        assert {len(step[key]) for key in ("actions", "rewards", "dones", "infos")} == {n_envs}
        ended += [info for info, done in zip(step["infos"], step["dones"], strict=True) if done]
    assert [info["episode"] for info in ended] == list(agent.ep_info_buffer)
    assert {info["episode"]["l"] for info in ended if info["TimeLimit.truncated"]} == {15}


def test_a_single_env_looks_to_callbacks_as_it_would_in_a_vec_env():
    witnesses, make = (Witness(), Witness()), ENVS["single"][0]
    on_cart_pole(make()).learn(100, witnesses[0])
    on_cart_pole(DummyVecEnv([make])).learn(100, witnesses[1])
    for ours, theirs in zip(*(each.steps for each in witnesses), strict=True):
        for key in ("actions", "new_obs", "rewards", "dones"):
            assert np.array_equal(ours[key], theirs[key])
        for key in ("terminal_observation", "TimeLimit.truncated"):
            assert np.array_equal(ours["infos"][0].get(key), theirs["infos"][0].get(key))


def test_a_callback_can_move_training_to_another_env():
    first, second = (Monitor(gym.make("MountainCar-v0")) for _ in range(2))
    second.reset()

    def switch(variables, _):
        if variables["self"].num_timesteps == 30:
            variables["self"].set_env(second)
        return True

    SDMSarsa.paper(first).learn(100, callback=switch)
    assert (first.get_total_steps(), second.get_total_steps()) == (30, 70)


def test_get_env_gives_a_vec_env_to_play_in():
    agent = on_cart_pole().learn(100)
    envs = agent.get_env()
    assert isinstance(envs, VecEnv)
    assert envs.step(agent.predict(envs.reset())[0])[1].tolist() == [1]


def test_the_csv_log_agrees_with_the_monitor(tmp_path):
    agent = on_cart_pole(Monitor(gym.make("CartPole-v1")), stats_window_size=5)
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    agent.learn(1000, log_interval=3)
    lengths, rows = agent.env.get_episode_lengths(), rows_of(tmp_path)
    assert len(rows) == len(lengths) // 3 > 3
    for count, row in zip(range(3, 999, 3), rows, strict=False):
        assert int(row["time/episodes"]) == count
        assert int(row["time/total_timesteps"]) == sum(lengths[:count])
        for key in ("rollout/ep_rew_mean", "rollout/ep_len_mean"):  # each step pays 1
            assert float(row[key]) == pytest.approx(np.mean(lengths[:count][-5:]))
        assert int(row["time/fps"]) >= 0


def test_logs_can_come_by_steps_with_a_callbacks_own_records(tmp_path):
    def note(variables, _):
        variables["self"].logger.record("mine", variables["self"].num_timesteps)
        return True

    agent = on_cart_pole()
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    every = [callbacks.ConvertCallback(note), callbacks.LogEveryNTimesteps(40)]
    agent.learn(100, every, log_interval=None)
    logged = [(row["time/total_timesteps"], row["mine"]) for row in rows_of(tmp_path)]
    assert logged == [("40", "40"), ("80", "80")]


def test_the_success_rate_is_logged(tmp_path):
    agent = KINDS["paper-cmac"](Monitor(make_task("sdm")), seed=0)
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    agent.learn(3000, log_interval=1)
    assert float(rows_of(tmp_path)[-1]["rollout/success_rate"]) == np.mean(agent.ep_success_buffer)


def test_tensorboard_gets_a_folder_for_each_run_from_the_compiled_loop(tmp_path):
    agent = on_its_task("paper-sdm", tensorboard_log=tmp_path).learn(2000)
    agent.learn(2000, reset_num_timesteps=False).learn(2000, tb_log_name="again").learn(2000)
    assert agent.loop == "compiled"
    assert {each.name for each in tmp_path.iterdir()} == {"SDMSarsa_1", "SDMSarsa_2", "again_1"}
    curve = EventAccumulator(str(tmp_path / "SDMSarsa_1")).Reload().Scalars("rollout/ep_rew_mean")
    assert curve[0].step < 2000 < curve[-1].step <= 4000
    assert all(-150 <= point.value < 0 for point in curve)
