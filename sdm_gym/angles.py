"""Arithmetic on the circle."""

import math

from sdm_gym.jit import helper


@helper
def wrap(angle: float) -> float:
    """The same direction, in [-pi, pi]."""
    if -math.pi <= angle <= math.pi:
        return angle
    turned = angle + math.pi
    if -math.tau < turned < 2 * math.tau:  # the same bits as below, where % takes 20 ns
        return turned + (math.tau if turned < 0 else -math.tau if turned >= math.tau else 0.0) - math.pi
    return turned % math.tau - math.pi
