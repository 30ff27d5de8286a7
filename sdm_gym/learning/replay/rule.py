"""Expected Sarsa(lambda) for the greedy policy, replaying stretches of experience backwards.

Besides values it learns the local noise: the log of how large TD errors are near a state, relative
to their size overall.
"""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym._jit import helper, subroutine
from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.store import Approximator, Features, Store, activate_apart, settle
from sdm_gym.arrays import Floats, Records
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.frozen import FrozenPolicy
from sdm_gym.learning.replay.buffer import NOTHING, Buffer, oldest, record
from sdm_gym.learning.replay.local_models import (
    LocalModels,
    average,
    read_noise,
    read_terms,
    shrink,
    write_noise,
    write_terms,
)
from sdm_gym.learning.rule import (
    NO_ACTION,
    Arrival,
    Workspace,
    any_allowed,
    epsilon_greedy,
    forbid,
    greedy,
    is_sound,
)
from sdm_gym.learning.settings import GrowingSettings
from sdm_gym.learning.stored import Arrays, Stored, in_range
from sdm_gym.rng import random

_LANE = np.dtype([("latest", "i8"), ("unlearned", "i8"), ("holding", "i8")])
TALLY = np.dtype(
    [
        ("credit", "f8"),  # replays that are due
        ("mean_error", "f8"),
        ("informed", "i8"),  # 1 once the state has made a difference to an outcome
        ("certainty", "f8"),  # that large errors are no noise: see growth/chance.py
    ]
)
_UNTRIED = 1e308  # in place of a reward


class Replay(NamedTuple):
    n_actions: int
    gamma: float
    trace_decay: float
    replay_ratio: float
    exact: bool  # a return stops at an exploring action, which would bias it
    constants: Constants
    buffer: Buffer
    models: LocalModels
    lanes: Records
    tally: Records
    last_rewards: Floats  # for each action

    @staticmethod
    def empty(
        n_coordinates: int,
        actions: Floats,
        n_slopes: int,
        settings: GrowingSettings,
        c: Constants,
        exact: bool,
    ) -> Replay:
        return Replay(
            len(actions),
            settings.gamma,
            settings.trace_decay,
            settings.replay_ratio,
            exact,
            c,
            Buffer.empty(c.capacity, n_coordinates, actions.shape[1]),
            LocalModels.sized(len(actions), n_slopes, c.leverage),
            np.zeros(0, _LANE),
            np.zeros(1, TALLY),
            np.full(len(actions), _UNTRIED),
        )

    def observe(
        self, approximator: Approximator, work: Workspace, x: Floats, arrival: Arrival
    ) -> None:
        lane, tally, c = self.lanes[arrival.lane], self.tally[0], self.constants
        lane["latest"] = record(self.buffer, x, arrival, lane["latest"])
        recorded = self.buffer.recorded[0]
        if not arrival.terminal:
            activate_apart(approximator, x, work.there)
            settle(approximator, 0, len(work.there.peaks), x, work.there, work.rng)
            work.cached[0]["lane"] = arrival.lane
        if arrival.action != NO_ACTION:
            lane["unlearned"] += 1
            tally["credit"] += self.replay_ratio
            _note_outcome(self, arrival)
        if arrival.last or lane["unlearned"] >= c.stretch:
            _replay(self, approximator, work, lane["latest"], lane["unlearned"])
            lane["unlearned"] = 0
        while tally["credit"] >= c.stretch:
            span = float(recorded - oldest(self.buffer))
            span *= c.recent if work.drifts and random(work.rng) < c.recent_replays else 1.0
            end = recorded - 1 - int(span * random(work.rng))
            _replay(self, approximator, work, end, c.stretch)
            tally["credit"] -= c.stretch
        if recorded % c.average_every == 0:
            window = max(c.window * recorded, c.average_every)
            average(self.models, approximator.store, c.average_every / window)
        if recorded % c.shrink_every == 0:
            shrink(self.models, approximator.store, _shrink_rate(self, work))

    def act(self, approximator: Approximator, work: Workspace, lane: int) -> int:
        buffer, state, c = self.buffer, self.lanes[lane], self.constants
        slot, epsilon = state["latest"] % len(buffer.steps), work.clock[0]["epsilon"]
        if work.cached[0]["lane"] != lane:
            activate_apart(approximator, buffer.states[slot], work.there)
        read_terms(self.models, approximator, buffer.states[slot], work.there)
        q, before = self.models.live[: self.n_actions], buffer.steps[slot]["action"]
        forbid(q, buffer.forbidden[slot])
        if c.roams and not self.tally[0]["informed"]:
            # No state is known to beat another, so there is nothing to exploit: roam far.
            if state["holding"] > 0 and before != NO_ACTION and q[before] > -math.inf:
                state["holding"] -= 1
                return int(before)
            if random(work.rng) < epsilon:
                state["holding"] = int(c.longest_roam ** random(work.rng)) - 1
                return any_allowed(q, work.rng)
        return epsilon_greedy(q, epsilon, work.rng)

    def action_values(
        self, approximator: Approximator, x: Floats, features: Features, q: Floats
    ) -> None:
        read_terms(self.models, approximator, x, features)
        for action in range(len(q)):
            q[action] = self.models.mean[action]

    def frozen(self, banks: Banks) -> FrozenPolicy:
        means = self.models.parts(banks.filled().values)[1]
        return FrozenPolicy.of(banks, means, self.models.leverage, self.n_actions)

    def features(self, banks: Banks) -> Features:
        return banks.features(self.models.n_terms)

    def columns(self) -> int:
        return self.models.columns()

    def usual_epsilon(self) -> float:
        return self.constants.epsilon * (1 - float(self.tally[0]["certainty"]))

    def visited_states(self, store: Store) -> Floats:
        return self.buffer.lasting()["states"]

    def adjusted(self, settings: GrowingSettings) -> Replay:
        return self._replace(gamma=settings.gamma, replay_ratio=settings.replay_ratio)

    def resized(self, n_lanes: int, mask_width: int) -> Replay:
        lanes, buffer = self.lanes, self.buffer
        if n_lanes != len(lanes):
            lanes = np.array([(NOTHING, 0, 0)] * n_lanes, _LANE)
        if mask_width != buffer.forbidden.shape[1]:
            buffer = buffer._replace(forbidden=np.zeros((len(buffer.steps), mask_width), np.bool_))
        return self._replace(lanes=lanes, buffer=buffer)

    def _counters(self) -> Arrays:
        return {"tally": self.tally, "replay_lanes": self.lanes, "last_rewards": self.last_rewards}

    def lasting(self) -> Arrays:
        return self._counters() | self.buffer.lasting()

    def restore(self, stored: Stored, store: Store) -> None:
        self.buffer.restore(stored, self.n_actions)
        stored.fill(self._counters())
        in_range("tally", self.tally["mean_error"], 0, math.inf)
        in_range("tally", self.tally["credit"], 0, self.constants.stretch)
        in_range("tally", self.tally["certainty"], 0, 1)
        in_range("replay_lanes", self.lanes["latest"], NOTHING, self.buffer.recorded[0] - 1)
        in_range("replay_lanes", self.lanes["unlearned"], 0, self.constants.stretch)


