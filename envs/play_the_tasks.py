"""Play each task through gym.make: at random, then the swimmer with the paper's heuristic."""

import math

import gymnasium as gym

from sdm_gym.envs.heuristic import HeuristicSwimmer  # any import of sdm_gym registers the tasks


def play(env, policy, **reset):
    observation, _ = env.reset(**reset)
    total, done = 0.0, False
    while not done:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        total, done = total + reward, terminated or truncated
    return total


for env_id in ["MountainCarClassic-v0", "HunterPrey3-v0", "Swimmer2Link-v0"]:
    env = gym.make(env_id)  # add render_mode="human" to watch
    env.action_space.seed(0)
    total = play(env, lambda _, env=env: env.action_space.sample(), seed=0)
    print(f"{env_id}: a random policy returns {total:.1f}")

heuristic = HeuristicSwimmer(width=0.1)
vertical = [0, 0, math.pi / 2, 0, math.pi / 2, 0]
total = play(env, lambda seen: heuristic.predict(seen)[0], options={"state": vertical})
print(f"From the vertical start, the heuristic swims {0.0025 * total:.2f} link lengths")
