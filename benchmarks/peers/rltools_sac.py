"""RLtools' SAC at its defaults, on an experiment's tasks that have a Box of real actions.

It runs in an environment of its own, from the repository's root: see README.md beside this file.
"""

import argparse
import csv
import os
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from rltools import SAC

LADDER = (10, 12, 15, 20, 25, 30, 35, 40, 50, 60, 70, 85)  # the checkpoints of `sdm-gym compare`
COLUMNS = ("env", "seed", "steps", "return", "train_seconds", "compile_seconds")


class UnitActions(gym.ActionWrapper):
    """RLtools acts within ±1. This is lighter than RescaleAction, since its time counts."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        low, high = env.action_space.low, env.action_space.high
        self.middle, self.half = (high + low) / 2, (high - low) / 2
        self.action_space = gym.spaces.Box(-1, 1, low.shape)

    def action(self, action: np.ndarray) -> np.ndarray:
        return self.middle + self.half * action


def make(env_id: str, seed: int) -> gym.Env:
    env = gym.make(env_id, disable_env_checker=True)
    if not isinstance(env.observation_space, gym.spaces.Box):
        env = gym.wrappers.FlattenObservation(env)
    if (env.action_space.low != -1).any() or (env.action_space.high != 1).any():
        env = UnitActions(env)
    env.reset(seed=seed)
    return env


def has_real_actions(task: dict[str, Any]) -> bool:
    with gym.make(task["env"]) as env:
        return env.action_space.dtype.kind == "f"


def score(state: Any, env: gym.Env, first_seed: int, episodes: int) -> float:
    total = 0.0
    for seed in range(first_seed, first_seed + episodes):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = state.action(np.asarray(observation, np.float32))
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + float(reward), terminated or truncated
    return total / episodes


def cpu_with_children() -> float:
    return sum(os.times()[:4])


def race(task: dict[str, Any], number: int) -> Iterator[tuple[Any, ...]]:
    """A row for each checkpoint of each seed. One compilation serves all the seeds."""
    env_id, steps, seeds = task["env"], task["steps"], task["seeds"]
    ladder = [rung * 10**power for power in range(7) for rung in LADDER]
    curve = task.get("checkpoints", [each for each in ladder if each >= steps / 100])
    episodes = {each: task["curve_episodes"] for each in curve if each < steps}
    episodes[steps] = task["episodes"]
    test_env, began = make(env_id, 0), cpu_with_children()
    sac = SAC(
        lambda: test_env,  # only its sizes are read
        STEP_LIMIT=steps,
        enable_evaluation=False,
        force_blas=True,
        force_recompile=True,
        interface_name=f"task{number}",
    )
    compiling = round(cpu_with_children() - began, 2)
    for seed in seeds:
        sac.set_environment_factory(lambda seed=seed: make(env_id, seed))
        state, taken, seconds = sac.State(seed), 0, 0.0
        for checkpoint, count in episodes.items():
            began = time.process_time()
            for _ in range(checkpoint - taken):
                state.step()
            taken, seconds = checkpoint, seconds + time.process_time() - began
            mean = round(score(state, test_env, task["test_seed"], count), 4)
            yield task["name"], seed, checkpoint, mean, round(seconds, 4), compiling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", type=Path, help="such as benchmarks/continuous.toml")
    parser.add_argument("out", type=Path, help="the CSV file to write")
    parser.add_argument("--seeds", type=int, help="only this many of the experiment's")
    parser.add_argument("--max-steps", type=int, default=10**7, help="leave out longer tasks")
    args = parser.parse_args()
    experiment = tomllib.loads(args.experiment.read_text(encoding="utf-8"))
    with args.out.open("w", newline="", encoding="utf-8", buffering=1) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(COLUMNS)
        for number, own in enumerate(experiment["tasks"]):
            task = experiment | {"name": own["env"]} | own
            task["seeds"] = task["seeds"][: args.seeds]
            if task["steps"] <= args.max_steps and has_real_actions(task):
                table.writerows(race(task, number))


if __name__ == "__main__":
    main()
