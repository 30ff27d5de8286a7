import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from sdm_gym.experiments import Experiment

FILE = """
seeds = 2
steps = 1000
agents.random = {}
agents.wide = { agent = "paper", settings = { epsilon = 0.2, min_active = 4 } }

[[tasks]]
env = "HunterPrey-v0"
env_kwargs = { n_hunters = 4 }
steps = 500
agents.wide = { steps = 200, seeds = [7], settings = { min_active = 3 } }

[[tasks]]
env = "MountainCar-v0"
"""


def read(folder, text, **options):
    (folder / "e.toml").write_text(text, **options)
    return list(Experiment.from_toml(folder / "e.toml").entries())


def test_an_agent_overrides_its_task_which_overrides_the_top_of_the_file(tmp_path):
    entries = read(tmp_path, FILE)
    assert [(e.name, [r.seed for r in e.runs], max(e.runs[0].checkpoints)) for e in entries] == [
        ("random", [0, 1], 500),
        ("wide", [7], 200),
        ("random", [0, 1], 1000),
        ("wide", [0, 1], 1000),
    ]
    settings = entries[1].runs[0].settings
    assert (settings["epsilon"], settings["min_active"]) == (0.2, 3)
    assert settings["radii"] == [30, 2, 30, 2, 30, 2, 30, 2, 1]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert read(tmp_path, FILE, encoding="utf-8-sig", newline="\r\n") == read(tmp_path, FILE)


def test_a_settings_file_is_found_beside_the_experiment(tmp_path):
    (tmp_path / "best.toml").write_text("[paper]\ngamma = 0.5\nepsilon = 0.9")
    entries = read(tmp_path, FILE.replace('"paper",', '"paper", settings_file = "best.toml",'))
    assert entries[3].runs[0].settings.items() >= {"gamma": 0.5, "epsilon": 0.2}.items()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("seeds = 2", "seds = 2", "unknown key 'seds'; did you mean 'seeds'?"),
        ("env_kwargs", "env_kwarg", "tasks[0]: unknown key 'env_kwarg'; did you mean 'env_kwargs'"),
        ("steps = 200", "step = 200", "tasks[0].agents.wide: unknown key 'step'"),
        ("steps = 500", 'steps = "500"', "tasks[0].steps: should be a valid integer, not '500'"),
        ("steps = 500", "steps = 0", "tasks[0].steps: should be greater than 0"),
        ("seeds = 2", "seeds = true", "seeds: should be a list, or a count"),
        ("seeds = [7]", "seeds = [7, 7]", "7 is listed twice"),
        ("agents.random", "agents.randon", "unknown agent 'randon'; did you mean 'random'?"),
        ("epsilon", "epsilom", "unknown paper setting 'epsilom'; did you mean 'epsilon'?"),
        ("0.2", '"low"', "paper setting 'epsilon' should be a number, not 'low'"),
        ('env = "MountainCar-v0"', "", "tasks[1].env: this key is required"),
        ("seeds = 2", "seeds = ", "line 2"),
    ],
)
def test_a_mistake_is_named(tmp_path, right, wrong, message):
    with pytest.raises(ValueError, match=re.escape(message)) as error:
        read(tmp_path, FILE.replace(right, wrong))
    assert "e.toml" in str(error.value)


def test_checkpoints_are_close_on_a_log_scale_and_full_at_the_targets():
    task = {"env": "CartPole-v1", "steps": 33_000, "targets": [777, 10**6], "curve_episodes": 5}
    [entry] = Experiment.parse({"tasks": [task], "agents": ["random"]}).entries()
    checkpoints = entry.runs[0].checkpoints
    assert min(checkpoints) == 350
    assert all(1 < later / earlier < 1.34 for earlier, later in pairwise(checkpoints))
    assert [steps for steps, episodes in checkpoints.items() if episodes is None] == [777, 33_000]


def test_settings_must_be_plain_data():
    def settings_of(**settings):
        data = {"tasks": [{"env": "MountainCar-v0"}], "agents": {"paper": {"settings": settings}}}
        return next(Experiment.parse(data).entries()).runs[0].settings

    assert settings_of(radii=np.array([0.5, np.inf]))["radii"] == [0.5, np.inf]
    with pytest.raises(ValueError, match="not plain data"):
        settings_of(epsilon=lambda progress: progress)


def test_the_benchmarks_headline_file_is_valid():
    experiment = Experiment.from_toml(Path(__file__).parents[2] / "benchmarks" / "headline.toml")
    assert sum(entry.name == "sdm" for entry in experiment.entries()) == len(experiment.tasks)
