"""Step 1,024 copies of a task in one call, and measure how often a random prey escapes."""

import time

import gymnasium as gym

envs = gym.make_vec("sdm_gym:HunterPrey-v0", num_envs=1024)
envs.action_space.seed(0)
envs.reset(seed=0)
envs.step(envs.action_space.sample())  # the first step compiles

steps, episodes, escapes = 1000, 0, 0
began = time.perf_counter()
for _ in range(steps):
    _, _, terminated, truncated, info = envs.step(envs.action_space.sample())
    episodes += (terminated | truncated).sum()
    escapes += info["is_success"].sum()
rate = steps * envs.num_envs / (time.perf_counter() - began)

print(f"The prey won {escapes / episodes:.1%} of {episodes:,} episodes, at {rate:,.0f} steps/s")
