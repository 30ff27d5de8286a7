"""Expected Sarsa(lambda) for the greedy policy, replaying stretches of experience backwards.

Besides values it learns the local noise: the log of how large TD errors are near a state, relative
to their size overall.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sdm_gym.agents.contents import (
    Contents,
    average,
    read_noise,
    read_terms,
    shrink,
    write_noise,
    write_terms,
)
from sdm_gym.agents.rule import NO_ACTION, Arrival, Workspace, epsilon_greedy, greedy, is_sound
from sdm_gym.agents.stored import Arrays, Stored, in_range
from sdm_gym.approximators.store import Approximator, Features, Store, activate_apart, cover
from sdm_gym.approximators.table import Table
from sdm_gym.arrays import Floats, Records, Words
from sdm_gym.jit import helper, subroutine
from sdm_gym.rng import below, random

CAPACITY = 100_000  # decisions kept for replay
STRETCH = 16
_AVERAGE_EVERY, _SHRINK_EVERY = 32, 128  # decisions
_SHORTEST_PASS = 2_000
_LONGEST_HOLD = 64.0
_NOISE_RATE = 0.03

STEP = np.dtype([("before", "i8"), ("reward", "f8"), ("action", "i8"), ("terminal", "i8")])
_LANE = np.dtype([("latest", "i8"), ("unlearned", "i8"), ("holding", "i8")])
_TALLY = np.dtype(
    [
        ("recorded", "i8"),
        ("credit", "f8"),  # replays that are due
        ("mean_error", "f8"),
        ("informed", "i8"),  # 1 once the state has made a difference to an outcome
        ("certainty", "f8"),  # that large errors are no noise: see chance.py
    ]
)
_NOTHING = -1
_UNTRIED = 1e308  # in place of a reward


class Replay(NamedTuple):
    n_actions: int
    gamma: float
    trace_decay: float
    replay_ratio: float
    states: Floats  # a ring, shared by the lanes
    steps: Records  # how each state was reached; `before` counts from the first state ever
    lanes: Records
    tally: Records
    last_rewards: Floats  # for each action
    contents: Contents
    exact: bool = False  # a return stops at an exploring action, which would bias it
    drifts: bool = False  # the env rescales as it goes, so old experience is in outdated units
    # The method's constants. They are fields so that benchmarks/ablation.py can vary them.
    shared: float = 0.6  # of an update, what the other actions get too
    shrinkage: float = 1.5  # the ridge penalty on differences between actions
    window: float = 0.2  # of the agent's life, what the running means span
    settling: float = 200_000.0  # decisions until the step size starts to fall
    least_trust: float = 0.08
    trace_trust_power: float = 1.5  # lambda is scaled by this power of the trust
    means_choose: bool = True
    roams: bool = True

    @staticmethod
    def empty(
        n_coordinates: int,
        contents: Contents,
        gamma: float,
        trace_decay: float,
        replay_ratio: float,
    ) -> Replay:
        return Replay(
            contents.n_actions,
            gamma,
            trace_decay,
            replay_ratio,
            np.zeros((CAPACITY, n_coordinates)),
            np.zeros(CAPACITY, STEP),
            np.zeros(0, _LANE),
            np.zeros(1, _TALLY),
            np.full(contents.n_actions, _UNTRIED),
            contents,
        )

    def decide(
        self, approximator: Approximator, work: Workspace, x: Floats, arrival: Arrival
    ) -> int:
        lane, tally, store = self.lanes[arrival.lane], self.tally[0], approximator.store
        _record(self, x, arrival)
        if not arrival.terminal:
            settle(approximator, x, work.there, work.rng)
        if arrival.action != NO_ACTION:
            lane["unlearned"] += 1
            tally["credit"] += self.replay_ratio
            _note_outcome(self, arrival)
        if arrival.last or lane["unlearned"] >= STRETCH:
            _replay(self, approximator, work, lane["latest"], lane["unlearned"])
            lane["unlearned"] = 0
        while tally["credit"] >= STRETCH:
            span = min(tally["recorded"], len(self.steps))
            span *= 0.1 if self.drifts and random(work.rng) < 0.5 else 1.0
            end = tally["recorded"] - 1 - int(span * random(work.rng))
            _replay(self, approximator, work, end, STRETCH)
            tally["credit"] -= STRETCH
        if tally["recorded"] % _AVERAGE_EVERY == 0:
            window = max(self.window * tally["recorded"], _AVERAGE_EVERY)
            average(self.contents, store, _AVERAGE_EVERY / window)
        if tally["recorded"] % _SHRINK_EVERY == 0:
            shrink(self.contents, store, _shrink_rate(self, work))
        if arrival.last:
            return 0
        epsilon = work.clock[0]["epsilon"]
        if self.roams and not tally["informed"]:
            # No state is known to beat another, so there is nothing to exploit: roam far.
            if lane["holding"] > 0 and arrival.action != NO_ACTION:
                lane["holding"] -= 1
                return arrival.action
            if random(work.rng) < epsilon:
                lane["holding"] = int(_LONGEST_HOLD ** random(work.rng)) - 1
                return below(work.rng, self.n_actions)
        read_terms(self.contents, approximator, x, work.there)
        return epsilon_greedy(self.contents.live[: self.n_actions], epsilon, work.rng)

    def action_values(
        self, approximator: Approximator, x: Floats, features: Features, q: Floats
    ) -> None:
        read_terms(self.contents, approximator, x, features)
        for action in range(len(q)):
            q[action] = self.contents.mean[action]

    def contributions(self, store: Store, features: Features) -> Floats:
        return self.contents.contributions(store, features)

    def features(self, table: Table) -> Features:
        return table.features(self.contents.n_terms)

    def columns(self) -> int:
        return self.contents.columns()

    def with_lanes(self, n_lanes: int) -> Replay:
        return self._replace(lanes=np.array([(_NOTHING, 0, 0)] * n_lanes, _LANE))

    def location_values(self, store: Store) -> Floats:
        return self.contents.parts(store.values)[1][:, 0].copy()

    def __reduce__(self) -> tuple[Any, ...]:
        states = self.stored_states()  # the rest of the ring can be hundreds of megabytes of 0
        return _refilled, (tuple(self._replace(states=states, steps=self.steps[: len(states)])),)

    def stored_states(self) -> Floats:
        return self.states[: self.tally[0]["recorded"]]

    def lasting(self) -> Arrays:
        states = self.stored_states()
        steps = self.steps[: len(states)]
        counters = {"tally": self.tally, "replay_lanes": self.lanes}
        return counters | {"last_rewards": self.last_rewards, "states": states, "steps": steps}

    def restore(self, stored: Stored, store: Store) -> None:
        stored.fill({"tally": self.tally})
        recorded, credit, mean_error, _, certainty = self.tally.item()
        in_range("tally", recorded, 0)
        in_range("tally", mean_error, 0, math.inf)
        in_range("tally", credit, 0, STRETCH)
        in_range("tally", certainty, 0, 1)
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
def _note_outcome(rule: Replay, arrival: Arrival) -> None:
    paid = rule.last_rewards[arrival.action]
    if arrival.terminal or (paid != _UNTRIED and paid != arrival.reward):
        rule.tally[0]["informed"] = 1
    rule.last_rewards[arrival.action] = arrival.reward


@helper
def settle(approximator: Approximator, x: Floats, features: Features, rng: Words) -> None:
    """Allocate around `x`, and fill `features` for it."""
    for again in range(2):
        activate_apart(approximator, x, features)
        if again or not cover(approximator, 0, len(features.peaks), x, features, rng):
            break


@subroutine
def _replay(
    rule: Replay, approximator: Approximator, work: Workspace, end: int, length: int
) -> None:
    """Update `length` transitions, from `end` back. Each hands its return to the one before."""
    values, recorded = approximator.store.values, rule.tally[0]["recorded"]
    live, mean = rule.contents.live[: rule.n_actions], rule.contents.mean[: rule.n_actions]
    serial, action, target = end, NO_ACTION, 0.0
    for _ in range(length + 1):
        if serial < max(0, recorded - len(rule.steps)) or work.clock[0]["fault"]:
            return
        slot = serial % len(rule.steps)
        step, worth = rule.steps[slot], 0.0
        if not step["terminal"]:
            activate_apart(approximator, rule.states[slot], work.here)
            norm = read_terms(rule.contents, approximator, rule.states[slot], work.here)
            noise = read_noise(values, work.here)
            # The means pick the action, so that the luck of the live values is not passed on.
            worth = live[greedy(mean if rule.means_choose else live)]
            if action != NO_ACTION:
                _learn(rule, values, work, action, target - live[action], noise, norm)
                if not rule.exact or live[action] >= worth:
                    # A return through a noisy state is itself noisy: lean on the value instead.
                    trace_decay = rule.trace_decay * trust(rule, noise) ** rule.trace_trust_power
                    worth += trace_decay * (target - worth)
        serial, action = step["before"], step["action"]
        target = step["reward"] + rule.gamma * worth


@helper
def _learn(
    rule: Replay,
    values: Floats,
    work: Workspace,
    action: int,
    error: float,
    noise: float,
    norm: float,
) -> None:
    tally, change = rule.tally[0], _step_size(rule, work) * trust(rule, noise) * error
    if not is_sound(change, work.clock[0]):
        return
    for other in range(rule.n_actions):
        rule.contents.changes[other] = (change if other == action else rule.shared * change) / norm
    span = min(1000, 1 + tally["recorded"] / 10)
    tally["mean_error"] += (abs(error) - tally["mean_error"]) / span
    surprise = abs(error) / (tally["mean_error"] * math.exp(max(noise, -30.0)) + 1e-300)
    if noise < -3:  # quiet enough: a long silence must not make the next error seem vast
        surprise = max(surprise, 1.0)
    write_terms(rule.contents, values, work.here)
    write_noise(values, work.here, math.log1p(_NOISE_RATE * (surprise - 1)))


@helper
def _step_size(rule: Replay, work: Workspace) -> float:
    age = rule.tally[0]["recorded"] / rule.settling
    return float(work.clock[0]["learning_rate"] / math.sqrt(1 + age))


@helper
def _shrink_rate(rule: Replay, work: Workspace) -> float:
    """The penalty is paid once for each pass over the stored experience, so data outweigh it."""
    stored = _SHORTEST_PASS + min(rule.tally[0]["recorded"], len(rule.steps))
    passes = (1 + rule.replay_ratio) * _SHRINK_EVERY / stored
    penalty = rule.shrinkage * (1 - rule.tally[0]["certainty"])
    return float(min(1.0, penalty * _step_size(rule, work) * passes))


@helper
def trust(rule: Replay, noise: float) -> float:
    """The weight of an update. Noisy states count less, or they would blur their quiet neighbours.

    It depends on the state alone, so a table's values stay unbiased.
    """
    least = max(rule.least_trust, float(rule.tally[0]["certainty"]))
    return max(least, math.exp(-1.5 * max(noise, 0.0)))
