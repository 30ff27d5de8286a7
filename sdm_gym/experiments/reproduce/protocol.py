"""The paper's experiments as data. Where it gives no number, the choice is ours."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sdm_gym.experiments.experiment import Experiment

Settings = dict[str, Any]
Tuned = Mapping[str, Mapping[str, Settings]]  # by study, then by architecture

COARSE, FINE = [0.34, 0.028], [0.17, 0.014]
FORWARD = 2  # the car's positive throttle
SWIMMER_TRIAL = 2_000  # steps
VERTICAL = [0, 0, math.pi / 2, 0, math.pi / 2, 0]
WIDTHS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0, 1.25, 1.5)
BASELINE_WIDTH = 1.0  # the heuristic of "similar resolution"


@dataclass(frozen=True, kw_only=True)
class Study:
    """Architectures on one task, each with its own best point of `grid`."""

    env: str
    env_kwargs: Settings = field(default_factory=dict)
    architectures: dict[str, Settings]
    grid: dict[str, list[float]]
    steps: int
    runs: int
    test_starts: int
    tests: int = 16
    spacing: int = 2  # the power at which tests spread out: 1 is even, 2 looks closely at the start
    tuning_runs: int = 3
    tuning_starts: int

    @property
    def checkpoints(self) -> list[int]:
        shares = ((test / self.tests) ** self.spacing for test in range(1, self.tests + 1))
        return sorted({max(round(self.steps * share), 1) for share in shares})

    def task(self, name: str, agents: Mapping[str, Settings]) -> dict[str, Any]:
        """A table for an `Experiment`, with an agent for each of these settings."""
        return {
            "name": name,
            "env": self.env,
            "env_kwargs": self.env_kwargs,
            "steps": self.steps,
            "seeds": self.runs,
            "episodes": self.test_starts,
            "checkpoints": self.checkpoints,
            "agents": {
                label: {"agent": "cmac-paper" if "n_tiles" in own else "paper", "settings": own}
                for label, own in agents.items()
            },
        }


Protocol = Mapping[str, Study]


def as_experiment(protocol: Protocol, tuned: Tuned) -> Experiment:
    tasks = [
        study.task(name, {key: own | tuned[name][key] for key, own in study.architectures.items()})
        for name, study in protocol.items()
    ]
    return Experiment.parse({"title": "The paper's experiments", "tasks": tasks})


def _sdm(radii: Sequence[float], min_active: int, **others: Any) -> Settings:
    return {"radii": radii, "min_active": min_active, "gamma": 1.0, **others}


def _allocation_rules(name: str, radii: list[float]) -> dict[str, Settings]:
    """By Eq. 5, N = 5 and N = 3 stand for the thresholds 0.75 and 0.5."""
    return {
        f"{name}, N = 5": _sdm(radii, 5),
        f"{name}, μ* = 0.75": _sdm(radii, 5, allocation="threshold"),
        f"{name}, N = 3": _sdm(radii, 3),
        f"{name}, μ* = 0.5": _sdm(radii, 3, allocation="threshold"),
    }


def _limited(size: int) -> dict[str, Settings]:
    full = _sdm(FINE, 5, max_size=size, prefill=True)
    return {
        f"static, {size}": full | {"allocation": "none"},
        f"random, {size}": full | {"eviction": "random"},
        f"error-based, {size}": full | {"eviction": "error"},
    }


def _hunters(count: int, memories: list[tuple[int, int, int]], tiles: list[int]) -> Study:
    """Each of `memories` is a radius for distances, a radius for angles and N."""
    sdms = {
        f"SDM ({distance}, {angle}), N = {n}": _sdm([distance, angle] * count + [1], n)
        for distance, angle, n in memories
    }
    cmacs = {f"CMAC, {n} tiles": {"n_tilings": 16, "n_tiles": n, "gamma": 1.0} for n in tiles}
    return Study(
        env="HunterPrey-v0",
        env_kwargs={"n_hunters": count},
        architectures=sdms | cmacs,
        grid={"learning_rate": [0.03, 0.1, 0.3, 0.9, 2.0], "epsilon": [0.05]},
        steps=200_000,
        runs=20,
        test_starts=100,
        tuning_runs=2,
        tuning_starts=500,  # a capture costs 200, so that 100 starts would tune to their luck
    )


_CAR_GRID = {"learning_rate": [0.25, 0.5, 0.9, 2.0, 4.0], "epsilon": [0.0, 0.1]}
_SWIMMER = _sdm([0.8, 5, 1, 1.2, 1, 1.2], 10)

FULL: Protocol = {
    "allocation": Study(
        env="MountainCarClassic-v0",
        architectures=_allocation_rules("coarse", COARSE)
        | _allocation_rules("fine", FINE)
        | {"fine, N = 5, on prediction": _sdm(FINE, 5, allocate_on_prediction=True)},
        grid=_CAR_GRID,
        steps=200_000,
        runs=30,
        test_starts=50,
        tuning_starts=50,
    ),
    "reallocation": Study(
        env="MountainCarClassic-v0",
        env_kwargs={"start": "valley"},
        architectures=_limited(230) | _limited(175),
        grid=_CAR_GRID,
        steps=200_000,
        runs=30,
        test_starts=1,
        tuning_starts=1,
    ),
    "2 hunters": _hunters(2, [(30, 2, 10), (15, 1, 10)], tiles=[2, 4, 8]),
    "3 hunters": _hunters(3, [(30, 2, 10), (15, 1, 10), (60, 4, 10), (30, 2, 5), (30, 2, 20)], []),
    "5 hunters": _hunters(5, [(30, 2, 10)], tiles=[2]),
    "swimmer": Study(
        env="Swimmer2Link-v0",
        architectures={
            "terminal": _SWIMMER | {"bootstrap_on_truncation": False},
            "bootstrapping": _SWIMMER | {"bootstrap_on_truncation": True},
        },
        grid={"learning_rate": [0.01, 0.03, 0.1, 0.3], "epsilon": [0.1, 0.3]},
        steps=1_000 * SWIMMER_TRIAL,
        runs=10,
        test_starts=5,
        tests=20,  # one every 50 trials
        spacing=1,
        tuning_runs=1,
        tuning_starts=50,
    ),
}

QUICK: Protocol = {
    name: replace(study, steps=study.steps // 4, runs=2, tests=5, tuning_runs=1)
    for name, study in FULL.items()
}
