import shutil
import sys
from importlib import metadata
from pathlib import Path

import gymnasium as gym
import pytest

import sdm_gym
from sdm_gym.experiments import Comparison, Experiment, compare
from sdm_gym.experiments import fingerprint as module

AGENTS = ("sdm", "ppo", "random")


def changed_by(change, env):
    before = {agent: module.fingerprint(agent, env) for agent in AGENTS}
    change()
    return tuple(agent for agent in AGENTS if module.fingerprint(agent, env) != before[agent])


@pytest.mark.parametrize(
    ("file", "redone"),
    [
        ("agents/agent.py", ("sdm",)),
        ("approximators/tiles.py", ("sdm",)),
        ("arrays.py", ("sdm",)),
        ("experiments/sb3.py", ("ppo",)),
        ("experiments/evaluation.py", AGENTS),
        ("experiments/report.py", ()),
        ("plots/maps.py", ()),
        ("colours.py", ()),
        ("cli/train.py", ()),
    ],
)
def test_an_edit_redoes_only_the_runs_that_it_can_affect(tmp_path, monkeypatch, file, redone):
    copy = tmp_path / "sdm_gym"
    shutil.copytree(sdm_gym.__path__[0], copy, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(module, "_PACKAGE", copy)
    monkeypatch.setattr(module, "_HERE", copy / "experiments")
    assert (copy / file).exists()
    assert changed_by(lambda: (copy / file).write_text("edited = True"), "CartPole-v1") == redone


@pytest.mark.parametrize(
    ("library", "redone"),
    [("numba", ("sdm",)), ("torch", ("ppo",)), ("numpy", AGENTS), ("matplotlib", ())],
)
def test_so_does_an_upgrade(monkeypatch, library, redone):
    def upgrade(real=metadata.version):
        monkeypatch.setattr(metadata, "version", lambda n: "99" if n == library else real(n))

    assert changed_by(upgrade, "CartPole-v1") == redone


def test_a_comparison_is_redone_after_an_edit_to_what_its_env_imports(tmp_path, monkeypatch):
    Path(tmp_path, "plant.py").write_text(
        "import gymnasium, toy_envs\nfrom prices import PAY\n"
        "gymnasium.register('Plant-v0', lambda: toy_envs.Countdown(PAY), max_episode_steps=9)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    data = {"tasks": [{"env": "plant:Plant-v0"}], "agents": ["random"], "seeds": 1, "steps": 1}
    experiment, out = Experiment.parse(data), tmp_path / "out"

    def scores(pay):
        Path(tmp_path, "prices.py").write_text(f"PAY = {pay}")
        tasks = compare(experiment, out, workers=1).tasks.values()
        return [task.agents["random"].scores.item() for task in tasks]

    [first] = scores("1")
    assert scores("-1") == [-first] != [0]
    assert scores("None") == []  # the run fails, and the earlier score does not stand in for it
    assert Comparison.load(experiment, out).unfinished
    del gym.registry["Plant-v0"]
