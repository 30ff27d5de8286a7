"""Sparse Distributed Memories for reinforcement learning. Importing this registers the tasks."""

import sdm_gym.envs  # noqa: F401
lazy from sdm_gym.agents import CMACSarsa, SDMSarsa, load  # numba takes a while to load
lazy from sdm_gym.approximators.regressor import SDM

__version__ = "0.1.0"
__all__ = ["SDM", "CMACSarsa", "SDMSarsa", "load"]
