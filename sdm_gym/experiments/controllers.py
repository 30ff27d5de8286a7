"""A user's controller, named as `module:function`."""

import inspect
import re
from collections.abc import Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any, cast

from sdm_gym.checks import check_names
from sdm_gym.playing import Controller


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", text))


def find(name: str, role: str = "controller") -> Any:
    """Import what the name stands for: a function, a class, or an object that can be called."""
    if not is_name(name) or name.startswith("__main__:") or ".py:" in name:
        raise ValueError(
            f"{name!r} names no {role}. For a function `pid` in the file plant.py, which is "
            "not the running script, write plant:pid."
        )
    try:
        found = resolve_name(name)
    except AttributeError as error:
        raise ValueError(f"There is no {role} {name}: {error}") from None
    if not callable(found):
        raise ValueError(f"{name} is a {type(found).__name__}, not a function or a class.")
    return found


def check_settings(name: str, settings: Mapping[str, Any]) -> None:
    found = find(name)
    parameters = list(inspect.signature(found).parameters.values())
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        keywords = parameters if inspect.isclass(found) else parameters[1:]  # but the observation
        check_names(settings, (each.name for each in keywords), f"{name} setting")


def load(name: str, settings: Mapping[str, Any] | None = None) -> Controller:
    """A class is built with the settings. Anything else gets them beside each observation."""
    found, keywords = find(name), settings or {}
    controller: Any = found
    if inspect.isclass(found):
        controller = found(**keywords)
    elif keywords:
        controller = partial(found, **keywords)
        if hasattr(found, "reset"):
            controller.reset = found.reset
    return cast(Controller, controller)
