import json
import os
import re
import shutil
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from sdm_gym import SDMSarsa, load
from sdm_gym.cli import main, options, train
from sdm_gym.files import claimed

TESTS = Path(__file__).parent
TOY = "toy_envs:Countdown-v0"
TRAIN = "train HunterPrey-v0 --steps 2k"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; return its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(sys, "path", [*sys.path, str(TESTS / "experiments")])

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


def launch(line, output=subprocess.PIPE, **variables):
    variables["PYTHONPATH"] = os.pathsep.join([str(TESTS.parent), str(TESTS / "experiments")])
    return subprocess.Popen(
        [sys.executable, "-m", "sdm_gym", *line.split()],
        env=os.environ | variables,
        stdout=output,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def wait_for(path, process):
    while not Path(path).exists():
        assert process.poll() is None
        time.sleep(0.05)


def line_with(text, output):
    return next(line for line in output.splitlines() if text in line)


def test_help_loads_no_heavy_library():
    output = launch("--help", PYTHONPROFILEIMPORTTIME="1").communicate()[0]
    loaded = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "gymnasium" in loaded
    assert not loaded & {"numba", "torch", "matplotlib", "pydantic", "tqdm"}
    assert "compare" in output


def test_train_saves_a_model_that_eval_scores_alike(cli):
    status, trained = cli(f"{TRAIN} --env-set n_to_survive=1 --set gamma=0.9 --seed 3")
    assert status == 0
    assert "compiled loop" in line_with("steps a second", trained)
    agent = load("runs/HunterPrey-v0_sdm_1/model.zip")
    assert (agent.num_timesteps, agent.settings.gamma) == (2000, 0.9)
    assert line_with("memory size", trained).endswith(f"{agent.memory_size:,}")

    scored = cli("eval runs/HunterPrey-v0_sdm_1")[1]
    for policy in ("greedy return", "random policy"):
        assert line_with(policy, scored) == line_with(policy, trained)
    other = cli("eval runs/HunterPrey-v0_sdm_1 --env-set n_to_survive=2")[1]
    assert line_with("random policy", other) != line_with("random policy", trained)
    assert cli("eval runs/HunterPrey-v0_sdm_1 --env CartPole-v1")[0] == 1


def test_an_earlier_run_is_replaced_only_on_request(cli):
    assert cli(TRAIN)[0] == cli(TRAIN)[0] == 0
    first, _ = sorted(Path("runs").glob("*/model.zip"))
    before = first.read_bytes()
    status, output = cli(f"{TRAIN} --out {first.parent} --seed 1")
    assert (status, first.read_bytes()) == (1, before)
    assert "--overwrite" in output
    cli(f"{TRAIN} --out {first.parent} --resume")
    at_once = SDMSarsa("HunterPrey-v0", seed=0).learn(4000)
    state = [10, 1, 20, -2, 2]
    assert load(first).q_values(state).tolist() == at_once.q_values(state).tolist()
    cli(f"{TRAIN} --out {first.parent} --overwrite")
    assert load(first).num_timesteps == 2000


def test_a_model_file_cannot_choose_a_module_to_import(cli):
    Path("planted.py").write_text("open('imported', 'w')")
    agent = SDMSarsa("HunterPrey-v0")
    agent.env_id = "planted:HunterPrey-v0"
    agent.save("model.zip")
    status, output = cli("eval model.zip")
    assert (status, Path("imported").exists()) == (1, False)
    assert "--env" in output


def test_eval_imports_the_module_of_a_run_only_if_the_user_has_named_it_here(cli):
    assert cli(f"train {TOY} --steps 50 --episodes 2 --out run")[0] == 0
    assert "greedy return" in launch("eval run --episodes 2").communicate()[0]

    shutil.copytree("run", "foreign")
    Path("planted.py").write_text("open('imported', 'w')")
    Path("foreign/env_module.txt").write_text("planted")
    status, output = cli("eval foreign")
    assert (status, Path("imported").exists()) == (1, False)
    assert "--env planted:Countdown-v0" in output


def test_every_command_serves_a_simulator_that_allows_one_instance(cli):
    for line in (
        "train toy_envs:Solo-v0 --steps 50 --out run",
        "train toy_envs:Solo-v0 --steps 50 --out run --resume",
        "eval run",
        "tune toy_envs:Solo-v0 --steps 50 --trials 1 --seeds 1 --fresh-seeds 1 --workers 1",
    ):
        status, output = cli(line)
        assert status == 0, output
    output = launch("watch run", PYTHONIOENCODING="cp1252").communicate()[0]
    assert "\\u03bc" in output
    assert output.count("return") == 3


@pytest.mark.parametrize(
    "line",
    [TRAIN, "compare HunterPrey-v0", "tune HunterPrey-v0", "reproduce --quick"],
)
def test_a_folder_in_use_is_refused(cli, line):
    with claimed(Path("busy")):
        status, output = cli(f"{line} --out busy")
    assert status == 1
    assert "Another command is writing to busy" in output


def test_checkpoints_leave_the_result_alone_and_grow_rarer_as_they_cost_more(cli, monkeypatch):
    clock, saves, real_save = [0], [], SDMSarsa.save

    def slow_save(agent, path):
        saves.append(clock[0])
        clock[0] += 1
        real_save(agent, path)

    def parts(agent, steps, real=SDMSarsa.learn_in_parts, **keywords):
        for taken in real(agent, steps, range(steps), **keywords):
            clock[0] += 1
            yield taken

    at_once = SDMSarsa("HunterPrey-v0", seed=0).learn(2000)
    monkeypatch.setattr(train, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(SDMSarsa, "save", slow_save)
    monkeypatch.setattr(SDMSarsa, "learn_in_parts", parts)
    assert cli(f"{TRAIN} --out run --episodes 1")[0] == 0
    assert saves[:3] == [2, 102, 202]
    assert (load("run/model.zip").locations().values == at_once.locations().values).all()


def test_a_killed_overwrite_keeps_the_earlier_model_and_can_be_resumed(cli):
    cli(f"{TRAIN} --out run")
    good = Path("run/model.zip").read_bytes()
    with launch("train HunterPrey-v0 --steps 1e12 --out run --overwrite") as process:
        wait_for("run/unfinished.zip", process)
        process.kill()
    assert Path("run/model.zip").read_bytes() == good
    saved = load("run/unfinished.zip").num_timesteps
    assert cli(f"{TRAIN} --out run --resume")[0] == 0
    assert load("run/model.zip").num_timesteps == saved + 2000
    assert sorted(path.name for path in Path("run").iterdir()) == [
        "curve.png",
        "map.png",
        "model.zip",
    ]


def test_a_terminal_that_closes_saves_the_model(cli):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    process = launch("train HunterPrey-v0 --steps 1e12 --out run", theirs)
    os.close(theirs)
    while not re.search(rb"\| [1-9][\d.]*k?/", os.read(ours, 1000)):  # until the bar moves
        pass
    os.close(ours)
    for _ in range(2):  # from the terminal, and from the shell
        process.send_signal(signal.SIGHUP)
    assert process.wait() == 130
    assert load("run/model.zip").num_timesteps > 0


def test_train_reads_the_settings_that_tune_writes(cli):
    search = "--steps 200 --trials 1 --seeds 1 --fresh-seeds 1 --workers 1 --out t"
    assert cli(f"tune {TOY} --agent paper --set gamma=0.7 {search}")[0] == 0
    assert cli(f"train {TOY} --steps 50 --settings t/settings.toml --set epsilon=0.25")[0] == 0
    settings = load("runs/toy_envs-Countdown-v0_paper_1/model.zip").settings
    assert (settings.gamma, settings.epsilon) == (0.7, 0.25)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_saves_the_model(cli, stop):
    process = launch("train HunterPrey-v0 --steps 1e12 --out run")
    assert any("%" in line and " 0/" not in line for line in process.stdout)  # the bar has moved
    process.send_signal(stop)
    output = process.communicate()[0]
    assert process.returncode == 130
    assert "Traceback" not in output
    assert f"after {load('run/model.zip').num_timesteps:,} steps" in output


def test_ctrl_c_stops_a_comparison_and_keeps_its_finished_runs(cli):
    task = f'[[tasks]]\nenv = "{TOY}"\nagents = ["random"]\nseeds = 1\n'
    Path("e.toml").write_text(f'{task}{task}env_kwargs.trouble = "gate"')
    process = launch("compare e.toml --out out --workers 1", GATE="gate")
    wait_for("gate", process)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    output = process.communicate()[0]  # returns only when the worker has gone too
    assert process.returncode == 130
    assert "Traceback" not in output
    assert len(list(Path("out/runs").iterdir())) == 1


def test_a_failed_run_shows_in_the_status_and_the_rest_are_reported(cli):
    Path("s.toml").write_text("[sdm]\ngamma = 0.5")
    agents = "--agents heuristic,sdm --settings s.toml --set sdm.epsilon=0.3"
    status, output = cli(f"compare HunterPrey-v0 {agents} --seeds 2 --steps 100 --workers 1")
    assert status == 1
    assert "heuristic on HunterPrey-v0 failed in 2 runs" in output
    assert "compiled" in line_with("/2  ", output)
    [agent] = json.loads(Path("runs/compare_HunterPrey-v0/settings.json").read_text())["agents"]
    assert agent["settings"] == {"gamma": 0.5, "epsilon": 0.3}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("trian x", "train"),
        ("train HunterPray-v0", "HunterPrey"),
        ("train nowhere:Env-v0", "nowhere"),
        ("train HunterPrey-v0 --steps 0", "--steps"),
        ("train HunterPrey-v0 --steps nan", "--steps"),
        ("train HunterPrey-v0 --episodes 1e12", "1,000,000"),
        ("train HunterPrey-v0 --seed -1", "--seed"),
        ("train HunterPrey-v0 --set epsilon", "NAME=VALUE"),
        ("train HunterPrey-v0 --set epsilom=0.1", "did you mean 'epsilon'"),
        ("train HunterPrey-v0 --set epsilon=7", "epsilon"),
        ("train HunterPrey-v0 --env-set n_hunter=3", "n_hunter"),
        ("train HunterPrey-v0 --env-set n_hunters=0", "n_hunters"),
        ("train HunterPrey-v0 --settings none.toml", "none.toml: No such file"),
        ("train HunterPrey-v0 --out junk.zip", "junk.zip"),
        ("train HunterPrey-v0 --resume", "--out"),
        ("train CartPole-v1 --agent paper", "radii"),
        ("train HunterPrey-v0 --steps 100.000", "ambiguous"),
        ("train HunterPrey-v0 --steps 100,000", "ambiguous"),
        ("train HunterPrey-v0 --set epsilon=0,1", "a list as [0,1]"),
        ("train HunterPrey-v0 --set learning_rate=1,5e-3", "ambiguous"),
        ("train HunterPrey-v0 --env-set radius=0,05", "ambiguous"),
        ("train HunterPrey-v0 --set max_size=1,000,000", "ambiguous"),
        ("compare HunterPrey-v0 --threshold 1.000", "ambiguous"),
        ("tune HunterPrey-v0 --seeds 100k", "10000"),
        ("tune HunterPrey-v0 --fresh-seeds 100k", "10,000"),
        ("eval none.zip", "none.zip"),
        ("eval junk.zip", "junk.zip"),
        ("compare HunterPrey-v0 --agents sdm,pop", "did you mean 'ppo'"),
        ("compare HunterPrey-v0 --set epsilon=0.1", "AGENT.NAME=VALUE"),
        ("compare HunterPrey-v0 --seeds 1e9", "10,000"),
        ("compare e.toml --steps 5", "--steps belongs in the file"),
        ("tune HunterPrey-v0 --space junk.zip", "not valid TOML"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_nothing(cli, line, message):
    Path("junk.zip").write_bytes(b"\xff not a model")
    status, output = cli(line)
    assert status in (1, 2)
    assert message in output
    assert len(output.splitlines()) <= 3
    assert [path.name for path in Path().iterdir()] == ["junk.zip"]


def test_a_missing_extra_gives_the_command_that_installs_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    monkeypatch.delitem(sys.modules, "sdm_gym.experiments.sb3", raising=False)
    status, output = cli("compare CartPole-v1 --agents sdm,ppo")
    assert status == 1
    assert 'pip install ".[sb3]"' in output
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        (".5", 0.5),
        ("1e-3", 0.001),
        ("True", True),
        ("None", None),
        ("valley", "valley"),
        ("0.17,0.014", [0.17, 0.014]),
        ("[0,1]", [0, 1]),
        ("30,2,1", [30, 2, 1]),
        ("1.125", 1.125),
        ("{net_arch=[8]}", {"net_arch": [8]}),
    ],
)
def test_settings_are_read_as_people_type_them(text, value):
    found = options.setting(f"name={text}")[1]
    assert (found, type(found)) == (value, type(value))


def test_counts_take_suffixes():
    assert list(map(options.count, ["50k", "1.5M", "1e6", "10_000"])) == [5e4, 15e5, 1e6, 1e4]
