"""Passes over stored states, outside the loop: to read them, to cover them, to refit them."""

from typing import NamedTuple

import numpy as np

from sdm_gym._jit import bind, kernel
from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.store import Approximator, Features, activate_apart, settle
from sdm_gym.arrays import Floats, Words
from sdm_gym.learning.replay.local_models import read_noise, read_terms, write_terms
from sdm_gym.learning.replay.rule import Replay
from sdm_gym.learning.replay.update import trust
from sdm_gym.slices import SLICE, Job, copy


class _Parts(NamedTuple):
    approximator: Approximator
    rule: Replay
    features: Features
    rng: Words


@kernel
def _visit(parts: _Parts, states: Floats, rows: Floats, rate: float) -> int:
    """Move the live values towards `rows`; at rate 0, fill `rows` with the means and the trust."""
    approximator, rule, features = parts.approximator, parts.rule, parts.features
    models = rule.models
    for i in range(len(states)):
        if not approximator.has_room():
            return i
        activate_apart(approximator, states[i], features)
        settle(approximator, 0, len(features.peaks), states[i], features, parts.rng)
        norm = read_terms(models, approximator, states[i], features)
        if rate:
            for action in range(rule.n_actions):
                models.changes[action] = rate * (rows[i, action] - models.live[action]) / norm
            write_terms(models, approximator.store.values, features)
        else:
            for action in range(rule.n_actions):
                rows[i, action] = models.mean[action]
            rows[i, -1] = trust(rule, read_noise(approximator.store.values, features))
    return len(states)


def look_up_cost(banks: Banks, n_actions: int) -> int:
    """The work of reading one state, as slices count it. Wider banks activate more locations."""
    return (4 + n_actions) * (4 + 2 * int(np.isfinite(banks.geometry.radii).sum()))


class Revisit:
    """Every pass allocates around the states that it visits, so `banks` may be replaced."""

    def __init__(self, banks: Banks, rule: Replay, rng: Words) -> None:
        self.rule, self._rng = rule, rng
        self._use(banks)

    def _use(self, banks: Banks) -> None:
        parts = _Parts(banks.approximator, self.rule, self.rule.features(banks), self._rng)
        rows = np.zeros((0, 0))
        self.banks, self._kernel = banks, bind(_visit, parts, rows, rows, 0.0)

    def _pass(self, states: Floats, rows: Floats, rate: float) -> Job[None]:
        cost = look_up_cost(self.banks, self.rule.n_actions)
        part = 1 + SLICE // cost
        while len(states):
            done = self._kernel(states[:part], rows[:part], rate)
            yield done * cost
            if not done:
                self._use((yield from self.banks.roomier().build()))
                yield SLICE
            states, rows = states[done:], rows[done:]

    def read(self, states: Floats) -> Job[tuple[Floats, Floats]]:
        """The action values of each state, and the weight that its updates get."""
        rows = np.empty((len(states), self.rule.n_actions + 1))
        yield from self._pass(states, rows, 0.0)
        return rows[:, :-1], rows[:, -1]

    def imitate(self, states: Floats, action_values: Floats) -> Job[None]:
        """Refit the memory to these values, after it has lost banks."""
        live, mean = self.rule.models.parts(self.banks.filled().values)
        yield from copy(mean, live)
        targets = np.empty(action_values.shape)
        yield from copy(action_values, targets)
        for rate in (1.0, 0.5, 0.2):  # falling, so that the last states do not have the last word
            yield from self._pass(states, targets, rate)
        live, mean = self.rule.models.parts(self.banks.filled().values)
        yield from copy(live, mean)