@helper
def _note_outcome(rule: Replay, arrival: Arrival) -> None:
    paid = rule.last_rewards[arrival.action]
    if arrival.terminal or (paid != _UNTRIED and paid != arrival.reward):
        rule.tally[0]["informed"] = 1
    rule.last_rewards[arrival.action] = arrival.reward


@subroutine
def _replay(
    rule: Replay, approximator: Approximator, work: Workspace, end: int, length: int
) -> None:
    """Update `length` transitions, from `end` back. Each hands its return to the one before."""
    values, buffer, c = approximator.store.values, rule.buffer, rule.constants
    live, mean = rule.models.live[: rule.n_actions], rule.models.mean[: rule.n_actions]
    chooser = mean if c.means_choose else live
    serial, action, target = end, NO_ACTION, 0.0
    for _ in range(length + 1):
        if serial < oldest(buffer) or work.clock[0]["fault"]:
            return
        slot = serial % len(buffer.steps)
        step, worth = buffer.steps[slot], 0.0
        if not step["terminal"]:
            activate_apart(approximator, buffer.states[slot], work.here)
            norm = read_terms(rule.models, approximator, buffer.states[slot], work.here)
            noise, taken = read_noise(values, work.here), live[max(action, 0)]
            forbid(chooser, buffer.forbidden[slot])
            worth = live[greedy(chooser)]
            if action != NO_ACTION:
                _learn(rule, values, work, action, target - taken, noise, norm)
                if not rule.exact or taken >= worth:
                    trace_decay = rule.trace_decay * trust(rule, noise) ** c.trace_trust_power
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
    tally, c = rule.tally[0], rule.constants
    change = _step_size(rule, work) * trust(rule, noise) * error
    if not is_sound(change, work.clock[0]):
        return
    for other in range(rule.n_actions):
        rule.models.changes[other] = (change if other == action else c.shared * change) / norm
    span = min(c.error_span, 1 + rule.buffer.recorded[0] / c.error_spans_lived)
    tally["mean_error"] += (abs(error) - tally["mean_error"]) / span
    surprise = abs(error) / (tally["mean_error"] * math.exp(max(noise, -30.0)) + 1e-300)
    if noise < -c.quiet:
        surprise = max(surprise, 1.0)
    write_terms(rule.models, values, work.here)
    write_noise(values, work.here, math.log1p(c.noise_rate * (surprise - 1)))


@helper
def _step_size(rule: Replay, work: Workspace) -> float:
    age = rule.buffer.recorded[0] / rule.constants.settling
    return float(work.clock[0]["learning_rate"] / math.sqrt(1 + age))


@helper
def _shrink_rate(rule: Replay, work: Workspace) -> float:
    """The penalty is paid once for each pass over the stored experience, so data outweigh it."""
    c = rule.constants
    stored = c.shortest_pass + rule.buffer.recorded[0] - oldest(rule.buffer)
    passes = (1 + rule.replay_ratio) * c.shrink_every / stored
    penalty = c.shrinkage * (1 - rule.tally[0]["certainty"])
    return float(min(1.0, penalty * _step_size(rule, work) * passes))


@helper
def trust(rule: Replay, noise: float) -> float:
    """The weight of an update. Noisy states count less, or they would blur quiet neighbours."""
    least = max(rule.constants.least_trust, float(rule.tally[0]["certainty"]))
    return max(least, math.exp(-rule.constants.trust_power * max(noise, 0.0)))
