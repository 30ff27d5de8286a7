# Settings for zoo.py. Any keyword of the agents can go here, beside the zoo's own.
# The zoo requires a `policy`, which the agents ignore.
default:
  policy: MlpPolicy
  n_timesteps: 100000

LunarLander-v3:
  policy: MlpPolicy
  n_timesteps: 500000

Swimmer2Link-v0:
  policy: MlpPolicy
  n_timesteps: 2000000
