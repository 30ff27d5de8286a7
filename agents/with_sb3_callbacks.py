"""A Stable-Baselines3 script with one line changed. It needs the extra `sb3`."""

from stable_baselines3.common.callbacks import (
    CheckpointCallback,
    EvalCallback,
    StopTrainingOnRewardThreshold,
)
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sdm_gym import SDMSarsa

env, test_env = make_vec_env("CartPole-v1", n_envs=2), make_vec_env("CartPole-v1", seed=100)
callbacks = [
    EvalCallback(test_env, StopTrainingOnRewardThreshold(475, verbose=1), eval_freq=1_000),
    CheckpointCallback(save_freq=1_000, save_path="runs/checkpoints"),
]

model = SDMSarsa(env, seed=0)  # in place of PPO("MlpPolicy", env, seed=0)
model.learn(20_000, callback=callbacks)

mean, deviation = evaluate_policy(model, test_env)
print(f"Return {mean:.0f} +/- {deviation:.0f} after {model.num_timesteps:,} steps")
