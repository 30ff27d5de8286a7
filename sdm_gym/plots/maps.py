"""Value, greedy action and coverage over a plane. Colours fade where the memory knows little."""

from typing import Any, Unpack

import numpy as np
from matplotlib import colormaps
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
from sdm_gym.plots.style import axes_or_current, note, side_legend

_MOST_DOUBT = 0.5  # nothing is painted where this share of the coverage is missing


def plot_value(agent: Agent, ax: Axes | None = None, **view: Unpack[View]) -> Axes:
    """The value of the greedy action, in the env's reward units."""
    ax, plane = axes_or_current(ax), Plane(agent, **view)
    value, opacity = plane.reading.value, _opacity(plane)
    if not opacity.any():
        note(ax, "the memory knows no state here")
    elif plane.is_line:
        known = opacity[0] > 0
        ax.scatter(plane.ticks[0][known], value[0, known], s=12, alpha=opacity[0, known])
        ax.set_ylabel("value")
    else:
        # The faint rim holds values near the initial one, which would stretch the scale.
        trusted = value[opacity >= opacity.max() / 2]
        scale = ScalarMappable(Normalize(*np.percentile(trusted, [1, 99])), "viridis")
        ax.figure.colorbar(scale, ax=ax, extend="both")
        _paint(ax, plane, scale.to_rgba(value), opacity)
    return plane.label(ax, "Value")


def plot_greedy_action(agent: Agent, ax: Axes | None = None, **view: Unpack[View]) -> Axes:
    """The action that `predict(..., deterministic=True)` takes."""
    ax, plane, names = axes_or_current(ax), Plane(agent, **view), action_names(agent)
    if len(names) <= len(COLOURS):
        colours: Any = ListedColormap(COLOURS)
        patches = [Patch(color=COLOURS[i], label=name) for i, name in enumerate(names)]
        side_legend(ax, [*patches, Patch(facecolor="w", edgecolor="0.6", label="unknown")], "")
    else:
        colours = colormaps["turbo"].resampled(len(names))
        scale = ScalarMappable(Normalize(-0.5, len(names) - 0.5), colours)
        ticks = MaxNLocator(integer=True)
        ax.figure.colorbar(scale, ax=ax, ticks=ticks, label="position in agent.actions")
    _paint(ax, plane, colours(plane.reading.action), _opacity(plane))
    return plane.label(ax, "Greedy action")


def plot_coverage(agent: Agent, ax: Axes | None = None, **view: Unpack[View]) -> Axes:
    """`agent.coverage`: 1 where the memory knows the state, down to 0."""
    ax, plane = axes_or_current(ax), Plane(agent, **view)
    scale = ScalarMappable(Normalize(0, 1), "Blues")
    ax.figure.colorbar(scale, ax=ax)
    _paint(ax, plane, scale.to_rgba(plane.reading.coverage), 1.0)
    return plane.label(ax, "Coverage")


def _opacity(plane: Plane) -> Floats:
    """Banks that ignore the plane are content all over it, and must not vouch for it."""
    seeing = np.isfinite(plane.geometry.radii[:, plane.coordinates]).any(axis=1)
    doubt = (1 - plane.reading.coverage) / (seeing.mean() if seeing.any() else 1)
    return np.clip(1 - doubt / _MOST_DOUBT, 0, 1) ** 2


def _paint(ax: Axes, plane: Plane, colours: Floats, opacity: Floats | float) -> None:
    colours[..., 3] = opacity
    ax.imshow(colours, extent=plane.extent, origin="lower", aspect="auto", interpolation="nearest")
    if plane.is_line:
        ax.set_yticks([])
