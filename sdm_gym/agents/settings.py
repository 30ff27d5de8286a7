"""What an agent can be told. Each class of settings designs its approximator and its rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, ClassVar, Self

import numpy as np

from sdm_gym import checks
from sdm_gym.agents import growth
from sdm_gym.agents.candidates import MOST_COORDINATES
from sdm_gym.agents.contents import Contents
from sdm_gym.agents.replay import Replay
from sdm_gym.agents.rule import Rule
from sdm_gym.agents.sarsa import Sarsa
from sdm_gym.agents.spaces import Observations
from sdm_gym.approximators.geometry import CATEGORY_RADIUS, Geometry
from sdm_gym.approximators.memory import Placement
from sdm_gym.approximators.store import Store
from sdm_gym.approximators.table import Scheme, Table
from sdm_gym.approximators.tiles import Tiling
from sdm_gym.arrays import Floats

Schedule = float | Sequence[float] | Callable[[float], float]
EPSILON = 0.05
_SCHEDULE_SAMPLES = 1001
_MOST_SLOPED_ACTIONS = 64  # past this, slopes would take too much memory


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every agent takes.

    Attributes:
        learning_rate: A number, or an SB3-style function of the progress remaining (1 to 0). A
            function is sampled once, at 1,001 points, so that a model file can hold it.
        epsilon: The chance of exploring; a number or such a function. None is 0.05, and less
            once a default agent finds its env predictable.
        gamma: The discount from one decision to the next.
        trace_decay: Lambda.
        max_size: The most locations; for the paper's SDM, in each action's memory.
        action_repeat: Env steps for which an action is held while learning.
        action_bins: Grid points along each dimension of a Box action.
        angles: The positions of the coordinates that wrap at 2 pi.
    """

    ADJUSTABLE: ClassVar = ("learning_rate", "epsilon", "gamma", "replay_ratio")
    DECLARED: ClassVar[tuple[str, ...]] = ("angles",)  # taken from the task, unless given

    learning_rate: Schedule = 0.5
    epsilon: Schedule | None = None
    gamma: float = 0.99
    trace_decay: float = 0.0
    max_size: int = 1_000_000
    action_repeat: int = 1
    action_bins: int | None = None
    angles: Sequence[int] = ()

    def __post_init__(self) -> None:
        self._keep("learning_rate", _sampled("learning_rate", self.learning_rate, np.inf))
        if self.epsilon is not None:
            self._keep("epsilon", _sampled("epsilon", self.epsilon, 1))
        self._keep("gamma", checks.number("gamma", self.gamma, 0, 1))
        self._keep("trace_decay", checks.number("trace_decay", self.trace_decay, 0, 1))
        self._keep("max_size", checks.whole("max_size", self.max_size, 2, checks.MAX_LOCATIONS))
        self._keep("action_repeat", checks.whole("action_repeat", self.action_repeat, 1, 10**9))
        self._keep("angles", checks.angles(self.angles, checks.MAX_COORDINATES))
        if self.action_bins is not None:
            bins = checks.whole("action_bins", self.action_bins, 2, checks.MAX_ACTIONS)
            self._keep("action_bins", bins)

    def _keep(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Self:
        names = [field.name for field in fields(cls)]
        for name in sorted(keywords.keys() - names):
            hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, names, 1))
            raise TypeError(f"Unknown setting {name!r}.{hint} This agent takes {', '.join(names)}.")
        return cls(**keywords)

    def rule(self, observations: Observations, n_actions: int) -> Rule:
        raise NotImplementedError

    def scheme(self, n_actions: int) -> Scheme:
        raise NotImplementedError

    def first_radii(self, observations: Observations, n_actions: int) -> Floats:
        """The banks that an agent starts with, one to a row."""
        raise NotImplementedError

    def first_locations(self, table: Table, observations: Observations, seed: int) -> Store:
        return table.store

    def geometry(self, observations: Observations, n_actions: int) -> Geometry:
        angular = np.isin(range(observations.size), checks.angles(self.angles, observations.size))
        categorical = observations.categorical
        return Geometry(
            self.first_radii(observations, n_actions), angular & ~categorical, categorical
        )


