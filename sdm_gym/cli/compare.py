"""Compare agents over many seeds, with a report.

Each run is stored as it finishes, and the same command again runs only what is missing.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from sdm_gym.cli import options
lazy from sdm_gym.experiments import Experiment, compare, read_settings, tables

_PROTOCOL = ("seeds", "steps", "episodes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("envs", nargs="+", metavar="ENV", help="Gymnasium ids, or one experiment file (.toml)")
    add(
        "--agents",
        help="from sdm, paper, cmac, cmac-paper, dqn, ppo, a2c, sac, td3, random and heuristic, "
        "and your own controllers as MODULE:FUNCTION, with commas (default: sdm,cmac,random)",
    )
    add("--seeds", type=options.count, help="runs of each agent (default: 10)")
    add("--steps", type=options.count, help="env steps of each run (default: 100k)")
    options.add_episodes(parser)
    add(
        "--threshold",
        type=options.number,
        help="the return to time agents to (default: the env's own)",
    )
    options.add_settings(parser, "--set", "a setting of one agent, such as sdm.epsilon=0.1")
    add(
        "--settings",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="agents' settings, as `tune` writes them; repeat for more",
    )
    options.add_env_settings(parser)
    add("--out", type=Path, metavar="DIR", help="default: runs/compare_ENV")
    options.add_pool(parser)


def run(args: argparse.Namespace) -> int:
    if any(name.lower().endswith(".toml") for name in args.envs):
        _refuse_flags_beside_a_file(args)
        experiment, name = Experiment.from_toml(args.envs[0]), Path(args.envs[0]).stem
    else:
        experiment, name = Experiment.parse(_from_flags(args)), "_".join(args.envs)
    out = args.out or options.default_folder("compare", name)
    try:
        comparison = compare(
            experiment, out, workers=args.workers, scheduler=args.scheduler, progress=True
        )
    except KeyboardInterrupt:
        print(f"Finished runs are in {out}. The same command does the rest.", file=sys.stderr)
        raise
    if comparison.tasks:
        print(f"{tables.summary(comparison)}\n\nReport: {out / 'report.html'}")
    if comparison.failures:
        lines = [*tables.failure_lines(comparison), f"Details: {out / 'runs' / '*.log'}"]
        print(*lines, sep="\n", file=sys.stderr)
    return 1 if comparison.failures else 0


def _refuse_flags_beside_a_file(args: argparse.Namespace) -> None:
    if len(args.envs) > 1:
        raise ValueError("Give one experiment file, or Gymnasium ids.")
    for name in (*_PROTOCOL, "agents", "threshold", "set", "settings", "env_set"):
        if getattr(args, name) not in (None, []):
            raise ValueError(f"--{name.replace('_', '-')} belongs in the file {args.envs[0]}.")


def _from_flags(args: argparse.Namespace) -> dict[str, Any]:
    names = ("sdm,cmac,random" if args.agents is None else args.agents).replace(",", " ").split()
    settings: dict[str, dict[str, Any]] = {name: {} for name in names}
    for path in args.settings:
        found = read_settings(path)
        if not found.keys() & settings.keys():
            raise ValueError(f"{path} has no settings for any of --agents {','.join(names)}.")
        for name in found.keys() & settings.keys():
            settings[name] |= found[name]
    for target, value in args.set:
        name, _, key = target.rpartition(".")
        if name not in settings or not key:
            raise ValueError(f"--set takes AGENT.NAME=VALUE, with one of --agents, not {target!r}.")
        settings[name][key] = value
    task = {"env_kwargs": dict(args.env_set), "threshold": args.threshold}
    return {
        "title": f"{', '.join(settings)} on {', '.join(args.envs)}",
        "tasks": [{"env": env, **task} for env in args.envs],
        "agents": {name: {"settings": own} for name, own in settings.items()},
        **{key: getattr(args, key) for key in _PROTOCOL if getattr(args, key)},
    }
