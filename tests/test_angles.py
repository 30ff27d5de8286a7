import math

import numpy as np
import pytest

from sdm_gym.angles import wrap


@pytest.mark.parametrize("sign", [1, -1])
def test_an_angle_past_the_seam_wraps_to_the_bit_as_the_remainder_would(sign):
    edges = [
        np.nextafter(math.pi, 4),
        np.nextafter(math.tau, 0),
        math.tau,
        np.nextafter(math.tau, 7),
    ]
    for angle in sign * np.append(edges, np.random.default_rng(0).uniform(3.15, 20, 2000)):
        assert wrap(angle) == (angle + math.pi) % math.tau - math.pi
