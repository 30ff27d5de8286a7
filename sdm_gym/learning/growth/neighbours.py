"""What steps from like states say of an env: is it predictable, rewarding, and still the same?"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdm_gym.approximators.geometry import Geometry
from sdm_gym.arrays import Flags, Floats, Ints
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.growth.candidates import without_spikes
from sdm_gym.learning.replay.buffer import Buffer


class Steps(NamedTuple):
    """Stored transitions, in standard deviations of their states."""

    serials: Ints
    states: Floats
    actions: NDArray[np.int32]  # numbered anew, and the same only if they were held about as long
    outcomes: Floats  # the change of each coordinate, then the reward
    terminal: Flags

    @staticmethod
    def of(
        buffer: Buffer, serials: Ints, spread: Floats, geometry: Geometry, c: Constants
    ) -> Steps:
        steps, unit = buffer.steps_at(serials), np.where(spread > 0, spread, np.inf)
        states = without_spikes(buffer.origins(serials), c)
        changes = without_spikes(buffer.states_at(serials), c) - states
        changes[:, geometry.angular] = np.angle(np.exp(1j * changes[:, geometry.angular]))
        held = steps["action"] + 1j * np.round(16 * np.log(steps["duration"]))
        actions = np.unique(held, return_inverse=True)[1].astype(np.int32)
        rates = steps["reward"] / steps["duration"]
        rates = np.ldexp(rates, -np.frexp(np.abs(rates).max())[1])  # so that squares stay finite
        outcomes = np.column_stack([changes / unit, rates])
        states = (states - states[0]) / np.where(geometry.categorical, 1, unit)
        return Steps(serials, states, actions, outcomes, steps["terminal"] > 0)

    def lasting(self, c: Constants) -> Steps:
        """Without coordinates of pure noise. If they move others, the others' scatter shows it."""
        lasts = self.outcomes[:, :-1].std(axis=0) < c.memoryless
        outcomes = self.outcomes[:, np.append(lasts, True)]
        return self._replace(states=self.states[:, lasts], outcomes=outcomes)

    def distances(self, these: Ints, those: Ints) -> Floats:
        """Squared, and infinite between different actions."""
        a, b = self.states[these], self.states[those]
        squares = (-2 * a) @ b.T
        squares += np.einsum("ij,ij->i", a, a)[:, None]
        squares += np.einsum("ij,ij->i", b, b)
        return np.where(self.actions[these, None] == self.actions[those], squares, np.inf)

    def nearest(self, these: Ints, those: Ints, apart: float = 0) -> Ints:
        """For each, the nearest of `those` not within `apart` in time; failing that, the first."""
        found = []
        for part in np.array_split(these, 1 + len(these) * len(those) // 100_000):
            distances = self.distances(part, those)
            if apart:
                distances[np.abs(self.serials[part, None] - self.serials[those]) < apart] = np.inf
            found.append(those[distances.argmin(axis=1)])
        return np.concatenate(found)

    def gaps(self, these: Ints, those: Ints) -> Floats:
        return np.abs(self.outcomes[these] - self.outcomes[those])


def is_predictable(steps: Steps, c: Constants) -> bool:
    """Whether a state and an action settle the outcome. The steps come in random order.

    If they do, large TD errors are no noise but what is left to learn.
    """
    steps, usable = steps.lasting(c), np.flatnonzero(~steps.terminal)  # at an end, rewards jump
    probes, others = np.split(usable, [c.probes])
    if len(others) < c.probes:
        return False
    near = steps.gaps(probes, steps.nearest(probes, others)).sum(axis=0)
    return bool((near <= c.most_scatter * steps.gaps(probes, others[: c.probes]).sum(axis=0)).all())


def state_decides_reward(steps: Steps, c: Constants) -> bool:
    """Whether the most unusual rewards for their actions come again, later, in like states.

    Noise does not, nor does the drift of a running normaliser.
    """
    action, first = steps.actions, np.unique(steps.actions, return_index=True)[1]
    rewards = steps.outcomes[:, -1] - steps.outcomes[first, -1][action]
    odd = rewards - (np.bincount(action, rewards) / np.bincount(action))[action]
    odd[np.abs(odd) <= 1e-12 * np.abs(steps.outcomes[:, -1])] = 0  # rounding
    probes, everyone = np.argsort(-np.abs(odd))[: c.probes], np.arange(len(odd))
    neighbours = steps.nearest(probes, everyone, c.apart * np.ptp(steps.serials) + 1)
    return bool(odd[probes] @ odd[neighbours] > c.recurring * (odd[probes] @ odd[probes]))


def has_changed(steps: Steps, n_old: int, draw: np.random.Generator, c: Constants) -> bool:
    """Whether the steps after the first `n_old` end otherwise than those did from like states.

    The yardstick is how much earlier steps differ that are at least as far apart.
    """
    steps, (old, new) = steps.lasting(c), np.split(np.arange(len(steps.serials)), [n_old])
    distances = steps.distances(new, old)
    closest = np.argsort(distances.min(axis=1))[: c.pairs]
    jitter = draw.uniform(0, 1e-9, (c.pairs, len(old)))  # or ties would all pick one twin
    new, distances = new[closest], np.abs(distances[closest]) + jitter
    twins, apart = old[distances.argmin(axis=1)], distances.min(axis=1)
    others = np.abs(steps.distances(twins, old)) + jitter + 1e-9
    others[(others < apart[:, None]) | (twins[:, None] == old)] = np.inf
    gaps = np.array([steps.gaps(new, twins), steps.gaps(twins, old[others.argmin(axis=1)])])
    across, within = np.minimum(gaps, np.quantile(gaps, c.usual_gaps, axis=(0, 1))).mean(axis=1)
    # A smooth outcome moves about as many deviations as the state does.
    slack = (c.least_change + np.sqrt(apart).mean()) * (steps.outcomes[old].std(axis=0) + 1e-12)
    return bool((across > c.contrast * within + slack).any())
