"""A comparison's learning curves."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter

from sdm_gym.colours import BLACK, BLUE, GREEN, ORANGE, PINK, RED, SKY
from sdm_gym.experiments.results import Comparison, TaskResults
from sdm_gym.experiments.statistics import Statistic, estimate, interquartile_mean, median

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
    shown = [group.threshold[0]]
    for name, agent in group.agents.items():
        value, low, high = np.transpose([estimate(seeds, statistic) for seeds in agent.scores.T])
        shown += [*value]
        if agent.learns:
            cost = median(
                agent.measured("steps_taken" if against == "steps" else "train_seconds").T
            )
            marker = "o" if len(cost) == 1 else None
            ax.plot(cost, value, linewidth=1.8, marker=marker, **styles[name])  # type: ignore[arg-type]
            ax.fill_between(cost, low, high, color=styles[name]["color"], alpha=0.18, linewidth=0)
        else:
            ax.axhline(value[-1], linewidth=1.2, **styles[name])  # type: ignore[arg-type]
    ax.axhline(group.threshold[0], **_THRESHOLD)  # type: ignore[arg-type]
    _zoom_past_outliers(ax, shown, group.threshold[0])
    ax.set_xscale("log")
    ticks = EngFormatter(sep="") if against == "steps" else FuncFormatter(lambda x, _: f"{x:g}")
    ax.xaxis.set_major_formatter(ticks)
    narrow = ax.get_xlim()[1] < 10 * ax.get_xlim()[0]  # it might hold no power of ten
    ax.xaxis.set_minor_formatter(ticks if narrow else NullFormatter())
    ax.set_xlabel(_AXIS_LABELS[against])
    ax.set_ylabel(group.task.score, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def _zoom_past_outliers(ax: Axes, values: list[float], threshold: float) -> None:
    """An untrained policy can be so bad that all the learning would fit in one line."""
    top, quartile = np.percentile(values, [100, 25])
    bottom = min(max(min(values), top - 3 * (top - quartile)), threshold)
    if top > quartile:
        ax.set_ylim(bottom - 0.05 * (top - bottom), top + 0.08 * (top - bottom))


def task_figure(group: TaskResults, styles: Mapping[str, Style]) -> Figure:
    """One task, against steps and against seconds."""
    figure = Figure(figsize=(10, 3.9), layout="constrained")
    by_steps, by_seconds = figure.subplots(1, 2, sharey=True)
    plot_curves(by_steps, group, "steps", styles)
    plot_curves(by_seconds, group, "seconds", styles).set_ylabel("")
    _add_legend(figure, {name: styles[name] for name in group.agents})
    return figure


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
    lines = [Line2D([], [], **style) for style in [*styles.values(), _THRESHOLD]]  # type: ignore[arg-type]
    names = [*styles, "threshold"]
    columns = min(len(names), 7)
    legend = figure.legend(
        lines, ["-"] * len(names), loc="outside upper center", ncols=columns, frameon=False
    )
    # Set afterwards, since matplotlib hides a label with a leading "_" and typesets one with "$".
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
