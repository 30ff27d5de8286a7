import numpy as np
import pytest
from numba import njit

from sdm_gym import rng


@pytest.mark.parametrize("draw", [rng.random, njit(rng.random)], ids=["python", "compiled"])
def test_draws_equal_numpys(draw):
    state = rng.seeded(2**40 + 7)
    expected = np.random.Generator(np.random.SFC64(2**40 + 7)).random(1000)
    assert [draw(state) for _ in expected] == expected.tolist()
