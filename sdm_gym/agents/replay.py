"""Expected Sarsa(lambda) that replays stretches of its experience backwards."""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym.agents.rule import NO_ACTION, Arrival, Workspace, epsilon_greedy, greedy, is_sound
from sdm_gym.agents.stored import Arrays, Stored, in_range
from sdm_gym.approximators.store import Approximator, Features, Store, activate_apart, cover
from sdm_gym.arrays import Floats, Records
from sdm_gym.jit import helper, subroutine
from sdm_gym.rng import random

CAPACITY = 100_000
STRETCH = 16
SHARED = 0.6

STEP = np.dtype([("before", "i8"), ("reward", "f8"), ("action", "i8"), ("terminal", "i8")])
_LANE = np.dtype([("latest", "i8"), ("unlearned", "i8")])
_TALLY = np.dtype([("recorded", "i8"), ("credit", "f8")])
_NOTHING = -1


class Replay(NamedTuple):
    n_actions: int
    gamma: float
    trace_decay: float
    replay_ratio: float
    states: Floats
    steps: Records
    lanes: Records
    tally: Records
    q: Floats
    changes: Floats

    @staticmethod
    def empty(
        n_coordinates: int, n_actions: int, gamma: float, trace_decay: float, replay_ratio: float
    ) -> "Replay":
        padded = -(-n_actions // 4) * 4
        return Replay(
            n_actions,
            gamma,
            trace_decay,
            replay_ratio,
            np.zeros((CAPACITY, n_coordinates)),
            np.zeros(CAPACITY, STEP),
            np.zeros(0, _LANE),
            np.zeros(1, _TALLY),
            np.zeros(padded),
            np.zeros(padded),
        )

    def decide(
        self, approximator: Approximator, work: Workspace, x: Floats, arrival: Arrival
    ) -> int:
        lane, tally, store = self.lanes[arrival.lane], self.tally[0], approximator.store
        _record(self, x, arrival)
        settle(approximator, work, x)
        if arrival.action != NO_ACTION:
            lane["unlearned"] += 1
            tally["credit"] += self.replay_ratio
        if arrival.last or lane["unlearned"] >= STRETCH:
            _replay(self, approximator, work, lane["latest"], lane["unlearned"])
            lane["unlearned"] = 0
        while tally["credit"] >= STRETCH:
            span = min(tally["recorded"], len(self.steps)) * (0.1 if random(work.rng) < 0.5 else 1)
            end = tally["recorded"] - 1 - int(span * random(work.rng))
            _replay(self, approximator, work, end, STRETCH)
            tally["credit"] -= STRETCH
        if tally["recorded"] % 32 == 0:
            _average(store, len(self.q), min(1.0, 32 / (0.05 * tally["recorded"])))
        read_all(store.values, 0, work.there, self.q)
        return epsilon_greedy(self.q[: self.n_actions], work.clock[0]["epsilon"], work.rng)

    def action_values(self, values: Floats, features: Features, q: Floats) -> None:
        read_all(values, len(self.q), features, self.q)
        for action in range(len(q)):
            q[action] = self.q[action]

    def columns(self) -> int:
        return 2 * len(self.q)

    def with_lanes(self, n_lanes: int) -> "Replay":
        return self._replace(lanes=np.array([(_NOTHING, 0)] * n_lanes, _LANE))

    def location_values(self, store: Store) -> Floats:
        return store.values[:, len(self.q) :][:, : self.n_actions].copy()

    def stored_states(self) -> Floats:
        return self.states[: self.tally[0]["recorded"]]

    def lasting(self) -> Arrays:
        states = self.stored_states()
        steps = self.steps[: len(states)]
        return {"tally": self.tally, "replay_lanes": self.lanes, "states": states, "steps": steps}

    def restore(self, stored: Stored, store: Store) -> None:
        stored.fill({"tally": self.tally})
        recorded, credit = self.tally.item()
        in_range("tally", recorded, 0)
        in_range("tally", credit, 0, STRETCH)
        stored.fill(self.lasting())
        steps = self.lasting()["steps"]
        in_range("steps", steps["action"], NO_ACTION, self.n_actions - 1)
        in_range("steps", steps["before"], _NOTHING, recorded - 1)
        in_range("replay_lanes", self.lanes["latest"], _NOTHING, recorded - 1)
        in_range("replay_lanes", self.lanes["unlearned"], 0, STRETCH)


@helper
def _record(rule: Replay, x: Floats, arrival: Arrival) -> None:
    lane, tally = rule.lanes[arrival.lane], rule.tally[0]
    slot = tally["recorded"] % len(rule.steps)
    step = rule.steps[slot]
    step["before"], step["action"] = lane["latest"], arrival.action
    step["reward"], step["terminal"] = arrival.reward, arrival.terminal
    for coordinate in range(len(x)):
        rule.states[slot, coordinate] = x[coordinate]
    lane["latest"] = tally["recorded"]
    tally["recorded"] += 1


@helper
def settle(approximator: Approximator, work: Workspace, x: Floats) -> None:
    """Allocate around `x`, and leave its features in `work.there`."""
    for again in range(2):
        activate_apart(approximator, x, work.there)
        if again or not cover(approximator, 0, len(work.there.peaks), x, work.there, work.rng):
            break


@subroutine
def _replay(
    rule: Replay, approximator: Approximator, work: Workspace, end: int, length: int
) -> None:
    values, clock, q = approximator.store.values, work.clock[0], rule.q[: rule.n_actions]
    recorded = rule.tally[0]["recorded"]
    rate = clock["learning_rate"] / math.sqrt(1 + recorded / 10_000)
    serial, action, target = end, NO_ACTION, 0.0
    for _ in range(length + 1):
        if serial < max(0, recorded - len(rule.steps)):
            return
        slot = serial % len(rule.steps)
        step, worth = rule.steps[slot], 0.0
        if not step["terminal"]:
            activate_apart(approximator, rule.states[slot], work.here)
            read_all(values, 0, work.here, rule.q)
            worth = q[greedy(q)]
            if action != NO_ACTION:
                change = rate * (target - q[action])
                if not is_sound(change, clock):
                    return
                if q[action] == worth:
                    worth += rule.trace_decay * (target - worth)
                for other in range(rule.n_actions):
                    rule.changes[other] = change if other == action else SHARED * change
                write_all(values, work.here, rule.changes)
        serial, action = step["before"], step["action"]
        target = step["reward"] + rule.gamma * worth


@helper
def read_all(values: Floats, first: int, features: Features, q: Floats) -> None:
    """Eq. 2 summed over the banks, for four actions at a time."""
    for block in range(len(q) // 4):
        a = b = c = d = 0.0
        for i in range(features.starts[-1]):
            row = values[features.rows[i], np.uint64(first + 4 * block) :]
            weight = features.weights[i]
            a, b = a + weight * row[0], b + weight * row[1]
            c, d = c + weight * row[2], d + weight * row[3]
        q[4 * block], q[4 * block + 1], q[4 * block + 2], q[4 * block + 3] = a, b, c, d


@helper
def write_all(values: Floats, features: Features, changes: Floats) -> None:
    """Eq. 3, scaled so that each action's value moves by exactly its change."""
    norm = 1e-300
    for i in range(features.starts[-1]):
        norm += features.weights[i] ** 2
    for block in range(len(changes) // 4):
        a, b = changes[4 * block] / norm, changes[4 * block + 1] / norm
        c, d = changes[4 * block + 2] / norm, changes[4 * block + 3] / norm
        for i in range(features.starts[-1]):
            row, weight = values[features.rows[i], np.uint64(4 * block) :], features.weights[i]
            row[0], row[1] = row[0] + weight * a, row[1] + weight * b
            row[2], row[3] = row[2] + weight * c, row[3] + weight * d


@helper
def _average(store: Store, width: int, rate: float) -> None:
    for row in range(store.counts[0]["size"]):
        for column in range(width):
            live, mean = store.values[row, column], store.values[row, width + column]
            store.values[row, width + column] = mean + rate * (live - mean)
