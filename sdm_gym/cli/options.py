"""Arguments that several commands share."""

import argparse
import itertools
import tempfile
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any

from sdm_gym.checks import MAX_EPISODES

_SUFFIXES = {"k": 10**3, "m": 10**6}


def count(text: str) -> int:
    """A positive whole number, such as 5000, 50k, 1.5M or 1e6."""
    scale = _SUFFIXES.get(text[-1:].lower(), 1)
    try:
        number = Decimal(text[:-1] if scale > 1 else text) * scale
        if 0 < number < 2**62 and number == int(number):
            return int(number)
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


def add_model(parser: argparse.ArgumentParser) -> None:
    add_model_file(parser)
    parser.add_argument("--env", help="a Gymnasium id (default: the env that it was trained on)")
    add_env_settings(parser)


def open_model(args: argparse.Namespace) -> tuple[Any, str, dict[str, Any]]:
    """The agent, env id and env settings that the arguments of `add_model` name."""
    import gymnasium as gym

    from sdm_gym import load
    from sdm_gym.experiments.presets import registered_id

    agent = load(args.model)
    env_id = args.env or agent.env_id
    # An id with a module in it would import that module, and a file must not choose what runs.
    if env_id is None or (args.env is None and env_id not in gym.registry):
        trained_on = f"the env {env_id!r}, which is not registered" if env_id else "no env"
        raise ValueError(f"{args.model} names {trained_on}. Give --env ID or --env MODULE:ID.")
    same_env = registered_id(env_id) == agent.env_id
    env_kwargs = (dict(agent.env_kwargs or {}) if same_env else {}) | dict(args.env_set)
    agent.set_env(gym.make(env_id, **env_kwargs))  # names any mismatch of spaces
    return agent, env_id, env_kwargs


def make_writable_folder(folder: Path) -> None:
    """Find out before the work, not after it, if its result cannot be saved."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def default_folder(*parts: object) -> Path:
    from sdm_gym.experiments.store import file_name

    return Path("runs", file_name(*parts))


def new_folder(*parts: object) -> Path:
    """Create a numbered folder under runs/ that no other run, even one starting now, has."""
    numbered = (default_folder(*parts, number) for number in itertools.count(1))
    Path("runs").mkdir(exist_ok=True)
    while True:
        try:
            (folder := next(numbered)).mkdir()
            return folder
        except FileExistsError:
            continue
