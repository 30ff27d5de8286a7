"""`learn`, through each kind of env."""

import gymnasium as gym
import numpy as np
from measure import BARE, Row, bare_step, peer, race, stepping

from sdm_gym import CMACSarsa, SDMSarsa

SARSA = {"epsilon": 0.05, "gamma": 1.0, "seed": 0}


def paper(env, **settings):
    settings = {"radii": [0.17, 0.014], "min_active": 5, "learning_rate": 0.5} | settings
    return SDMSarsa.paper(env, **SARSA, **settings)


def cmac(env):
    return CMACSarsa.paper(env, n_tilings=8, n_tiles=8, learning_rate=0.1, **SARSA)


def learning(agent, steps, **keywords):
    return lambda: agent.learn(steps, reset_num_timesteps=False, **keywords), steps


def compiled():
    jobs = [learning(make("MountainCarClassic-v0"), 300_000) for make in (paper, cmac)]
    bare, sdm, tiles = race(bare_step(), *jobs, repeats=7)
    yield Row("`learn`, paper's agent, compiled loop", sdm, BARE, bare, faster=40)
    yield Row("`learn`, `CMACSarsa.paper`, compiled loop", tiles, BARE, bare, faster=60)


def python_loop():
    jobs = [learning(make("MountainCar-v0"), 5_000) for make in (paper, cmac)]
    (bare, *ours), mushroom = race(bare_step(), *jobs, repeats=11), peer("mushroom")
    for name, cost in zip(("paper's agent", "`CMACSarsa.paper`"), ours, strict=True):
        what = f"`learn`, {name}, on `MountainCar-v0`"
        yield Row(what, cost, BARE, bare, faster=0.75)
        yield Row(what, cost, "MushroomRL's tile-coded Sarsa", mushroom)


def sb3_tools():
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.monitor import Monitor

    class Idle(BaseCallback):
        def _on_step(self):
            return True

    def monitored():
        return Monitor(gym.make("MountainCar-v0"))

    envs = make_vec_env("MountainCar-v0", 16, seed=0)
    envs.reset()
    batches = np.random.default_rng(0).integers(3, size=(400, 16))
    cases = {
        "an SB3 callback": (learning(paper("MountainCar-v0"), 5_000, callback=Idle()), bare_step()),
        "a Monitor": (learning(paper(monitored()), 5_000), stepping(monitored())),
        "a VecEnv of 16": (
            learning(paper(make_vec_env("MountainCar-v0", 16, seed=0)), batches.size),
            (lambda: [envs.step(actions) for actions in batches], batches.size),
        ),
    }
    for name, jobs in cases.items():
        ours, alone = race(*jobs, repeats=7)
        yield Row(f"`learn`, paper's agent, with {name}", ours, "the env alone", alone, faster=0.6)
