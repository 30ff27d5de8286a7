"""The time that `act` and `observe` take at each tick of a loop that never calls `maintain`.

python benchmarks/latency.py [--ticks 200000] [ID ...]
"""

import argparse
import time

import gymnasium as gym
import numpy as np
import plants

from sdm_gym import SDMSarsa

CASES = {
    "CartPole-v1": {},
    "Acrobot-v1": {},
    "LunarLander-v3": {},
    "Taxi-v4": {},
    "Pendulum-v1": {},
    "Servo-v0": {"baseline": plants.servo_pd},
}


def tick_times(task, ticks, seed=0):
    """Microseconds of the thread's CPU time, and the agent."""
    env = gym.make(task)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    agent, times = SDMSarsa(**spaces, seed=seed, **CASES.get(task, {})), np.ones(ticks)
    (observation, info), clock = env.reset(seed=seed), time.thread_time
    for tick in range(ticks):
        start = clock()
        action = agent.act(observation, info.get("action_mask"))
        acting = clock() - start
        observation, reward, terminated, truncated, info = env.step(action)
        start = clock()
        agent.observe(observation, reward, terminated, truncated)
        times[tick] = acting + clock() - start
        if terminated or truncated:
            observation, info = env.reset()
    return 1e6 * times, agent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=CASES)
    parser.add_argument("--ticks", type=int, default=200_000)
    args = parser.parse_args()
    print("| Task | Median, µs | 99% | 99.99% | Longest | Locations | Last 20 returns |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for task in args.tasks:
        times, agent = tick_times(task, args.ticks)
        returns = [episode["r"] for episode in agent.ep_info_buffer][-20:]
        cells = [*np.percentile(times, [50, 99, 99.99, 100]), agent.memory_size]
        print(
            f"| {task} |", *(f"{c:,.0f} |" for c in cells), f"{np.mean(returns):.1f} |", flush=True
        )
