"""Reading what an actor has learned. Nothing here changes what learning depends on."""

import math
from typing import Any, NamedTuple

import numpy as np

from sdm_gym._jit import bind, helper, kernel
from sdm_gym.approximators.lattice import MEAN, read
from sdm_gym.approximators.whitening import whiten
from sdm_gym.arrays import Floats
from sdm_gym.learning.actor.actuators import clipped, from_env, to_env
from sdm_gym.learning.actor.memories import Memories, appraise
from sdm_gym.learning.discount import level

_NONE = np.zeros((0, 0))


class _Parts(NamedTuple):
    memories: Memories
    rule: Any


@kernel
def _read(parts: _Parts, points: Floats, actions: Floats, others: Floats, out: Floats) -> bool:
    """Fill `actions`; False if a point is not finite.

    Unless `out` is empty, its rows take the value of each of `others`, then that of the actor's own
    action, then the coverage.
    """
    memories, rule = parts.memories, parts.rule
    actor, n_others = memories.actor, len(others)
    for i in range(len(points)):
        for coordinate in range(points.shape[1]):
            if not math.isfinite(points[i, coordinate]):
                return False
        whiten(memories.whitening, points[i])
        read(actor, MEAN, memories.whitening.state)
        for axis in range(len(actor.outputs)):
            actions[i, axis] = to_env(rule.actuators[axis], clipped(actor.outputs[axis]))
        if len(out):
            for k in range(n_others + 1):
                out[i, k] = _value(parts, others[k] if k < n_others else actions[i])
            out[i, -1] = _coverage(memories, points[i], rule.constants.actor.familiar)
    return True


@helper
def _value(parts: _Parts, applied: Floats) -> float:
    rule = parts.rule
    for axis in range(len(applied)):
        rule.action[axis] = from_env(rule.actuators[axis], applied[axis])
    return float(level(rule) + rule.tally[0]["unit"] * appraise(parts.memories, rule.action))


@helper
def _coverage(memories: Memories, x: Floats, familiar: float) -> float:
    """That of the least visited bank, and none where an input is clipped."""
    actor, whitening, least = memories.actor, memories.whitening, 1.0
    for bank in range(len(actor.rows)):
        row, share = actor.rows[bank], actor.shares[bank]
        least = min(
            least, ((1 - share) * actor.notes[row] + share * actor.notes[row + 1]) / familiar
        )
    for i in range(1, actor.n_inputs):
        least = min(least, whitening.reach[i] - abs(whitening.state[i]))
    return least


class ActorReader:
    """Queries on C-ordered float64 rows of coordinates."""

    def __init__(self, memories: Memories, rule: Any) -> None:
        self._width = len(rule.actuators)
        self._kernel = bind(_read, _Parts(memories, rule), _NONE, _NONE, _NONE, _NONE)

    def _in_parts(self, points: Floats, others: Floats, out: Floats) -> Floats:
        actions = np.empty((len(points), self._width))
        size = 1 + 50_000 // (1 + len(others))  # so that Ctrl-C is seen
        for start in range(0, len(points), size):
            part = slice(start, start + size)
            if not self._kernel(points[part], actions[part], others, out[part]):
                raise ValueError("The observation holds NaN or infinity")
        return actions

    def greedy_actions(self, points: Floats) -> Floats:
        """A row of numbers for each point."""
        return self._in_parts(points, _NONE, _NONE)

    def values_and_coverage(self, points: Floats, actions: Floats = _NONE) -> tuple[Floats, Floats]:
        """The value of each of `actions`, or with none that of the actor's own."""
        out = np.empty((len(points), len(actions) + 2))
        self._in_parts(points, actions, out)
        return out[:, : len(actions) or 1], out[:, -1]
