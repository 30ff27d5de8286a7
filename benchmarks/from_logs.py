"""Learning from 20,000 steps of a noisy, mediocre controller, beside d3rlpy.

    python benchmarks/from_logs.py sdm 0 1 2 3 4     # the learners, then the seeds
    python benchmarks/from_logs.py d3rlpy 0 1        # in an environment that has it
    python benchmarks/from_logs.py long              # prints the cost of ten million rows

Each run replaces its own rows of from_logs.csv. A seed gives every learner the same log, and all
policies are tested from the same starts. Seconds are CPU time, without compiling or testing.
"""

import csv
import resource
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from plants import Servo, servo_pd

ROWS, TEST_EPISODES, TEST_SEED, LIVE_STEPS = 20_000, 100, 90_000, 10_000
RESULTS = Path(__file__).with_suffix(".csv")
FIELDS = ["task", "policy", "seed", "updates", "return", "seconds"]


def lean(observation):
    """Push the cart under the pole, with too little damping."""
    return int(observation[2] + 0.02 * observation[3] > 0)


def pump_and_catch(observation):
    cos, sin, spin = observation
    if cos > 0.9:
        return np.clip([-6 * sin - spin], -2, 2)
    return np.clip([0.1 * spin * (15 * (1 - cos) - spin**2 / 2)], -1, 1)


# The controller, and its noise: a share of a Box's range, or else the chance of a random action.
TASKS = {
    "Servo-v0": (lambda observation: servo_pd(observation, kp=4, kd=1), 0.1),
    "CartPole-v1": (lean, 0.3),
    "Pendulum-v1": (pump_and_catch, 0.2),
}


def noisy(controller, noise, space, seed):
    draw = np.random.default_rng(seed)

    def control(observation):
        action = controller(observation)
        if isinstance(space, gym.spaces.Discrete):
            return int(draw.integers(space.n)) if draw.random() < noise else action
        action = draw.normal(action, noise * (space.high - space.low))
        return action.clip(space.low, space.high).astype(space.dtype)

    return control


def record(task, controller, noise, seed, rows=ROWS):
    env, steps = gym.make(task), []
    control = noisy(controller, noise, env.action_space, seed)
    observation, _ = env.reset(seed=seed)
    for _ in range(rows):
        action = control(observation)
        following, reward, terminated, truncated, _ = env.step(action)
        steps.append((observation, action, reward, terminated, truncated and not terminated))
        observation = env.reset()[0] if terminated or truncated else following
    names = "observations", "actions", "rewards", "terminals", "timeouts"
    return dict(zip(names, map(np.array, zip(*steps, strict=True)), strict=True))


