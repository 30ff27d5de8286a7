"""Train, test and compare Sparse Distributed Memories on Gymnasium envs."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from gymnasium.error import Error

from sdm_gym import __version__
from sdm_gym.cli import terminal

# A command is a module here with a docstring, `add_arguments(parser)` and `run(args) -> status`.
# It imports what is slow lazily, so that `--help` is quick. A trailing underscore
# keeps a module from hiding a builtin.
COMMANDS = ("train", "eval_", "watch", "plot", "export", "compare", "tune", "reproduce", "list_")
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee {self.prog} --help\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="sdm-gym", description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(
            name.rstrip("_"), help=text.partition("\n")[0], description=text, allow_abbrev=False
        )
        module.add_arguments(command)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
        command.set_defaults(run=module.run)
    return parser


@terminal.guarded()
def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    sys.path.append(str(Path.cwd()))  # so that `module:Id` finds the user's file
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(args, f"warning: {message}")
            return int(args.run(args))
    except KeyboardInterrupt:
        _say(args, "interrupted")
        return INTERRUPTED
    except Exception as error:
        if args.traceback:
            raise
        _say(args, _explain(error))
        return 1


def _say(args: argparse.Namespace, message: str) -> None:
    print(f"sdm-gym {args.command}: {message}", file=sys.stderr)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    worded = (ValueError, TypeError, OSError, ImportError, RuntimeError, FloatingPointError, Error)
    if isinstance(error, worded):
        return str(error)
    return f"{type(error).__name__}: {error} (--traceback shows where)"
