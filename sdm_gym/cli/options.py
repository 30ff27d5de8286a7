"""Arguments that several commands share."""

import argparse
import itertools
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym

from sdm_gym.checks import MAX_EPISODES
from sdm_gym.cli import env_module
lazy from sdm_gym import load
lazy from sdm_gym.experiments import controllers
lazy from sdm_gym.experiments.presets import registered_id
lazy from sdm_gym.experiments.run_folder import file_name

_SUFFIXES = {"k": 10**3, "m": 10**6}
# Text that is one number in some countries, and a list or another number in others.
_COMMA = re.compile(
    r"[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)?|[+-]?\d{1,3}(,\d{3})+(\.\d+)?"
)
_POINT = re.compile(r"[+-]?[1-9]\d{0,2}(\.000|(\.\d{3}){2,})")


def _refuse_ambiguous(text: str, lists: bool = False) -> None:
    if _COMMA.fullmatch(text := text.strip()) or _POINT.fullmatch(text):
        as_list = f", and a list as [{text}]" if lists and "," in text else ""
        raise argparse.ArgumentTypeError(
            f"{text!r} is ambiguous. Write numbers as 0.1 or 100000{as_list}"
        )


def number(text: str) -> float:
    _refuse_ambiguous(text)
    return float(text)


def count(text: str) -> int:
    """A positive whole number, such as 5000, 50k, 1.5M or 1e6."""
    _refuse_ambiguous(text)
    scale = _SUFFIXES.get(text[-1:].lower(), 1)
    try:
        value = Decimal(text[:-1] if scale > 1 else text) * scale
        if 0 < value < 2**62 and value == int(value):
            return int(value)
    except ArithmeticError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up, such as 20 or 50k")


def episodes(text: str) -> int:
    if count(text) > MAX_EPISODES:
        raise argparse.ArgumentTypeError(f"{text!r} is past the limit of {MAX_EPISODES:,}")
    return count(text)


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def setting(text: str) -> tuple[str, Any]:
    """NAME=VALUE, where the value is TOML, a list without its brackets, or else plain text."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    _refuse_ambiguous(value, lists=True)
    if value.lower() == "none":
        return name, None
    for form in (value, value.lower(), f"[{value}]"):
        try:
            return name, tomllib.loads(f"value = {form}")["value"]
        except tomllib.TOMLDecodeError:
            continue
    try:
        return name, float(value)  # TOML refuses .5
    except ValueError:
        return name, value


def add_settings(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(
        flag, type=setting, action="append", default=[], metavar="NAME=VALUE", help=help
    )


def add_env_settings(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "--env-set", "a setting of the env, such as n_hunters=4; repeat for more")


def add_pool(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=count, help="local processes (default: one per core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster instead")


def add_model_file(parser: argparse.ArgumentParser) -> None:
    def model(text: str) -> Path:
        return Path(text, "model.zip") if Path(text).is_dir() else Path(text)

    parser.add_argument("model", type=model, help="a model.zip, or the run folder that holds it")
    add_baseline(parser)


def add_baseline(parser: argparse.ArgumentParser) -> None:
    help = "the controller that the agent corrects, if it has one"
    parser.add_argument("--baseline", metavar="MODULE:FUNCTION", help=help)


def load_model(args: argparse.Namespace) -> Any:
    return load(args.model, baseline=args.baseline and controllers.load(args.baseline))


def add_model(parser: argparse.ArgumentParser) -> None:
    add_model_file(parser)
    parser.add_argument("--env", help="a Gymnasium id (default: the env that it was trained on)")
    add_env_settings(parser)


def add_episodes(parser: argparse.ArgumentParser) -> None:
    help = "test episodes (default: from 100 to 10k, by the spread of their returns)"
    parser.add_argument("--episodes", type=episodes, help=help)


def open_model(args: argparse.Namespace) -> tuple[Any, str, dict[str, Any]]:
    """The agent, env id and env settings that the arguments of `add_model` name.

    The agent has an open env, which is the caller's to close.
    """
    agent = load_model(args)
    env_id = args.env or env_module.full_id(args.model, agent.env_id)
    if module := env_id.rpartition(":")[0]:
        import_module(module)  # so that an id without a version can be looked up
    same_env = registered_id(env_id) == agent.env_id
    env_kwargs = (dict(agent.env_kwargs or {}) if same_env else {}) | dict(args.env_set)
    agent.set_env(gym.make(env_id, **env_kwargs))  # names any mismatch of spaces
    env_module.allow(module, registered_id(env_id))
    return agent, env_id, env_kwargs


def default_folder(*parts: object) -> Path:
    return Path("runs", file_name(*parts))


@contextmanager
def new_folder(*parts: object) -> Iterator[Path]:
    """A numbered folder under runs/ that no other run, even one starting now, has.

    If it stays empty, it is removed again.
    """
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (folder := default_folder(*parts, number)).mkdir()
            break
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
