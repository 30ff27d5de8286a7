"""Carry out one run: train, and test at each checkpoint with the clocks stopped."""

import platform
import sys
import time
from functools import cache, partial

import sdm_gym
from sdm_gym.experiments.evaluation import evaluate
from sdm_gym.experiments.learners import make_learner
from sdm_gym.experiments.records import Checkpoint, Result, Run


class _Stopwatch:
    def __init__(self) -> None:
        self.cpu = self.wall = 0.0

    def start(self) -> None:
        self.cpu -= time.process_time()
        self.wall -= time.perf_counter()

    def stop(self) -> None:
        self.cpu += time.process_time()
        self.wall += time.perf_counter()


def execute(run: Run) -> Result:
    """Train and test in this process, which must be doing nothing else for the times to hold."""
    learner = make_learner(run)
    compiling, training = _Stopwatch(), _Stopwatch()
    compiling.start()
    learner.compile()
    compiling.stop()

    test = partial(
        evaluate,
        learner,
        run.env,
        run.env_kwargs,
        seed=run.test_seed,
        action_repeat=learner.action_repeat,
    )

    @cache  # one long rollout can pass several checkpoints
    def mean_return(steps_taken: int, episodes: int) -> float:
        return float(test(episodes).mean())

    checkpoints = []

    def on_checkpoint(steps: int) -> None:
        training.stop()
        checkpoints.append(
            Checkpoint(
                steps=steps,
                steps_taken=learner.steps_taken,
                mean_return=round(mean_return(learner.steps_taken, run.checkpoints[steps]), 6),
                train_seconds=round(training.cpu, 6),
                wall_seconds=round(training.wall, 6),
                memory_size=learner.memory_size,
            )
        )
        training.start()

    training.start()
    learner.train(run.checkpoints, on_checkpoint)
    return Result(
        run=run,
        checkpoints=checkpoints,
        final_returns={name: test(starts=[state])[0] for name, state in run.final_starts.items()},
        compile_seconds=round(compiling.cpu, 3),
        loop=learner.loop,
        versions=_versions(),
    )


def _versions() -> dict[str, str]:
    names = (sdm_gym.__name__, "gymnasium", "numpy", "numba", "stable_baselines3", "torch")
    loaded = {name: str(sys.modules[name].__version__) for name in names if name in sys.modules}
    return {"python": platform.python_version(), **loaded}
