"""Sarsa on sparse distributed memories."""

from numpy.typing import ArrayLike

from sdm_gym import checks
from sdm_gym.agents.agent import Agent
from sdm_gym.agents.settings import PaperSDMSettings, SDMSettings
from sdm_gym.approximators.batch import Batches


class SDMSarsa(Agent):
    """`SDMSarsa(env)` finds its own banks and radii. `SDMSarsa.paper(env, ...)` is as published."""

    DEFAULT, PAPER = SDMSettings, PaperSDMSettings

    def refine(self, radii: ArrayLike) -> None:
        """The paper's progressive refinement: narrow the radii, keeping what was learned."""
        if not isinstance(self.settings, PaperSDMSettings):
            raise TypeError("refine is for SDMSarsa.paper: the default agent refines itself")
        engine = self._engine
        narrower = checks.radii(radii, self._observations.size)
        categorical = self._observations.categorical
        narrower[categorical] = engine.table.geometry.radii[0, categorical]
        engine.replace(table=Batches(engine.table, engine.rng).refined(narrower).table)
