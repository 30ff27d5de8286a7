"""Envs, callbacks and calls as people really write them."""

import io
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import supersuit
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from pettingzoo import ParallelEnv
from small_envs import Script, assert_same, make_task, on_cart_pole, on_its_task
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from sdm_gym import CMACSarsa, SDMSarsa, load

HOSTS = {
    "alone": lambda make: make(),
    "wrapped": lambda make: wrappers.TimeLimit(make(), 99),
    "vector": lambda make: SyncVectorEnv([make] * 2),
    "vec_env": lambda make: DummyVecEnv([make] * 2),
}
three_steps = partial(Script, [0, 1, 2, 3], [1, 2, 4])
cart_pole = partial(gym.make, "CartPole-v1")


def saved(agent):
    agent.save(file := io.BytesIO())
    return file


@pytest.mark.parametrize("form", [np.array, lambda r: np.float32([r]), lambda r: [[r]], np.int8])
def test_a_reward_is_read_in_any_form(form):
    odd = Script([0, 1, 2, 3], [form(reward) for reward in (1, 2, 4)])
    assert_same(*(CMACSarsa.paper(env, seed=0).learn(30) for env in (odd, three_steps())))


@pytest.mark.parametrize("reward", [None, "1", [1, 2]])
def test_a_reward_that_is_no_number_is_named(reward):
    with pytest.raises(ValueError, match="reward must be one number"):
        CMACSarsa.paper(Script([0, 1], [reward])).learn(1)


class OldStep(Script):
    def step(self, action):
        return *super().step(action)[:3], {}


class OldReset(Script):
    def reset(self):
        return super().reset()[0]


class BareReset(Script):
    def reset(self, **_):
        return super().reset()[0]


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("old", [OldStep, OldReset, BareReset])
def test_the_old_gym_api_is_named_with_its_remedy(old, host):
    with pytest.raises(TypeError, match=r"old Gym API.*shimmy"):
        CMACSarsa.paper(HOSTS[host](partial(old, [0, 1], [1]))).learn(2)


def test_lanes_that_are_one_env_are_refused():
    env, agent = cart_pole(), on_cart_pole()
    with pytest.raises(ValueError, match="one env object"):
        agent.set_env(SyncVectorEnv([lambda: Monitor(env)] * 2))
    assert agent.learn(5).n_envs == 1


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_logged_returns_are_true_in_every_autoreset_mode(mode):
    envs = SyncVectorEnv([lambda: Monitor(cart_pole())] * 4, autoreset_mode=mode)
    truth = [each.episode_returns for each in envs.envs]
    envs = SyncVectorEnv([partial(Unreported, each) for each in envs.envs], autoreset_mode=mode)
    agent = on_cart_pole(wrappers.vector.RecordEpisodeStatistics(envs), stats_window_size=999)
    logged = [each["r"] for each in agent.learn(2000).ep_info_buffer]
    assert sorted(logged) == sorted(np.concatenate(truth))


class Unreported(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:4], {7: "a key that is no string", "_own": 1}


def test_the_compiled_loop_logs_the_successes_that_the_python_loop_does():
    compiled = on_its_task("sdm").learn(3000)
    python = SDMSarsa(gym.Wrapper(make_task("sdm")), seed=0).learn(3000)
    assert compiled.loop == "compiled"
    assert compiled.ep_success_buffer == python.ep_success_buffer
    assert set(compiled.ep_success_buffer) == {True, False}


@pytest.mark.filterwarnings("ignore:Evaluation environment", "ignore:Training and eval env")
@pytest.mark.parametrize("host", ["alone", "wrapped", "vec_env"])
def test_a_test_on_the_training_env_teaches_no_step_that_never_happened(host):
    env = HOSTS[host](partial(Script, range(8), [1] * 7))
    agent = SDMSarsa(env, seed=0).learn(300, EvalCallback(env, eval_freq=10, verbose=0))
    buffer = agent._learner.rule.buffer
    steps = buffer.transitions()
    assert len(steps) == 300
    assert set((buffer.states_at(steps) - buffer.origins(steps)).ravel()) == {1}
    assert {each["l"] for each in agent.ep_info_buffer} == {7}
    assert "reset" not in vars(env)


def test_a_test_between_runs_is_noticed_although_the_step_count_is_the_same():
    env = gym.make("MountainCar-v0")
    agent = SDMSarsa(env, seed=0).learn(200)
    env.reset()
    agent.learn(1, reset_num_timesteps=False)
    buffer = agent._learner.rule.buffer
    last = buffer.transitions()[-1:]
    assert abs(buffer.states_at(last) - buffer.origins(last)).max() < 0.003


class Silent(BaseCallback):
    def _on_step(self):
        pass


@pytest.mark.parametrize("callback", [Silent(), CallbackList([Silent()]), lambda *_: None])
def test_a_callback_that_returns_none_is_named(callback):
    with pytest.warns(UserWarning, match="returned None.* return True"):
        assert on_cart_pole().learn(50, callback).num_timesteps == 1


