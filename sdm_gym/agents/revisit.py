"""Passes over stored states, outside the loop: to read them, to cover them, to refit them."""

import numpy as np

from sdm_gym.agents.replay import Replay, read_all, read_noise, settle, trust, write_all
from sdm_gym.agents.rule import Workspace
from sdm_gym.approximators.store import Approximator, has_room
from sdm_gym.approximators.table import Table
from sdm_gym.arrays import Floats, Records, Words
from sdm_gym.jit import Box, bind, kernel


@kernel
def _visit(
    box: Box[tuple[Approximator, Replay, Workspace]], states: Floats, rows: Floats, rate: float
) -> int:
    """Move the live values towards `rows`; at rate 0, fill `rows` with the means and the trust."""
    approximator, rule, work = box.content
    values = approximator.store.values
    for i in range(len(states)):
        if not has_room(approximator):
            return i
        settle(approximator, work, states[i])
        read_all(values, 0 if rate else len(rule.live), work.there, rule.live)
        if rate:
            for action in range(rule.n_actions):
                rule.changes[action] = rate * (rows[i, action] - rule.live[action])
            write_all(values, work.there, rule.changes, 0.0)
        else:
            for action in range(rule.n_actions):
                rows[i, action] = rule.live[action]
            rows[i, -1] = trust(rule, read_noise(values, work.there))
    return len(states)


class Revisit:
    """Every pass allocates around the states that it visits, so `table` may be replaced."""

    def __init__(self, table: Table, rule: Replay, clock: Records, rng: Words) -> None:
        self.rule, self._clock, self._rng = rule, clock, rng
        self._use(table)

    def _use(self, table: Table) -> None:
        work = Workspace.over(table, self.rule.n_actions, self._clock, self._rng)
        parts, rows = (table.approximator, self.rule, work), np.zeros((0, 0))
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
        width, targets = len(self.rule.live), np.ascontiguousarray(action_values)
        live, mean = slice(width), slice(width, 2 * width)
        values = self.table.filled().values
        values[:, live] = values[:, mean]
        for rate in (1.0, 0.5, 0.2):
            self._pass(states, targets, rate)
        values = self.table.filled().values
        values[:, mean] = values[:, live]
