"""Write a saved model's greedy policy as a C99 source file and its header.

With no --max-bytes the policy is exact. With it, the policy is made smaller until it fits.
"""

import argparse
from pathlib import Path

from sdm_gym.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model_file(parser)
    add("--out", type=Path, metavar="FILE", help="default: policy.c in the model's folder")
    add(
        "--max-bytes",
        type=options.count,
        metavar="N",
        help="the most that the compiled object may take, such as 32768 or 8k (8,000)",
    )


def run(args: argparse.Namespace) -> int:
    agent = options.load_model(args)
    agent.export(args.out or args.model.parent / "policy.c", args.max_bytes)
    return 0
