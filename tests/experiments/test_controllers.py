"""Users' own controllers as agents. Workers import this file for those defined here."""

import base64
import os
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from plants import servo_pd
from toy_envs import COUNTDOWN

from sdm_gym.experiments import Experiment, compare, evaluate
from sdm_gym.experiments.contestants import make_agent
from sdm_gym.experiments.execution import execute
from sdm_gym.experiments.fingerprint import fingerprint

SERVO = "plants:Servo-v0"


class FirstSteps:
    """Gives 1 for an episode's first `count` steps."""

    def __init__(self, count=2):
        self.count, self.left = count, None

    def reset(self):
        self.left = self.count

    def __call__(self, observation):
        self.left -= 1
        return self.left >= 0


first_steps = FirstSteps()


def run_of(agent, env=COUNTDOWN, **settings):
    data = {"tasks": [{"env": env}], "agents": {agent: {"settings": settings}}}
    protocol = {"episodes": 30, "test_seed": 5, "checkpoints": []}
    return next(Experiment.parse(data | protocol).entries()).runs[0]


@pytest.mark.parametrize(
    ("name", "settings", "count"),
    [("FirstSteps", {}, 2), ("FirstSteps", {"count": 3}, 3), ("first_steps", {}, 2)],
)
def test_a_controller_with_state_is_reset_for_each_episode(name, settings, count):
    lengths = [gym.make(COUNTDOWN).reset(seed=5 + i)[0][0] for i in range(30)]
    result = execute(run_of(f"{__name__}:{name}", **settings))
    assert result.checkpoints[-1].mean_return == pytest.approx(np.minimum(lengths, count).mean())
    assert result.episode.rewards == [float(i < count) for i in range(int(lengths[0]))]


def test_a_controller_sees_one_episode_at_a_time_where_policies_play_many():
    seen = []
    evaluate(lambda observation: seen.append(observation[0]) or 2, "MountainCar-v0", episodes=3)
    assert (np.abs(np.diff(np.reshape(seen, (3, 200)))) < 0.07).all()  # the car's top speed


def test_a_baseline_is_reset_for_each_episode_and_runs_on_while_a_correction_is_held():
    settings = {"baseline": f"{__name__}:FirstSteps", "action_repeat": 4}
    lengths = [gym.make(COUNTDOWN).reset(seed=5 + i)[0][0] for i in range(30)]
    agent = make_agent("sdm", gym.make(COUNTDOWN), 0, settings)  # untrained, it corrects nothing
    assert (
        evaluate(agent, COUNTDOWN, episodes=30, seed=5).tolist() == np.minimum(lengths, 2).tolist()
    )


def test_a_run_takes_a_baseline_by_name():
    run = run_of("sdm", SERVO, baseline="plants:servo_pd", max_correction=0.01)
    result = execute(run.model_copy(update={"checkpoints": {100: 30}}))
    alone = evaluate(servo_pd, SERVO, episodes=30, seed=5).mean()
    assert result.checkpoints[-1].mean_return == pytest.approx(alone, abs=0.1)
    assert fingerprint("sdm", COUNTDOWN, "plants:servo_pd") != fingerprint("sdm", COUNTDOWN)


def test_the_servos_pd_scores_as_published():
    assert evaluate(servo_pd, SERVO, episodes=100, seed=90_000).mean().round(2) == -2.44


def test_a_plain_number_serves_as_an_action_and_saturates():
    scores = [evaluate(lambda _, u=u: u, "Pendulum-v1", episodes=1) for u in (50, np.array([2.0]))]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("env", "action"), [(SERVO, np.nan), (SERVO, [1, 2]), (SERVO, None), (COUNTDOWN, 2)]
)
def test_an_output_that_is_no_action_is_named(env, action):
    with pytest.raises(ValueError, match=re.escape(f"The controller gave the action {action!r}")):
        evaluate(lambda _: action, env, episodes=1)


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        ("plants:servo_pid", {}, "no controller plants:servo_pid"),
        ("plants:np", {}, "is a module, not a function"),
        ("plants.py:servo_pd", {}, "write plant:pid"),
        ("__main__:pid", {}, "not the running script"),
        ("plants:servo_pd", {"kq": 1}, "unknown plants:servo_pd setting 'kq'"),
    ],
)
def test_a_wrong_controller_is_refused_before_anything_runs(tmp_path, agent, settings, message):
    data = {"tasks": [{"env": SERVO}], "agents": {agent: {"settings": settings}}}
    with pytest.raises(ValueError, match=message):
        compare(Experiment.parse(data), tmp_path)
    assert not list(tmp_path.glob("runs/*"))


def test_compare_draws_a_controller_and_redoes_it_when_its_file_changes(start_python, tmp_path):
    def compared(level):
        code = f"def push(observation, scale=0):\n    return {level} * scale\n"
        (tmp_path / "rig" / "mine.py").write_text(code)
        words = f"-B -m sdm_gym compare {COUNTDOWN} --agents rig.mine:push --out out --workers 1"
        more = "--seeds 1 --episodes 4 --set rig.mine:push.scale=1"
        path = f"{Path(__file__).parents[2]}{os.pathsep}{Path(__file__).parent}"
        process = start_python([*words.split(), *more.split()], PYTHONPATH=path)
        _, errors = process.communicate(timeout=200)
        assert process.returncode == 0, errors
        return float((tmp_path / "out" / "results.csv").read_text().splitlines()[-1].split(",")[4])

    (tmp_path / "rig").mkdir()
    assert compared("0") == 0
    assert compared("1.0") >= 1
    _, episode = re.findall(
        r"base64,([^\"]*)", (tmp_path / "out" / "report.html").read_text("utf-8")
    )
    assert b"return so far" in base64.b64decode(episode)


@pytest.mark.parametrize("name", ["continuous", "held_out_plants"])
def test_the_benchmarks_files_are_valid(name):
    path = Path(__file__).parents[2] / "benchmarks" / f"{name}.toml"
    entries = list(Experiment.from_toml(path).entries())
    assert {entry.name for entry in entries} == {"sdm", "engineer", "random"}
