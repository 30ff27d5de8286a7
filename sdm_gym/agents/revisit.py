"""Passes over stored states, outside the loop: to read them, to cover them, to refit them."""

from typing import NamedTuple

import numpy as np

from sdm_gym.agents.contents import read_noise, read_terms, write_terms
from sdm_gym.agents.replay import Replay, settle, trust
from sdm_gym.approximators.store import Approximator, Features
from sdm_gym.approximators.table import Table
from sdm_gym.arrays import Floats, Words
from sdm_gym.jit import bind, kernel


class _Parts(NamedTuple):
    approximator: Approximator
    rule: Replay
    features: Features
    rng: Words


@kernel
def _visit(parts: _Parts, states: Floats, rows: Floats, rate: float) -> int:
    """Move the live values towards `rows`; at rate 0, fill `rows` with the means and the trust."""
    approximator, rule, features = parts.approximator, parts.rule, parts.features
    contents = rule.contents
    for i in range(len(states)):
        if not approximator.has_room():
            return i
        settle(approximator, states[i], features, parts.rng)
        norm = read_terms(contents, approximator, states[i], features)
        if rate:
            for action in range(rule.n_actions):
                contents.changes[action] = rate * (rows[i, action] - contents.live[action]) / norm
            write_terms(contents, approximator.store.values, features)
        else:
            for action in range(rule.n_actions):
                rows[i, action] = contents.mean[action]
            rows[i, -1] = trust(rule, read_noise(approximator.store.values, features))
    return len(states)


class Revisit:
    """Every pass allocates around the states that it visits, so `table` may be replaced."""

    def __init__(self, table: Table, rule: Replay, rng: Words) -> None:
        self.rule, self._rng = rule, rng
        self._use(table)

    def _use(self, table: Table) -> None:
        parts = _Parts(table.approximator, self.rule, self.rule.features(table), self._rng)
        rows = np.zeros((0, 0))
        self.table, self._kernel = table, bind(_visit, parts, rows, rows, 0.0)

    def _pass(self, states: Floats, rows: Floats, rate: float) -> None:
        part = 1 + 1_000_000 // (self.rule.n_actions * (1 + len(self.table.geometry.radii)))
        while len(states):  # in parts, so that Ctrl-C is seen
            done = self._kernel(states[:part], rows[:part], rate)
            if not done:
                self._use(self.table.roomier())
            states, rows = states[done:], rows[done:]

    def read(self, states: Floats) -> tuple[Floats, Floats]:
        """The action values of each state, and the weight that its updates get."""
        rows = np.empty((len(states), self.rule.n_actions + 1))
        self._pass(states, rows, 0.0)
        return rows[:, :-1], rows[:, -1]

    def imitate(self, states: Floats, action_values: Floats) -> None:
        """Refit the memory to these values, after it has lost banks."""
        live, mean = self.rule.contents.parts(self.table.filled().values)
        live[:] = mean
        targets = np.ascontiguousarray(action_values)
        for rate in (1.0, 0.5, 0.2):
            self._pass(states, targets, rate)
        live, mean = self.rule.contents.parts(self.table.filled().values)
        mean[:] = live
