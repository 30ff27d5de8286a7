"""The states that a map shows: one or two coordinates vary, and the others are held."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

import numpy as np
from gymnasium.spaces import Box
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from sdm_gym import checks
from sdm_gym.agents import Agent
from sdm_gym.arrays import Floats
from sdm_gym.plots.framing import following, recent_states, telling_coordinates, usual_range
from sdm_gym.plots.labels import coordinate_names

_CELLS = 150  # along each coordinate
_MARGIN = 0.04  # of the usual range, on each side


class View(TypedDict, total=False):
    """The keywords of every map.

    Attributes:
        coordinates: One or two positions in the flattened observation. By default the two that
            sway the action most or, with `limits` or `names`, the first two.
        at: Where the other coordinates are held: an observation, or {position: value} for those
            that differ from `agent.typical_observation`. One that `at` leaves out follows the
            plane's, if it is a linear function of them.
        limits: (low, high) for each of `coordinates`; by default the range of late training.
        names: A label for each of `coordinates`.
        actuator: The position in a Box action that the map of actions shows; by default 0.
    """

    coordinates: Sequence[int] | None
    at: ArrayLike | Mapping[int, float] | Mapping[str, object] | None
    limits: Sequence[tuple[float, float]] | None
    names: Sequence[str] | None
    actuator: int


class Reading(NamedTuple):
    """What the agent makes of each cell, as [y, x]. One coordinate gives one row."""

    value: Floats
    action: Floats  # for a Box, [y, x, actuator]; else the position in `agent.actions`
    coverage: Floats


class Plane:
    def __init__(
        self,
        agent: Agent,
        coordinates: Sequence[int] | None = None,
        at: object = None,
        limits: Sequence[tuple[float, float]] | None = None,
        names: Sequence[str] | None = None,
        actuator: int = 0,
    ) -> None:
        self.agent, self.geometry = agent, agent._learner.banks.geometry
        self.size = len(self.geometry.categorical)
        self.actions = agent._learner.action_space
        n_actuators = self.actions.low.size if isinstance(self.actions, Box) else 1
        self.actuator = checks.whole("actuator", actuator, 0, n_actuators - 1)
        self._states = recent_states(agent)
        self.origin, held = self._origin(at)
        if coordinates is None and limits is None and names is None:
            free = [k for k in range(self.size) if k not in held] or list(range(self.size))
            coordinates = telling_coordinates(self._states, free, self._decide)
        chosen = range(min(2, self.size)) if coordinates is None else coordinates
        self.coordinates = [self._position(k) for k in chosen]
        if not 1 <= len(set(self.coordinates)) == len(self.coordinates) <= 2:
            raise ValueError(f"A map needs one coordinate or two different ones, not {coordinates}")
        for name, given in {"limits": limits, "names": names}.items():
            if given is not None and len(given) != len(self.coordinates):
                raise ValueError(f"{name} needs one entry for each of {self.coordinates}")
        linear = np.flatnonzero(~(self.geometry.categorical | self.geometry.angular)).tolist()
        loose = [k for k in linear if k not in held + self.coordinates]
        self.slopes = following(self._states, self.coordinates, loose)
        self.names = names or [coordinate_names(agent)[k] for k in self.coordinates]
        ranges = map(self._usual, self.coordinates) if limits is None else limits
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

    def states_at(self, positions: Floats) -> Floats:
        """The states where the plane's coordinates have these values, along the last axis."""
        states = self.origin + (positions - self.origin[self.coordinates]) @ self.slopes
        states[..., self.coordinates] = positions  # exactly, for a category's sake
        return states

    def rows(self) -> Iterator[Floats]:
        """The cells' states, by rows, since coordinates and actions may be many."""
        cells = np.stack(np.meshgrid(*self.ticks), axis=-1)
        return map(self.states_at, cells.reshape(-1, *cells.shape[-2:]))

    @cached_property
    def reading(self) -> Reading:
        return Reading(*map(np.array, zip(*map(self._read, self.rows()), strict=True)))

    def label(self, ax: Axes, title: str) -> Axes:
        for axis, k, name in zip((ax.xaxis, ax.yaxis), self.coordinates, self.names, strict=False):
            axis.set_label_text(name, parse_math=False)
            whole = bool(self.geometry.categorical[k])
            axis.set_major_locator(MaxNLocator(5, integer=whole, min_n_ticks=1, steps=[1, 2, 5]))
        ax.set(title=title, xlim=self.extent[:2])
        return ax

    def _read(self, points: Floats) -> Reading:
        learner = self.agent._learner
        q, coverage = learner.reader.values_and_coverage(points)
        action: Any = q.argmax(axis=1)
        if learner.is_actor:
            action = learner.reader.greedy_actions(points)
        elif isinstance(self.actions, Box):
            action = learner.vectors[action]
        return Reading(q.max(axis=1), action.astype(np.float64), coverage.copy())

    def _decide(self, points: Floats) -> Floats:
        """The greedy actions as numbers whose differences mean something."""
        action = self._read(points).action
        if isinstance(self.actions, Box):
            return action[:, self.actuator]
        return np.equal.outer(action, range(len(self.agent.actions))).astype(np.float64)

    def _position(self, k: int) -> int:
        return checks.whole("A coordinate", k, 0, self.size - 1)

    def _origin(self, at: object) -> tuple[Floats, list[int]]:
        """The state that the plane passes through, and the coordinates that `at` holds."""
        origin, held = self.agent.typical_observation, []
        if isinstance(at, Mapping) and not any(isinstance(key, str) for key in at):
            for k, value in at.items():
                origin[self._position(k)] = checks.number(f"Coordinate {k}", value, -np.inf)
                held.append(k)
        elif at is not None:
            points, _ = self.agent._learner.observations.encode(at)
            checks.whole("The number of observations in `at`", len(points), 1, 1)
            origin, held = points[0], list(range(self.size))
        return origin, held

    def _usual(self, k: int) -> tuple[float, float]:
        low, high = usual_range(self._states[:, k])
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
