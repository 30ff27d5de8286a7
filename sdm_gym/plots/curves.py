"""How training went, from `agent.history`."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from sdm_gym.agents import Agent
from sdm_gym.plots.style import axes_or_current, note

_SMOOTHING = 30  # the line averages over a thirtieth of the points, on each side


def plot_learning_curve(agent: Agent, ax: Axes | None = None, **line: Any) -> Axes:
    """The return of training episodes, exploration included: as dots, and their running mean.

    `line` goes to `Axes.plot`, so several agents can share the axes, each with its `label`.
    """
    ax, history = axes_or_current(ax), agent.history
    steps, returns = history["steps"], history["episode_return"]
    reach = len(steps) // _SMOOTHING
    # The window starts narrow, or it would credit the first episodes with later ones' returns.
    means = [returns[max(0, i - reach) : i + min(i, reach) + 1].mean() for i in range(len(steps))]
    (drawn,) = ax.plot(steps, means, **line)
    ax.plot(steps, returns, ".", color=drawn.get_color(), markersize=3, alpha=0.3 if reach else 1)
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


def _finish(ax: Axes, quantity: str, n_points: int) -> Axes:
    if not n_points:
        note(ax, "no episode has ended yet")
    ax.set(xlabel="env steps", ylabel=quantity)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax
