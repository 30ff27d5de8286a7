"""Sarsa as published (Eq. 4), with replacing eligibility traces as an option."""

from typing import Any, NamedTuple

import numpy as np

from sdm_gym._jit import helper, subroutine
from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.store import (
    Approximator,
    Features,
    Store,
    activate_apart,
    read,
    settle,
    version,
    write,
)
from sdm_gym.arrays import Floats, Ints, Records
from sdm_gym.learning.constants import DEFAULTS
from sdm_gym.learning.frozen import FrozenPolicy
from sdm_gym.learning.reader import Reader
from sdm_gym.learning.rule import NO_ACTION, Arrival, Workspace, epsilon_greedy, forbid, is_sound
from sdm_gym.learning.settings import PaperSettings
from sdm_gym.stored import Arrays, Stored, in_range

TRACE = np.dtype([("row", "i8"), ("column", "i8"), ("key", "u8"), ("weight", "f8")])
MAX_TRACES = 4096  # per env; past it, a new trace takes the place of the weakest
_FAINTEST = 1e-6


class Sarsa(NamedTuple):
    n_actions: int
    bank_per_action: bool  # else one bank, with a column for each action
    gain: float  # on the learning rate
    gamma: float
    trace_decay: float
    action_repeat: int
    allocate_on_prediction: bool
    previous: Floats  # [lane]: the state where the action was chosen
    following: Ints  # [lane]: the next action, which the update before it needs to know
    traces: Records  # [lane, i]
    n_traces: Ints  # [lane]

    @staticmethod
    def empty(size: int, n_actions: int, settings: PaperSettings, bank_per_action: bool) -> Sarsa:
        no_lanes: list[Any] = [np.zeros((0, size))] * 4
        given = settings.gamma, settings.trace_decay, settings.action_repeat
        return Sarsa(n_actions, bank_per_action, 1.0, *given, False, *no_lanes)

    def observe(
        self, approximator: Approximator, work: Workspace, x: Floats, arrival: Arrival
    ) -> None:
        clock, cached, values = work.clock[0], work.cached[0], approximator.store.values
        lane, previous = arrival.lane, self.previous[arrival.lane]
        bank, column = _place_of(self, arrival.action)
        learning = arrival.action != NO_ACTION
        reusable = cached["lane"] == lane and cached["version"] == version(approximator)
        if learning and reusable:
            _copy_bank(work.there, work.here, bank)

        target, unchanged = arrival.reward, version(approximator)
        cached["lane"] = -1
        if not arrival.terminal:
            approximator.activate(x, work.there)
            n_banks = len(work.there.peaks) if self.allocate_on_prediction else 0
            settle(approximator, 0, n_banks, x, work.there, work.rng)
            cached["lane"], cached["version"] = lane, version(approximator)
            _action_values(self, values, work.there, work.q)
            forbid(work.q, arrival.forbidden)
            action = self.following[lane] = epsilon_greedy(work.q, clock["epsilon"], work.rng)
            target += self.gamma * work.q[action]

        if learning:
            if not reusable or version(approximator) != unchanged:
                activate_apart(approximator, previous, work.here)
            settle(approximator, bank, bank + 1, previous, work.here, work.rng)
            error = target - read(values, column, work.here, bank)
            step = self.gain * clock["learning_rate"] * error
            if not is_sound(step, clock):
                return
            if self.trace_decay > 0:
                _write_traced(self, approximator.store, work.here, arrival, step)
            else:
                write(values, column, work.here, bank, step)
        else:
            self.n_traces[lane] = 0
        for coordinate in range(len(x)):
            previous[coordinate] = x[coordinate]

    def act(self, approximator: Approximator, work: Workspace, lane: int) -> int:
        return int(self.following[lane])

    def action_values(
        self, approximator: Approximator, x: Floats, features: Features, q: Floats
    ) -> None:
        _action_values(self, approximator.store.values, features, q)

    def frozen(self, banks: Banks) -> FrozenPolicy:
        return FrozenPolicy.of(banks, banks.filled().values[:, None], 0.0, 0.0, self.n_actions)

    def reader(self, banks: Banks) -> Reader:
        return Reader(banks, self)

    def features(self, banks: Banks) -> Features:
        return banks.features()

    def columns(self) -> int:
        return 1 if self.bank_per_action else self.n_actions

    def pace(self) -> tuple[float, int]:
        return self.gamma, self.action_repeat

    def usual_epsilon(self) -> float:
        return DEFAULTS.epsilon

    def visited_states(self, banks: Banks) -> Floats:
        return banks.filled().addresses

    def adjusted(self, settings: PaperSettings) -> Sarsa:
        return self._replace(gamma=settings.gamma)

    def resized(self, n_lanes: int, mask_width: int) -> Sarsa:
        if n_lanes == len(self.previous):
            return self
        return self._replace(
            previous=np.zeros((n_lanes, self.previous.shape[1])),
            following=np.zeros(n_lanes, np.int64),
            traces=np.zeros((n_lanes, MAX_TRACES if self.trace_decay else 0), TRACE),
            n_traces=np.zeros(n_lanes, np.int64),
        )

    def lasting(self) -> Arrays:
        return dict(zip(self._fields[-4:], self[-4:], strict=True))

    def restore(self, stored: Stored, banks: Banks) -> None:
        stored.fill(self.lasting())
        in_range("following", self.following, 0, self.n_actions - 1)
        in_range("n_traces", self.n_traces, 0, self.traces.shape[1])
        live = self.traces[np.arange(self.traces.shape[1]) < self.n_traces[:, None]]
        in_range("traces", live["row"], 0, banks.size - 1)
        in_range("traces", live["column"], 0, self.columns() - 1)


