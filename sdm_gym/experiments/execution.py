"""Carry out one run: train, keep the policy of each checkpoint, and then test them all."""

import platform
import sys
import time
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryFile
from typing import Any

import cloudpickle
import gymnasium as gym

import sdm_gym
from sdm_gym import replies
from sdm_gym.experiments.contestants import make_contestant
from sdm_gym.experiments.evaluation import MOST_EPISODES, evaluate
from sdm_gym.experiments.records import Checkpoint, Episode, Result, Run
from sdm_gym.playing import Player, trace
from sdm_gym.spaces import Observations

_TRACED_STEPS, _TRACED_NUMBERS = 1_000, 30_000  # at most, to keep a run's file small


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
    compiling, training = _Stopwatch(), _Stopwatch()
    costs: dict[int, dict[str, Any]] = {}
    # Tests wait until the training env is closed, since a simulator may allow only one instance.
    with TemporaryFile() as snapshots:
        with ExitStack() as envs:
            contestant = make_contestant(
                run, lambda: envs.enter_context(gym.make(run.env, **run.env_kwargs))
            )
            compiling.start()
            contestant.compile()
            compiling.stop()

            def on_checkpoint(steps: int) -> None:
                training.stop()
                cloudpickle.dump(contestant.snapshot(), snapshots)
                costs[steps] = {
                    "steps_taken": contestant.steps_taken,
                    "train_seconds": round(training.cpu, 6),
                    "wall_seconds": round(training.wall, 6),
                    "memory_size": contestant.memory_size,
                }
                training.start()

            training.start()
            contestant.train(run.checkpoints, on_checkpoint)

        snapshots.seek(0)
        checkpoints, tested = [], None
        for steps, episodes in run.checkpoints.items():
            restore = cloudpickle.load(snapshots)
            # One long rollout can pass several checkpoints.
            if tested != (tested := (costs[steps]["steps_taken"], episodes)):
                policy = restore()
                test = partial(evaluate, policy, run.env, run.env_kwargs, seed=_test_seed(run))
                returns = test(episodes)
            mean = round(float(returns.mean()), 6)
            checkpoints.append(
                Checkpoint(steps=steps, mean_return=mean, episodes=len(returns), **costs[steps])
            )
    return Result(
        run=run,
        checkpoints=checkpoints,
        final_returns={name: test(starts=[state])[0] for name, state in run.final_starts.items()},
        compile_seconds=round(compiling.cpu, 3),
        loop=contestant.loop,
        versions=_versions(),
        episode=None if run.agent == "random" else _episode(policy, run),
    )


def _episode(policy: Player, run: Run) -> Episode | None:
    with gym.make(run.env, **run.env_kwargs) as env:
        try:
            width = sum(Observations(space).size for space in replies.spaces_of(env))
        except ValueError:  # such as images, which SB3 takes: they have no coordinates to draw
            return None
        steps = min(_TRACED_STEPS, _TRACED_NUMBERS // width)
        played = trace(policy, env, run.test_seed, steps)
    return Episode.of(played)


def _test_seed(run: Run) -> int:
    """With no count given, each seed has its own starts, so that intervals show their luck."""
    is_counted = all(run.checkpoints.values())
    return run.test_seed + (0 if is_counted else run.seed % 10_000 * MOST_EPISODES)


def _versions() -> dict[str, str]:
    names = (sdm_gym.__name__, "gymnasium", "numpy", "numba", "stable_baselines3", "torch")
    loaded = {name: str(sys.modules[name].__version__) for name in names if name in sys.modules}
    return {"python": platform.python_version(), **loaded}
