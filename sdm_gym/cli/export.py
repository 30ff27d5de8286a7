"""Write a saved model's greedy policy as a C99 source file and its header.

With no --max-bytes the policy is exact. With it, the policy is made smaller until it fits.
"""

import argparse
import os
from pathlib import Path

from sdm_gym.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model_file(parser)
    add("--out", metavar="FILE", help="or a folder for policy.c (default: the model's folder)")
    add(
        "--max-bytes",
        type=options.count,
        metavar="N",
        help="the most that the compiled object may take, such as 32768 or 8k (8,000)",
    )


def run(args: argparse.Namespace) -> int:
    out = Path(args.out or args.model.parent)
    is_folder = out.is_dir() or str(args.out).endswith(("/", os.sep))
    options.load_model(args).export(out / "policy.c" if is_folder else out, args.max_bytes)
    return 0
