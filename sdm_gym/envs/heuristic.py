"""The paper's baseline for the two-link swimmer."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sdm_gym.arrays import Ints


@dataclass(frozen=True)
class HeuristicSwimmer:
    """Apply the torque -5 while the first link's angle is within `width` of 0, and +5 otherwise."""

    width: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.width, Real) and self.width >= 0):
            raise ValueError(f"width must be an angle of at least 0, not {self.width!r}.")

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Ints, None]:
        """The action for one observation or for each of a batch, as in Stable-Baselines3."""
        observations = np.asarray(observation, dtype=np.float64)
        if observations.ndim not in (1, 2) or observations.shape[-1] != 6:
            raise ValueError(
                "The heuristic is for Swimmer2Link-v0, whose observations have the shape (6,), "
                f"or (n, 6) in a batch; these have {observations.shape}."
            )
        return np.asarray(abs(observations[..., 2]) > self.width, dtype=np.int64), None
