"""What an agent with a table of actions has learned, as users see it."""

from typing import Any, NamedTuple

import numpy as np

from sdm_gym.arrays import Floats, Ints
from sdm_gym.learning.frozen import FrozenPolicy
from sdm_gym.learning.learner import Learner


class Locations(NamedTuple):
    """A row for each location. `radii` is infinite along coordinates that its bank ignores."""

    addresses: Floats
    radii: Floats
    bank: Ints
    values: Floats  # at the address; a column for each action


class Explanation(NamedTuple):
    """The active locations of one decision, those that argued most for `action` first."""

    action: Any
    q_values: Floats
    locations: Locations
    weights: Floats  # the normalised activations
    contributions: Floats  # weights times values here; each column sums to that action's value
    support: Floats  # contribution to the chosen action, less that to the runner-up

    def __str__(self) -> str:
        lines = [
            f"action {self.action}, values {np.round(self.q_values, 3)}, "
            f"from {len(self.weights)} locations",
            "  support  weight  bank  region",
        ]
        addresses, radii, banks, _ = self.locations
        for i in range(min(10, len(self.weights))):
            region = ", ".join(
                f"x{k} = {addresses[i, k]:.3g} +- {radii[i, k]:.2g}"
                for k in np.flatnonzero(np.isfinite(radii[i]))
            )
            lines.append(f"{self.support[i]:+9.3g}  {self.weights[i]:6.3f}  {banks[i]:4}  {region}")
        return "\n".join(lines)


def explained(learner: Learner, x: Floats, action: Any, q: Floats) -> Explanation:
    frozen = learner.frozen()
    rows, weights, contributions = frozen.contributions(x)
    best, *others = np.argsort(-q, kind="stable")
    support = contributions[:, best] - (contributions[:, others[0]] if others else 0)
    order = np.argsort(-support, kind="stable")
    active = _locations(frozen, rows[order])
    return Explanation(action, q, active, weights[order], contributions[order], support[order])


def locations_of(learner: Learner) -> Locations:
    return _locations(learner.frozen(), np.arange(learner.banks.size))


def _locations(frozen: FrozenPolicy, rows: Ints) -> Locations:
    banks = frozen.banks[rows]
    values = frozen.by_action(
        frozen.terms[rows, 0] + frozen.level / max(1, len(frozen.radii)), banks
    )
    return Locations(frozen.addresses[rows], frozen.radii[banks], banks, values)
