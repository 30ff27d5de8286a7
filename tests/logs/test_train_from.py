import re
import runpy
import sys
from pathlib import Path

import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Discrete
from minari.data_collector import EpisodeBuffer

from sdm_gym import SDMSarsa, load
from sdm_gym.cli import main, train

COLUMNS = "--from log.csv --observations x,v --actions u --episode run"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """In a folder with a log. Drawing takes longer than learning, so one test does it for all."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    x, v = np.random.default_rng(0).normal(size=(2, 800))
    log = {"run": np.arange(800) // 100, "x": x, "v": v, "u": (x > 0) * 1, "reward": -abs(x)}
    pd.DataFrame(log).to_csv("log.csv")

    def run(line, draws=False):
        with monkeypatch.context() as patch:
            if not draws:
                patch.setattr(train, "save_figures", lambda *_: [])
            return main(["train", *line.split()]), "".join(capsys.readouterr())

    return run


def test_with_no_env_it_gives_the_model_that_python_gives(cli):
    assert cli(f"{COLUMNS} --action-range -2 2 --out run", draws=True)[0] == 0
    spaces = Box(-np.inf, np.inf, (2,), np.float64), Box(-2, 2, (1,), np.float64)
    agent = SDMSarsa(observation_space=spaces[0], action_space=spaces[1], seed=0)
    agent.learn_from("log.csv", observations=["x", "v"], actions="u", episode="run")
    saved = load("run/model.zip")
    assert saved.predict([1, 0], deterministic=True) == agent.predict([1, 0], deterministic=True)
    assert Path("run/map.png").is_file()
    assert "after 1,584 steps" in cli(f"{COLUMNS} --out run --resume")[1]


def test_with_an_env_it_goes_on_live_and_is_scored(cli):
    Path("pay.py").write_text("def cost(before, action, after): return -abs(after[0])")
    line = f"plants:Servo-v0 {COLUMNS} --reward-function pay:cost --steps 200 --episodes 2"
    status, text = cli(line)
    assert (status, "after 992 steps" in text, "greedy return" in text) == (0, True, True)


def test_a_model_with_a_baseline_is_given_it_again_by_each_command(cli, capsys):
    baseline = "--baseline plants:servo_pd"
    assert (
        cli(f"{COLUMNS} --action-range -10 10 {baseline} --set max_correction=9 --out run")[0] == 0
    )
    test = "eval run --env plants:Servo-v0 --episodes 1"
    assert main(test.split()) == 1
    assert re.search("plants:servo_pd.*--baseline", capsys.readouterr().err)
    assert main(f"{test} {baseline}".split()) == 0
    assert (
        "after 992 steps"
        in cli(f"plants:Servo-v0 {baseline} --out run --resume --steps 200 --episodes 1")[1]
    )


@pytest.mark.filterwarnings("ignore:.*is set to None", "ignore:.*env_spec is None")
def test_a_minari_id_brings_its_spaces(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    episode = EpisodeBuffer(
        0, None, None, [0, 1, 2], [1, 1], [0.0, 1.0], [False, True], [False] * 2
    )
    spaces = {"observation_space": Discrete(3), "action_space": Discrete(2)}
    minari.create_dataset_from_buffers("rig/walk-v0", [episode], data_format="arrow", **spaces)
    assert "after 2 steps" in cli("--from rig/walk-v0 --out run")[1]
    assert load("run/model.zip").observation_space == Discrete(3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Name an env"),
        ("CartPole-v1 --actions u", "--actions describes a log"),
        (COLUMNS, "--action-range LOW HIGH"),
        (f"{COLUMNS} --action-range 2 -2", "LOW below HIGH"),
        (f"{COLUMNS} --action-count 2 --steps 5", "need an env"),
        (f"{COLUMNS} --action-count 2 --agent paper", "default agents"),
        (f"{COLUMNS} --action-count 2 --reward pay", "unknown column 'pay'"),
        (f"{COLUMNS} --action-count 2 --from lost.csv", "lost.csv: No such file"),
        (f"{COLUMNS} --action-count 2 --reward-function math:pay", "no reward function math:pay"),
        (f"{COLUMNS} --action-count 2 --reward-function pay.py:cost", "write plant:pid"),
        (f"{COLUMNS} --action-count 2 --set max_corection=1", "did you mean 'max_correction'"),
        (f"CartPole-v1 {COLUMNS}", "needs 4 numbers in a row"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(cli, line, message):
    status, text = cli(f"{line} --out run")
    assert status == 1
    assert message in text
    assert not Path("run").exists()


def test_a_bad_log_leaves_no_numbered_folder(cli):
    assert cli(f"{COLUMNS} --action-count 2 --reward pay")[0] == 1
    assert not list(Path().glob("runs/*"))


def test_the_example_improves_on_its_pid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = Path(__file__).parents[2] / "agents" / "from_a_pid_log.py"
    pid, after_the_log, live = runpy.run_path(str(script))["costs"].values()
    assert max(after_the_log, live) < 0.9 * pid
