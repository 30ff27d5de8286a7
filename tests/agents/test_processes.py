"""Ctrl-C, a kill, a fork, and a process without torch."""

import multiprocessing
import signal
import time

import numpy as np
import pytest
from small_envs import KINDS, assert_same, make_task, on_its_task, stop_at

from sdm_gym import load


@pytest.fixture
def press_ctrl_c():
    """Press it after so many seconds. A timer thread would have to wait for the kernel."""
    if not hasattr(signal, "SIGALRM"):
        pytest.skip("needs POSIX timers")
    on_alarm = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    on_ctrl_c = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, on_alarm)
    signal.signal(signal.SIGINT, on_ctrl_c)


def test_ctrl_c_is_not_garbled_while_learning_starts(press_ctrl_c):
    on_its_task("paper-sdm").learn(1)  # compile
    for delay in np.linspace(1e-4, 3e-3, 150):
        agent = on_its_task("paper-sdm")
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            press_ctrl_c(delay)
            agent.learn(10**7)
        assert agent.learn(20).memory_size > 0


@pytest.mark.parametrize(
    ("kind", "settings", "callback"),
    [
        *((kind, {}, None) for kind in KINDS),
        ("sdm", {}, stop_at(np.inf)),
        ("paper-sdm", {"radii": [0.01, 0.001], "max_size": 3000, "eviction": "error"}, None),
    ],
)
def test_ctrl_c_leaves_an_agent_that_can_be_saved_and_resumed(
    kind, settings, callback, press_ctrl_c, tmp_path
):
    on_its_task(kind, **settings).learn(2000, callback)  # compile
    agent = on_its_task(kind, **settings)
    for delay in np.geomspace(0.002, 0.15, 8):
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            due = time.process_time() + delay
            press_ctrl_c(delay)
            agent.learn(10**9, callback, reset_num_timesteps=False)
        assert time.process_time() < due + 1
    steps = agent.num_timesteps
    agent.save(tmp_path / "model")
    loaded = load(tmp_path / "model", make_task(kind))
    assert_same(loaded, agent)
    assert loaded.learn(300, reset_num_timesteps=False).num_timesteps == steps + 300


def test_a_kill_in_the_middle_of_a_save_leaves_the_earlier_file_whole(start_python, tmp_path):
    saver = start_python("""
        from sdm_gym import SDMSarsa
        agent = SDMSarsa.paper("MountainCar-v0", prefill=True, max_size=100_000)
        while True:
            agent.save("model")
    """)
    while not ((tmp_path / "model.zip").exists() and list(tmp_path.glob("*.part"))):
        assert saver.poll() is None
        time.sleep(0.01)
    saver.kill()
    saver.wait()
    assert load(tmp_path / "model").memory_size == 300_000


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_an_agent_goes_on_learning_on_both_sides_of_a_fork(tmp_path):
    def carry_on():
        agent.learn(2000, reset_num_timesteps=False).save(tmp_path / "child")

    agent = on_its_task("sdm").learn(2000)
    child = multiprocessing.get_context("fork").Process(target=carry_on)
    child.start()
    child.join()
    assert_same(agent.learn(2000, reset_num_timesteps=False), load(tmp_path / "child"))


def test_the_core_never_imports_torch_and_names_the_extra_that_it_lacks(python):
    output, _ = python("""
        import sys
        import sdm_gym
        assert "numba" not in sys.modules
        agent = sdm_gym.CMACSarsa.paper("MountainCarClassic-v0", verbose=1)
        agent.learn(5000, lambda *_: True, progress_bar=True).learn(10).save("model")
        sdm_gym.load("model").predict([0, 0])
        assert not {"torch", "stable_baselines3"} & sys.modules.keys()

        sys.modules["stable_baselines3"] = None
        agent.tensorboard_log = "board"
        try:
            agent.learn(5)
        except ModuleNotFoundError as error:
            print(error, agent.num_timesteps)
    """)
    assert output.endswith('pip install ".[sb3]" 10\n')
