"""What a learner chooses when it works beside a controller: a change to that one's action.

Actions are rows of numbers here. A correction is a function of the observation alone.
"""

from typing import Any, Protocol

import numpy as np
from gymnasium import spaces

from sdm_gym import checks
from sdm_gym.arrays import Floats
from sdm_gym.learning.constants import Constants
from sdm_gym.spaces import action_table, declared_range, is_continuous

_USUAL_BOUND = 0.1  # of an action's range


class Corrections(Protocol):
    additive: bool
    space: Any  # that the learner acts in
    bound: Floats | None
    nothing: Floats  # the correction that leaves the controller's action as it is

    def apply(self, bases: Floats, corrections: Floats) -> Floats:
        """The plant's actions, given the controller's."""

    def between(self, bases: Floats, actions: Floats) -> Floats:
        """The corrections that lead to these actions."""

    def covers(self, correction: Floats) -> bool:
        """Whether it is near enough to the learner's own to be learned from."""


class Offsets:
    """Amounts to add, within a bound."""

    additive = True

    def __init__(self, space: Any, bound: Any) -> None:
        self._low, self._high = (np.ravel(side).astype(float) for side in declared_range(space))
        self._is_whole = space.dtype.kind != "f"
        if bound is None:
            bound = _USUAL_BOUND * (self._high - self._low)
            bound = np.ceil(bound) if self._is_whole else bound
        given = np.ravel(bound) if np.shape(bound) == space.shape else bound
        given = checks.per_coordinate("max_correction", given, len(self._low))
        limits = np.minimum(np.floor(given) if self._is_whole else given, self._high - self._low)
        if not ((limits >= 0).all() and limits.any()):
            least = "at least 1, as the actions are whole numbers" if self._is_whole else "above 0"
            raise ValueError(f"max_correction must be {least}, not {bound!r}")
        self.bound: Floats | None = limits
        self.nothing = np.zeros(len(limits))
        self._reach = limits * (1 if self._is_whole else 2)
        dtype: Any = np.int64 if self._is_whole else np.float64
        high = limits.reshape(space.shape or 1).astype(dtype)
        self.space = spaces.Box(-high, high, dtype=dtype)

    def apply(self, bases: Floats, corrections: Floats) -> Floats:
        return (bases + corrections).clip(self._low, self._high)

    def between(self, bases: Floats, actions: Floats) -> Floats:
        return actions - bases

    def covers(self, correction: Floats) -> bool:
        return bool((np.abs(correction) <= self._reach).all())


class Overrides:
    """For actions with no order. The first follows the controller, and the rest replace it."""

    additive = False

    def __init__(self, space: Any) -> None:
        table = action_table(space, None)
        self._table = table.reshape(len(table), -1).astype(float)
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else 0
        self._counts = tuple(int(n) for n in self._table[-1] - self._table[0] + 1)
        self.space = spaces.Discrete(len(table) + 1, start=self._first - 1)
        self.bound: Floats | None = None
        self.nothing = np.array([self._first - 1.0])

    def apply(self, bases: Floats, corrections: Floats) -> Floats:
        rows = corrections[..., 0].astype(int) - self._first
        return np.where(corrections < self._first, bases, self._table[rows])

    def between(self, bases: Floats, actions: Floats) -> Floats:
        rows = np.ravel_multi_index(tuple((actions - self._table[0]).astype(int).T), self._counts)
        return np.where((actions == bases).all(axis=-1), -1.0, rows)[..., None] + self._first

    def covers(self, correction: Floats) -> bool:
        return True


def corrections_for(space: Any, max_correction: Any) -> Corrections:
    action_table(space, None, optional=True)  # refuses what is no space of actions
    if isinstance(space, spaces.Box) or max_correction is not None:
        return Offsets(space, max_correction)
    return Overrides(space)


def gentle(c: Constants, corrections: Corrections, bins: Any) -> Constants:
    """The constants of a learner that starts with no correction, and strays little from that."""
    if is_continuous(corrections.space, bins):
        return c._replace(actor=c.actor._replace(**_GENTLE_ACTOR), **_GENTLE)
    table = action_table(corrections.space, bins)
    rows = np.flatnonzero((table.reshape(len(table), -1) == corrections.nothing).all(axis=1))
    if not len(rows):
        raise ValueError(
            f"With a baseline, action_bins is a grid of corrections, and {bins!r} leaves out 0"
        )
    return c._replace(favourite=int(rows[0]), **_GENTLE)


# Under a controller a plant mostly rests, so only its briskest moves show its pace.
_GENTLE: dict[str, Any] = {"roams": False, "epsilon": 0.02, "brisk": 0.99}
_GENTLE_ACTOR: dict[str, Any] = {
    # A tenth of the noise, and steps to match.
    "noise": 0.04,
    "least_noise": 0.02,
    "quieting": 2_500.0,
    "quietest": 0.3,
    "roaming_noise": 1.0,
    "roaming_drift": 2.0,
    "actor_rate": 0.0025,
    "mean_pull": 5.0,
    # A correction needs a steady reason, above all in the rare states far from rest.
    "restraint": 0.2,
    "horizon_growth": 0.008,
    "choosy": 0.6,
    "rivals": 30,
    "far_discount": 0.6,
    "reach": 10.0,
}
