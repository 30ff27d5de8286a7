"""Arithmetic on the circle."""

import math

from sdm_gym._jit import helper


@helper
def wrap(angle: float) -> float:
    """The same direction, in [-pi, pi]."""
    if abs(angle) <= math.pi:
        return angle
    if abs(angle) <= math.tau:  # the same bits as below, without the slow division
        return angle + math.pi - math.copysign(math.tau, angle) - math.pi
    return (angle + math.pi) % math.tau - math.pi
