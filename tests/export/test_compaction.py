"""What a budget keeps, in closed loop, and what the report says of it."""

import re

import device
import numpy as np
import pytest

from sdm_gym.experiments.evaluation import RandomPolicy, evaluate


@pytest.mark.parametrize(
    ("name", "max_bytes", "episodes"),
    [("cart-pole", 8192, 20), ("taxi", 8192, 50), ("actor", 4096, 30)],
)
def test_a_few_kb_keep_the_score(name, max_bytes, episodes, trained, compiled):
    agent = trained(name)
    function, report = compiled(agent, max_bytes)
    random, full, small = (
        evaluate(policy, agent.env_id, episodes=episodes).mean()
        for policy in (RandomPolicy(agent.env), agent, function)
    )
    assert not report.is_exact
    assert full - random > 150
    assert small - random >= 0.98 * (full - random)


def test_the_loop_closes_through_ctypes_under_the_sanitizers(trained, source, python):
    trained("cart-pole").export(source, 8192)
    library = device.shared_library(source, *device.SANITIZED)
    runtime = device.run("gcc", "-print-file-name=libasan.so").strip()
    code = f"""
        import ctypes, gymnasium as gym
        act, action = ctypes.CDLL({str(library)!r}).policy_act, (ctypes.c_float * 1)()
        env = gym.make("CartPole-v1")
        obs, steps, ended = env.reset(seed=0)[0], 0, [False]
        while not any(ended):
            act((ctypes.c_float * 4)(*obs), None, action)
            obs, _, *ended, _ = env.step(int(action[0]))
            steps += 1
        print(steps)
    """
    assert int(python(code, LD_PRELOAD=runtime, ASAN_OPTIONS="detect_leaks=0")[0]) > 300


def test_the_report_tells_what_the_c_function_loses(trained, compiled, states, capsys):
    agent = trained("sdm")
    function, report = compiled(agent, 8192)
    points = states(agent, 8000)[::2]
    q, actions = agent.q_values(points), function.predict(points)[0]
    regrets = q.max(axis=1, keepdims=True) - q
    lost = regrets[np.arange(len(q)), actions]
    assert 0.7 < report.agreement < 1
    assert report.agreement == pytest.approx(np.mean(lost == 0), abs=0.03)
    assert report.regret == pytest.approx(lost.mean() / regrets.mean(), rel=0.4)
    assert f"{report.n_bytes:,} bytes" in capsys.readouterr().out


def test_a_compact_policy_knows_the_runners_up_and_where_it_has_been(trained, compiled, states):
    agent = trained("sdm")
    function, points = compiled(agent, 8192)[0], states(agent, 2000)[::2]
    order = np.argsort(-agent.q_values(points), axis=1)
    actions, coverage = function.act(points, np.arange(4) != order[:, :1])
    assert np.mean(actions[:, 0] == order[:, 1]) > 0.7
    assert np.mean(coverage > 0.5) > 0.95
    assert not function.act(points + np.array([500, 0, 0, 0, 0]))[1].any()


def test_a_policy_that_fits_is_left_exact(trained, source):
    exact = trained("paper-sdm").export(source)
    assert trained("paper-sdm").export(source, exact.n_bytes) == exact


@pytest.mark.usefixtures("hasty")
@pytest.mark.parametrize("name", ["untrained", "blackjack"])
def test_too_small_a_budget_is_told_the_least_that_serves(name, trained, source):
    agent = trained(name)
    with pytest.raises(ValueError, match="does not fit in 100 bytes") as refusal:
        agent.export(source, 100)
    assert not source.exists()
    least = int(re.findall(r"[\d,]+", str(refusal.value))[-1].replace(",", ""))
    with pytest.raises(ValueError, match=f"{least:,}"):
        agent.export(source, least - 1)
    assert agent.export(source, least).n_bytes <= least
    assert device.object_size(source, device.HOST)[0] <= least


@pytest.mark.parametrize("bad", [0, -1, 8192.5, "8k", True])
def test_a_budget_is_a_whole_number(bad, trained, source):
    with pytest.raises(ValueError, match="max_bytes must be a whole number"):
        trained("sdm").export(source, bad)
