"""Rerun the experiments of Ratitch, Mahadevan and Precup, and check their claims."""

from sdm_gym.experiments.reproduce.findings import Finding
from sdm_gym.experiments.reproduce.protocol import FULL, QUICK
from sdm_gym.experiments.reproduce.running import redraw, reproduce

__all__ = ["FULL", "QUICK", "Finding", "redraw", "reproduce"]