def _sampled(name: str, schedule: Any, high: float) -> float | tuple[float, ...]:
    if callable(schedule):
        schedule = [schedule(float(left)) for left in np.linspace(1, 0, _SCHEDULE_SAMPLES)]
    is_series = np.ndim(schedule) == 1 and len(schedule) > 0
    samples = [
        checks.number(name, each, 0, high) for each in (schedule if is_series else [schedule])
    ]
    return samples[0] if len(set(samples)) == 1 else tuple(samples)


@dataclass(frozen=True, kw_only=True)
class GrowingSettings(Settings):
    """The default agents: banks found from the data, under the replaying learner.

    Attributes:
        replay_ratio: Replayed transitions for each new one.
    """

    DECLARED: ClassVar = ("angles", "action_repeat")

    trace_decay: float = 0.85
    max_size: int = 100_000
    replay_ratio: float = 8.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep("replay_ratio", checks.number("replay_ratio", self.replay_ratio, 0, 1000))

    def rule(self, observations: Observations, n_actions: int) -> Rule:
        is_sloped = n_actions <= _MOST_SLOPED_ACTIONS and not observations.categorical.all()
        is_table = growth.is_small(observations)
        n_slopes = min(observations.size, MOST_COORDINATES) if is_sloped and not is_table else 0
        contents = Contents.sized(n_actions, n_slopes)
        rule = Replay.empty(
            observations.size, contents, self.gamma, self.trace_decay, self.replay_ratio
        )
        if not is_table:
            return rule
        # What speeds up generalisation also biases it, and a table should be exact.
        return rule._replace(exact=True, shared=0.0, shrinkage=0.0, settling=50_000.0)

    def first_radii(self, observations: Observations, n_actions: int) -> Floats:
        return np.full((int(growth.is_small(observations)), observations.size), CATEGORY_RADIUS)


@dataclass(frozen=True, kw_only=True)
class SDMSettings(GrowingSettings):
    def scheme(self, n_actions: int) -> Scheme:
        spacing = 0.1 if n_actions <= _MOST_SLOPED_ACTIONS else 0.3  # slopes need fewer locations
        return Placement(
            allocation="threshold",
            min_active=1,
            max_similarity=spacing,
            eviction="random",
            max_bank_size=self.max_size,
            max_size=self.max_size,
        )


@dataclass(frozen=True, kw_only=True)
class CMACSettings(GrowingSettings):
    """The default CMAC.

    Attributes:
        n_tilings: Tilings in each bank.
    """

    n_tilings: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep("n_tilings", checks.whole("n_tilings", self.n_tilings, 1, checks.MAX_TILINGS))

    def scheme(self, n_actions: int) -> Scheme:
        return Tiling(self.n_tilings, self.max_size)

    def first_radii(self, observations: Observations, n_actions: int) -> Floats:
        # The first review adds this many banks, whether or not they fit.
        least = self.scheme(n_actions).headroom(observations.size + 1)
        checks.whole("With these observations and n_tilings, max_size", self.max_size, least)
        return super().first_radii(observations, n_actions)


