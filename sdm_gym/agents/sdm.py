"""Sarsa on sparse distributed memories."""

from numpy.typing import ArrayLike

from sdm_gym import checks
from sdm_gym.agents.agent import Agent
from sdm_gym.approximators.batch import Batches
from sdm_gym.learning.settings import PaperSDMSettings, SDMSettings


class SDMSarsa(Agent):
    """`SDMSarsa(env)` finds its own banks and radii. `SDMSarsa.paper(env, ...)` is as published."""

    DEFAULT, PAPER = SDMSettings, PaperSDMSettings

    def refine(self, radii: ArrayLike) -> None:
        """The paper's progressive refinement: narrow the radii, keeping what was learned."""
        if not isinstance(self.settings, PaperSDMSettings):
            raise TypeError("refine is for SDMSarsa.paper: the default agent refines itself")
        self.maintain()
        learner = self._learner
        narrower = checks.radii(radii, learner.observations.size)
        categorical = learner.observations.categorical
        narrower[categorical] = learner.banks.geometry.radii[0, categorical]
        learner.replace(banks=Batches(learner.banks, learner.rng).refined(narrower).banks)
