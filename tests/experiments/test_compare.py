import csv
import json
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
from toy_envs import COUNTDOWN, SHARED, SOLO, Countdown

from sdm_gym import CMACSarsa, SDMSarsa
from sdm_gym.experiments import Comparison, Experiment, compare, evaluate
from sdm_gym.experiments.contestants import make_agent
from sdm_gym.experiments.execution import execute
from sdm_gym.experiments.pools import open_pool
from sdm_gym.experiments.records import Result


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
    result = compare(experiment(*troubles, {"env": "OnlyHere"}, seeds=1), tmp_path, workers=1)
    assert [row["env"] for row in rows(tmp_path)] == ["OnlyHere"] * 2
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


def test_a_checkpoint_scores_what_a_fresh_learn_would_schedules_and_all():
    task = {"env": "HunterPrey-v0", "steps": 2000, "checkpoints": [300, 1000]}
    settings = {"epsilon": [1.0, 0.0]}
    run = next(experiment(task, agents={"sdm": {"settings": settings}}).entries()).runs[0]
    result = execute(run)
    agent = SDMSarsa("HunterPrey-v0", seed=0, **settings).learn(2000)
    assert result.checkpoints[-1].mean_return == pytest.approx(evaluate(agent, run.env).mean())
    assert result.checkpoints[-1].memory_size == agent.memory_size
    assert [point.steps_taken for point in result.checkpoints] == [300, 1000, 2000]
    assert result.loop == "compiled"


def test_seeds_share_their_starts_only_if_the_count_is_given():
    def scores(**keys):
        task = {"env": "Swimmer2Link-v0", "env_kwargs": {"max_episode_steps": 20}}
        runs = next(experiment(task, agents=["heuristic"], **keys).entries()).runs
        return {(p.episodes, p.mean_return) for run in runs for p in execute(run).checkpoints[:1]}

    assert [episodes for episodes, _ in scores(episodes=7)] == [7]
    assert [episodes for episodes, _ in scores()] == [100, 100]


@pytest.mark.parametrize("env", [SOLO, SHARED])
def test_an_env_that_cannot_have_company_learns_as_one_that_can(env):
    def curve(env):
        run = next(experiment({"env": env}, agents=["sdm"], checkpoints=None).entries()).runs[0]
        return [(point.mean_return, point.memory_size) for point in execute(run).checkpoints]

    assert curve(env) == curve(COUNTDOWN)


def test_runs_take_turns_at_a_simulator_that_allows_one_instance_on_the_machine(tmp_path):
    task = {"env": "toy_envs:Licensed-v0", "env_kwargs": {"folder": str(tmp_path)}}
    with pytest.warns(UserWarning, match="take turns"):
        assert not compare(experiment(task, seeds=3), tmp_path, workers=2).unfinished


def test_a_worker_that_dies_while_idle_is_replaced():
    first, second = next(experiment().entries()).runs
    before = set(psutil.Process().children())
    with open_pool(1) as pool:
        list(pool([first]))
        children = set(psutil.Process().children()) - before
        [worker] = [each for each in children if "popen_loky" in " ".join(each.cmdline())]
        worker.kill()
        assert [type(outcome) for outcome in pool([second])] == [Result]


def test_an_env_that_a_script_defines_reaches_the_workers(python):
    python("""
        import gymnasium as gym
        from gymnasium.envs.classic_control import CartPoleEnv
        from sdm_gym.experiments import Experiment, compare

        class Plant(CartPoleEnv): pass

        gym.register("Plant-v2", "__main__:Plant", max_episode_steps=5)
        data = {"tasks": [{"env": "Plant"}], "agents": ["random"], "seeds": 1, "steps": 1}
        assert not compare(Experiment.parse(data), "out", workers=1).failures
    """)


def test_a_comparison_that_version_0_1_stored_opens_whole():
    folder = Path(__file__).parents[1] / "fixtures" / "comparison"
    comparison = Comparison.load(folder / "experiment.toml", folder)
    assert not comparison.unfinished
    scores = comparison.tasks["HunterPrey-v0"].agents["sdm"].scores_at(200)
    assert scores.mean() == pytest.approx(-101.6, abs=0.05)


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
