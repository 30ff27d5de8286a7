"""What it costs to learn beside an engineer's controller, and what is gained.

python benchmarks/beside_a_controller.py [--seeds 120 121 122] [ID ...]
"""

import argparse

import gymnasium as gym
import numpy as np
import plants

from sdm_gym import SDMSarsa

CASES = {  # the controller, the steps of learning, the episodes of a test
    "Servo-v0": (plants.servo_pd, 20_000, 100),
    "DCMotor-v0": (plants.dc_motor_current_loop, 30_000, 20),
    "SwingUp-v0": (plants.swing_up_energy_lqr, 100_000, 20),
}


class Ends(gym.Wrapper):
    """Notes each episode's return, and whether it terminated: on the motor, that is a trip."""

    def __init__(self, env):
        super().__init__(env)
        self.returns, self.terminations = [], 0

    def reset(self, **arguments):
        self.total = 0.0
        return self.env.reset(**arguments)

    def step(self, action):
        _, reward, terminated, truncated, _ = reply = self.env.step(action)
        self.total += reward
        self.terminations += bool(terminated)
        if terminated or truncated:
            self.returns.append(self.total)
        return reply


def score(task, control, episodes):
    env = Ends(gym.make(task))
    for episode in range(episodes):
        observation = env.reset(seed=90_000 + episode)[0]
        while len(env.returns) == episode:
            observation = env.step(control(observation))[0]
    return np.mean(env.returns)


def run(task, seed, make=SDMSarsa, **settings):
    """The mean return during learning, the terminations in it, and the final policy's score."""
    controller, steps, episodes = CASES[task]
    agent = make(env := Ends(gym.make(task)), baseline=controller, seed=seed, **settings)
    agent.learn(steps)
    final = score(task, lambda seen: agent.predict(seen, deterministic=True)[0], episodes)
    return np.mean(env.returns), env.terminations, final


def report(task, seeds):
    controller, _, episodes = CASES[task]
    (actions := gym.make(task).action_space).seed(0)
    base, random = (
        score(task, each, episodes) for each in (controller, lambda _: actions.sample())
    )
    during, ends, final = np.transpose([run(task, seed) for seed in seeds])
    lost = 100 * (base - during) / (base - random)
    columns = ([random], [base], during, lost.round(1), ends, final)
    cells = (", ".join(f"{value:.4g}" for value in column) for column in columns)
    print(f"| {task} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=CASES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[120, 121, 122])
    args = parser.parse_args()
    print("| Plant | Random | Baseline | While learning | Lost, % | Terminations | Final |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for task in args.tasks:
        report(task, args.seeds)
