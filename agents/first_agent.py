"""Train the prey to fend off two hunters, save it, and let the saved agent play."""

import gymnasium as gym

from sdm_gym import SDMSarsa

env = gym.make("HunterPrey-v0")
agent = SDMSarsa(env, seed=0).learn(50_000, progress_bar=True)
print(f"{agent.memory_size:,} locations after {agent.num_timesteps:,} steps")
agent.save("prey")  # prey.zip

agent = SDMSarsa.load("prey")
for episode in range(5):
    observation, _ = env.reset(seed=episode)
    total, done = 0.0, False
    while not done:
        action, _ = agent.predict(observation, deterministic=True)
        observation, reward, terminated, truncated, _ = env.step(action)
        total, done = total + reward, terminated or truncated
    print(f"Episode {episode}: return {total:.0f}")
