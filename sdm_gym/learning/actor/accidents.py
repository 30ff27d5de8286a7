"""Errors far past the local noise. One says little about its state, but must count at its mean.

So all steps share them, as a premium that is linear in the action.
"""

import numpy as np

from sdm_gym._jit import helper
from sdm_gym.arrays import Floats, Records
from sdm_gym.learning.actor.actuators import clipped

# Running means for each actuator: of its action, its variance, and its covariance with the excess.
ACCIDENTS = np.dtype([(name, "f8") for name in ("middle", "variance", "covariance")])


@helper
def insured(
    accidents: Records, tally: Records, action: Floats, error: float, limit: float, window: float
) -> float:
    own, state = clipped(error, limit), tally[0]
    state["insured"] += 1
    pull = 1 / (1 + window * state["insured"])
    state["premium"] += pull * (error - own - state["premium"])
    premium = state["premium"]
    for axis in range(len(action)):
        means = accidents[axis]
        means["middle"] += pull * (action[axis] - means["middle"])
        gap = action[axis] - means["middle"]
        means["variance"] += pull * (gap**2 - means["variance"])
        means["covariance"] += pull * (gap * (error - own - state["premium"]) - means["covariance"])
        premium += means["covariance"] / (means["variance"] + 1e-4) * gap
    return float(own + premium)
