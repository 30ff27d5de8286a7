"""Sparse Distributed Memories for reinforcement learning. Importing this registers the tasks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import sdm_gym.envs  # noqa: F401

if TYPE_CHECKING:
    from sdm_gym.agents import CMACSarsa, SDMSarsa, load
    from sdm_gym.approximators.regressor import SDM

__version__ = "0.1.0"
__all__ = ["SDM", "CMACSarsa", "SDMSarsa", "load"]


def __getattr__(name: str) -> Any:
    """Import on first use, since numba takes a while to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "approximators.regressor" if name == "SDM" else "agents"
    return getattr(import_module(f"{__name__}.{home}"), name)
