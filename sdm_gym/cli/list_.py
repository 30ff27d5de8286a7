"""Show the tasks that come with the package."""

import argparse
import inspect

import gymnasium as gym

_ROW = "{:<23}{:>11}{:>9}{:>12}  {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    print(_ROW.format("id", "coordinates", "actions", "time limit", "settings, for --env-set"))
    for spec in gym.registry.values():
        if str(spec.entry_point).startswith("sdm_gym.envs."):
            with gym.make(spec) as env:
                sizes = map(gym.spaces.flatdim, (env.observation_space, env.action_space))
                names = inspect.signature(type(env.unwrapped)).parameters
            settings = ", ".join(name for name in names if name != "render_mode")
            print(_ROW.format(spec.id, *sizes, f"{spec.max_episode_steps:,}", settings))
    print("\nAny other Gymnasium id works too, such as CartPole-v1 or my_module:MyEnv-v0.")
    return 0
