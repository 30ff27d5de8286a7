"""Take each part out of the default agent, or disguise the task, and score what is left.

Writes ablation.md beside this file, for summary.py.
"""

from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np

from sdm_gym import SDMSarsa
from sdm_gym.agents import growth, settings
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
    "no banks beyond the first": {"added": 0},
    "no slopes, and closer locations": {"slopes": False},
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
LONGER_TASKS = {"HunterPrey-v0": (100_000, 3_000), "Swimmer2Link-v0": (2_000_000, 1_000)}


def score(
    env_id, budget, seed, rule=None, slopes=True, added=growth.MOST_PER_REVIEW, reward_scale=None
):
    steps, episodes = budget
    env = gym.make(env_id)
    if reward_scale:
        env = gym.wrappers.TransformReward(env, lambda reward: reward * reward_scale)
    with mock.patch.object(settings, "_MOST_SLOPED_ACTIONS", 64 if slopes else 0):
        agent = SDMSarsa(env, seed=seed)
    agent._engine.replace(rule=agent._engine.rule._replace(**rule or {}))
    with mock.patch.object(growth, "MOST_PER_REVIEW", added):
        agent.learn(steps)
    return evaluate(agent, env_id, episodes=episodes).mean()


def cell(env_id, budget, disguise=None, **variant):
    if disguise:
        original, env_id = env_id, f"Disguised{env_id}"
        gym.registry.pop(env_id, None)
        limit = gym.spec(original).max_episode_steps
        gym.register(env_id, lambda: disguise(gym.make(original)), max_episode_steps=limit)
    scores = [score(env_id, budget, seed, **variant) for seed in SEEDS]
    return f"{np.median(scores):.1f} ({min(scores):.1f})"


def table(tasks, names):
    header = ["Variant", *(f"{env_id}, {steps:,} steps" for env_id, (steps, _) in tasks.items())]
    rows = [header, ["---"] * len(header)]
    for name in names:
        rows.append([name, *(cell(*task, **VARIANTS[name]) for task in tasks.items())])
        print(rows[-1], flush=True)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    tables = table(TASKS, VARIANTS), table(LONGER_TASKS, IN_DOUBT)
    Path(__file__).with_suffix(".md").write_text("\n".join(tables), encoding="utf-8")
