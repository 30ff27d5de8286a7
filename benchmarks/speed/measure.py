"""Clocks, and the rows that every group of measurements yields."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np

HERE = Path(__file__).parent
CLOCK = os.environ.get("SPEED_CLOCK", "perf_counter")  # process_time suits a busy machine
BARE = "bare step"


@dataclass
class Row:
    """Two costs. `faster` bounds peer / ours; `at_most` bounds ours / peer, or else ours."""

    what: str
    ours: float
    peer_name: str = ""
    peer: float | None = None
    faster: float | None = None
    at_most: float | None = None
    unit: str = "s"


def now():
    if CLOCK == "perf_counter":
        return time.perf_counter()
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds(job):
    started = now()
    job()
    return now() - started


def race(*jobs, repeats=5):
    """Median seconds per unit of each (function, units). Taking turns spreads noise evenly."""
    for job, _ in jobs:
        job()
    laps = [[seconds(job) / units for job, units in jobs] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*laps, strict=True)]


def stepping(env, steps=5_000):
    """A job that steps one env with random actions, drawn beforehand."""
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    env.reset(seed=0)

    def job():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return job, steps


def bare_step():
    return stepping(gym.make("MountainCar-v0"))


def python(*words, executable=sys.executable, **variables):
    """Run a new interpreter, and return what it printed."""
    command = [executable, *map(str, words)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return done.stdout


def peer(name, *words):
    """The figures of peers/NAME_peer.py, run in its own environment; None if there is none."""
    executable = Path(os.environ.get("SPEED_PEERS", ".peers"), name, "bin", "python")
    if not executable.exists():
        return None
    output = python(HERE / "peers" / f"{name}_peer.py", CLOCK, *words, executable=executable)
    return json.loads(output.splitlines()[-1])
