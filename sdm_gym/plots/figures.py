"""The two pictures of a run folder."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

from matplotlib.figure import Figure

from sdm_gym.agents import Agent
from sdm_gym.files import replacing
from sdm_gym.plots.curves import plot_learning_curve, plot_memory_growth
from sdm_gym.plots.labels import coordinate_names
from sdm_gym.plots.layout import plot_locations
from sdm_gym.plots.maps import plot_coverage, plot_greedy_action, plot_value
from sdm_gym.plots.plane import Plane, View


def curve_figure(agent: Agent) -> Figure:
    """The learning curve beside the memory's growth."""
    figure = _titled(agent, height=3.2)
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.08})
    plot_learning_curve(agent, left)
    plot_memory_growth(agent, right)
    return figure


def map_figure(agent: Agent, **view: Unpack[View]) -> Figure:
    """Value, greedy action, coverage and locations over one plane."""
    plane, figure = Plane(agent, **view), _titled(agent, height=6.4)
    view["coordinates"] = plane.coordinates  # chosen once
    plots = (plot_value, plot_greedy_action, plot_coverage, plot_locations)
    grid = figure.subplots(2, 2, gridspec_kw={"wspace": 0.08, "hspace": 0.06})
    for plot, ax in zip(plots, grid.flat, strict=True):
        plot(agent, ax, **view)
    if caption := _caption(plane):
        figure.supxlabel(caption, fontsize="small", parse_math=False)
    return figure


def _caption(plane: Plane) -> str:
    """What becomes of the coordinates that the axes do not show."""
    names = dict(enumerate(coordinate_names(plane.agent)))
    others = [k for k in names if k not in plane.coordinates]
    moves = plane.slopes.any(axis=0)
    kinds = {
        "Following the axes: ": [names[k] for k in others if moves[k]],
        "Held at ": [f"{names[k]} = {plane.origin[k]:.3g}" for k in others if not moves[k]],
    }
    text = ". ".join(
        heading + ", ".join(each.replace(" ", "\N{NO-BREAK SPACE}") for each in entries)
        for heading, entries in kinds.items()
        if entries
    )
    return textwrap.fill(text, 120, max_lines=3, placeholder=" …")


def save_figures(agent: Agent, folder: Path, kind: str = "png", **view: Unpack[View]) -> list[Path]:
    """Write `curve` and `map` into the folder, and return their paths."""
    return save({"curve": curve_figure(agent), "map": map_figure(agent, **view)}, folder, kind)


def save(figures: Mapping[str, Figure], folder: Path, kind: str) -> list[Path]:
    for name, figure in figures.items():
        with replacing(folder / f"{name}.{kind}") as stream:
            figure.savefig(stream, format=kind, dpi=110)
    return [folder / f"{name}.{kind}" for name in figures]


def _titled(agent: Agent, height: float) -> Figure:
    figure = Figure(figsize=(9, height), layout="constrained")
    name = type(agent).__name__ + ".paper" * isinstance(agent.settings, agent.PAPER)
    where = f" on {agent.env_id}" if agent.env_id else ""
    figure.suptitle(f"{name}{where}, after {agent.num_timesteps:,} steps", parse_math=False)
    return figure
