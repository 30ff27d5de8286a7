"""A comparison's learning curves and episodes."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter

from sdm_gym.colours import BLACK, BLUE, GREEN, ORANGE, PINK, RED, SKY
from sdm_gym.experiments.results import Comparison, TaskResults
from sdm_gym.experiments.statistics import Statistic, estimate, interquartile_mean, median, short
from sdm_gym.plots.style import spread_costs, tidy, top_legend
from sdm_gym.plots.traces import trace_figure

Against = Literal["steps", "seconds"]
_COLOURS = (BLUE, GREEN, RED, PINK, ORANGE, SKY, BLACK)  # a yellow line is too faint
_DASHES = ("-", "--", "-.")
_THRESHOLD = {"color": "0.35", "linestyle": ":", "linewidth": 1.2}
_AXIS_LABELS = {"steps": "env steps", "seconds": "CPU seconds of training"}
Style = dict[str, str]


def line_styles(comparison: Comparison) -> dict[str, Style]:
    """A look for each agent, the same on every task."""
    count = len(_COLOURS)
    return {
        name: {"color": _COLOURS[i % count], "linestyle": _DASHES[i // count % len(_DASHES)]}
        for i, name in enumerate(comparison.agent_names)
    }


def plot_curves(
    ax: Axes,
    group: TaskResults,
    against: Against,
    styles: Mapping[str, Style],
    statistic: Statistic = interquartile_mean,
) -> Axes:
    """Draw each agent's score over training, with its 95% interval, and the threshold."""
    curves, levels = [], {}
    for name, agent in group.agents.items():
        value, low, high = np.transpose([estimate(seeds, statistic) for seeds in agent.scores.T])
        if agent.learns:
            curves += [*value]
            cost = median(
                agent.measured("steps_taken" if against == "steps" else "train_seconds").T
            )
            marker = "o" if len(cost) == 1 else None
            ax.plot(cost, value, linewidth=1.8, marker=marker, **styles[name])  # type: ignore[arg-type]
            ax.fill_between(cost, low, high, color=styles[name]["color"], alpha=0.18, linewidth=0)
        else:
            ax.axhline(value[-1], linewidth=1.2, **styles[name])  # type: ignore[arg-type]
            levels[name] = value[-1]
    ax.axhline(group.threshold[0], **_THRESHOLD)  # type: ignore[arg-type]
    if not spread_costs(ax, [*curves, *levels.values(), group.threshold[0]]):
        _zoom_past_outliers(ax, curves, levels, group.threshold[0])
    ax.set_xscale("log")
    ticks = EngFormatter(sep="") if against == "steps" else FuncFormatter(lambda x, _: f"{x:g}")
    ax.xaxis.set_major_formatter(ticks)
    narrow = ax.get_xlim()[1] < 10 * ax.get_xlim()[0]  # it might hold no power of ten
    ax.xaxis.set_minor_formatter(ticks if narrow else NullFormatter())
    ax.set_xlabel(_AXIS_LABELS[against])
    ax.set_ylabel(group.task.score, parse_math=False)
    tidy(ax)
    return ax


def _zoom_past_outliers(
    ax: Axes, curves: list[float], levels: Mapping[str, float], threshold: float
) -> None:
    """An untrained policy can be so bad that all the learning would fit in one line.

    A fixed policy whose level is then out of sight is named in the corner.
    """
    values = [*curves, *levels.values(), threshold]
    top, quartile = np.percentile(values, [100, 25])
    bottom = min(max(min(values), top - 3 * (top - quartile)), threshold)
    if top > quartile:
        ax.set_ylim(bottom - 0.05 * (top - bottom), top + 0.08 * (top - bottom))
    below = [f"{name}: {short(at)} ↓" for name, at in levels.items() if at < ax.get_ylim()[0]]
    look: dict[str, Any] = {"ha": "right", "va": "bottom", "color": "0.35", "fontsize": "small"}
    ax.text(0.99, 0.02, "\n".join(below), transform=ax.transAxes, parse_math=False, **look)


def task_figure(group: TaskResults, styles: Mapping[str, Style]) -> Figure:
    """One task, against steps and against seconds."""
    figure = Figure(figsize=(10, 3.9), layout="constrained")
    by_steps, by_seconds = figure.subplots(1, 2, sharey=True)
    plot_curves(by_steps, group, "steps", styles)
    plot_curves(by_seconds, group, "seconds", styles).set_ylabel("")
    _add_legend(figure, {name: styles[name] for name in group.agents})
    return figure


def episode_figure(group: TaskResults, styles: Mapping[str, Style]) -> Figure | None:
    """Each agent's last policy from one start, with learners over the fixed policies."""
    ordered = sorted(group.agents.values(), key=lambda agent: not agent.learns)
    traces = {agent.name: trace for agent in ordered if (trace := agent.typical_trace)}
    chosen = group.task.traces
    positions, names = list(chosen.values()) or None, list(chosen) or None
    return trace_figure(traces, positions, names, group.task.env, styles) if traces else None


def overview_figure(comparison: Comparison, against: Against = "seconds") -> Figure:
    """A panel for each task, with medians over seeds."""
    styles, count = line_styles(comparison), len(comparison.tasks)
    rows = math.ceil(count / 4)
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(2.6 * max(columns, 2), 2.2 * rows + 0.7), layout="constrained")
    for index, (label, group) in enumerate(comparison.tasks.items()):
        ax = plot_curves(
            figure.add_subplot(rows, columns, index + 1), group, against, styles, median
        )
        ax.set_title(label, fontsize="medium", fontweight="bold", parse_math=False)
        ax.set_xlabel("")
    figure.supxlabel(f"{_AXIS_LABELS[against]} (log scale)", fontsize="medium")
    _add_legend(figure, styles)
    return figure


def _add_legend(figure: Figure, styles: Mapping[str, Style]) -> None:
    top_legend(figure, {**styles, "threshold": _THRESHOLD})