def score(task, policy, episodes=TEST_EPISODES):
    """The mean return of a function from a batch of observations to their actions."""
    envs, total = [gym.make(task, disable_env_checker=True) for _ in range(episodes)], 0.0
    playing = {env: env.reset(seed=TEST_SEED + i)[0] for i, env in enumerate(envs)}
    while playing:
        for env, action in zip([*playing], policy(np.array([*playing.values()])), strict=True):
            playing[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del playing[env]
    return total / episodes


def sdm(task, log, seed):
    from sdm_gym import SDMSarsa

    def greedy(observations):
        return agent.predict(observations, deterministic=True)[0]

    env, (controller, noise) = gym.make(task), TASKS[task]
    logged = noisy(controller, noise, env.action_space, seed)
    yield "controller", 0, score(task, lambda batch: map(logged, batch)), 0
    yield "controller without noise", 0, score(task, lambda batch: map(controller, batch)), 0
    SDMSarsa(task).learn_from({name: column[:500] for name, column in log.items()})  # compiles
    agent, started = SDMSarsa(task, seed=seed), time.process_time()
    agent.learn_from(log)
    seconds = time.process_time() - started
    yield "sdm", 0, score(task, greedy), seconds
    yield "sdm, while going on live", 0, live_return(agent), 0
    yield "sdm, after going on live", 0, score(task, greedy), 0


def live_return(agent):
    """The mean return, with exploration, in the worst fifth of its first live steps."""
    fifths = []
    for _ in range(5):
        agent.ep_info_buffer.clear()
        agent.learn(LIVE_STEPS // 5, reset_num_timesteps=False)
        fifths.append(np.mean([episode["r"] for episode in agent.ep_info_buffer]))
    return min(fifths)


def d3rlpy(task, log, seed):
    """Its defaults are for runs of a million updates, so these step sizes are larger."""
    import d3rlpy
    import torch
    from d3rlpy import algos, preprocessing

    torch.set_num_threads(1)
    space, ends = gym.make(task).action_space, log["timeouts"].copy()
    ends[-1] = not log["terminals"][-1]
    shared = {"observation_scaler": preprocessing.StandardObservationScaler()}
    if isinstance(space, gym.spaces.Discrete):
        cql = algos.DiscreteCQLConfig(
            learning_rate=1e-3, batch_size=128, target_update_interval=100, **shared
        )
        configs = {"cloning": (algos.DiscreteBCConfig(**shared), 500), "CQL": (cql, 3000)}
    else:
        shared["action_scaler"] = preprocessing.MinMaxActionScaler(space.low, space.high)
        iql = algos.IQLConfig(
            actor_learning_rate=1e-3,
            critic_learning_rate=1e-3,
            tau=0.02,
            reward_scaler=preprocessing.StandardRewardScaler(),
            **shared,
        )
        configs = {"cloning": (algos.BCConfig(**shared), 500), "IQL": (iql, 1250)}
    columns = [log["observations"].astype(np.float32), log["actions"], log["rewards"]]
    dataset = d3rlpy.dataset.MDPDataset(*columns, log["terminals"], ends)
    for name, (config, quarter) in configs.items():
        d3rlpy.seed(seed)
        learner, seconds, started = config.create(), 0.0, time.process_time()
        quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
        for epoch, _ in learner.fitter(dataset, 4 * quarter, quarter, **quiet):
            seconds += time.process_time() - started
            yield f"d3rlpy {name}", epoch * quarter, score(task, learner.predict), seconds
            started = time.process_time()


def keep(new):
    """Put these rows in the place of those for the same task, policy and seed."""
    old = list(csv.reader(RESULTS.read_text().splitlines()))[1:] if RESULTS.exists() else []
    replaced = {tuple(row[:3]) for row in new}
    rows = [row for row in old if tuple(row[:3]) not in replaced] + new
    with RESULTS.open("w") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [FIELDS, *sorted(rows, key=lambda r: r[:3])]
        )


def long_log(rows=10_000_000, episodes_at_once=1000, length=100):
    """The servo's log, as a CSV file."""
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv

    from sdm_gym import SDMSarsa

    draw, tick = np.random.default_rng(0), Servo.SECONDS_PER_STEP
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        file.write(b"episode,x,v,action,reward\n")
        for first in range(0, rows // length, episodes_at_once):
            x, v, steps = draw.uniform(-1, 1, episodes_at_once), np.zeros(episodes_at_once), []
            for _ in range(length):
                force = draw.normal(-4 * x - v, 2).clip(-10, 10)
                speed = v + tick * (force - Servo.FRICTION * v)
                cost = abs(x + tick * speed) + Servo.FORCE_COST * force**2
                steps.append([first + np.arange(episodes_at_once), x, v, force, -cost])
                x, v = x + tick * speed, speed
            columns = np.transpose(steps, (1, 2, 0)).reshape(5, -1).round(5)
            write_csv(pa.table([*columns], [*"abcde"]), file, WriteOptions(include_header=False))
        file.flush()
        agent, started = SDMSarsa("Servo-v0", seed=0), time.process_time()
        agent.learn_from(file.name, observations=["x", "v"])
        seconds, peak = (
            time.process_time() - started,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        )
    mean = score("Servo-v0", lambda batch: agent.predict(batch, deterministic=True)[0])
    print(f"{rows:,} rows: {seconds:.0f} s, a peak of {peak / 1e6:.2f} GB, return {mean:.2f}")


if __name__ == "__main__" and sys.argv[1] == "long":
    long_log()
elif __name__ == "__main__":
    learners = {"sdm": sdm, "d3rlpy": d3rlpy}[sys.argv[1]]
    for seed in map(int, sys.argv[2:]):
        for task, behaviour in TASKS.items():
            results = learners(task, record(task, *behaviour, seed), seed)
            keep(
                [
                    [task, policy, str(seed), updates, f"{mean:.2f}", f"{seconds:.2f}"]
                    for policy, updates, mean, seconds in results
                ]
            )
