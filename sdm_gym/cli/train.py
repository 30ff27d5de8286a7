"""Train an agent, score it and save it.

Ctrl-C stops the training and saves; --resume carries on from there.
"""

import argparse
import time
from pathlib import Path
from typing import Any

from sdm_gym.cli import options
from sdm_gym.cli.eval_ import print_scores

_AGENTS = ("sdm", "paper", "cmac", "cmac-paper")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", help="a Gymnasium id, such as HunterPrey-v0 or my_module:MyEnv-v0")
    add("--agent", choices=_AGENTS, help="default: sdm; paper is the published algorithm")
    add("--steps", type=options.count, default=100_000, help="env steps (default: 100k)")
    add("--seed", type=options.seed, help="default: 0")
    add("--out", type=Path, metavar="DIR", help="the run folder (default: a new one under runs/)")
    options.add_settings(parser, "--set", "a setting of the agent, such as epsilon=0.1")
    add("--settings", type=Path, metavar="FILE", help="the agent's settings, as `tune` writes them")
    options.add_env_settings(parser)
    add("--episodes", type=options.episodes, default=100, help="test episodes (default: 100)")
    earlier = parser.add_mutually_exclusive_group().add_argument
    earlier("--resume", action="store_true", help="train the model in --out for --steps more")
    earlier("--overwrite", action="store_true", help="replace the model in --out")


def run(args: argparse.Namespace) -> int:
    if args.out and (args.out / "model.zip").exists() and not (args.resume or args.overwrite):
        raise FileExistsError(
            f"{args.out} holds an earlier run. Give another --out, --resume or --overwrite."
        )
    agent, name, env_kwargs = _earlier_agent(args) if args.resume else _new_agent(args)
    agent.compile()
    folder = args.out or options.new_folder(args.env, name)
    options.make_writable_folder(folder)

    steps_before, started = agent.num_timesteps, time.perf_counter()
    try:
        agent.learn(args.steps, reset_num_timesteps=not args.resume, progress_bar=True)
    finally:
        seconds, steps = time.perf_counter() - started, agent.num_timesteps - steps_before
        if steps:
            agent.save(folder / "model.zip")
            print(f"Saved {folder / 'model.zip'} after {agent.num_timesteps:,} steps", flush=True)
    print_scores(agent, args.env, env_kwargs, args.episodes)
    print(f"{'steps a second':<16}{steps / seconds:,.0f}  ({agent.loop} loop, {seconds:.2f} s)")

    from sdm_gym.plots.figures import save_figures

    print(f"{'pictures':<16}{', '.join(map(str, save_figures(agent, folder)))}")
    return 0


def _new_agent(args: argparse.Namespace) -> tuple[Any, str, dict[str, Any]]:
    import gymnasium as gym

    from sdm_gym.experiments.experiment import read_settings
    from sdm_gym.experiments.learners import make_agent
    from sdm_gym.experiments.presets import with_presets

    name, settings = args.agent or "sdm", {}
    if args.settings:
        tables = read_settings(args.settings)
        name = args.agent or next((agent for agent in _AGENTS if agent in tables), name)
        if name not in tables:
            raise ValueError(f"{args.settings} has no [{name}] table of settings.")
        settings = tables[name]
    env_kwargs = dict(args.env_set)
    env = gym.make(args.env, **env_kwargs)
    settings = with_presets(name, args.env, env_kwargs, settings | dict(args.set))
    return make_agent(name, env, args.seed or 0, settings), name, env_kwargs


def _earlier_agent(args: argparse.Namespace) -> tuple[Any, str, dict[str, Any]]:
    if args.out is None:
        raise ValueError("--resume needs --out, the folder of the run to carry on.")
    if args.agent or args.set or args.settings or args.seed is not None:
        raise ValueError("--resume keeps the model's own --agent, --seed and settings.")
    model = argparse.Namespace(model=args.out / "model.zip", env=args.env, env_set=args.env_set)
    agent, _, env_kwargs = options.open_model(model)
    return agent, type(agent).__name__, env_kwargs
