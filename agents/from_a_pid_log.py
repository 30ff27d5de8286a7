"""From a CSV of a PID loop to a better controller, which goes on learning in a ticking loop.

The rig is simulated here. On a real one, `read` and `apply` talk to the hardware.
"""

import csv
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box

from sdm_gym import SDMSarsa

TICK, TICKS_PER_RUN = 0.05, 100  # seconds; each run starts from a new set point


class Rig:
    """A carriage of 1 kg on a tilted rail. It reads its distance from the set point, and speed."""

    def __init__(self, seed):
        self.draw = np.random.default_rng(seed)

    def new_set_point(self):
        self.error, self.speed = self.draw.uniform(-1, 1), 0.0

    def read(self):
        return np.array([self.error, self.speed])

    def apply(self, force):
        self.speed += TICK * (float(np.clip(force[0], -10, 10)) - 0.5 * self.speed - 0.5)
        self.error += TICK * self.speed


class PID:
    integral = 0.0

    def reset(self):
        self.integral = 0.0

    def __call__(self, observation):
        error, speed = observation
        self.integral += TICK * error
        return np.array([-6 * error - 1.0 * self.integral - 1.5 * speed])


def reward(observation, force, next_observation):
    return -abs(next_observation[0]) - 0.001 * force[0] ** 2


def log_the_pid(path, runs):
    """A little dither on the force shows what other forces would have done."""
    rig, pid = Rig(seed=0), PID()
    with Path(path).open("w", newline="") as file:
        log = csv.writer(file)
        log.writerow(["run", "error", "speed", "force"])
        for run in range(runs):
            rig.new_set_point()
            pid.reset()
            for _ in range(TICKS_PER_RUN):
                force = np.clip(pid(observation := rig.read()) + rig.draw.normal(0, 1), -10, 10)
                log.writerow([run, *observation.round(5), *force.round(3)])
                rig.apply(force)


def cost(control, runs=20):
    """The mean over runs, with no dither and no exploring."""
    rig, total = Rig(seed=1), 0.0
    for _ in range(runs):
        rig.new_set_point()
        for tick in range(TICKS_PER_RUN):
            rig.apply(force := control(observation := rig.read(), tick == 0))
            total -= reward(observation, force, rig.read())
    return total / runs


def pid_alone(observation, is_first):
    if is_first:
        pid.reset()
    return pid(observation)


def corrected(observation, is_first):
    return agent.predict(observation, episode_start=is_first, deterministic=True)[0]


pid = PID()
log_the_pid("pid.csv", runs=100)
costs = {"the PID": cost(pid_alone)}

agent = SDMSarsa(
    observation_space=Box(-np.inf, np.inf, (2,)),
    action_space=Box(-10, 10, (1,)),
    baseline=pid,
    max_correction=3.0,  # newtons
    seed=0,
)
agent.learn_from(
    "pid.csv", observations=["error", "speed"], actions="force", episode="run", reward=reward
)
costs["after its log"] = cost(corrected)
agent.save("carriage")

agent, rig = SDMSarsa.load("carriage", baseline=pid), Rig(seed=2)
agent.compile()  # so that no tick has to
for _ in range(50):
    rig.new_set_point()
    for tick in range(1, TICKS_PER_RUN + 1):
        force = agent.act(observation := rig.read())
        rig.apply(force)
        paid = reward(observation, force, following := rig.read())
        agent.observe(following, paid, truncated=tick == TICKS_PER_RUN)
        agent.maintain(seconds=TICK / 2)  # then a real loop sleeps until its next tick
costs["after 50 live runs"] = cost(corrected)

for name, value in costs.items():
    print(f"Cost of a run, {name + ':':<20}{value:.2f}")
