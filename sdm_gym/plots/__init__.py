"""Pictures of what an agent learned. Each `plot_` function takes and returns matplotlib axes."""

from sdm_gym.playing import Trace, trace
from sdm_gym.plots.animation import film, write_gif
from sdm_gym.plots.curves import plot_learning_curve, plot_memory_growth
from sdm_gym.plots.figures import curve_figure, map_figure
from sdm_gym.plots.layout import plot_locations
from sdm_gym.plots.maps import plot_coverage, plot_greedy_action, plot_value
from sdm_gym.plots.traces import trace_figure

__all__ = [
    "Trace",
    "curve_figure",
    "film",
    "map_figure",
    "plot_coverage",
    "plot_greedy_action",
    "plot_learning_curve",
    "plot_locations",
    "plot_memory_growth",
    "plot_value",
    "trace",
    "trace_figure",
    "write_gif",
]
