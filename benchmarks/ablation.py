"""Take each part out of the default agent, or disguise the task, and score what is left.

Writes ablation.md beside this file, for summary.py.
"""

import math
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np

from sdm_gym import SDMSarsa
from sdm_gym.experiments import evaluate

SEEDS = range(100, 105)
TASKS = {  # steps, test episodes
    "MountainCar-v0": (15_000, 50),
    "CartPole-v1": (5_000, 20),
    "Acrobot-v1": (10_000, 40),
    "HunterPrey-v0": (30_000, 3_000),
}


def unbounded(env, change, extra=0):
    space = gym.spaces.Box(-np.inf, np.inf, (env.observation_space.shape[0] + extra,), np.float64)
    return gym.wrappers.TransformObservation(env, change, space)


def other_units(env):
    units = 10.0 ** np.linspace(-4, 4, env.observation_space.shape[0])
    return unbounded(env, lambda observation: (observation + 50.0) * units)


def useless_coordinates(env):
    return unbounded(env, lambda seen: np.append(seen, env.np_random.uniform(-1, 1, 4)), extra=4)


VARIANTS = {
    "the default agent": {},
    "no replay of older experience": {"rule": {"replay_ratio": 0.0}},
    "no banks beyond the first": {"constants": {"growth.MOST_PER_REVIEW": 0}},
    "no slopes, and closer locations": {"constants": {"settings._MOST_SLOPED_ACTIONS": 0}},
    "one-step returns (lambda 0)": {"rule": {"trace_decay": 0.0}},
    "the same lambda in noisy states": {"rule": {"trace_trust_power": 0.0}},
    "no sharing between actions": {"rule": {"shared": 0.0}},
    "no use of the noise at all": {"rule": {"least_trust": 1.0}},
    "no running means": {"rule": {"window": 0.0, "means_choose": False}},
    "no shrinking": {"rule": {"shrinkage": 0.0}},
    "no roaming": {"rule": {"roams": False}},
    "other units, rewards times 1,000": {"disguise": other_units, "reward_scale": 1000.0},
    "four useless coordinates": {"disguise": useless_coordinates},
}
# Short runs do not show what these parts are for.
IN_DOUBT = ["the default agent", "no slopes, and closer locations", "no sharing between actions"]
LONGER_VARIANTS = {name: VARIANTS[name] for name in IN_DOUBT} | {
    "no certainty": {"constants": {"chance.FIRST_JUDGED": math.inf}},
    "certainty, but exploring at 0.05": {"epsilon": 0.05},
    "certainty, but the usual memory": {
        "constants": {"growth.MOST_LOCATIONS": 4_300, "growth.SAMPLES_PER_CERTAIN_CELL": 8}
    },
}
LONGER_TASKS = {
    "Acrobot-v1": (100_000, 300),
    "HunterPrey-v0": (100_000, 3_000),
    "Swimmer2Link-v0": (2_000_000, 500),
}


def score(env_id, budget, variant, seed):
    steps, episodes = budget
    if disguise := variant.get("disguise"):
        original, env_id = env_id, f"Disguised{env_id}"
        gym.registry.pop(env_id, None)
        limit = gym.spec(original).max_episode_steps
        gym.register(env_id, lambda: disguise(gym.make(original)), max_episode_steps=limit)
    env = gym.make(env_id)
    if scale := variant.get("reward_scale"):
        env = gym.wrappers.TransformReward(env, lambda reward: reward * scale)
    with ExitStack() as patches:
        for name, value in variant.get("constants", {}).items():
            patches.enter_context(mock.patch(f"sdm_gym.agents.{name}", value))
        agent = SDMSarsa(env, seed=seed, epsilon=variant.get("epsilon"))
        agent._engine.replace(rule=agent._engine.rule._replace(**variant.get("rule", {})))
        agent.learn(steps)
    return evaluate(agent, env_id, episodes=episodes).mean()


def table(pool, tasks, variants):
    header = ["Variant", *(f"{env_id}, {steps:,} steps" for env_id, (steps, _) in tasks.items())]
    rows = [header, ["---"] * len(header)]
    cells = {
        name: [pool.map(partial(score, *task, variant), SEEDS) for task in tasks.items()]
        for name, variant in variants.items()
    }
    for name, row in cells.items():
        rows.append([name, *(f"{np.median(s):.1f} ({min(s):.1f})" for s in map(list, row))])
        print(rows[-1], flush=True)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        tables = table(pool, TASKS, VARIANTS), table(pool, LONGER_TASKS, LONGER_VARIANTS)
    Path(__file__).with_suffix(".md").write_text("\n".join(tables), encoding="utf-8")
