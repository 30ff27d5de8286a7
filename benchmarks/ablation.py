"""Take each part out of the default agent, or disguise the task, and score what is left.

Writes ablation.csv beside this file, for summary.py. Name some studies to redo only those.
"""

import csv
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import plants  # noqa: F401  registers the servo and the others
from pitfalls import PITFALLS, trial

from sdm_gym import SDMSarsa
from sdm_gym.experiments import evaluate
from sdm_gym.learning.constants import DEFAULTS

NEVER = 10**12
DEFAULT = "the default agent"


def unbounded(env, change, extra=0):
    space = gym.spaces.Box(-np.inf, np.inf, (env.observation_space.shape[0] + extra,), np.float64)
    return gym.wrappers.TransformObservation(env, change, space)


def other_units(env):
    units = 10.0 ** np.linspace(-4, 4, env.observation_space.shape[0])
    return unbounded(env, lambda observation: (observation + 50.0) * units)


def useless_coordinates(env):
    return unbounded(env, lambda seen: np.append(seen, env.np_random.uniform(-1, 1, 4)), extra=4)


# Each changes some of the learner's constants, or its `settings`, or adds a `disguise`.
VARIANTS = {
    DEFAULT: {},
    "no replay of older experience": {"settings": {"replay_ratio": 0}},
    "no banks beyond the first": {"most_per_review": 0},
    "no slopes, and closer locations": {"most_slopes": 0, "spacing": 0.3},
    "one-step returns (lambda 0)": {"settings": {"trace_decay": 0}},
    "the same lambda in noisy states": {"trace_trust_power": 0.0},
    "no sharing between actions": {"shared": 0.0},
    "no weighting by noise": {"least_trust": 1.0},
    "no running means": {"window": 0.0, "means_choose": False},
    "no shrinking": {"shrinkage": 0.0},
    "no roaming": {"roams": False},
    "no sharing of accidents": {"accident": float(NEVER)},
    "other units": {"disguise": other_units},
    "four useless coordinates": {"disguise": useless_coordinates},
    "no certainty": {"most_certain": 0.0},
    "values relative to 0": {"centres": False},
    "a fixed hold and horizon": {"youth": 0.0},
    "no check for change": {"check_every": NEVER},
    "always a table": {"most_novel": 1.0},
}
NAMES = list(VARIANTS)
ACTOR_VARIANTS = {
    "an actor's defaults": {},
    "fixed directions": {"actor": {"critic_turn": 0.0, "actor_turn": 0.0}},
    "no decay": {"actor": {"decay": 0.0, "actor_decay": 0.0}},
    "no weighting by noise or distance": {"actor": {"doubt_rate": 0.0, "far_discount": 0.0}},
    "no extra replay of far states": {"actor": {"choosy": 0.0}},
    "no quiet moods": {"actor": {"quietest": 1.0, "finest": 1.0}},
    "the whole horizon at once": {"actor": {"first_horizon": 1e6, "lives": 1e6, "limits": 1e6}},
    "no pessimism": {"actor": {"pessimism": 0.0}},
}
VARIANTS |= ACTOR_VARIANTS
# Each study has its variants, its seeds and its tasks: a plant, or (id, steps, test episodes).
STUDIES = {
    "short": (
        NAMES[:14],
        range(100, 105),
        [
            ("MountainCar-v0", 15_000, 50),
            ("CartPole-v1", 5_000, 20),
            ("Acrobot-v1", 10_000, 40),
            ("HunterPrey-v0", 30_000, 3_000),
        ],
    ),
    "pitfalls": (
        [DEFAULT, "no roaming", "no sharing of accidents", *NAMES[15:]],
        range(100, 103),
        [
            "trolley, rewards - 5,000",
            "kiln, lag of 150",
            "rare windfall",
            "warehouse of 60 x 60",
            "trolley, polarity reversed",
        ],
    ),
    "pace": ([DEFAULT, "a fixed hold and horizon"], range(100, 103), ["kiln, lag of 1,500"]),
    "long": (
        [DEFAULT, "no slopes, and closer locations", "no sharing between actions", "no certainty"],
        range(100, 103),
        [("Acrobot-v1", 100_000, 300)],
    ),
    "actor": (
        list(ACTOR_VARIANTS),
        range(100, 103),
        [("Servo-v0", 20_000, 100), ("DCMotor-v0", 20_000, 5), ("SwingUp-v0", 40_000, 10)],
    ),
}


def score(task, variant, seed):
    changes = dict(VARIANTS[variant])
    settings, disguise = changes.pop("settings", {}), changes.pop("disguise", None)

    actor = DEFAULTS.actor._replace(**changes.pop("actor", {}))

    class Ablated(SDMSarsa):
        CONSTANTS = DEFAULTS._replace(actor=actor, **changes)

    if task in PITFALLS:
        return trial(*PITFALLS[task], kind=Ablated, seed=seed)[0]
    env_id, steps, episodes = task
    if disguise:
        original, env_id = env_id, f"Disguised{env_id}"
        gym.registry.pop(env_id, None)
        limit = gym.spec(original).max_episode_steps
        gym.register(env_id, lambda: disguise(gym.make(original)), max_episode_steps=limit)
    agent = Ablated(env_id, seed=seed, **settings).learn(steps)
    return evaluate(agent, env_id, episodes=episodes).mean()


if __name__ == "__main__":
    path, wanted = Path(__file__).with_suffix(".csv"), sys.argv[1:] or STUDIES
    kept = [row for row in csv.reader(path.read_text().splitlines()[1:]) if row[0] not in wanted]
    with ProcessPoolExecutor() as pool, path.open("w") as file:
        runs = [
            (study, variant, task, seed, pool.submit(score, task, variant, seed))
            for study, (variants, seeds, tasks) in STUDIES.items()
            if study in wanted
            for variant in variants
            for task in tasks
            for seed in seeds
        ]
        table = csv.writer(file, lineterminator="\n")
        table.writerows([["study", "variant", "task", "seed", "score"], *kept])
        for study, variant, task, seed, run in runs:
            label = task if task in PITFALLS else f"{task[0]}, {task[1]:,} steps"
            table.writerow([study, variant, label, seed, round(run.result(), 3)])
            file.flush()
