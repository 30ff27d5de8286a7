"""The arguments of `train --from`: a log, its columns, and the plant's spaces if it has no env."""

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from sdm_gym.cli import options
from sdm_gym.extras import require
lazy from sdm_gym.experiments import controllers

_COLUMNS = {
    "observations": "the observation's columns, in order, such as x,v",
    "actions": "the action's columns",
    "reward": "the column of the reward that followed the action",
    "episode": "a label that changes where a new episode starts",
    "terminated": "a flag: the step ended the task",
    "truncated": "a flag: the next row does not follow from this one",
    "action_masks": "a flag for each action: it was allowed",
}
_OTHERS = ("reward_function", "action_range", "action_count")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("learning from a log")
    add = group.add_argument
    add("--from", dest="log", metavar="LOG", help="a CSV or Parquet file, or a local Minari id")
    for role, help in _COLUMNS.items():
        add(_flag(role), type=lambda text: text.split(","), metavar="COLUMNS", help=help)
    help = "in place of --reward: a function of (observation, action, next observation)"
    add("--reward-function", metavar="MODULE:NAME", help=help)
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--action-range",
        type=options.number,
        nargs=2,
        action="append",
        metavar=("LOW", "HIGH"),
        help="with no env: the limits of all actuators; or repeat it for each",
    )
    add("--action-count", type=options.count, metavar="N", help="with no env: actions 0 to N - 1")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check(args: argparse.Namespace) -> None:
    given = [_flag(name) for name in (*_COLUMNS, *_OTHERS) if getattr(args, name)]
    if given and not args.log:
        raise ValueError(f"{given[0]} describes a log, and --from names none.")
    if args.reward and args.reward_function:
        raise ValueError("Give --reward or --reward-function, not both.")
    if (args.env or args.resume) and (args.action_range or args.action_count):
        raise ValueError("The env or the model gives the actions: drop --action-range or -count.")
    if not args.env and not args.log:
        raise ValueError("Name an env, such as HunterPrey-v0, or a log with --from.")
    if not args.env and (args.steps or args.env_set or args.episodes):
        raise ValueError("--steps, --env-set and --episodes need an env.")


def source(args: argparse.Namespace) -> Any:
    is_minari_id = re.fullmatch(r"[\w/-]+-v\d+", args.log) and not Path(args.log).is_file()
    return require("minari", "minari").load_dataset(args.log) if is_minari_id else Path(args.log)


def spaces(args: argparse.Namespace) -> dict[str, Any]:
    """Those of a plant that has no env."""
    if args.action_range or args.action_count:
        if not args.observations:
            raise ValueError("With no env, --observations must name a column for each coordinate.")
        observations = Box(-np.inf, np.inf, (len(args.observations),), np.float64)
        return {"observation_space": observations, "action_space": _action_space(args)}
    if isinstance(dataset := source(args), Path):
        raise ValueError(
            "A log does not say which actions are safe. Name an env, or give "
            "--action-range LOW HIGH or --action-count N."
        )
    return {"observation_space": dataset.observation_space, "action_space": dataset.action_space}


def _action_space(args: argparse.Namespace) -> Any:
    if args.action_count:
        return Discrete(args.action_count)
    count = len(args.actions or args.action_range)
    if len(args.action_range) not in (1, count) or not all(a < b for a, b in args.action_range):
        raise ValueError("Give --action-range once, or once for each action, with LOW below HIGH.")
    low, high = np.broadcast_to(args.action_range, (count, 2)).T
    return Box(low, high, dtype=np.float64)


def learn(agent: Any, args: argparse.Namespace) -> None:
    columns = {role: getattr(args, role) for role in _COLUMNS}
    if args.reward_function:
        columns["reward"] = controllers.find(args.reward_function, "reward function")
    agent.learn_from(source(args), **columns, progress_bar=True)
