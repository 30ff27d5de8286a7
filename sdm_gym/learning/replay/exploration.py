"""Roaming: how the default agents explore while no state is known to beat another."""

import math
from typing import Any

from sdm_gym._jit import helper
from sdm_gym.arrays import Floats, Words
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.rule import NO_ACTION, any_allowed, epsilon_greedy
from sdm_gym.rng import random


@helper
def roam(q: Floats, before: int, lane: Any, epsilon: float, rng: Words, c: Constants) -> int:
    """Epsilon-greedy, but a random action may be kept for long. `before` is the last one taken."""
    if lane["holding"] > 0 and before != NO_ACTION and q[before] > -math.inf:
        lane["holding"] -= 1
        return before
    if random(rng) < epsilon:
        lane["holding"] = int(c.longest_roam ** random(rng)) - 1
        return any_allowed(q, rng)
    return epsilon_greedy(q, epsilon, rng)
