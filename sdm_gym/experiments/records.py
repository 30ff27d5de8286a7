"""What a run is, and what it leaves behind. Both are plain JSON."""

import hashlib
import json
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from sdm_gym.playing import Trace

_ARRAYS = ("observations", "actions", "rewards")


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="constants")


class Run(_Record):
    """All but the code that decides the outcome of training one agent with one seed."""

    env: str
    env_kwargs: dict[str, Any]
    agent: str
    settings: dict[str, Any]
    seed: int
    checkpoints: dict[int, int | None]  # steps of training, ascending -> test episodes, if set
    test_seed: int
    final_starts: dict[str, list[float]]  # named states, each tested after the last checkpoint

    @property
    def key(self) -> str:
        """Equal for two runs only if all their settings are."""
        text = json.dumps(self.model_dump(mode="json"), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


class Checkpoint(_Record):
    """The greedy policy's score after some training. Times are totals, without evaluation."""

    steps: int
    steps_taken: int  # more than `steps` for an agent that learns from whole rollouts
    mean_return: float
    episodes: int | None = None  # that the mean is over
    train_seconds: float  # CPU time
    wall_seconds: float
    memory_size: int  # locations, tiles or network parameters


class Episode(_Record):
    """A `Trace`, to the digits that a picture needs."""

    observations: list[list[float]]
    actions: list[list[float]]
    rewards: list[float]
    names: list[str]

    @classmethod
    def of(cls, trace: Trace) -> Self:
        rounded = np.vectorize(lambda value: float(f"{value:.6g}"))
        arrays = {name: rounded(getattr(trace, name)).tolist() for name in _ARRAYS}
        return cls(**arrays, names=trace.names)

    def as_trace(self) -> Trace:
        return Trace(**{name: np.array(getattr(self, name)) for name in _ARRAYS}, names=self.names)


class Result(_Record):
    """A finished run."""

    run: Run
    checkpoints: list[Checkpoint]
    final_returns: dict[str, float]  # by name in `run.final_starts`
    compile_seconds: float
    loop: str
    versions: dict[str, str]
    episode: Episode | None = None  # of the last policy, from a start that all runs share
    code: str = ""  # its fingerprint


class Failure(_Record):
    """A run that raised an error, or whose process died."""

    run: Run
    message: str
    traceback: str = ""
    while_opening: bool = False  # the env
