"""Memory, and how costs grow with the problem. Each figure comes from a process of its own."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np
import psutil
from learning import cmac
from measure import Row, python, seconds

from sdm_gym import SDMSarsa

BUDGETS = {
    "LunarLander-v3": 500_000,
    "Swimmer2Link-v0": 2_000_000,
    "MountainCar-v0": 50_000,
    "CartPole-v1": 20_000,
    "Acrobot-v1": 100_000,
    "HunterPrey-v0": 100_000,
    "HunterPrey3-v0": 100_000,
    "HunterPrey5-v0": 100_000,
}


class Wander(gym.Env):
    """A point on a torus, seen through any number of sensors and pushed in any number of ways."""

    def __init__(self, dimensions, actions):
        self.observation_space = gym.spaces.Box(-1, 1, (dimensions,))
        self.action_space = gym.spaces.Discrete(actions)
        rng = np.random.default_rng(0)
        self.sensors, self.phases = rng.integers(-2, 3, (dimensions, 2)), rng.random(dimensions)
        self.pushes = rng.normal(0, 0.2, (actions, 2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point = self.np_random.uniform(0, 2 * np.pi, 2)
        return self.step(0)[0], {}

    def step(self, action):
        self.point += self.pushes[action]
        seen = np.sin(self.sensors @ self.point + self.phases).astype(np.float32)
        return seen, float(np.cos(self.point[0])), False, False, {}


def _megabytes():
    return psutil.Process().memory_info().rss / 1e6


def _train(kind, task, *stages):
    """Per stage: seconds a step, MB above the imports, MB above the loaded kernels, locations."""
    wander = isinstance(task, list)
    env = gym.wrappers.TimeLimit(Wander(*task), 100) if wander else gym.make(task)
    imported, figures = _megabytes(), []
    makers = {"default": SDMSarsa, "paper's": partial(SDMSarsa.paper, gamma=0.9)}
    make = cmac if kind == "cmac" else partial(makers[kind], seed=0)
    make(env).compile()
    loaded, agent = _megabytes(), make(env)
    for steps in stages:
        cost = seconds(partial(agent.learn, steps, reset_num_timesteps=False)) / steps
        figures.append((cost, _megabytes() - imported, _megabytes() - loaded, agent.memory_size))
    return figures


def _apart(*arguments):
    return json.loads(python(__file__, json.dumps(arguments)))


def memory():
    for task in [*BUDGETS, "MountainCarClassic-v0"]:  # the compiler's own memory is not the agent's
        SDMSarsa(task).compile()
    with ThreadPoolExecutor(2) as pool:  # nothing here is timed
        runs = {task: pool.submit(_apart, "default", task, n) for task, n in BUDGETS.items()}
        long = pool.submit(_apart, "default", "MountainCarClassic-v0", 200_000, 800_000)
    for column, base in ((1, "the imports"), (2, "the imports and numba's loaded kernels")):
        sizes = {task: run.result()[0][column] for task, run in runs.items()}
        task = max(sizes, key=sizes.get)
        what = f"memory above {base}, default agent, the largest: `{task}`"
        yield Row(what, sizes[task], at_most=50, unit="MB")
    (_, _, early, _), (_, _, late, _) = long.result()
    what = "the latter on `MountainCarClassic-v0`, at 1M steps"
    yield Row(what, late, "at 200k", early, at_most=1.2, unit="MB")


def scaling():
    cases = [("50 dimensions", [50, 4], "5", [5, 4]), ("1,000 actions", [5, 1000], "100", [5, 100])]
    for kind in ("paper's", "default"):
        for name, large, smaller, small in cases:
            (ours,), (base,) = (_apart(kind, task, 10_000) for task in (large, small))
            what = f"{name}, {kind} agent"
            yield Row(f"{what}: time a step", ours[0], f"with {smaller}", base[0], at_most=10)
            what += f": memory, for {ours[3]:,} locations"
            against = f"with {smaller}, for {base[3]:,}"
            yield Row(what, ours[2], against, base[2], at_most=10, unit="MB")


def long_run():
    for kind, name in (("cmac", "CMACSarsa.paper"), ("paper's", "SDMSarsa.paper")):
        _apart(kind, "MountainCarClassic-v0", 1)  # fills the cache
        early, _, late = _apart(kind, "MountainCarClassic-v0", 10**7, 8 * 10**7, 10**7)
        what, first = f"100M steps of `{name}`, the last 10M", "the first 10M"
        yield Row(f"{what}: time a step", late[0], first, early[0], at_most=1.2)
        what += ": memory above the imports"
        yield Row(what, late[1], first, early[1], at_most=1.2, unit="MB")


if __name__ == "__main__":
    print(json.dumps(_train(*json.loads(sys.argv[1]))))
