"""Search for an agent's best settings, and score them on fresh seeds.

It writes settings.toml, which `train` and `compare` read with --settings. The same command again
carries on from the runs that it has stored.
"""

import argparse
from pathlib import Path

from sdm_gym.cli import options
lazy from sdm_gym.experiments import tune
lazy from sdm_gym.experiments.schema import read_toml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, options.count
    add("env", help="a Gymnasium id")
    add(
        "--agent",
        default="sdm",
        help="sdm (default), paper, cmac, cmac-paper, dqn, ppo, a2c, sac or td3",
    )
    add("--steps", type=count, default=100_000, help="env steps of each run (default: 100k)")
    add("--trials", type=count, default=30, help="settings to try (default: 30)")
    add("--seeds", type=count, default=2, help="runs of each trial (default: 2)")
    add("--fresh-seeds", type=count, default=5, help="runs of the winner (default: 5)")
    options.add_episodes(parser)
    options.add_settings(parser, "--set", "a setting of the agent to hold fixed")
    options.add_env_settings(parser)
    add("--space", type=Path, metavar="FILE", help="a TOML file of the ranges to search")
    add("--batch", type=count, default=4, help="trials that run together (default: 4)")
    add("--out", type=Path, metavar="DIR", help="default: runs/tune_ENV_AGENT")
    options.add_pool(parser)


def run(args: argparse.Namespace) -> int:
    out = args.out or options.default_folder("tune", args.env, args.agent)
    tuning = tune(
        args.env,
        args.agent,
        out,
        steps=args.steps,
        trials=args.trials,
        seeds_per_trial=args.seeds,
        fresh_seeds=args.fresh_seeds,
        episodes=args.episodes,
        env_kwargs=dict(args.env_set),
        settings=dict(args.set),
        space=read_toml(args.space) if args.space else None,
        batch=args.batch,
        workers=args.workers,
        scheduler=args.scheduler,
        progress=True,
    )
    print(tuning)
    if not tuning.settings:
        print("No trial beat the untuned agent.")
    for name, value in tuning.settings.items():
        print(f"  {name} = {value}")
    print(f"Use them with: --settings {out / 'settings.toml'}")
    return 0
