"""NumPy's SFC64 generator with its state in a plain array, which kernels take at no cost."""

import math

import numpy as np

from sdm_gym._jit import helper
from sdm_gym.arrays import Words


def seeded(seed: int | np.random.SeedSequence | None) -> Words:
    """The state of `np.random.SFC64(seed)`."""
    return np.array(np.random.SFC64(seed).state["state"]["state"], dtype=np.uint64)


@helper
def random(rng: Words) -> float:
    """A number in [0, 1): the one that `np.random.Generator.random` would give."""
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    # The ufunc wraps silently with the JIT off too, where `+` would warn of overflow.
    word = np.add(np.add(a, b), counter)
    rng[0] = b ^ (b >> np.uint64(11))
    rng[1] = np.add(c, c << np.uint64(3))
    rng[2] = np.add((c << np.uint64(24)) | (c >> np.uint64(40)), word)
    rng[3] = counter + np.uint64(1)
    return float(np.int64(word >> np.uint64(11))) * 2.0**-53


@helper
def uniform(rng: Words, low: float, high: float) -> float:
    """A number in [low, high)."""
    return low + (high - low) * random(rng)


@helper
def below(rng: Words, count: int) -> int:
    """One of 0, 1, ..., count - 1."""
    return int(random(rng) * count)


@helper
def normal(rng: Words) -> float:
    """A standard normal number, by Box and Muller's method."""
    return math.sqrt(-2 * math.log(1 - random(rng))) * math.cos(math.tau * random(rng))
