"""What steps from like states say of an env: is it predictable, rewarding, and still the same?"""

from typing import NamedTuple

import numpy as np

from sdm_gym.approximators.geometry import Geometry
from sdm_gym.arrays import Flags, Floats, Ints
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.growth.samples import moves_between, usual
from sdm_gym.learning.replay.buffer import Buffer
from sdm_gym.slices import SLICE, Job, by_rows, column_deviations, distinct, in_parts


class Steps(NamedTuple):
    """Stored transitions, in standard deviations of their states."""

    serials: Ints
    states: Floats
    actions: Ints  # numbered anew, and the same only if they were held about as long
    outcomes: Floats  # the change of each coordinate, then the reward
    terminal: Flags

    @staticmethod
    def of(
        buffer: Buffer, serials: Ints, spread: Floats, geometry: Geometry, c: Constants
    ) -> Job[Steps]:
        steps = yield from by_rows(buffer.steps_at, serials)
        starts = yield from usual(buffer.origins, serials, c)
        ends = yield from usual(buffer.states_at, serials, c)
        lengths = np.round(16 * np.log(steps["duration"])).astype(np.int64)
        yield len(steps)
        _, actions = yield from distinct((lengths << 32) + steps["action"])
        rates = steps["reward"] / steps["duration"]
        rates = np.ldexp(rates, -np.frexp(np.abs(rates).max())[1])  # so that squares stay finite
        yield len(steps)
        unit = np.where(spread > 0, spread, np.inf)

        def outcomes_of(starts: Floats, ends: Floats, rates: Floats) -> Floats:
            return np.column_stack([moves_between(starts, ends, geometry) / unit, rates])

        cost = 4 + 8 * int(geometry.angular.sum())
        outcomes = yield from by_rows(outcomes_of, starts, ends, rates, cost=cost)
        scale = np.where(geometry.categorical, 1, unit)
        states = yield from by_rows(lambda rows: (rows - starts[0]) / scale, starts)
        return Steps(serials, states, actions, outcomes, steps["terminal"] > 0)

    def with_numbers(self, applied: Floats) -> Steps:
        """For real-valued actions, which are compared as further coordinates."""
        numbers = (applied - applied[0]) / (applied.std(axis=0) + 1e-300)
        return self._replace(
            states=np.hstack([numbers, self.states]),
            outcomes=np.hstack([0 * numbers, self.outcomes]),
        )

    def lasting(self, c: Constants) -> Job[Steps]:
        """Without coordinates of pure noise. If they move others, the others' scatter shows it."""
        lasts = (yield from column_deviations(self.outcomes[:, :-1])) < c.memoryless
        states = yield from by_rows(lambda rows: rows[:, lasts], self.states)
        outcomes = yield from by_rows(lambda rows: rows[:, np.append(lasts, True)], self.outcomes)
        return self._replace(states=states, outcomes=outcomes)

    def distances(self, these: Ints, those: Ints) -> Floats:
        """Squared, and infinite between different actions."""
        a, b = self.states[these], self.states[those]
        squares = (-2 * a) @ b.T
        squares += np.einsum("ij,ij->i", a, a)[:, None]
        squares += np.einsum("ij,ij->i", b, b)
        return np.where(self.actions[these, None] == self.actions[those], squares, np.inf)

    def nearest(self, these: Ints, those: Ints, apart: float = 0) -> Job[Ints]:
        """For each, the nearest of `those` not within `apart` in time; failing that, the first."""
        found, least = np.full(len(these), those[0]), np.full(len(these), np.inf)

        def search(part: slice) -> None:
            distances = self.distances(these, some := those[part])
            if apart:
                distances[np.abs(self.serials[these, None] - self.serials[some]) < apart] = np.inf
            best = distances.argmin(axis=1)
            nearer = (closest := distances[np.arange(len(these)), best]) < least
            found[nearer], least[nearer] = some[best[nearer]], closest[nearer]

        yield from in_parts(search, len(those), 1 + len(these) // 2)
        return found

    def gaps(self, these: Ints, those: Ints) -> Floats:
        return np.abs(self.outcomes[these] - self.outcomes[those])


def is_predictable(steps: Steps, c: Constants) -> Job[bool]:
    """Whether a state and an action settle the outcome. The steps come in random order.

    If they do, large TD errors are no noise but what is left to learn.
    """
    steps = yield from steps.lasting(c)
    usable = np.flatnonzero(~steps.terminal)  # at an end, rewards jump
    probes, others = np.split(usable, [c.probes])
    if len(others) < c.probes:
        return False
    near = steps.gaps(probes, (yield from steps.nearest(probes, others))).sum(axis=0)
    return bool((near <= c.most_scatter * steps.gaps(probes, others[: c.probes]).sum(axis=0)).all())


def state_decides_reward(steps: Steps, c: Constants) -> Job[bool]:
    """Whether the most unusual rewards for their actions come again, later, in like states.

    Noise does not, nor does the drift of a running normaliser.
    """
    action, everyone = steps.actions, np.arange(len(steps.actions))
    first = np.full(action.max() + 1, len(action))
    np.minimum.at(first, action, everyone)
    yield len(action)
    rewards = steps.outcomes[:, -1] - steps.outcomes[first, -1][action]
    odd = rewards - (np.bincount(action, rewards) / np.bincount(action))[action]
    odd[np.abs(odd) <= 1e-12 * np.abs(steps.outcomes[:, -1])] = 0  # rounding
    yield len(action)
    probes = np.argsort(-np.abs(odd))[: c.probes]
    yield len(action)
    neighbours = yield from steps.nearest(probes, everyone, c.apart * np.ptp(steps.serials) + 1)
    return bool(odd[probes] @ odd[neighbours] > c.recurring * (odd[probes] @ odd[probes]))


def has_changed(steps: Steps, n_old: int, draw: np.random.Generator, c: Constants) -> Job[bool]:
    """Whether the steps after the first `n_old` end otherwise than those did from like states.

    The yardstick is how much earlier steps differ that are at least as far apart.
    """
    steps = yield from steps.lasting(c)
    old, new = np.split(np.arange(len(steps.serials)), [n_old])
    least = yield from by_rows(lambda some: steps.distances(some, old).min(1), new, cost=n_old // 2)
    new = new[np.argsort(least)[: c.pairs]]
    (twins, triplets), apart = np.empty((2, len(new)), np.int64), np.empty(len(new))

    def match(part: slice) -> None:
        jitter = draw.uniform(0, 1e-9, (len(new[part]), n_old))  # or ties would all pick one twin
        distances = np.abs(steps.distances(new[part], old)) + jitter
        twins[part], apart[part] = old[distances.argmin(axis=1)], distances.min(axis=1)
        others = np.abs(steps.distances(twins[part], old)) + jitter + 1e-9
        others[(others < apart[part, None]) | (twins[part, None] == old)] = np.inf
        triplets[part] = old[others.argmin(axis=1)]

    yield from in_parts(match, len(new), 2 * n_old)
    gaps = np.array([steps.gaps(new, twins), steps.gaps(twins, triplets)])
    across, within = np.minimum(gaps, np.quantile(gaps, c.usual_gaps, axis=(0, 1))).mean(axis=1)
    yield SLICE
    # A smooth outcome moves about as many deviations as the state does.
    slack = (c.least_change + np.sqrt(apart).mean()) * (steps.outcomes[old].std(axis=0) + 1e-12)
    return bool((across > c.contrast * within + slack).any())
