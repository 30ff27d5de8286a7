"""What an agent can be told, and the checks on it. designs.py turns settings into a learner."""

from dataclasses import fields
from typing import Annotated, Any, ClassVar, Literal, Self, cast, dataclass_transform

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, WrapValidator
from pydantic.dataclasses import dataclass

from sdm_gym import checks

_SCHEDULE_SAMPLES = 1001


def _plain(value: Any) -> Any:
    """Without NumPy's types, for which numba would compile again, and with tuples for lists."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value


def _schedule(high: float) -> WrapValidator:
    """A number up to `high`, or a tuple of them from the start of a run to its end."""

    def check(schedule: Any, _: Any) -> float | tuple[float, ...]:
        if callable(schedule):
            schedule = [schedule(float(left)) for left in np.linspace(1, 0, _SCHEDULE_SAMPLES)]
        series = schedule if np.ndim(schedule) == 1 and len(schedule) else [schedule]
        samples = tuple(checks.number("it", each, 0, high) for each in series)
        return samples if len(set(samples)) > 1 else samples[0]

    return WrapValidator(check)


def _bins(given: Any) -> Any:
    def count(value: Any) -> int:
        return checks.whole("a count", value, 2, checks.MAX_ACTIONS)

    def levels(values: Any) -> tuple[float, ...]:
        return tuple(checks.number("a level", value, -np.inf) for value in values)

    if not isinstance(bins := _plain(given), tuple):
        return bins if bins is None else count(bins)
    return tuple(levels(axis) if isinstance(axis, tuple) else count(axis) for axis in bins)


def _within(low: float, high: float) -> Any:
    return Field(ge=low, le=high)


_PLAIN = BeforeValidator(_plain)
Schedule = float | tuple[float, ...]
Chance = Annotated[Schedule, _schedule(1)]
Share = Annotated[float, _within(0, 1), _PLAIN]
Size = Annotated[int, _within(2, checks.MAX_LOCATIONS), _PLAIN]
Repeat = Annotated[int, _within(1, 10**9), _PLAIN]
Tilings = Annotated[int, _within(1, checks.MAX_TILINGS), _PLAIN]
Numbers = Annotated[Any, BeforeValidator(lambda value: checks.plain_numbers("it", value))]
Flag = Annotated[bool, Field(strict=False), _PLAIN]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def _checked[T](cls: type[T]) -> type[T]:
    config = ConfigDict(strict=True, allow_inf_nan=False, validate_default=True, defer_build=True)
    return cast(type[T], dataclass(cls, frozen=True, kw_only=True, config=config))


@_checked
class Settings:
    """What every agent takes.

    Attributes:
        learning_rate: A number, or an SB3-style function of the progress remaining (1 to 0). A
            function is sampled once, at 1,001 points, so that a model file can hold it.
        epsilon: The chance of exploring; a number or such a function. None is 0.05, and less
            once a default agent finds its env predictable. With continuous actions it is the
            size of the noise, as a share of half the range; None falls from 0.4 to 0.08.
        gamma: The discount for each `action_repeat` steps, or for each step if that is None.
            With None, a default agent chooses it from how slowly the plant moves.
        trace_decay: Lambda.
        max_size: The most locations; for the paper's SDM, in each action's memory.
        action_repeat: Env steps for which an action is held. With None, it chooses that too.
        action_bins: Makes a grid of a Box action: a count of levels, or for each axis a count or
            the levels themselves.
        angles: The positions of the coordinates that wrap at 2 pi.
    """

    ADJUSTABLE: ClassVar = ("learning_rate", "epsilon", "gamma", "replay_ratio")
    HAS_ACTOR: ClassVar[bool] = False  # else a Box of actions is always a grid
    DECLARED: ClassVar[tuple[str, ...]] = ("angles",)  # taken from the task, unless given

    learning_rate: Annotated[Schedule, _schedule(np.inf)] = 0.5
    epsilon: Chance | None = None
    gamma: Share | None = None
    trace_decay: Share = 0.0
    max_size: Size = 1_000_000
    action_repeat: Repeat | None = None
    action_bins: Annotated[Any, BeforeValidator(_bins)] = None
    angles: Annotated[tuple[int, ...], _PLAIN] = ()

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        try:
            checks.check_names(keywords, [field.name for field in fields(cls)], "setting")
        except ValueError as error:
            raise TypeError(*error.args) from None  # as for any other unknown keyword
        try:
            return cls(**keywords)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            where = "".join(f"{name}={first['input']!r}: " for name in first["loc"][:1])
            raise ValueError(where + problem) from None


@_checked
class GrowingSettings(Settings):
    """The default agents: banks found from the data, under the replaying rule.

    Attributes:
        replay_ratio: Replayed transitions for each new one.
    """

    HAS_ACTOR: ClassVar = True
    DECLARED: ClassVar = ("angles", "action_repeat")

    trace_decay: Share = 0.85
    max_size: Size = 100_000
    replay_ratio: Annotated[float, _within(0, 1000), _PLAIN] = 8.0


@_checked
class SDMSettings(GrowingSettings):
    """The default SDM."""


@_checked
class CMACSettings(GrowingSettings):
    """The default CMAC, with `n_tilings` in each bank."""

    n_tilings: Tilings = 4


@_checked
class PaperSettings(Settings):
    """The published agents: plain Sarsa, at a resolution that the user chooses.

    Attributes:
        bounds: (low, high) of the observations, in place of those that the env declares.
        bootstrap_on_truncation: False treats a time limit as terminal, as the paper does.
    """

    epsilon: Chance | None = 0.05
    gamma: Share = 1.0
    action_repeat: Repeat = 1
    bounds: Numbers = None
    bootstrap_on_truncation: Flag = True


@_checked
class PaperSDMSettings(PaperSettings):
    """The published SDM.

    Attributes:
        radii: The paper's beta; by default a tenth of each coordinate's range.
        min_active: The paper's N.
        allocation: "n_based", "threshold" (Forbes's rule) or "none".
        eviction: At `max_size`: "random", or "error" for the least Eq. 6 error.
        prefill: Start with `max_size` locations for each action, uniform within the bounds.
        allocate_on_prediction: Also allocate for every action when choosing one while learning.
    """

    radii: Numbers = None
    min_active: Annotated[int, _within(2, checks.MAX_MIN_ACTIVE), _PLAIN] = 5
    allocation: Literal["n_based", "threshold", "none"] = "n_based"
    eviction: Literal["random", "error"] = "random"
    prefill: Flag = False
    allocate_on_prediction: Flag = False

    def __post_init__(self) -> None:
        if self.allocation == "none" and not self.prefill:
            raise ValueError("With allocation='none' the memory would stay empty: set prefill=True")


@_checked
class PaperCMACSettings(PaperSettings):
    """The published CMAC.

    Attributes:
        n_tilings: How many offset grids there are.
        n_tiles: Tiles across the range of each coordinate; one number, or one for each.
    """

    n_tilings: Tilings = 8
    n_tiles: Numbers = 8


_KINDS = SDMSettings, CMACSettings, PaperSDMSettings, PaperCMACSettings
NAMES = frozenset(field.name for kind in _KINDS for field in fields(kind))