@helper
def _place_of(rule: Sarsa, action: int) -> tuple[int, int]:
    """The bank and the column that hold an action's values."""
    return (action, 0) if rule.bank_per_action else (0, action)


@helper
def _action_values(rule: Sarsa, values: Floats, features: Features, q: Floats) -> None:
    for action in range(len(q)):
        bank, column = _place_of(rule, action)
        q[action] = read(values, column, features, bank)


@helper
def _copy_bank(source: Features, target: Features, bank: int) -> None:
    start, end = source.starts[bank], source.starts[bank + 1]
    target.starts[bank], target.starts[bank + 1] = start, end
    target.peaks[bank] = source.peaks[bank]
    for i in range(start, end):
        target.rows[i], target.weights[i] = source.rows[i], source.weights[i]


@subroutine
def _write_traced(
    rule: Sarsa, store: Store, features: Features, arrival: Arrival, step: float
) -> None:
    """e <- max(gamma lambda e, activation), then w <- w + step e."""
    bank, column = _place_of(rule, arrival.action)
    traces, count = rule.traces[arrival.lane], 0
    for i in range(rule.n_traces[arrival.lane]):
        traces[i]["weight"] *= rule.gamma * rule.trace_decay
        evicted = store.keys[traces[i]["row"]] != traces[i]["key"]
        if traces[i]["weight"] > _FAINTEST and not evicted:
            traces[count] = traces[i]
            count += 1
    for active in range(features.starts[bank], features.starts[bank + 1]):
        row, i = features.rows[active], 0
        while i < count and (traces[i]["row"] != row or traces[i]["column"] != column):
            i += 1
        if i == count:
            if count < len(traces):
                count += 1
            else:
                i = _weakest(traces)
            trace = traces[i]
            trace["row"], trace["column"], trace["key"] = row, column, store.keys[row]
            trace["weight"] = 0.0
        traces[i]["weight"] = max(traces[i]["weight"], features.weights[active])
    for i in range(count):
        store.values[traces[i]["row"], traces[i]["column"]] += step * traces[i]["weight"]
    rule.n_traces[arrival.lane] = count


@helper
def _weakest(traces: Records) -> int:
    weakest = 0
    for i in range(len(traces)):
        if traces[i]["weight"] < traces[weakest]["weight"]:
            weakest = i
    return weakest
