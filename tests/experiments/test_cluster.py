"""A real Dask scheduler and two worker processes, on 127.0.0.1."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from toy_envs import COUNTDOWN

from sdm_gym.experiments import Experiment, compare
from sdm_gym.experiments.execution import execute

HERE = Path(__file__).parent
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(role, *arguments, **variables):
        folder = tmp_path / f"machine{len(processes)}"
        folder.mkdir()
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOCAL, *arguments]
        variables["PYTHONPATH"] = os.pathsep.join([str(HERE), str(HERE.parents[1])])
        processes.append(subprocess.Popen(command, cwd=folder, env=os.environ | variables))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline, f"{path.name} never appeared"
        time.sleep(0.05)


def test_a_cluster_that_loses_a_worker_gives_the_local_returns(tmp_path, start):
    contact, gate = tmp_path / "scheduler.json", tmp_path / "gate"
    start("scheduler", "--port", "0", "--scheduler-file", str(contact))
    worker = ["--scheduler-file", str(contact), "--no-nanny", "--nthreads", "2"]
    doomed = start("worker", *worker, GATE=str(gate))
    wait_for(contact)
    time.sleep(0.1)  # the file is not written in one step
    address = json.loads(contact.read_text())["address"]

    task = {"env": COUNTDOWN, "env_kwargs": {"trouble": "gate"}, "checkpoints": [5]}
    experiment = Experiment.parse(
        {"tasks": [task], "agents": ["sdm", "random"], "seeds": 3, "steps": 50}
    )
    with ThreadPoolExecutor() as thread:
        running = thread.submit(compare, experiment, tmp_path / "out", scheduler=address)
        wait_for(gate)  # the first worker is now in the middle of a run
        start("worker", *worker)
        doomed.kill()
        comparison = running.result()

    assert not comparison.unfinished
    for task, name, runs in experiment.entries():
        local = [[point.mean_return for point in execute(run).checkpoints] for run in runs]
        assert comparison.tasks[task.label].agents[name].scores.tolist() == local
    assert not list(tmp_path.glob("machine*/**/*.json"))
