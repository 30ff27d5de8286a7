import io

import gymnasium as gym
import minari
import numpy as np
import pandas as pd
import pytest
from from_logs import TASKS, noisy, record, score
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from minari.data_collector import EpisodeBuffer
from pitfalls import Trolley

from sdm_gym import SDMSarsa
from sdm_gym.learning.constants import DEFAULTS
from sdm_gym.learning.offline import scatter


def greedy(agent):
    return lambda observations: agent.predict(observations, deterministic=True)[0]


def logged_return(log):
    return log["rewards"].sum() / (log["terminals"] | log["timeouts"]).sum()


class Dial(gym.Env):
    """Only its spaces are used."""

    observation_space, action_space = Box(-1, 1, (1,), np.float64), Discrete(3)


@pytest.mark.parametrize(("task", "good"), [("Servo-v0", -5), ("CartPole-v1", 400)])
def test_it_beats_the_logged_controller_and_goes_on_live_after_a_save(task, good):
    log = record(task, *TASKS[task], seed=7, rows=10_000)
    SDMSarsa(task, seed=7).learn_from(log).save(file := io.BytesIO())
    agent = SDMSarsa.load(io.BytesIO(file.getvalue()), env=task)
    assert score(task, greedy(agent), 10) > good > logged_return(log)
    assert not len(agent.history["steps"])
    agent.learn(2000)
    assert np.mean([episode["r"] for episode in agent.ep_info_buffer]) > logged_return(log)


@pytest.mark.parametrize("space", [Box(-9, 9, ()), Discrete(19, start=-9)], ids=["banks", "table"])
def test_it_takes_no_action_that_the_log_never_took(space):
    """All rewards are below the 0 that an untried action starts from."""
    x = np.random.default_rng(0).integers(-9, 10, 3000)
    log = {"obs": x, "action": 2 * (x > 0), "reward": -50 - x**2, "terminated": np.ones(3000)}
    agent = SDMSarsa(observation_space=space, action_space=Discrete(3), seed=0).learn_from(log)
    assert np.array_equal(greedy(agent)(x), log["action"])


def test_the_values_of_actions_that_the_log_often_took_stay_about_true():
    draw = np.random.default_rng(0)
    x, actions = draw.uniform(-1, 1, 3000), draw.integers(3, size=3000)
    log = {"obs": x, "action": actions, "reward": actions == 1 + (x > 0), "terminated": x < 9}
    agent = SDMSarsa(Dial(), seed=0, replay_ratio=2).learn_from(log)
    assert np.abs(agent.q_values(x[:, None]) - np.eye(3)[1 + (x > 0)]).mean() < 0.15


def test_an_actor_stays_by_a_controller_that_never_varied():
    controller = TASKS["Servo-v0"][0]
    log = record("Servo-v0", controller, 0.0, seed=0, rows=5000)
    agent = SDMSarsa("Servo-v0", seed=0, replay_ratio=2).learn_from(log)
    assert np.abs(greedy(agent)(log["observations"]) - log["actions"]).mean() < 0.2  # of 10 N


@pytest.mark.parametrize("noise", [0.0, 0.05, 0.4])
def test_the_scatter_is_the_noise_on_a_bent_law(noise):
    draw = np.random.default_rng(0)
    states = draw.normal(size=(5000, 2)) * [1e-3, 1e4]
    law = np.clip(1e3 * states[:, :1] - 1e-4 * states[:, 1:], -1, 1)
    assert scatter(states, draw.normal(law, noise)) == pytest.approx(noise, rel=0.25, abs=1e-6)


def test_the_first_rows_count_in_a_log_that_outgrows_the_buffer(monkeypatch):
    monkeypatch.setattr(SDMSarsa, "CONSTANTS", DEFAULTS._replace(capacity=8000))
    draw = np.random.default_rng(0)
    x, actions = np.linspace(-1, 1, 40_000), draw.integers(3, size=40_000)
    rewards = actions == np.where(x < -0.5, 1, 2)
    log = {"obs": x, "action": actions, "reward": rewards, "terminated": np.ones(len(x))}
    agent = SDMSarsa(Dial(), seed=0, replay_ratio=2).learn_from(log)
    assert greedy(agent)(np.array([[-0.9], [-0.7], [0.0], [0.9]])).tolist() == [1, 1, 2, 2]
    assert (agent.num_timesteps, agent.replay_ratio) == (40_000, 2)


