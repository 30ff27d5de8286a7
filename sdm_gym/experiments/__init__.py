"""Compare and tune agents, on one machine or a cluster."""

from sdm_gym.experiments.comparing import compare
from sdm_gym.experiments.evaluation import RandomPolicy, evaluate
from sdm_gym.experiments.experiment import Experiment, read_settings
from sdm_gym.experiments.results import Comparison
from sdm_gym.experiments.tuning import Tuning, tune

__all__ = [
    "Comparison",
    "Experiment",
    "RandomPolicy",
    "Tuning",
    "compare",
    "evaluate",
    "read_settings",
    "tune",
]
