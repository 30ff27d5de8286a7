"""The tasks on their own, as any other library would step them."""

import gymnasium as gym
import numpy as np
from measure import BARE, Row, bare_step, peer, race, stepping

import sdm_gym

TASKS = [name for name, spec in gym.registry.items() if sdm_gym.__name__ in str(spec.entry_point)]
SIZES = (16, 256, 4096)


def step():
    bare, *costs = race(bare_step(), *(stepping(gym.make(task)) for task in TASKS), repeats=9)
    for task, cost in zip(TASKS, costs, strict=True):
        yield Row(f"`step`, `{task}`", cost, BARE, bare, faster=4)


def _vector_stepping(task, size):
    envs, rng = gym.make_vec(task, size), np.random.default_rng(0)
    envs.reset(seed=0)
    batches = rng.integers(envs.single_action_space.n, size=(10 + 20_000 // size, size))

    def job():
        for actions in batches:
            envs.step(actions)

    return job, batches.size


def vector():
    for size, envpool in zip(SIZES, peer("envpool", *SIZES) or [None] * len(SIZES), strict=True):
        costs = race(*(_vector_stepping(task, size) for task in TASKS), repeats=7)
        costs = dict(zip(TASKS, costs, strict=True))
        what, name = f"`make_vec`, {size:,} envs", "EnvPool's Mountain Car"
        yield Row(f"{what}, Mountain Car", costs[TASKS[0]], name, envpool, faster=5)
        slowest = max(costs, key=costs.get)
        yield Row(f"{what}, the slowest: `{slowest}`", costs[slowest], name, envpool, faster=1)
