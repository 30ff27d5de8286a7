"""What all the plots share."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes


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


def note(ax: Axes, text: str) -> None:
    """Say why the axes are empty."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color="0.4")
