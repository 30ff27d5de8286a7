"""Draw a saved model's learning curve, the map of what it learned, and an episode.

The map shows value, greedy action, coverage and locations over one or two coordinates. The episode
shows states and actions against time, over those of your own controller.
"""

import argparse
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from gymnasium.error import Error

from sdm_gym.cli import options
lazy from sdm_gym import plots
lazy from sdm_gym.agents.policy_only import PolicyOnly
lazy from sdm_gym.experiments import controllers
lazy from sdm_gym.plots.figures import save


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model(parser)
    add(
        "--coordinates",
        type=_positions,
        metavar="X,Y",
        help="of the map, counted from 0 (default: the two that sway the action most)",
    )
    add(
        "--at",
        type=_held,
        action="append",
        default=[],
        metavar="K=VALUE",
        help="hold coordinate K there, not at a typical state's value; repeat for more",
    )
    add("--actuator", type=options.seed, default=0, metavar="K", help="to map (default: 0)")
    add(
        "--controller",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="play this too, from the same start; repeat for more",
    )
    add(
        "--trace",
        type=_positions,
        metavar="K,K,...",
        help="coordinates to draw against time (default: the first 8 that vary)",
    )
    add("--seed", type=options.seed, default=0, help="of the episode (default: 0)")
    add("--steps", type=options.count, default=1_000, help="of the episode, at most (default: 1k)")
    add("--no-episode", action="store_true", help="leave the env alone")
    add("--out", type=Path, metavar="DIR", help="default: the model's folder")
    add("--format", choices=("png", "svg", "pdf"), default="png", help="default: png")


def run(args: argparse.Namespace) -> int:
    if args.no_episode and (args.controller or args.trace):
        raise ValueError("--controller and --trace are for the episode: drop --no-episode.")
    agent, folder = options.load_model(args), args.out or args.model.parent
    view = {"coordinates": args.coordinates, "at": dict(args.at), "actuator": args.actuator}
    figures = {}
    if not isinstance(agent, PolicyOnly):
        figures = {"curve": plots.curve_figure(agent), "map": plots.map_figure(agent, **view)}
    if not args.no_episode and (episode := _episode(args)):
        figures["episode"] = episode
    if not figures:
        raise ValueError(f"{args.model} holds only a policy, so it has no curve and no map.")
    print("Saved", ", ".join(map(str, save(figures, folder, args.format))))
    return 0


def _episode(args: argparse.Namespace) -> Any:
    """The figure; or None, if the model's env does not open and no option asked for it."""
    players = {name: controllers.load(name) for name in args.controller}
    try:
        agent, env_id, _ = options.open_model(args)
    except (ValueError, ImportError, Error) as error:
        if args.controller or args.trace or args.env or args.env_set:
            raise
        print(f"No episode is drawn. {error}", file=sys.stderr)
        return None
    with closing(agent.env) as env:
        baseline = {} if agent.baseline is None else {"its baseline": agent.baseline}
        players = {type(agent).__name__: agent} | baseline | players
        traces = {
            name: plots.trace(each, env, args.seed, args.steps) for name, each in players.items()
        }
    return plots.trace_figure(traces, args.trace, env_id=env_id)


def _positions(text: str) -> list[int]:
    return [options.seed(part.strip()) for part in text.split(",")]


def _held(text: str) -> tuple[int, float]:
    position, _, value = text.partition("=")
    try:
        return int(position), options.number(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not K=VALUE, such as 2=0.5") from None