@pytest.mark.parametrize("logged_hold", [1, 10])
def test_it_holds_an_action_no_longer_than_the_log_did(logged_hold):
    env, rows, draw = Trolley(hertz=500), [], np.random.default_rng(0)
    for episode in range(8):
        x, _ = env.reset(seed=episode)
        for action in np.repeat(draw.integers(3, size=env.length // logged_hold), logged_hold):
            rows.append({"obs": x, "action": action, "episode": episode})
            x, rows[-1]["reward"], *_ = env.step(action)
    agent = SDMSarsa(env, seed=0, replay_ratio=0).learn_from(pd.DataFrame(rows))
    assert agent.action_repeat == 1 if logged_hold == 1 else 3 <= agent.action_repeat <= 15
    assert agent.horizon > 300


def test_a_forbidden_action_is_not_in_the_bootstrap():
    """From 0 all steps lead to 1, where action 2 pays well but is then forbidden."""
    Cells = type("Cells", (Dial,), {"observation_space": Discrete(2)})
    pair = [(0, 0, 0.0, 0, [1, 1, 1]), (1, 0, 1.0, 1, [1, 1, 0])]
    rows = [*pair, (1, 2, 9.0, 1, [1, 1, 1])] * 700
    frame = pd.DataFrame(rows, columns=["obs", "action", "reward", "terminated", "action_mask"])
    agent = SDMSarsa(Cells(), seed=0, gamma=0.9).learn_from(frame)
    assert agent.q_values(0)[0] == pytest.approx(0.9, abs=0.9)  # it would be 8.1


def test_a_bad_log_leaves_the_agent_as_it_was():
    agent = SDMSarsa(Dial(), seed=0)
    log = {"obs": [0.0] * 5000, "action": [0] * 4998 + [3, 0], "reward": [0] * 5000}
    with pytest.raises(ValueError, match="row 4998"):
        agent.learn_from(log)
    assert (agent.num_timesteps, agent.memory_size) == (0, 0)
    with pytest.raises(TypeError, match="default agents"):
        SDMSarsa.paper(Dial()).learn_from(log)
    with pytest.warns(UserWarning, match="9 steps are too few"):
        agent.learn_from({name: column[:10] for name, column in log.items()})


@pytest.mark.filterwarnings("ignore:.*is set to None")
def test_a_minari_dataset_gives_the_model_that_its_table_gives(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, episodes, rows = gym.make("CartPole-v1", max_episode_steps=60), [], []
    control = noisy(*TASKS["CartPole-v1"], env.action_space, 0)
    for number in range(12):
        states, steps = [env.reset(seed=number)[0]], []
        while not (steps and any(steps[-1][2:])):
            x, *outcome, _ = env.step(action := control(states[-1]))
            states.append(x), steps.append((action, *outcome))
        episodes.append(
            EpisodeBuffer(number, None, None, states, *map(list, zip(*steps, strict=True)))
        )
        rows += [(number, x, *step[:3]) for x, step in zip(states, [*steps, [0] * 3], strict=True)]
    minari.create_dataset_from_buffers("lean-v0", episodes, env, data_format="arrow")
    frame = pd.DataFrame(rows, columns=["episode", "obs", "action", "reward", "terminated"])
    logs = minari.load_dataset("lean-v0"), frame
    ours, theirs = (SDMSarsa(env, seed=0).learn_from(log) for log in logs)
    assert ours.num_timesteps == sum(map(len, episodes))
    assert np.array_equal(ours.q_values(states), theirs.q_values(states))
    with pytest.raises(ValueError, match="observation space"):
        SDMSarsa(Dial()).learn_from(logs[0])


class Counting:
    """A baseline with state: it gives how many steps its episode has had."""

    def reset(self):
        self.count = 0

    def __call__(self, observation):
        self.count += 1
        return [self.count]


def test_beside_a_baseline_it_learns_the_logged_correction():
    x, count = np.random.default_rng(0).uniform(-1, 1, 3000), np.tile([1, 2, 3], 1000)
    log = {"obs": x, "action": count + x / 2, "reward": -(x**2), "terminated": count == 3}
    spaces = {"observation_space": Dial.observation_space, "action_space": Box(0, 9, (1,))}
    agent = SDMSarsa(**spaces, baseline=Counting(), max_correction=1, seed=0, replay_ratio=2)
    log["action"][:6] = 8
    with pytest.warns(UserWarning, match="In 6 of 3,000 logged steps"):
        agent.learn_from(log)
    action, _ = agent.predict([0.6], episode_start=True, deterministic=True)
    assert action == pytest.approx(1.3, abs=0.05)
    with pytest.raises(ValueError, match="Is it the controller that made the log"):
        agent.learn_from(log | {"action": np.full(3000, 8)})


def test_it_overrides_a_discrete_baseline_where_the_log_shows_better():
    draw = np.random.default_rng(0)
    x, actions = draw.uniform(-1, 1, 3000), draw.integers(3, size=3000)
    log = {"obs": x, "action": actions, "reward": actions == 1 + (x > 0), "terminated": x < 9}
    agent = SDMSarsa(Dial(), baseline=lambda _: 1, seed=0, replay_ratio=2)
    agent.learn_from(log | {"action_mask": np.ones((3000, 3))})
    assert greedy(agent)(np.array([[-0.5], [0.5]])).tolist() == [1, 2]
    with pytest.raises(ValueError, match="is 3 flags"):
        agent.learn_from(log | {"action_mask": np.ones((3000, 2))})


def test_a_log_can_come_between_ticks_or_runs_on_a_vector_env():
    log = record("CartPole-v1", *TASKS["CartPole-v1"], seed=0, rows=300)
    agent = SDMSarsa(gym.make_vec("CartPole-v1", 3), seed=0, replay_ratio=0).learn(300)
    agent.learn_from(log).learn(300, reset_num_timesteps=False)
    assert (agent.n_envs, agent.num_timesteps) == (3, 899)
    agent.act(x := log["observations"][0])
    agent.learn_from(log).act(x)
    agent.observe(x, 1.0)
    assert agent.num_timesteps == 899 + 299 + 1


@pytest.mark.filterwarnings("ignore:.*too few")
def test_masks_that_do_not_fit_the_logged_actions_are_named():
    space = MultiDiscrete([2, 2], start=[1, 5])
    agent = SDMSarsa(observation_space=Dial.observation_space, action_space=space)
    log = {"obs": [0] * 3, "action": [[1, 6]] * 3, "reward": [0] * 3, "terminated": [1] * 3}
    with pytest.raises(ValueError, match="mask is empty"):
        agent.learn_from(log | {"action_mask": [[1, 0, 0, 1], [1, 1, 0, 0], [1, 0, 0, 1]]})
    with pytest.warns(UserWarning, match="In 1 of 3 logged steps the mask forbids the action"):
        agent.learn_from(log | {"action_mask": [[1, 0, 0, 1], [0, 1, 1, 0], [1, 0, 0, 1]]})


def test_a_log_of_another_controller_leaves_the_open_episode_and_the_baseline_alone():
    spaces = {"observation_space": Dial.observation_space, "action_space": Box(0, 99, (1,))}
    agent = SDMSarsa(**spaces, baseline=Counting(), max_correction=1)
    agent.act([0])
    with pytest.raises(ValueError, match="Is it the controller that made the log"):
        agent.learn_from({"obs": [0] * 9, "action": [50] * 9, "reward": [0] * 9})
    agent.observe([0], 0.0)
    assert (agent.num_timesteps, agent.baseline.count) == (1, 1)