class Nested(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Dict(a=spaces.Dict(b=env.observation_space))

    def observation(self, observation):
        return {"a": {"b": observation}}


@pytest.mark.filterwarnings("ignore:Evaluation environment")
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_get_env_gives_a_real_vec_env(mode):
    def make():
        return Nested(three_steps())

    agent = CMACSarsa.paper(SyncVectorEnv([make] * 2, autoreset_mode=mode) if mode else make())
    envs = agent.get_env()
    assert isinstance(envs, VecEnv)
    envs.reset()
    for _ in range(3):
        observations, _, dones, infos = envs.step(np.zeros(envs.num_envs, int))
    assert (dones[0], observations["a"]["b"][0]) == (True, 0)
    assert infos[0]["terminal_observation"]["a"]["b"] == 3
    assert evaluate_policy(agent, envs, 4, return_episode_rewards=True) == ([7] * 4, [3] * 4)


class TwoCarts(ParallelEnv):
    metadata, render_mode, possible_agents = {}, None, ["left", "right"]

    def __init__(self):
        self.envs = {name: cart_pole(max_episode_steps=5) for name in self.possible_agents}

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def _by_agent(self, replies):
        return [dict(zip(self.envs, part, strict=True)) for part in zip(*replies, strict=True)]

    def reset(self, seed=None, options=None):
        self.agents = list(self.envs)
        return self._by_agent(env.reset(seed=seed) for env in self.envs.values())

    def step(self, actions):
        return self._by_agent(env.step(actions[name]) for name, env in self.envs.items())


@pytest.mark.parametrize("base_class", ["gymnasium", "stable_baselines3"])
def test_a_supersuit_vector_env_takes_a_seed(base_class):
    def trained():
        envs = supersuit.pettingzoo_env_to_vec_env_v1(TwoCarts())
        envs = supersuit.concat_vec_envs_v1(envs, 2, base_class=base_class)
        return on_cart_pole(envs).learn(300)

    assert_same(trained(), trained())


def test_assigning_a_setting_takes_effect_or_is_refused():
    agent = on_its_task("sdm")
    agent.replay_ratio = 0
    assert_same(agent.learn(500), on_its_task("sdm", replay_ratio=0).learn(500))
    with pytest.raises(ValueError, match=r"trace_decay is 0\.85 in the model"):
        agent.trace_decay = 0.5
    with pytest.raises(TypeError, match="unknown setting 'replay_ratio'"):
        on_cart_pole().replay_ratio = 1


def test_a_seed_given_to_load_decides_predictions():
    file = saved(on_cart_pole(epsilon=1))
    one, same, other = (load(file, seed=seed).predict(np.zeros((50, 4)))[0] for seed in (1, 1, 2))
    assert list(one) == list(same) != list(other)


def test_spaces_keep_their_dtypes_in_a_file():
    space = spaces.Discrete(3, start=-1, dtype=np.int8)
    agent = load(saved(SDMSarsa(Script([], [], space=space, action_space=space))))
    assert agent.observation_space.dtype == agent.predict(0)[0].dtype == np.int8


def test_set_parameters_loads_into_an_agent_and_load_says_that_it_does_not():
    trained, agent = on_its_task("sdm").learn(500), on_its_task("sdm", epsilon=0.3)
    with pytest.warns(UserWarning, match="set_parameters"):
        assert_same(agent.load(saved(trained)), trained)
    assert agent.memory_size == 0
    for source in (saved(trained), trained.get_parameters()):
        agent.set_parameters(source)
        assert np.array_equal(agent.locations().values, trained.locations().values)
        assert (agent.learn(70).num_timesteps, agent.epsilon) == (70, 0.3)
    with pytest.raises(ValueError, match="observation space"):
        agent.set_parameters(saved(SDMSarsa("CartPole-v1")))


def test_given_its_state_back_predict_holds_actions_as_training_did():
    agent = on_cart_pole(action_repeat=3).learn(3000)
    points = np.random.default_rng(0).uniform(-0.1, 0.1, (8, 20, 4))
    fresh, state, held = [agent.predict(x, deterministic=True)[0] for x in points], None, []
    for step, x in enumerate(points):
        action, state = agent.predict(x, state, np.full(20, step == 4), deterministic=True)
        held.append(action)
    assert not np.array_equal(held, fresh)
    assert np.array_equal(held, [fresh[step] for step in (0, 0, 0, 3, 4, 4, 4, 7)])


@pytest.mark.parametrize("meddling", ["play", "set_env", "set_parameters"])
def test_meddling_between_parts_teaches_no_step_that_never_happened(meddling):
    make = partial(Script, range(8), [1] * 7)
    agent, other = SDMSarsa(make(), seed=0), SDMSarsa(make(), seed=1).learn(26)
    meddle = {
        "play": lambda: agent.env.reset(),
        "set_env": lambda: agent.set_env(make()),
        "set_parameters": lambda: agent.set_parameters(saved(other)),
    }[meddling]
    for steps in agent.learn_in_parts(60, [1e1]):
        if steps == 10:
            meddle()
    buffer = agent._learner.rule.buffer
    steps = buffer.transitions()
    assert agent.num_timesteps == 60
    assert set((buffer.states_at(steps) - buffer.origins(steps)).ravel()) == {1}
