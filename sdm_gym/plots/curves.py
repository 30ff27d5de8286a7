"""How training went, from `agent.history`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from sdm_gym.agents import Agent
from sdm_gym.arrays import Floats
from sdm_gym.plots.style import axes_or_current, note, spread_costs, tidy

_SMOOTHING = 30  # the line averages over a thirtieth of the points, on each side


def plot_learning_curve(agent: Agent, ax: Axes | None = None, **line: Any) -> Axes:
    """The return of training episodes, exploration included: as dots, and their running mean.

    An outlier is drawn, and counted, at the edge of the others' range, as a triangle.
    `line` goes to `Axes.plot`, so several agents can share the axes, each with its `label`.
    """
    ax, history = axes_or_current(ax), agent.history
    steps, actual = history["steps"], history["episode_return"]
    returns = _reined_in(actual)
    reach = len(steps) // _SMOOTHING
    # The window starts narrow, or it would credit the first episodes with later ones' returns.
    means = [returns[max(0, i - reach) : i + min(i, reach) + 1].mean() for i in range(len(steps))]
    (drawn,) = ax.plot(steps, means, **line)
    colour, usual = drawn.get_color(), returns == actual
    ax.plot(steps[usual], returns[usual], ".", color=colour, ms=3, alpha=0.3 if reach else 1)
    for marker, beyond in (("v", actual < returns), ("^", actual > returns)):
        ax.plot(steps[beyond], returns[beyond], marker, color=colour, ms=4, alpha=0.6)
    spread_costs(ax, returns)
    return _finish(ax, "return of training episodes", len(steps))


def plot_memory_growth(agent: Agent, ax: Axes | None = None, **line: Any) -> Axes:
    """The number of locations and, dashed, how many have been evicted so far, if any."""
    ax, history = axes_or_current(ax), agent.history
    steps, moves = history["steps"], history["moves"]
    (drawn,) = ax.plot(steps, history["memory_size"], **line)
    if moves.any():
        ax.plot(steps, moves, "--", color=drawn.get_color(), label="evicted so far")
        ax.legend(frameon=False)
    ax.update_datalim([(0, 0)])
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(EngFormatter(sep=""))
    return _finish(ax, "locations", len(steps))


def _reined_in(values: Floats) -> Floats:
    """Clip to the range of all but the extremes, widened by half of itself on each side."""
    extremes = 1 + len(values) // 50  # on each side
    bulk = np.sort(values)[extremes:-extremes]
    if len(bulk) < 3 or bulk[0] == bulk[-1]:  # then there is no curve to flatten
        return values
    slack = (bulk[-1] - bulk[0]) / 2
    return values.clip(bulk[0] - slack, bulk[-1] + slack)


def _finish(ax: Axes, quantity: str, n_points: int) -> Axes:
    if not n_points:
        note(ax, "no episode has ended yet")
    ax.set(xlabel="env steps", ylabel=quantity)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    tidy(ax)
    return ax
