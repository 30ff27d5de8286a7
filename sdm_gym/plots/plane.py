"""The states that a map shows: one or two coordinates vary, and the others are held."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from sdm_gym import checks
from sdm_gym.agents import Agent
from sdm_gym.arrays import Floats, Ints
from sdm_gym.plots.labels import coordinate_names

_CELLS = 150  # along each coordinate
_MARGIN = 0.04  # of the visited range, on each side


class View(TypedDict, total=False):
    """The keywords of every map.

    Attributes:
        coordinates: One or two positions in the flattened observation; by default the first two.
        at: Where the other coordinates are held: an observation, or {position: value} for those
            that differ from `agent.typical_observation`.
        limits: (low, high) for each of `coordinates`; by default the range seen in training.
        names: A label for each of `coordinates`.
    """

    coordinates: Sequence[int] | None
    at: ArrayLike | Mapping[int, float] | Mapping[str, object] | None
    limits: Sequence[tuple[float, float]] | None
    names: Sequence[str] | None


class Reading(NamedTuple):
    """What the agent makes of each cell, as [y, x]. One coordinate gives one row."""

    value: Floats
    action: Ints
    coverage: Floats


class Plane:
    def __init__(
        self,
        agent: Agent,
        coordinates: Sequence[int] | None = None,
        at: object = None,
        limits: Sequence[tuple[float, float]] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.agent, self.geometry = agent, agent._learner.banks.geometry
        self.size = len(self.geometry.categorical)
        chosen = range(min(2, self.size)) if coordinates is None else coordinates
        self.coordinates = [self._position(k) for k in chosen]
        if not 1 <= len(set(self.coordinates)) == len(self.coordinates) <= 2:
            raise ValueError(f"A map needs one coordinate or two different ones, not {coordinates}")
        for name, given in {"limits": limits, "names": names}.items():
            if given is not None and len(given) != len(self.coordinates):
                raise ValueError(f"{name} needs one entry for each of {self.coordinates}")
        self.origin = self._origin(at)
        self.names = names or [coordinate_names(agent)[k] for k in self.coordinates]
        ranges = map(self._visited, self.coordinates) if limits is None else limits
        self.ticks = [self._ticks(k, *r) for k, r in zip(self.coordinates, ranges, strict=True)]

    @property
    def is_line(self) -> bool:
        return len(self.coordinates) == 1

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """The outer edges of the cells: left, right, bottom, top."""
        edges = []
        for ticks in self.ticks:
            half = (ticks[1] - ticks[0]) / 2 if len(ticks) > 1 else 0.5
            edges += [ticks[0] - half, ticks[-1] + half]
        left, right, bottom, top = [*edges, 0.0, 1.0][:4]
        return left, right, bottom, top

    @cached_property
    def reading(self) -> Reading:
        points, rows = np.tile(self.origin, (len(self.ticks[0]), 1)), []
        for y in self.ticks[-1][: 1 if self.is_line else None]:  # by rows: actions may be many
            points[:, self.coordinates[-1]] = y
            points[:, self.coordinates[0]] = self.ticks[0]
            q, coverage = self.agent._learner.reader.values_and_coverage(points)
            rows.append((q.max(axis=1), q.argmax(axis=1), coverage.copy()))
        return Reading(*map(np.array, zip(*rows, strict=True)))

    def label(self, ax: Axes, title: str) -> Axes:
        for axis, k, name in zip((ax.xaxis, ax.yaxis), self.coordinates, self.names, strict=False):
            axis.set_label_text(name, parse_math=False)
            whole = bool(self.geometry.categorical[k])
            axis.set_major_locator(MaxNLocator(5, integer=whole, min_n_ticks=1, steps=[1, 2, 5]))
        ax.set(title=title, xlim=self.extent[:2])
        return ax

    def _position(self, k: int) -> int:
        return checks.whole("A coordinate", k, 0, self.size - 1)

    def _origin(self, at: object) -> Floats:
        origin = self.agent.typical_observation
        if isinstance(at, Mapping) and not any(isinstance(key, str) for key in at):
            for k, value in at.items():
                origin[self._position(k)] = checks.number(f"Coordinate {k}", value, -np.inf)
        elif at is not None:
            points, _ = self.agent._learner.observations.encode(at)
            checks.whole("The number of observations in `at`", len(points), 1, 1)
            origin = points[0]
        return origin

    def _visited(self, k: int) -> tuple[float, float]:
        low, high = (side[k] for side in self.agent.visited_range)
        if self.geometry.categorical[k]:
            return low, high
        margin = _MARGIN * (high - low) or 0.5 * abs(low) or 0.5
        least, most = self.agent._learner.observations.declared[:, k]
        if least <= low < high <= most:  # the margin stops at bounds that held
            return max(least, low - margin), min(most, high + margin)
        return low - margin, high + margin

    def _ticks(self, k: int, low: float, high: float) -> Floats:
        categorical = self.geometry.categorical[k]
        if not (np.isfinite([low, high]).all() and (low <= high if categorical else low < high)):
            raise ValueError(f"The limits of coordinate {k} must be finite and rise: {low}, {high}")
        if categorical:
            return np.arange(round(low), round(high) + 1, 1 + (high - low) // 1000, dtype=float)
        return np.linspace(low, high, _CELLS)
