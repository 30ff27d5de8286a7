"""Value, greedy action and coverage over a plane. Colours fade where the memory knows little."""

from typing import Unpack

import numpy as np
from gymnasium.spaces import Box
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sdm_gym.agents import Agent
from sdm_gym.arrays import Floats
from sdm_gym.colours import COLOURS
from sdm_gym.plots.labels import action_names
from sdm_gym.plots.plane import Plane, View
from sdm_gym.plots.style import (
    ORDERED,
    action_colours,
    axes_or_current,
    note,
    side_bar,
    side_legend,
)

_MOST_DOUBT = 0.5  # nothing is painted where this share of the coverage is missing


def plot_value(agent: Agent, ax: Axes | None = None, **view: Unpack[View]) -> Axes:
    """The value of the greedy action, in the env's reward units."""
    ax, plane = axes_or_current(ax), Plane(agent, **view)
    value, opacity = plane.reading.value, _opacity(plane)
    if not opacity.any():
        note(ax, "the memory knows no state here")
    elif plane.is_line:
        _scatter(ax, plane, value, opacity, "value")
    else:
        # The faint rim holds values near the initial one, which would stretch the scale.
        trusted = value[opacity >= opacity.max() / 2]
        scale = ScalarMappable(Normalize(*np.percentile(trusted, [1, 99])), "viridis")
        side_bar(ax, scale, extend="both")
        _paint(ax, plane, scale.to_rgba(value), opacity)
    return plane.label(ax, "Value")


def plot_greedy_action(agent: Agent, ax: Axes | None = None, **view: Unpack[View]) -> Axes:
    """The action that `predict(..., deterministic=True)` takes; with a baseline, its correction."""
    ax, plane = axes_or_current(ax), Plane(agent, **view)
    if isinstance(plane.actions, Box):
        _draw_levels(ax, plane, plane.actions)
    else:
        _draw_choices(ax, plane)
    return plane.label(ax, "Greedy action" if agent.baseline is None else "Correction")


def plot_coverage(agent: Agent, ax: Axes | None = None, **view: Unpack[View]) -> Axes:
    """`agent.coverage`: 1 where the memory knows the state, down to 0."""
    ax, plane = axes_or_current(ax), Plane(agent, **view)
    scale = ScalarMappable(Normalize(0, 1), "Blues")
    side_bar(ax, scale)
    _paint(ax, plane, scale.to_rgba(plane.reading.coverage), 1.0)
    return plane.label(ax, "Coverage")


def _draw_levels(ax: Axes, plane: Plane, space: Box) -> None:
    """One actuator, on a scale over its whole range."""
    levels, opacity = plane.reading.action[..., plane.actuator], _opacity(plane)
    label = f"action[{plane.actuator}]" if space.low.size > 1 else ""
    if plane.is_line:
        _scatter(ax, plane, levels, opacity, label or "action")
        return
    low, high = (float(side.flat[plane.actuator]) for side in (space.low, space.high))
    scale = ScalarMappable(Normalize(low, high), ORDERED)
    side_bar(ax, scale, label=label)
    _paint(ax, plane, scale.to_rgba(levels), opacity)


def _draw_choices(ax: Axes, plane: Plane) -> None:
    names = action_names(plane.agent)
    colours = action_colours(plane.agent)
    if len(names) <= len(COLOURS):
        patches = [Patch(color=c, label=name) for c, name in zip(colours, names, strict=True)]
        side_legend(ax, [*patches, Patch(facecolor="w", edgecolor="0.6", label="unknown")], "")
    else:
        scale = ScalarMappable(Normalize(-0.5, len(names) - 0.5), ListedColormap(colours))
        ticks = MaxNLocator(integer=True)
        side_bar(ax, scale, ticks=ticks, label="position in agent.actions")
    _paint(ax, plane, colours[plane.reading.action.astype(int)], _opacity(plane))


def _scatter(ax: Axes, plane: Plane, heights: Floats, opacity: Floats, label: str) -> None:
    """A quantity along one coordinate."""
    if (known := opacity[0] > 0).any():
        ax.scatter(plane.ticks[0][known], heights[0, known], s=12, alpha=opacity[0, known])
    ax.set_ylabel(label)


def _opacity(plane: Plane) -> Floats:
    """Banks that ignore the plane are content all over it, and must not vouch for it."""
    doubt = 1 - plane.reading.coverage
    if not plane.agent._learner.is_actor:  # whose coverage is that of its least visited bank
        seeing = np.isfinite(plane.geometry.radii[:, plane.coordinates]).any(axis=1)
        doubt /= seeing.mean() if seeing.any() else 1
    return np.clip(1 - doubt / _MOST_DOUBT, 0, 1) ** 2


def _paint(ax: Axes, plane: Plane, colours: Floats, opacity: Floats | float) -> None:
    colours[..., 3] = opacity
    ax.imshow(colours, extent=plane.extent, origin="lower", aspect="auto", interpolation="nearest")
    if plane.is_line:
        ax.set_yticks([])
