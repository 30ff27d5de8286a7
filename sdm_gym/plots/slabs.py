"""An actor's locations. Each is active across a slab, which cuts a plane in a band."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sdm_gym.colours import BLUE
from sdm_gym.plots.plane import Plane

_BOLD: dict[str, Any] = {"colors": BLUE, "linewidths": 1.6, "zorder": 3}
_FAINT: dict[str, Any] = {"colors": "0.6", "linewidths": 0.6}


def draw_slabs(ax: Axes, plane: Plane) -> int:
    """A line along the middle of each band; along one coordinate, a row for each bank.

    Returns how many there are.
    """
    if not plane.agent.memory_size:
        return 0
    actor = plane.agent._learner.frozen()
    places = np.array([actor.places(actor.inputs(row)) for row in plane.rows()])  # [y, x, bank]
    # Lines need two cells each way, so a single row or column is stretched to the edges.
    xs, ys = (
        plane.ticks[i] if places.shape[1 - i] > 1 else np.array(plane.extent[2 * i : 2 * i + 2])
        for i in range(2)
    )
    least, most = places.min(axis=(0, 1)), places.max(axis=(0, 1))
    crossed = [np.arange(np.floor(a) + 1, np.ceil(b)) for a, b in zip(least, most, strict=True)]
    bold = np.argmax(most - least)
    for bank, cells in enumerate(crossed):
        heights = (bank + np.array([0.1, 0.9])) / len(crossed) if plane.is_line else ys
        place = np.broadcast_to(places[..., bank], (len(ys), len(xs)))
        if len(cells):
            ax.contour(xs, heights, place, cells, **_BOLD if bank == bold else _FAINT)
    return sum(map(len, crossed))
