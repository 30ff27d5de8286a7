"""States and actions against time, for several policies from one start."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sdm_gym import checks
from sdm_gym.colours import COLOURS
from sdm_gym.playing import Trace
from sdm_gym.plots.labels import known_names
from sdm_gym.plots.style import tidy, top_legend

_MOST_COORDINATES, _MOST_ACTUATORS = 8, 6  # unless the coordinates are given


def trace_figure(
    traces: Mapping[str, Trace],
    coordinates: Sequence[int] | None = None,
    names: Sequence[str] | None = None,
    env_id: str | None = None,
    styles: Mapping[str, Mapping[str, Any]] | None = None,
) -> Figure:
    """A panel for each coordinate and actuator, and one for the return. The first trace is on top.

    Args:
        traces: What `trace` recorded on one env, by the label for each.
        coordinates: Positions in the flattened observation; by default the first 8 that vary.
        names: A label for each of `coordinates`.
        env_id: Gives the labels, for our tasks and Gymnasium's classic ones.
        styles: Keywords of `Axes.plot`, by label.
    """
    episodes = list(traces.values())
    widths = {(each.observations.shape[1], each.actions.shape[1]) for each in episodes}
    if len(widths) != 1:
        raise ValueError("A figure needs one trace or more, all with the same spaces")
    [(n_coordinates, n_actuators)] = widths
    if coordinates is None:
        varies = np.ptp(np.vstack([each.observations for each in episodes]), axis=0) != 0
        coordinates = np.flatnonzero(varies)[:_MOST_COORDINATES].tolist()
    shown = [checks.whole("A coordinate", k, 0, n_coordinates - 1) for k in coordinates]
    if names is None:
        names = [known_names(env_id, episodes[0].names)[k] for k in shown]
    elif len(names) != len(shown):
        raise ValueError(f"names needs one entry for each of {shown}")
    actuators = range(min(n_actuators, _MOST_ACTUATORS))
    titles = [*names, *(f"action[{k}]" if n_actuators > 1 else "action" for k in actuators)]
    titles.append("return so far")

    columns = 2 if len(titles) <= 6 else 3
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(10, 0.9 + 1.8 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
    looks = styles or {name: {"color": COLOURS[i % len(COLOURS)]} for i, name in enumerate(traces)}
    for depth, (label, episode) in enumerate(traces.items()):
        # Lines grow wider towards the back, so that one shows where another covers it.
        look = {"linewidth": min(1.3 + 1.2 * depth, 3), "zorder": 3 - depth / 100, **looks[label]}
        axes = iter(panels)
        for k in shown:
            next(axes).plot(episode.observations[:, k], **look)
        for k in actuators:  # an action lasts until the next observation
            held = np.append(episode.actions[:, k], episode.actions[-1, k])
            next(axes).plot(held, drawstyle="steps-post", **look)
        next(axes).plot(np.append(0, episode.rewards.cumsum()), **look)
    for ax, title in zip(panels, titles, strict=True):
        ax.set_title(title, loc="left", fontsize="medium", parse_math=False)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        tidy(ax)
    figure.supxlabel("steps of the episode", fontsize="medium")
    top_legend(figure, {label: looks[label] for label in traces})
    return figure
