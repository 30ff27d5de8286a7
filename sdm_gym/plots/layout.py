"""Where the locations lie, and how far they reach."""

import math
from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sdm_gym.agents import Agent
from sdm_gym.agents.explanation import Locations
from sdm_gym.arrays import Flags, Floats, Ints
from sdm_gym.colours import COLOURS
from sdm_gym.learning.settings import PaperSDMSettings
from sdm_gym.plots.labels import action_names
from sdm_gym.plots.plane import Plane, View
from sdm_gym.plots.slabs import draw_slabs
from sdm_gym.plots.style import action_colours, axes_or_current, distinct_colours, note, side_legend

_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_MOST_BOXES = 2000  # more would only blacken the picture


def plot_locations(agent: Agent, ax: Axes | None = None, **view: Unpack[View]) -> Axes:
    """The locations that states in the plane can activate: a dot each, in a box of its radii.

    A location that ignores one of the two coordinates is a tick on the other's axis. Colours tell
    radii apart or, for the paper's SDM, actions; one box of each colour is drawn in bold.
    An actor's locations are bands: each is drawn as its middle line, and one bank is bold.
    """
    ax, plane = axes_or_current(ax), Plane(agent, **view)
    count = (draw_slabs if agent._learner.is_actor else _draw_regions)(ax, plane)
    if not count:
        note(ax, "no location reaches this plane")
    if plane.is_line:
        ax.set_yticks([])
    ax.set_ylim(plane.extent[2:])
    share = "" if count == agent.memory_size else f" of {agent.memory_size:,}"
    return plane.label(ax, f"Locations: {count:,}{share}")


def _draw_regions(ax: Axes, plane: Plane) -> int:
    agent = plane.agent
    everything = agent.locations()
    shown = _in_plane(everything, plane)
    centres, radii = (column[shown][:, plane.coordinates] for column in everything[:2])
    boxed = np.isfinite(radii).all(axis=1)
    handles = _draw_ticks(ax, centres[~boxed], radii[~boxed])
    centres, radii = centres[boxed], radii[boxed]
    if isinstance(agent.settings, PaperSDMSettings):
        group, names, title = everything.bank[shown][boxed], action_names(agent), "memory of"
        colours = action_colours(agent)
    else:
        (group, names), title = _group_by_radii(radii), "radii"
        colours = distinct_colours(len(names))
    if plane.is_line:  # a row for each group
        centres = np.c_[centres, (group + 0.5) / max(1, len(names))]
        radii = np.c_[radii, np.full(len(radii), 0.3 / max(1, len(names)))]

    _draw_boxes(ax, centres, radii, group, colours)
    if shown.any():
        listed = np.linspace(0, len(names) - 1, min(len(names), len(COLOURS))).round().astype(int)
        side_legend(
            ax, [*(Patch(color=colours[i], label=names[i]) for i in listed), *handles], title
        )
    return int(shown.sum())


def _in_plane(locations: Locations, plane: Plane) -> Flags:
    """Those that see a coordinate of the plane, and reach some state that it shows."""
    low, high = ([ticks[end] for ticks in plane.ticks] for end in (0, -1))
    nearest = plane.states_at(locations.addresses[:, plane.coordinates].clip(low, high))
    gaps = np.abs(locations.addresses - nearest)
    gaps = np.where(plane.geometry.angular, gaps % math.tau, gaps)
    gaps = np.where(plane.geometry.angular, np.minimum(gaps, math.tau - gaps), gaps)
    sees = np.isfinite(locations.radii[:, plane.coordinates]).any(axis=1)
    return np.asarray(sees & (gaps < locations.radii).all(axis=1))


def _group_by_radii(radii: Floats) -> tuple[Ints, list[str]]:
    kinds, group = np.unique(radii, axis=0, return_inverse=True)
    names = [", ".join(f"±{r:.2g}" for r in kind) for kind in kinds]
    return group.ravel(), names


def _draw_ticks(ax: Axes, centres: Floats, radii: Floats) -> list[Any]:
    """Mark locations that see one coordinate on its axis, and return their entry in the legend."""
    if not len(centres):
        return []
    for axis, edge in enumerate([ax.get_xaxis_transform(), ax.get_yaxis_transform()]):
        marks = np.where(np.isfinite(radii), centres, 0.01)[np.isfinite(radii[:, axis])]
        ax.scatter(marks[:, 0], marks[:, 1], 25, "0.4", marker="|_"[axis], lw=0.5, transform=edge)
    return [Line2D([], [], color="0.4", marker="|", linestyle="", label="one axis only")]


def _draw_boxes(ax: Axes, centres: Floats, radii: Floats, group: Ints, colours: Floats) -> None:
    boxes = centres[:, None] + radii[:, None] * _CORNERS
    crowding = math.sqrt(len(boxes) + 1)
    some = slice(None, None, 1 + len(boxes) // _MOST_BOXES)
    faint: dict[str, Any] = {"linewidths": 0.5, "alpha": min(0.5, 2.5 / crowding)}
    bold = []
    for members in (np.flatnonzero(group == each) for each in np.unique(group)):
        offsets = (centres[members] - centres[members].mean(axis=0)) / radii[members]
        bold.append(members[np.abs(offsets).sum(axis=1).argmin()])
    for rows, look in ((some, faint), (bold, faint | {"linewidths": 1.8, "alpha": 1, "zorder": 3})):
        edges = colours[group[rows]]
        ax.add_collection(PolyCollection(list(boxes[rows]), fc="none", ec=edges, **look))
    size = min(20, max(1, 150 / crowding))
    ax.scatter(centres[:, 0], centres[:, 1], size, colours[group], linewidths=0, zorder=2)
