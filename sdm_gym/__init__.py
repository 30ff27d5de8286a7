"""Sparse Distributed Memories for reinforcement learning. Importing this registers the tasks."""

import sdm_gym.envs  # noqa: F401

__version__ = "0.1.0"
