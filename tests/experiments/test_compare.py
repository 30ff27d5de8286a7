import csv
import json

import gymnasium as gym
import pytest
from toy_envs import COUNTDOWN, Countdown

from sdm_gym import CMACSarsa, SDMSarsa
from sdm_gym.experiments import Comparison, Experiment, compare, evaluate
from sdm_gym.experiments.execution import execute
from sdm_gym.experiments.learners import make_agent


def experiment(*tasks, **keys):
    tasks = [{"env": COUNTDOWN} | task for task in tasks or [{}]]
    defaults = {"agents": ["random"], "seeds": 2, "steps": 20, "checkpoints": [10]}
    return Experiment.parse({"tasks": tasks} | defaults | keys)


def rows(folder):
    return list(csv.DictReader((folder / "results.csv").read_text().splitlines()))


def stored(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("runs/*.json")}


def test_a_folder_resumes_and_never_mixes_settings(tmp_path):
    compare(experiment(), tmp_path, workers=1)
    first = stored(tmp_path)
    assert [(row["agent"], row["seed"], row["steps"]) for row in rows(tmp_path)] == [
        ("random", seed, steps) for seed in "01" for steps in ("10", "20")
    ]
    assert {"return", "train_seconds", "memory_size"} < rows(tmp_path)[0].keys()
    [agent] = json.loads((tmp_path / "settings.json").read_text())["agents"]
    assert agent["versions"][0]["gymnasium"] == gym.__version__

    damaged, kept = sorted(first)
    (tmp_path / "runs" / damaged).write_text('{"run":')
    assert len(Comparison.load(experiment(seeds=3), tmp_path).unfinished) == 2
    assert not compare(experiment(seeds=3), tmp_path, workers=2).unfinished
    assert stored(tmp_path)[kept] == first[kept]

    compare(experiment({"name": COUNTDOWN, "env_kwargs": {"pay": -1}}), tmp_path, workers=1)
    assert [float(row["return"]) < 0 for row in rows(tmp_path)] == [True] * 4
    assert not Comparison.load(experiment(seeds=3), tmp_path).unfinished


def test_an_error_or_a_dead_process_costs_only_its_own_run(tmp_path):
    gym.register("OnlyHere-v0", Countdown, max_episode_steps=10)  # unknown to any worker
    troubles = [{"env_kwargs": {"trouble": trouble}} for trouble in ("crash", "raise")]
    result = compare(experiment(*troubles, {"env": "OnlyHere-v0"}, seeds=1), tmp_path, workers=1)
    assert [row["env"] for row in rows(tmp_path)] == ["OnlyHere-v0"] * 2
    assert [f.run.env_kwargs["trouble"] for f in result.failures] == ["crash", "raise"]
    assert "the simulator broke" in (tmp_path / "report.html").read_text()
    assert any("toy_envs.py" in log.read_text() for log in tmp_path.glob("runs/*.log"))


@pytest.mark.parametrize("task", [{"env": "Nothing-v0"}, {"env_kwargs": {"pey": 1}}])
def test_a_bad_env_is_refused_before_anything_runs(tmp_path, task):
    with pytest.raises((gym.error.Error, TypeError), match=r"Nothing|pey"):
        compare(experiment({}, task), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("env", ["MountainCar-v0", "HunterPrey5-v0", "Swimmer3Link-v0"])
def test_each_name_builds_its_agent_with_no_settings_given(env):
    kinds = {
        "sdm": SDMSarsa.DEFAULT,
        "paper": SDMSarsa.PAPER,
        "cmac": CMACSarsa.DEFAULT,
        "cmac-paper": CMACSarsa.PAPER,
    }
    for _, name, [run, _] in experiment({"env": env}, agents=list(kinds)).entries():
        assert type(make_agent(name, gym.make(env), 0, run.settings).settings) is kinds[name]


def test_a_checkpoint_scores_what_a_fresh_learn_would():
    task = {"env": "HunterPrey-v0", "steps": 2000, "checkpoints": [300, 1000]}
    run = next(experiment(task, agents=["sdm"]).entries()).runs[1]
    result = execute(run)
    agent = SDMSarsa("HunterPrey-v0", seed=1).learn(2000)
    assert result.checkpoints[-1].mean_return == pytest.approx(evaluate(agent, run.env).mean())
    assert result.checkpoints[-1].memory_size == agent.memory_size
    assert [point.steps_taken for point in result.checkpoints] == [300, 1000, 2000]
    assert result.loop == "compiled"


def test_the_clocks_stop_during_tests(monkeypatch):
    clock = [0.0]

    def slow_test(*args, **kwargs):
        clock[0] += 100
        return evaluate(*args, **kwargs)

    monkeypatch.setattr("sdm_gym.experiments.execution.evaluate", slow_test)
    monkeypatch.setattr("time.process_time", lambda: clock[0])
    result = execute(next(experiment().entries()).runs[0])
    assert clock[0] > 0
    assert [point.train_seconds for point in result.checkpoints] == [0, 0]


def test_the_heuristic_swims_its_published_distance_from_a_named_start():
    upright = [0, 0, 1.5707963267948966, 0, 1.5707963267948966, 0]
    task = {"env": "Swimmer2Link-v0", "final_starts": {"vertical": upright}, "episodes": 1}
    agents = {"heuristic": {"settings": {"width": 0.05}}}
    result = execute(next(experiment(task, agents=agents).entries()).runs[0])
    assert 0.0025 * result.final_returns["vertical"] == pytest.approx(5.31, abs=0.01)
