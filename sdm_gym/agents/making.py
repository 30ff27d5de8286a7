"""From the keywords that an agent is made with to its learner and its baseline."""

from typing import Any

import gymnasium as gym

from sdm_gym.agents.baseline import Baseline, baseline_for
from sdm_gym.agents.rollout.worlds import spaces_of
from sdm_gym.agents.rollout.wrappers import declared
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.corrections import gentle
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.settings import PaperSettings, Settings

_SPACES = ("observation_space", "action_space")
_NOT_SETTINGS = (*_SPACES, "baseline", "max_correction", "policy", "device")


def make_learner(
    kind: type[Settings], env: Any, keywords: dict[str, Any], seed: int | None, c: Constants
) -> tuple[Learner, Baseline | None]:
    observation_space, action_space = _spaces(env, keywords)
    suggested = {name: declared(env, name) for name in kind.DECLARED if env is not None}
    given = {name: value for name, value in suggested.items() if value is not None} | keywords
    settings = kind.from_keywords({n: given[n] for n in given if n not in _NOT_SETTINGS})
    baseline = baseline_for(given.get("baseline"), action_space, given.get("max_correction"))
    if baseline and isinstance(settings, PaperSettings):
        raise TypeError("baseline is for the default agents: the paper's would stray from it")
    if baseline:
        action_space = baseline.corrections.space
        c = gentle(c, baseline.corrections, settings.action_bins)
    learner = Learner(observation_space, action_space, settings, seed, c)
    learner.prefill()
    return learner, baseline


def _spaces(env: Any, keywords: dict[str, Any]) -> tuple[Any, Any]:
    observations, actions = given = [keywords.get(name) for name in _SPACES]
    if all(space is None for space in given):
        return spaces_of(env)
    if env is not None or not all(isinstance(space, gym.Space) for space in given):
        raise TypeError(
            "An agent takes either an env, or an observation_space and an action_space from "
            f"gymnasium.spaces, not env={env!r}, {observations!r} and {actions!r}"
        )
    return observations, actions
