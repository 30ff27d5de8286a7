"""Reading what was learned. Nothing here changes what learning depends on."""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym._jit import bind, kernel
from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.store import Approximator, Features, activate_apart
from sdm_gym.arrays import Floats, Ints
from sdm_gym.learning.rule import ValueRule, greedy

NOT_FINITE = -1


class _Parts(NamedTuple):
    approximator: Approximator
    rule: ValueRule
    features: Features
    q: Floats


@kernel
def _read(parts: _Parts, points: Floats, actions: Ints, out: Floats) -> int:
    """Return the last point's greedy action. Fill `actions` and `out`, unless they are empty.

    A row of `out` takes the action values, then the coverage. One kernel serves every query,
    since each would take seconds to compile.
    """
    approximator, rule, features, q = parts.approximator, parts.rule, parts.features, parts.q
    best = 0
    for i in range(len(points)):
        for coordinate in range(points.shape[1]):
            if not math.isfinite(points[i, coordinate]):
                return NOT_FINITE
        activate_apart(approximator, points[i], features)
        rule.action_values(approximator, points[i], features, q)
        best = greedy(q)
        if len(actions):
            actions[i] = best
        if len(out):
            for action in range(len(q)):
                out[i, action] = q[action]
            out[i, -1] = 0.0
            for bank in range(len(features.peaks)):
                out[i, -1] += approximator.coverage(bank, features)
            out[i, -1] /= max(1, len(features.peaks))
    return best


_NO_ACTIONS, _NO_OUTPUT = np.zeros(0, np.int64), np.zeros((0, 0))


class Reader:
    """Queries on C-ordered float64 rows of coordinates."""

    def __init__(self, banks: Banks, rule: ValueRule) -> None:
        self._parts = _Parts(
            banks.approximator, rule, rule.features(banks), np.zeros(rule.n_actions)
        )
        self._kernel = bind(_read, self._parts, _NO_OUTPUT, _NO_ACTIONS, _NO_OUTPUT)
        self._part = 1 + 20_000 // rule.n_actions  # points to a call, so that Ctrl-C is seen

    def greedy_action(
        self, points: Floats, actions: Ints = _NO_ACTIONS, out: Floats = _NO_OUTPUT
    ) -> int:
        best: int = self._kernel(points, actions, out)
        if best == NOT_FINITE:
            raise ValueError("The observation holds NaN or infinity")
        return best

    def _in_parts(self, points: Floats, actions: Ints, out: Floats) -> None:
        for start in range(0, len(points), self._part):
            part = slice(start, start + self._part)
            self.greedy_action(points[part], actions[part], out[part])

    def greedy_actions(self, points: Floats) -> Ints:
        actions = np.empty(len(points), np.int64)
        self._in_parts(points, actions, _NO_OUTPUT)
        return actions

    def values_and_coverage(self, points: Floats) -> tuple[Floats, Floats]:
        out = np.empty((len(points), len(self._parts.q) + 1))
        self._in_parts(points, _NO_ACTIONS, out)
        return out[:, :-1], out[:, -1]

    def values(self, points: Floats) -> Floats:
        return self.values_and_coverage(points)[0]
