"""Expected Sarsa(lambda) for the greedy policy, replaying stretches of experience backwards.

A location's row holds its live values, their running means, and its share of the local noise:
the log of how large TD errors are there, relative to their size overall.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sdm_gym.agents.rule import NO_ACTION, Arrival, Workspace, epsilon_greedy, greedy, is_sound
from sdm_gym.agents.stored import Arrays, Stored, in_range
from sdm_gym.approximators.store import Approximator, Features, Store, activate_apart, cover
from sdm_gym.arrays import Floats, Records
from sdm_gym.jit import helper, subroutine
from sdm_gym.rng import below, random

CAPACITY = 100_000  # decisions kept for replay
STRETCH = 16
_AVERAGE_EVERY = 32
_LONGEST_HOLD = 64.0
_NOISE_RATE = 0.03

STEP = np.dtype([("before", "i8"), ("reward", "f8"), ("action", "i8"), ("terminal", "i8")])
_LANE = np.dtype([("latest", "i8"), ("unlearned", "i8"), ("holding", "i8")])
_TALLY = np.dtype(
    [
        ("recorded", "i8"),
        ("credit", "f8"),  # replays that are due
        ("mean_error", "f8"),
        ("reward", "f8"),  # the latest
        ("outcomes", "i8"),
    ]
)
_NOTHING = -1


class Replay(NamedTuple):
    n_actions: int
    gamma: float
    trace_decay: float
    replay_ratio: float
    states: Floats  # a ring, shared by the lanes
    steps: Records  # how each state was reached; `before` counts from the first state ever
    lanes: Records
    tally: Records
    live: Floats  # scratch, per action and padded to a multiple of 4
    mean: Floats
    changes: Floats
    exact: bool = False  # a return stops at an exploring action, which would bias it
    # The method's constants. They are fields so that benchmarks/ablation.py can vary them.
    shared: float = 0.8  # of an update, what the other actions get too
    recent: float = 0.5  # of the replays, those drawn from the newest tenth of the ring
    window: float = 0.15  # of the agent's life, what the running means span
    settling: float = 50_000.0  # decisions until the step size starts to fall
    least_trust: float = 0.05
    means_choose: bool = True
    roams: bool = True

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
            np.zeros(padded),
        )

    def decide(
        self, approximator: Approximator, work: Workspace, x: Floats, arrival: Arrival
    ) -> int:
        lane, tally, store = self.lanes[arrival.lane], self.tally[0], approximator.store
        _record(self, x, arrival)
        if not arrival.terminal:
            settle(approximator, work, x)
        if arrival.action != NO_ACTION:
            lane["unlearned"] += 1
            tally["credit"] += self.replay_ratio
            _note_outcome(tally, arrival)
        if arrival.last or lane["unlearned"] >= STRETCH:
            _replay(self, approximator, work, lane["latest"], lane["unlearned"])
            lane["unlearned"] = 0
        while tally["credit"] >= STRETCH:
            span = min(tally["recorded"], len(self.steps))
            span *= 0.1 if random(work.rng) < self.recent else 1.0
            end = tally["recorded"] - 1 - int(span * random(work.rng))
            _replay(self, approximator, work, end, STRETCH)
            tally["credit"] -= STRETCH
        if tally["recorded"] % _AVERAGE_EVERY == 0:
            window = max(self.window * tally["recorded"], _AVERAGE_EVERY)
            _average(store, len(self.live), _AVERAGE_EVERY / window)
        if arrival.last:
            return 0
        epsilon = work.clock[0]["epsilon"]
        if self.roams and tally["outcomes"] < 2:
            # Every step so far has paid the same, so there is nothing to exploit: roam far.
            if lane["holding"] > 0 and arrival.action != NO_ACTION:
                lane["holding"] -= 1
                return arrival.action
            if random(work.rng) < epsilon:
                lane["holding"] = int(_LONGEST_HOLD ** random(work.rng)) - 1
                return below(work.rng, self.n_actions)
        read_all(store.values, 0, work.there, self.live)
        return epsilon_greedy(self.live[: self.n_actions], epsilon, work.rng)

    def action_values(self, values: Floats, features: Features, q: Floats) -> None:
        read_all(values, len(self.live), features, self.mean)
        for action in range(len(q)):
            q[action] = self.mean[action]

    def columns(self) -> int:
        return 2 * len(self.live) + 1

    def with_lanes(self, n_lanes: int) -> "Replay":
        return self._replace(lanes=np.array([(_NOTHING, 0, 0)] * n_lanes, _LANE))

    def location_values(self, store: Store) -> Floats:
        return store.values[:, len(self.live) :][:, : self.n_actions].copy()

    def __reduce__(self) -> tuple[Any, ...]:
        states = self.stored_states()  # the rest of the ring can be hundreds of megabytes of 0
        return _refilled, (tuple(self._replace(states=states, steps=self.steps[: len(states)])),)

    def stored_states(self) -> Floats:
        return self.states[: self.tally[0]["recorded"]]

    def lasting(self) -> Arrays:
        states = self.stored_states()
        steps = self.steps[: len(states)]
        return {"tally": self.tally, "replay_lanes": self.lanes, "states": states, "steps": steps}

    def restore(self, stored: Stored, store: Store) -> None:
        stored.fill({"tally": self.tally})
        recorded, credit, mean_error, *_ = self.tally.item()
        in_range("tally", recorded, 0)
        in_range("tally", mean_error, 0, math.inf)
        in_range("tally", credit, 0, STRETCH)
        stored.fill(self.lasting())
        steps = self.lasting()["steps"]
        in_range("steps", steps["action"], NO_ACTION, self.n_actions - 1)
        in_range("steps", steps["before"], _NOTHING, recorded - 1)
        in_range("replay_lanes", self.lanes["latest"], _NOTHING, recorded - 1)
        in_range("replay_lanes", self.lanes["unlearned"], 0, STRETCH)


def _refilled(fields: tuple[Any, ...]) -> Replay:
    rule = Replay._make(fields)
    states, steps = np.zeros((CAPACITY, rule.states.shape[1])), np.zeros(CAPACITY, STEP)
    states[: len(rule.states)], steps[: len(rule.steps)] = rule.states, rule.steps
    return rule._replace(states=states, steps=steps)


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
def _note_outcome(tally: Any, arrival: Arrival) -> None:
    """Count the different outcomes seen, up to 2. A terminal state is different enough."""
    if arrival.terminal:
        tally["outcomes"] = 2
    elif tally["outcomes"] == 0 or arrival.reward != tally["reward"]:
        tally["outcomes"], tally["reward"] = min(tally["outcomes"] + 1, 2), arrival.reward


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
    """Update `length` transitions, from `end` back. Each hands its return to the one before."""
    values, recorded = approximator.store.values, rule.tally[0]["recorded"]
    live, mean = rule.live[: rule.n_actions], rule.mean[: rule.n_actions]
    serial, action, target = end, NO_ACTION, 0.0
    for _ in range(length + 1):
        if serial < max(0, recorded - len(rule.steps)) or work.clock[0]["fault"]:
            return
        slot = serial % len(rule.steps)
        step, worth = rule.steps[slot], 0.0
        if not step["terminal"]:
            activate_apart(approximator, rule.states[slot], work.here)
            read_all(values, 0, work.here, rule.live)
            read_all(values, len(rule.live), work.here, rule.mean)
            # The means pick the action, so that the luck of the live values is not passed on.
            worth = live[greedy(mean if rule.means_choose else live)]
            if action != NO_ACTION:
                _learn(rule, values, work, action, target - live[action])
                if not rule.exact or live[action] >= worth:
                    worth += rule.trace_decay * (target - worth)
        serial, action = step["before"], step["action"]
        target = step["reward"] + rule.gamma * worth


@helper
def _learn(rule: Replay, values: Floats, work: Workspace, action: int, error: float) -> None:
    tally, clock = rule.tally[0], work.clock[0]
    noise = read_noise(values, work.here)
    rate = clock["learning_rate"] / math.sqrt(1 + tally["recorded"] / rule.settling)
    change = rate * trust(rule, noise) * error
    if not is_sound(change, clock):
        return
    for other in range(rule.n_actions):
        rule.changes[other] = change if other == action else rule.shared * change
    span = min(1000, 1 + tally["recorded"] / 10)
    tally["mean_error"] += (abs(error) - tally["mean_error"]) / span
    surprise = abs(error) / (tally["mean_error"] * math.exp(max(noise, -30.0)) + 1e-300)
    if noise < -3:  # quiet enough: a long silence must not make the next error seem vast
        surprise = max(surprise, 1.0)
    write_all(values, work.here, rule.changes, math.log1p(_NOISE_RATE * (surprise - 1)))


@helper
def trust(rule: Replay, noise: float) -> float:
    """The weight of an update. Noisy states count less, or they would blur their quiet neighbours.

    It depends on the state alone, so a table's values stay unbiased.
    """
    return max(rule.least_trust, math.exp(-1.5 * max(noise, 0.0)))


@helper
def read_noise(values: Floats, features: Features) -> float:
    noise = 0.0
    for i in range(features.starts[-1]):
        noise += features.weights[i] * values[features.rows[i], -1]
    return noise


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
def write_all(values: Floats, features: Features, changes: Floats, noise: float) -> None:
    """Eq. 3, scaled so that each action's value moves by exactly its change."""
    norm = 1e-300
    for i in range(features.starts[-1]):
        norm += features.weights[i] ** 2
    for i in range(features.starts[-1]):
        values[features.rows[i], -1] += features.weights[i] * (noise / norm)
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
