"""The learning rules, the one loop, and the agents that users call."""

from sdm_gym.agents.agent import Agent
from sdm_gym.agents.cmac import CMACSarsa
from sdm_gym.agents.sdm import SDMSarsa

__all__ = ["Agent", "CMACSarsa", "SDMSarsa", "load"]

load = Agent.load  # opens a model of either class
