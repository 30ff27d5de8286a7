"""Actions that come from outside the agent, as rows of numbers, and back."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from sdm_gym.arrays import Floats
from sdm_gym.spaces import declared_range


class PlantActions:
    def __init__(self, space: Any) -> None:
        self.space = space
        self.low, self.high = (np.ravel(side).astype(float) for side in declared_range(space))

    def numbers(self, action: Any, source: str) -> Floats:
        """A Box's action may lie past its range. Any other must be one of the space's."""
        try:
            row = np.array(action, np.float64).reshape(len(self.low))
        except TypeError, ValueError:
            raise ValueError(
                f"{source} gave the action {action!r}, which does not fit the shape of {self.space}"
            ) from None
        if not all(map(math.isfinite, row.tolist())):
            raise ValueError(f"{source} gave the action {action!r}, which holds NaN or infinity")
        if not isinstance(self.space, Box) and (row != self.clipped(row)).any():
            raise ValueError(f"{source} gave the action {action!r}, which is not in {self.space}")
        return row

    def clipped(self, row: Floats) -> Floats:
        """The nearest action in the space."""
        row = row if self.space.dtype.kind == "f" else row.round()
        return row.clip(self.low, self.high)

    def batch(self, rows: Floats) -> Any:
        """As an env takes them."""
        return rows.astype(self.space.dtype).reshape(len(rows), *self.space.shape)
