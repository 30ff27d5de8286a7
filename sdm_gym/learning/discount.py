"""Discounting, for the default agents' rules. Their values are relative to a rate of reward."""

from typing import Any, Protocol

import numpy as np

from sdm_gym._jit import helper
from sdm_gym.arrays import Records

UNSET = -1


class Paced(Protocol):
    @property
    def gamma(self) -> float:
        """As given, or UNSET."""

    @property
    def action_repeat(self) -> int:
        """Likewise."""

    @property
    def tally(self) -> Records:
        """With the `rate`, `hold` and `horizon` that reviews chose."""


def pace(rule: Paced, least_holds: float) -> tuple[float, int]:
    """The discount and the hold. A given discount must leave a horizon of `least_holds`."""
    gamma, hold = rule.gamma, rule.tally[0]["hold"]
    if gamma == UNSET:
        gamma = 1 - fade(rule)
    else:
        hold = min(hold, 1 / max(fade(rule) * least_holds, 1e-9) + 1e-6)
    return gamma, max(1, int(hold)) if rule.action_repeat == UNSET else rule.action_repeat


@helper
def fade(rule: Paced) -> float:
    """1 - gamma."""
    return float(1 / rule.tally[0]["horizon"] if rule.gamma == UNSET else 1 - rule.gamma)


@helper
def level(rule: Paced) -> float:
    """The value of earning the rate for ever. Locations hold the difference from it."""
    return float(rule.tally[0]["rate"] / fade(rule)) if fade(rule) else 0.0


@helper
def backed_up(rule: Paced, reward: Any, duration: Any, worth: Any) -> Any:
    """The return of a step to a state of this worth. Both are relative to the level."""
    horizons = np.maximum(1.0, duration * fade(rule))  # a stored hold may outlast a newer horizon
    return reward / horizons + worth - duration / horizons * fade(rule) * (level(rule) + worth)
