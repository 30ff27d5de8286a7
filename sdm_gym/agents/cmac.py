"""Sarsa on tile coding."""

from sdm_gym.agents.agent import Agent
from sdm_gym.learning.settings import CMACSettings, PaperCMACSettings


class CMACSarsa(Agent):
    """`CMACSarsa(env)` is the default SDM agent with tiles for locations.

    `CMACSarsa.paper(env, ...)` is plain Sarsa on one set of tilings.
    """

    DEFAULT, PAPER = CMACSettings, PaperCMACSettings
