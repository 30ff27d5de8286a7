"""All that acting greedily depends on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from sdm_gym.arrays import Floats
from sdm_gym.learning.actor.frozen import FrozenActor
from sdm_gym.learning.frozen import FrozenPolicy
from sdm_gym.spaces import Observations, declared_range


@dataclass(frozen=True)
class Policy:
    form: FrozenPolicy | FrozenActor  # the second is also the compact form of every agent
    observations: Observations
    action_space: Space[Any]
    actions: NDArray[Any] | None  # those that the outputs score; None if they are the action itself
    hold: int
    favourite: int  # the action that leaves a baseline alone, and wins ties; else negative

    @property
    def bounds(self) -> Floats:
        """The least and the greatest level of each actuator."""
        return np.reshape(declared_range(self.action_space), (2, -1)).astype(np.float64)

    @property
    def n_outputs(self) -> int:
        return self.bounds.shape[1] if self.actions is None else len(self.actions)

    def outputs(self, points: Floats) -> Floats:
        """Scores that rank the actions, or the level of each actuator."""
        form = self.form
        if isinstance(form, FrozenPolicy):
            scores = np.reshape([form.q_values(x) for x in points], (-1, self.n_outputs))
            return np.array(scores + 1e-300 * (np.arange(self.n_outputs) == self.favourite))
        if self.actions is None:
            return _in_parts(form.action, points)
        return _in_parts(lambda part: form.contributions(part).sum(axis=(1, 2)), points)

    def coverage(self, points: Floats) -> Floats:
        if isinstance(self.form, FrozenPolicy):
            return np.array([self.form.coverage(x) for x in points])
        return _in_parts(self.form.coverage, points)


def _in_parts(read: Callable[[Floats], Floats], points: Floats) -> Floats:
    """The reference copies the active laws of every state."""
    return np.concatenate([read(part) for part in np.array_split(points, 1 + len(points) // 256)])
