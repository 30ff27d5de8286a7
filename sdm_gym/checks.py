"""Limits, and checks of users' numbers whose errors name the setting."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from sdm_gym.arrays import Floats

MAX_COORDINATES = 1_000
MAX_ACTIONS = 10_000
MAX_ACTUATORS = 32
MAX_LOCATIONS = 100_000_000
MAX_MIN_ACTIVE = 1_000
MAX_TILINGS = 1_024
MAX_ENVS = 65_536
MAX_EPISODES = 1_000_000  # in one test of a policy


def whole(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """`value` as a plain int in [low, high]: with another type, numba would compile again."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limit = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be a whole number {limit}, not {value!r}")
    return int(value)


def number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    """`value` as a finite float in [low, high]."""
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        limit = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a finite number {limit}, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_names(names: Iterable[str], valid: Iterable[str], kind: str) -> None:
    """Refuse the first name that is not valid, and suggest the nearest one that is."""
    choices = list(valid)
    for name in names:
        if name not in choices:
            nearest = get_close_matches(str(name).lower(), choices, n=1, cutoff=0)
            advice = f"did you mean {nearest[0]!r}? Valid: {', '.join(choices)}" if choices else ""
            raise ValueError(f"unknown {kind} {name!r}; {advice or 'there are none'}")


def per_coordinate(name: str, value: Any, count: int) -> Floats:
    """One number for each coordinate; a single number serves them all."""
    try:
        return np.array(np.broadcast_to(np.asarray(value, np.float64), count))
    except TypeError, ValueError:
        raise ValueError(f"{name} must be one number or {count} of them, not {value!r}") from None


def plain_numbers(name: str, value: Any) -> Any:
    """A number or an array as floats in new lists, which is how a model file gives it back."""
    if np.iterable(value) and not isinstance(value, str):
        return [plain_numbers(name, each) for each in value]
    try:
        return None if value is None else float(value)
    except TypeError, ValueError:
        raise ValueError(f"{name} must hold only numbers, not {value!r}") from None


def radii(value: Any, count: int) -> Floats:
    """Activation radii. An infinite one makes the memory ignore its coordinate."""
    checked = per_coordinate("radii", value, count)
    if not (checked > 0).all():
        raise ValueError(f"radii must all be above 0, not {value!r}")
    return checked


def bounds(value: Any, count: int) -> Floats:
    """Finite (low, high), as two rows."""
    if not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(f"bounds must be a pair (low, high), not {value!r}")
    checked = np.array([per_coordinate("bounds", side, count) for side in value])
    if not (np.isfinite(checked).all() and (checked[0] <= checked[1]).all()):
        raise ValueError(f"bounds must be finite, with low <= high, not {value!r}")
    return checked


def angles(value: Any, count: int) -> tuple[int, ...]:
    """Positions of coordinates."""
    if np.ndim(value) != 1:
        raise ValueError(
            f"angles must list the positions of the angles, such as [2], not {value!r}"
        )
    return tuple(whole("each position in angles", index, 0, count - 1) for index in value)


def finite(name: str, values: Floats) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds NaN or infinity")


def verbosity(value: Any) -> int:
    return int(value) if isinstance(value, bool) else whole("verbose", value, -1)


def seed(value: Any) -> int | None:
    return None if value is None else whole("seed", value, 0)
