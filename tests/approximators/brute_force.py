"""The paper's equations in plain NumPy, with no index and nothing from the package."""

import numpy as np


def similarities(addresses, x, radii, angles=()):
    """Eq. 1, for each address."""
    gaps = np.abs(np.asarray(addresses, float) - x)
    for k in angles:
        gaps[:, k] = np.abs(np.angle(np.exp(1j * gaps[:, k])))
    return np.maximum(0, 1 - gaps / radii).min(axis=1)


def predict(addresses, values, x, radii, angles=()):
    """Eq. 2."""
    mu = similarities(addresses, x, radii, angles)
    return mu @ values / mu.sum() if mu.any() else 0.0


def removal_errors(addresses, values, radii):
    """Eq. 6, for each address."""
    errors = []
    for m, address in enumerate(addresses):
        others = np.arange(len(addresses)) != m
        changes = [
            predict(addresses, values, h, radii)
            - predict(addresses[others], values[others], h, radii)
            for h in addresses[similarities(addresses, address, radii) > 0]
        ]
        errors.append(np.mean(np.abs(changes)))
    return np.array(errors)
