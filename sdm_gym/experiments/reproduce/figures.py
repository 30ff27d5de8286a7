"""The paper's four figures, drawn from our measurements."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter

from sdm_gym.arrays import Floats
from sdm_gym.colours import BLUE, GREEN, ORANGE, PINK, RED, SKY
from sdm_gym.envs.swimmer import DT
from sdm_gym.experiments.reproduce.measurements import Measurements, Series, mean, stored_values
from sdm_gym.experiments.reproduce.protocol import BASELINE_WIDTH, COARSE, FINE, SWIMMER_TRIAL
from sdm_gym.experiments.statistics import estimate

GREY = "0.4"
_RULES = {"N = 5": BLUE, "μ* = 0.75": RED, "N = 3": SKY, "μ* = 0.5": ORANGE}
_REMOVALS = {"static": GREY, "random": BLUE, "error-based": RED}
_RETURN, _DISTANCE = "greedy return", "distance in 5 s (link lengths)"


def allocation_figure(data: Measurements) -> Figure:
    study = data["allocation"]
    figure, axes = _panels("ab", "cde")
    for key, name, radii in (("a", "coarse", COARSE), ("b", "fine", FINE)):
        ax = _titled(axes, key, f"{name.capitalize()} radii {tuple(radii)}")
        for rule, colour in _RULES.items():
            dashes = "-" if rule.startswith("N") else "--"
            _learning_curve(ax, study[f"{name}, {rule}"], label=rule, color=colour, ls=dashes)
        _finish(ax, "env steps", _RETURN, lowest=-200).legend(loc="lower right", ncols=2)

    ax = _titled(axes, "c", "Largest memory")
    labels = [f"{name}, {rule}" for name in ("coarse", "fine") for rule in _RULES]
    sizes = [study[label]["sizes"].max() for label in labels]
    ax.bar_label(ax.barh(labels, sizes, color=[*_RULES.values()] * 2), fmt="{:,.0f}", padding=2)
    ax.set(xlabel="locations, over all actions", xlim=(0, 1.35 * max(sizes)))
    ax.invert_yaxis()

    for key, rule in (("d", "N = 5"), ("e", "μ* = 0.5")):
        addresses = study[f"coarse, {rule}"]["addresses"]
        ax = _titled(axes, key, f"Coarse, {rule}")
        ax.add_patch(Rectangle((-1.2, -0.07), 1.7, 0.14, color="0.92"))
        ax.scatter(addresses[:, 0], addresses[:, 1], s=12, color=_RULES[rule])
        ax.set(xlabel="position", ylabel="velocity", xlim=(-1.6, 0.9), ylim=(-0.103, 0.103))
    return figure


def reallocation_figure(data: Measurements) -> Figure:
    study = data["reallocation"]
    figure, axes = _panels("ab", "cd")
    moves = _titled(axes, "c", "Moves, over all actions")
    for key, size, dashes in (("a", 230, "-"), ("b", 175, "--")):
        ax = _titled(axes, key, f"{size} locations for each action")
        for removal, colour in _REMOVALS.items():
            series = study[f"{removal}, {size}"]
            _learning_curve(ax, series, label=removal, color=colour)
            if "moves" in series:
                style = {"label": f"{removal}, {size}", "color": colour, "ls": dashes}
                _band(moves, series["windows"][0], series["moves"], **style)
        _finish(ax, "env steps", _RETURN, lowest=-1020).legend(loc="lower right")
    _finish(moves, "env steps", "moves per 1,000 steps", lowest=0)
    moves.set_ylim(top=1.3 * moves.get_ylim()[1])
    moves.legend(loc="upper center", ncols=2, columnspacing=1)

    found = study["map"]
    ax = _titled(axes, "d", f"{len(found['added']):,} late moves: error-based, 175")
    shading = ax.contourf(found["positions"], found["velocities"], found["values"], 14)
    ax.figure.colorbar(shading, label="value of positive throttle")
    for name, colour, size in (("removed", "black", 12), ("added", "white", 3)):
        positions, velocities = found[name].reshape(-1, 2).T
        ax.scatter(positions, velocities, s=size, color=colour, label=name, linewidths=0)
    ax.legend(loc="upper center", frameon=False, markerscale=2, ncols=2, borderaxespad=0)
    ax.set(xlabel="position", ylabel="velocity", xlim=(-1.38, 0.55), ylim=(-0.085, 0.095))
    ax.set(xticks=[-1, -0.5, 0, 0.5], yticks=[-0.05, 0, 0.05], facecolor="0.75")
    return figure


def hunters_figure(data: Measurements) -> Figure:
    figure, axes = _panels("abc", height=4.7)
    for key, count in zip("abc", (2, 3, 5), strict=True):
        ax, study = _titled(axes, key, f"{count} hunters"), data[f"{count} hunters"]
        sdm_colours = iter([BLUE, GREEN, PINK, SKY, "black"])
        cmac_colours = iter([RED, ORANGE, GREY])
        for label, series in study.items():
            is_sdm = label.startswith("SDM")
            colour, dashes = (next(sdm_colours), "-") if is_sdm else (next(cmac_colours), "--")
            entry = f"{label}: {stored_values(label, series):,.0f}"
            _learning_curve(ax, series, label=entry, color=colour, ls=dashes)
        _finish(ax, "env steps", _RETURN if key == "a" else "")
        ax.set(ylim=(-25, -4), yticks=range(-25, 0, 5))
        below: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.45, -0.2),
            "frameon": False,
        }
        ax.legend(title="architecture: values stored", handlelength=1.4, **below)
    return figure


def swimmer_figure(data: Measurements) -> Figure:
    study = data["swimmer"]
    heuristic, learned = study["heuristic"], study["terminal"]
    widths, trials = heuristic["widths"], learned["steps"] / SWIMMER_TRIAL
    figure, axes = _panels("ab", "cd")

    ax = _titled(axes, "a", "The heuristic swimmer")
    ax.plot(widths, DT * heuristic["vertical"], "o-", color=GREEN, ms=4, label="vertical start")
    each = ax.plot(widths, DT * heuristic["returns"], color="0.7", linewidth=0.9)
    each[0].set_label("each random start")
    ax.plot(widths, DT * mean(heuristic["returns"]), "k.-", label="their mean")
    ax.set(xlabel="half-width of the interval of negative torque (rad)", ylabel=_DISTANCE)
    ax.grid(alpha=0.25)
    ax.legend()

    [baseline] = np.flatnonzero(widths == BASELINE_WIDTH)
    lines = {
        "terminal": {"label": "SDM", "color": BLUE},
        "bootstrapping": {"label": "SDM, time limit not terminal", "color": SKY, "ls": "-."},
    }
    for key, title, field in (
        ("b", "Random starts", "returns"),
        ("c", "Vertical start", "vertical"),
    ):
        ax = _titled(axes, key, title)
        for label, style in lines.items():
            if field in study[label]:
                _band(ax, trials, DT * study[label][field], **style)
        level = DT * heuristic[field][baseline].mean()
        ax.axhline(level, color="k", ls="--", label=f"heuristic, half-width {BASELINE_WIDTH:g}")
        bottom, top = ax.get_ylim()
        ax.set_ylim(bottom - 0.15 * (top - bottom), top)  # room for the legend
        _finish(ax, "trials of 2,000 steps", _DISTANCE).legend(loc="lower right")

    ax = _titled(axes, "d", "Memory growth")
    from_empty = np.pad(learned["sizes"], ((0, 0), (1, 0)))
    _band(ax, np.append(0, trials), from_empty, color=BLUE)
    _finish(ax, "trials of 2,000 steps", "locations, over both actions", lowest=0)
    return figure


FIGURES = (allocation_figure, reallocation_figure, hunters_figure, swimmer_figure)


def _panels(*rows: str, height: float = 6.4) -> tuple[Figure, Mapping[str, Axes]]:
    """Each row is laid out alone, so that wide labels in one do not squeeze another."""
    figure = Figure(figsize=(9.5, height), layout="constrained")
    axes: dict[str, Axes] = {}
    for strip, keys in zip(figure.subfigures(len(rows), squeeze=False).flat, rows, strict=True):
        axes |= zip(keys, strip.subplots(1, len(keys)), strict=True)
    for ax in axes.values():
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _titled(axes: Mapping[str, Axes], key: str, title: str) -> Axes:
    axes[key].set_title(f"({key}) {title}", loc="left", fontsize=10.5, fontweight="bold")
    return axes[key]


def _learning_curve(ax: Axes, series: Series, **style: Any) -> None:
    _band(ax, series["steps"], series["returns"], **style)


def _band(ax: Axes, x: Floats, runs: Floats, **style: Any) -> None:
    """The mean over runs, with its 95% interval."""
    value, low, high = np.transpose([estimate(column, mean) for column in runs.T])
    ax.plot(x, value, linewidth=1.8, **style)
    ax.fill_between(x, low, high, color=style["color"], alpha=0.16, linewidth=0)


def _finish(ax: Axes, across: str, up: str, lowest: float | None = None) -> Axes:
    ax.set(xlabel=across, ylabel=up)
    ax.set_xlim(left=0)
    if lowest is not None:
        highest = max(max(np.asarray(line.get_ydata()).max() for line in ax.lines), lowest + 1)
        ax.set_ylim(lowest, highest + 0.08 * (highest - lowest))
    if across == "env steps":
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.grid(alpha=0.25)
    return ax
