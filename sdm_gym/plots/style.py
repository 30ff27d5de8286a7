"""What all the plots share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import StrMethodFormatter, SymmetricalLogLocator

from sdm_gym.agents import Agent
from sdm_gym.arrays import Floats
from sdm_gym.colours import COLOURS
from sdm_gym.plots.labels import has_ordered_names

ORDERED = "plasma"  # its lightness rises all the way, and it has no white, which means unknown
_WIDE_COSTS = 50  # the ratio of the worst cost to a good one, from which the scale is logarithmic


def distinct_colours(count: int) -> Floats:
    if count <= len(COLOURS):
        return np.array(to_rgba_array(COLOURS)[:count])
    return np.array(colormaps["turbo"](np.linspace(0, 1, count)))


def action_colours(agent: Agent) -> Floats:
    """One for each of `agent.actions`: in order if they are levels of one quantity."""
    space, count = agent._learner.action_space, len(agent.actions)
    if has_ordered_names(agent) or (isinstance(space, Box) and space.low.size == 1):
        return np.array(colormaps[ORDERED](np.linspace(0, 0.9, count)))
    return distinct_colours(count)


def axes_or_current(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only now, since it may look for a display

    return pyplot.gca()


def side_legend(ax: Axes, handles: Sequence[Any], title: str) -> None:
    """A legend that hides nothing, where a colour bar would stand."""
    ax.legend(
        handles=handles,
        title=title,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize="small",
        handlelength=1,
        alignment="left",
    )


def side_bar(ax: Axes, scale: ScalarMappable, **look: Any) -> None:
    """A colour bar that stays by its axes, however wide the legend below it is."""
    ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.045, 1)), **look)


def top_legend(figure: Figure, styles: Mapping[str, Mapping[str, Any]]) -> None:
    """A line for each label, above all the axes."""
    lines = [Line2D([], [], **style) for style in styles.values()]
    place: dict[str, Any] = {"loc": "outside upper center", "ncols": min(len(lines), 7)}
    legend = figure.legend(lines, ["-"] * len(lines), frameon=False, **place)
    # Set afterwards, since matplotlib hides a label with a leading "_" and typesets one with "$".
    for text, label in zip(legend.get_texts(), styles, strict=True):
        text.set(text=label, parse_math=False)


def spread_costs(ax: Axes, returns: Floats | list[float]) -> bool:
    """Use a logarithmic scale if all the returns are costs, and early ones dwarf the late."""
    if not len(returns):
        return False
    worst, good, best = np.percentile(returns, [0, 75, 100])  # the best may be a lucky start's
    if not (best < 0 and worst < _WIDE_COSTS * good):
        return False
    linear = 10 ** np.floor(np.log10(-good / 3))
    ax.set_yscale("symlog", linthresh=linear, linscale=0.3)
    steps = (1, 3) if worst > 10_000 * good else (1,)
    ax.yaxis.set_major_locator(SymmetricalLogLocator(subs=steps, base=10, linthresh=linear))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    return True


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)


def note(ax: Axes, text: str) -> None:
    """Say why the axes are empty."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color="0.4")
