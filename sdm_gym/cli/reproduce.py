"""Rerun the paper's experiments, draw its Figures 1 to 4, and check its claims.

Each run is stored as it finishes, and the same command again runs only what is missing.
"""

import argparse
from pathlib import Path

from sdm_gym.cli import options
lazy from sdm_gym.experiments.reproduce import FULL, QUICK, redraw, reproduce


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="default: runs/reproduce, or runs/reproduce_quick")
    add("--quick", action="store_true", help="two short runs of each architecture, for a look")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--retune", action="store_true", help="first search anew for step sizes and exploration")
    mode("--redraw", action="store_true", help="run nothing: use the measurements.json in DIR")
    options.add_pool(parser)


def run(args: argparse.Namespace) -> int:
    out = args.out or options.default_folder("reproduce_quick" if args.quick else "reproduce")
    if args.redraw:
        findings = redraw(out)
    else:
        findings = reproduce(
            out,
            QUICK if args.quick else FULL,
            retune=args.retune,
            workers=args.workers,
            scheduler=args.scheduler,
            progress=True,
        )
    for topic, rows in findings.items():
        print(topic.upper(), *rows, sep="\n", end="\n\n")
    if args.quick:
        print("These runs are too few and too short to judge the claims by.")
    print(f"Figures: {out / 'figure*.png'}\nClaims: {out / 'claims.md'}")
    return 0