@dataclass(frozen=True, kw_only=True)
class PaperSettings(Settings):
    """The published agents: plain Sarsa, at a resolution that the user chooses.

    Attributes:
        bounds: (low, high) of the observations, in place of those that the env declares.
        bootstrap_on_truncation: False treats a time limit as terminal, as the paper does.
    """

    epsilon: Schedule | None = EPSILON
    gamma: float = 1.0
    bounds: Any = None
    bootstrap_on_truncation: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of("bootstrap_on_truncation", self.bootstrap_on_truncation, (True, False))
        self._keep("bounds", checks.plain_numbers("bounds", self.bounds))

    def _bounds(self, observations: Observations, remedy: str) -> Floats:
        if self.bounds is not None:
            return checks.bounds(self.bounds, observations.size)
        for coordinate in np.flatnonzero(np.abs(observations.declared).max(axis=0) > 1e30):
            raise ValueError(
                f"Coordinate {coordinate} has no usable bounds, and the paper's agents do not "
                f"find scales from data. Give {remedy}, or use the default agent."
            )
        return observations.declared

    def _share_of_range(self, observations: Observations, share: Any, remedy: str) -> Floats:
        low, high = self._bounds(observations, remedy)
        radii = np.where(high > low, (high - low) * share, np.inf)
        return np.where(observations.categorical, CATEGORY_RADIUS, radii)

    def _sarsa(self, n_coordinates: int, n_actions: int, *layout: Any) -> Rule:
        bank_per_action, gain, allocate_on_prediction = layout
        empty: Any = np.zeros((0, n_coordinates))
        return Sarsa(
            n_actions,
            bank_per_action,
            gain,
            self.gamma,
            self.trace_decay,
            allocate_on_prediction,
            *[empty] * 3,
        )


@dataclass(frozen=True, kw_only=True)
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

    radii: Any = None
    min_active: int = 5
    allocation: str = "n_based"
    eviction: str = "random"
    prefill: bool = False
    allocate_on_prediction: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep("radii", checks.plain_numbers("radii", self.radii))
        checks.one_of("prefill", self.prefill, (True, False))
        checks.one_of("allocate_on_prediction", self.allocate_on_prediction, (True, False))
        if self.allocation == "none" and not self.prefill:
            raise ValueError("With allocation='none' the memory would stay empty: set prefill=True")

    def rule(self, observations: Observations, n_actions: int) -> Rule:
        return self._sarsa(
            observations.size, n_actions, True, 1.0, bool(self.allocate_on_prediction)
        )

    def scheme(self, n_actions: int) -> Scheme:
        return Placement.published(
            self.allocation, self.min_active, self.eviction, self.max_size, n_actions
        )

    def first_radii(self, observations: Observations, n_actions: int) -> Floats:
        if self.radii is None:
            radii = self._share_of_range(observations, 0.1, "radii")
        else:
            radii = checks.radii(self.radii, observations.size)
            radii[observations.categorical & np.isfinite(radii)] = CATEGORY_RADIUS
        return np.tile(radii, (n_actions, 1))

    def first_locations(self, table: Table, observations: Observations, seed: int) -> Store:
        if not self.prefill:
            return table.store
        count = len(table.geometry.radii) * self.max_size
        checks.whole("max_size times the number of actions", count, 0, checks.MAX_LOCATIONS)
        bounds = self._bounds(observations, "bounds")
        addresses = table.geometry.scattered(bounds, count, np.random.default_rng(seed))
        return Store.of(addresses, np.zeros((count, 1)), np.arange(count) // self.max_size)


@dataclass(frozen=True, kw_only=True)
class PaperCMACSettings(PaperSettings):
    """The published CMAC.

    Attributes:
        n_tilings: How many offset grids there are.
        n_tiles: Tiles across the range of each coordinate; one number, or one for each.
    """

    n_tilings: int = 8
    n_tiles: Any = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep("n_tiles", checks.plain_numbers("n_tiles", self.n_tiles))
        self._keep("n_tilings", checks.whole("n_tilings", self.n_tilings, 1, checks.MAX_TILINGS))

    def rule(self, observations: Observations, n_actions: int) -> Rule:
        # The gain makes the learning rate the share of the error that one update corrects.
        return self._sarsa(observations.size, n_actions, False, float(self.n_tilings), False)

    def scheme(self, n_actions: int) -> Scheme:
        return Tiling(self.n_tilings, self.max_size)

    def first_radii(self, observations: Observations, n_actions: int) -> Floats:
        n_tiles = checks.per_coordinate("n_tiles", self.n_tiles, observations.size)
        for count in n_tiles.tolist():
            checks.number("n_tiles", count, 1)
        return self._share_of_range(observations, 0.5 / n_tiles, "bounds")[None]
