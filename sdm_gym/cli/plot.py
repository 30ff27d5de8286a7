"""Draw a saved model's learning curve and the map of what it learned.

The map shows value, greedy action, coverage and locations over one or two coordinates.
"""

import argparse
from pathlib import Path

from sdm_gym.cli import options
lazy from sdm_gym import load
lazy from sdm_gym.plots.figures import save_figures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model_file(parser)
    add("--coordinates", type=_positions, metavar="X,Y", help="counted from 0 (default: 0,1)")
    add(
        "--at",
        type=_held,
        action="append",
        default=[],
        metavar="K=VALUE",
        help="hold coordinate K there, not at a typical state's value; repeat for more",
    )
    add("--out", type=Path, metavar="DIR", help="default: the model's folder")
    add("--format", choices=("png", "svg", "pdf"), default="png", help="default: png")


def run(args: argparse.Namespace) -> int:
    agent, folder = load(args.model), args.out or args.model.parent
    written = save_figures(
        agent, folder, args.format, coordinates=args.coordinates, at=dict(args.at)
    )
    print("Saved", " and ".join(map(str, written)))
    return 0


def _positions(text: str) -> list[int]:
    return [options.seed(part.strip()) for part in text.split(",")]


def _held(text: str) -> tuple[int, float]:
    position, _, value = text.partition("=")
    try:
        return int(position), options.number(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not K=VALUE, such as 2=0.5") from None
