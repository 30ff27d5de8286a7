"""Choosing actions from what was learned, without learning."""

from typing import Any

import numpy as np

from sdm_gym.arrays import Flags, Floats
from sdm_gym.learning.actor.actuators import within
from sdm_gym.learning.learner import Learner


def choose(
    learner: Learner, points: Floats, forbidden: Flags | None, rate: float = 0.0, draw: Any = None
) -> Any:
    """For each point a row of the learner's table, or an actor's numbers, exploring at `rate`."""
    if forbidden is None:
        chosen = learner.reader.greedy_actions(points)
    else:
        chosen = np.where(forbidden, -np.inf, learner.reader.values(points)).argmax(axis=1)
    if draw is None:
        return chosen
    if learner.is_actor:
        actuators = learner.rule.actuators  # type: ignore[attr-defined]
        return within(actuators, chosen + rate * actuators["half"] * draw.normal(size=chosen.shape))
    for i in (draw.random(len(chosen)) < rate).nonzero()[0]:
        allowed = (
            range(len(learner.actions)) if forbidden is None else np.flatnonzero(~forbidden[i])
        )
        chosen[i] = allowed[draw.integers(len(allowed))]
    return chosen


def keep_holding(
    chosen: Any, state: Any, episode_start: Any, forbidden: Flags | None, hold: int
) -> tuple[Any, Any]:
    """The choices that stand, and the next `state`: those, and for how much longer they do."""
    held, left = (chosen, np.zeros(len(chosen), int)) if state is None else state
    left = np.where(False if episode_start is None else episode_start, 0, left)
    if forbidden is not None:
        left = np.where(forbidden[np.arange(len(held)), held], 0, left)
    chosen = np.where(left, held.T, chosen.T).T
    return chosen, (chosen, (left - 1) % hold)
