"""Expected Sarsa(lambda) for the greedy policy, replaying stretches of experience backwards.

Besides values it learns the local noise: the log of how large TD errors are near a state, relative
to their size overall.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sdm_gym._jit import helper, subroutine
from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.store import Approximator, Features, Store, activate_apart, settle
from sdm_gym.arrays import Flags, Floats, Records, signed
from sdm_gym.learning import discount
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.discount import UNSET, backed_up, fade, level
from sdm_gym.learning.frozen import FrozenPolicy
from sdm_gym.learning.reader import Reader
from sdm_gym.learning.replay.buffer import NOTHING, Buffer, age, oldest, record
from sdm_gym.learning.replay.exploration import roam
from sdm_gym.learning.replay.local_models import (
    LocalModels,
    favour,
    read_noise,
    read_terms,
    write_noise,
    write_terms,
)
from sdm_gym.learning.replay.sweep import begin_sweep
from sdm_gym.learning.rule import (
    NO_ACTION,
    Arrival,
    Workspace,
    epsilon_greedy,
    forbid,
    greedy,
    is_sound,
)
from sdm_gym.learning.settings import GrowingSettings
from sdm_gym.rng import below
from sdm_gym.stored import Arrays, Stored, in_range

_LANE = np.dtype([("latest", "i8"), ("unlearned", "i8"), ("holding", "i8")])
TALLY = np.dtype(
    [
        ("credit", "f8"),  # replays that are due
        ("mean_error", "f8"),
        ("mean_level", "f8"),  # what the locations' running means are relative to
        ("best_rate", "f8"),  # the greatest reward for a step
        ("ends", "i8"),  # 1 once an episode has terminated
        ("logged", "i8"),  # the rows before this one came from a log
        ("margin", "f8"),  # by which its actions should lead those that it never took
        # Reviews set the rest.
        ("informed", "i8"),  # 1 once the state is known to make a difference to the return
        ("table", "i8"),  # not 0 while each state has one location: nothing may bias its values
        ("certainty", "f8"),  # that large errors are no noise
        ("rate", "f8"),  # the reward that values are relative to
        ("hold", "f8"),  # what the plant's pace calls for, in the steps that gamma discounts
        ("horizon", "f8"),
    ]
)
ACCIDENTS = np.dtype([("premium", "f8"), ("updates", "f8")])
TABLE_ON_TRIAL, TABLE_KEPT = 1, 2


class Replay(NamedTuple):
    n_actions: int
    gamma: float  # as given, or UNSET
    action_repeat: int  # likewise
    trace_decay: float
    replay_ratio: float
    constants: Constants
    places: Floats  # [axis, action]: actions that lie less than 1 apart share more
    buffer: Buffer
    models: LocalModels
    lanes: Records
    tally: Records
    accidents: Records  # for each action

    @staticmethod
    def empty(size: int, places: Floats, settings: GrowingSettings, c: Constants) -> Replay:
        tally = np.zeros(1, TALLY)
        tally["hold"], tally["horizon"], tally["best_rate"] = 1, c.horizon, -1e300
        return Replay(
            len(places),
            UNSET,
            settings.action_repeat or UNSET,
            settings.trace_decay,
            settings.replay_ratio,
            c,
            np.ascontiguousarray(places.T) / max(c.action_reach, 1e-9),
            Buffer.empty(c.capacity, size, places.shape[1]),
            LocalModels.sized(len(places), min(size, c.most_slopes), c.leverage),
            np.zeros(0, _LANE),
            tally,
            np.zeros(len(places), ACCIDENTS),
        ).adjusted(settings)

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
            tally["best_rate"] = max(tally["best_rate"], arrival.reward / arrival.duration)
        if arrival.terminal:
            tally["ends"] = tally["informed"] = 1
            if fade(self) * work.clock[0]["age"] < 1:  # no rate lasts as long as the level assumes
                tally["rate"] = 0.0
        if arrival.last or lane["unlearned"] >= c.stretch:
            _replay(self, approximator, work, lane["latest"], lane["unlearned"])
            lane["unlearned"] = 0
        while tally["credit"] >= c.stretch:
            end = recorded - 1 - below(work.rng, recorded - oldest(self.buffer))
            _replay(self, approximator, work, end, c.stretch)
            tally["credit"] -= c.stretch
        due = work.progress[0]
        due["pull"] = due["shrink"] = 0.0
        if recorded % c.average_every == 0:
            due["pull"] = c.average_every / max(c.window * age(self.buffer), c.average_every)
            tally["mean_level"] += due["pull"] * (level(self) - tally["mean_level"])
        if recorded % c.shrink_every == 0 and not tally["table"]:
            due["shrink"] = _shrink_rate(self, work)
        if due["pull"] or due["shrink"]:
            begin_sweep(self.models, approximator.store, work.progress)

    def act(self, approximator: Approximator, work: Workspace, lane: int) -> int:
        buffer, state, c = self.buffer, self.lanes[lane], self.constants
        slot, epsilon = state["latest"] % len(buffer.steps), work.clock[0]["epsilon"]
        if work.cached[0]["lane"] != lane:
            activate_apart(approximator, buffer.states[slot], work.there)
        read_terms(self.models, approximator, buffer.states[slot], work.there)
        q, before = self.models.live[: self.n_actions], buffer.steps[slot]["action"]
        _give_head_start(self, work.there, q)
        forbid(q, buffer.forbidden[slot])
        if c.roams and not (self.tally[0]["informed"] or _holds_a_log(self)):
            return roam(q, signed(before), state, epsilon, work.rng, c)
        return epsilon_greedy(q, epsilon, work.rng)

    def action_values(
        self, approximator: Approximator, x: Floats, features: Features, q: Floats
    ) -> None:
        read_terms(self.models, approximator, x, features)
        known = self.tally[0]["mean_level"] if features.starts[-1] else 0.0
        for action in range(len(q)):
            q[action] = known + self.models.mean[action]
        _give_head_start(self, features, q)

    def frozen(self, banks: Banks) -> FrozenPolicy:
        means = self.models.parts(banks.filled().values)[1]
        if (favourite := self.constants.favourite) != NO_ACTION:
            means = means.copy()
            means[:, 0, favourite] += _head_start(self) / max(1, len(banks.geometry.radii))
        known = float(self.tally[0]["mean_level"])
        return FrozenPolicy.of(banks, means, self.models.leverage, known, self.n_actions)

    def reader(self, banks: Banks) -> Reader:
        return Reader(banks, self)

    def features(self, banks: Banks) -> Features:
        return banks.features(self.models.n_terms)

    def columns(self) -> int:
        return self.models.columns()

    def pace(self) -> tuple[float, int]:
        return discount.pace(self, self.constants.horizon)

    def usual_epsilon(self) -> float:
        return self.constants.epsilon * (1 - float(self.tally[0]["certainty"]))

    def visited_states(self, banks: Banks) -> Floats:
        return self.buffer.lasting()["states"]

    def adjusted(self, settings: GrowingSettings) -> Replay:
        gamma = float(UNSET if settings.gamma is None else settings.gamma)
        return self._replace(gamma=gamma, replay_ratio=settings.replay_ratio)

    def forget(self) -> None:
        """Keep the memory, but start again as a young agent does."""
        self.buffer.forget()
        self.tally["certainty"], self.accidents[:] = 0, 0

    def resized(self, n_lanes: int, mask_width: int) -> Replay:
        lanes, buffer = self.lanes, self.buffer
        if n_lanes != len(lanes):
            lanes = np.array([(NOTHING, 0, 0)] * n_lanes, _LANE)
        if mask_width != buffer.forbidden.shape[1]:
            buffer = buffer._replace(forbidden=np.zeros((len(buffer.steps), mask_width), np.bool_))
        return self._replace(lanes=lanes, buffer=buffer)

    def _counters(self) -> Arrays:
        return {"tally": self.tally, "replay_lanes": self.lanes, "accidents": self.accidents}

    def lasting(self) -> Arrays:
        return self._counters() | self.buffer.lasting()

    def restore(self, stored: Stored, banks: Banks) -> None:
        self.buffer.restore(stored, self.n_actions)
        stored.fill(self._counters())
        in_range("favourite", self.constants.favourite, NO_ACTION, self.n_actions - 1)
        in_range("tally", [self.tally["mean_error"], self.tally["margin"]], 0, math.inf)
        in_range("tally", self.tally["credit"], 0, self.constants.stretch)
        in_range("tally", self.tally["certainty"], 0, 1)
        in_range("tally", [self.tally["hold"], self.tally["horizon"]], 1, 1e15)
        in_range("accidents", self.accidents["updates"], 0, math.inf)
        in_range("replay_lanes", self.lanes["latest"], NOTHING, self.buffer.recorded[0] - 1)
        in_range("replay_lanes", self.lanes["unlearned"], 0, self.constants.stretch)


@helper
def _head_start(rule: Replay) -> float:
    return float(rule.constants.head_start * rule.tally[0]["mean_error"])


@helper
def _give_head_start(rule: Replay, features: Features, q: Floats) -> None:
    """Another action must beat the favourite by more than chance would. Each bank has its say."""
    if rule.constants.favourite != NO_ACTION:
        weight = 0.0
        for i in range(features.starts[-1]):
            weight += features.weights[i] / len(features.peaks)
        q[rule.constants.favourite] += weight * _head_start(rule) + 1e-300


@subroutine
def _demote(rule: Replay, values: Floats, here: Features, forbidden: Flags, norm: float) -> None:
    """Put a table's forbidden actions below the others, so that it also serves without masks.

    Where locations are shared, that would spill over to states that allow the action.
    """
    live, changes, worst = rule.models.live, rule.models.changes, math.inf
    for action in range(len(forbidden)):
        worst = worst if forbidden[action] else min(worst, live[action])
    worst -= rule.tally[0]["mean_error"]
    for action in range(len(forbidden)):
        changes[action] = (worst - live[action]) / norm if forbidden[action] else 0.0
    write_terms(rule.models, values, here)


@helper
def _ceiling(rule: Replay) -> float:
    """The most that a state can be worth, above the level, once the rewards are known.

    With no end to pin them, values can run away at states that a time limit always cuts off.
    """
    tally = rule.tally[0]
    if tally["ends"] or not tally["informed"] or not fade(rule):
        return math.inf
    return float(max(0.0, tally["best_rate"] - tally["rate"]) / fade(rule))


@subroutine
def _replay(
    rule: Replay, approximator: Approximator, work: Workspace, end: int, length: int
) -> None:
    """Update `length` transitions, from `end` back. Each hands its return to the one before."""
    values, buffer, c = approximator.store.values, rule.buffer, rule.constants
    live, mean = rule.models.live[: rule.n_actions], rule.models.mean[: rule.n_actions]
    chooser = mean if c.means_choose else live
    serial, action, target, ceiling = end, NO_ACTION, 0.0, _ceiling(rule)
    for _ in range(length + 1):
        if serial < oldest(buffer) or work.clock[0]["fault"]:
            return
        slot = serial % len(buffer.steps)
        step, worth = buffer.steps[slot], -level(rule)
        if not step["terminal"]:
            activate_apart(approximator, buffer.states[slot], work.here)
            norm = read_terms(rule.models, approximator, buffer.states[slot], work.here)
            work.progress[0]["replayed"] += signed(work.here.n_listed[0])
            noise, taken = read_noise(values, work.here), live[max(action, 0)]
            if buffer.forbidden.shape[1] and rule.tally[0]["table"]:
                _demote(rule, values, work.here, buffer.forbidden[slot], norm)
            _give_head_start(rule, work.here, chooser)
            forbid(chooser, buffer.forbidden[slot])
            worth = min(live[greedy(chooser)], ceiling)
            if action != NO_ACTION:
                error, doubt = target - taken, _doubt(rule, approximator.store, serial)
                target = taken + _learn(rule, values, work, action, error, noise, norm, doubt)
                # In a table a return stops at an exploring action, which would bias it.
                if not rule.tally[0]["table"] or taken >= worth:
                    trace_decay = rule.trace_decay * trust(rule, noise) ** c.trace_trust_power
                    worth += trace_decay * (target - worth)
        serial, action = step["before"], signed(step["action"])
        target = backed_up(rule, step["reward"], step["duration"], worth)


@helper
def _learn(
    rule: Replay,
    values: Floats,
    work: Workspace,
    action: int,
    error: float,
    noise: float,
    norm: float,
    doubt: float,
) -> float:
    """Learn from a TD error, and return it as it was taken."""
    tally, c = rule.tally[0], rule.constants
    if not is_sound(error * work.clock[0]["learning_rate"], work.clock[0]):
        return 0.0
    span = min(c.error_span, 1 + age(rule.buffer) / c.error_spans_lived)
    tally["mean_error"] += (abs(error) - tally["mean_error"]) / span
    expected = tally["mean_error"] * math.exp(max(noise, -30.0))
    surprise = abs(error) / (expected + 1e-300)
    if noise < -c.quiet:
        surprise = max(surprise, 1.0)
    write_noise(values, work.here, math.log1p(c.noise_rate * (surprise - 1)))
    if not tally["table"]:  # there states have nothing in common
        error = _insured(rule.accidents[action], error, c.accident * expected, c)
    change = _step_size(rule, work) * trust(rule, noise) * error / norm
    shared = 0.0 if tally["table"] else c.logged_shared if doubt else c.shared
    alike = rule.models.changes
    for other in range(rule.n_actions):
        alike[other] = 1.0
    for axis in range(len(rule.places)):
        places = rule.places[axis]
        for other in range(rule.n_actions):
            alike[other] *= max(0.0, 1 - abs(places[other] - places[action]))
    for other in range(rule.n_actions):
        rule.models.changes[other] = change * (shared + (1 - shared) * alike[other])
    if doubt:
        live, step = rule.models.live, _step_size(rule, work) * trust(rule, noise) / norm
        # Errors can vanish while an untried action still leads, so its lead pulls too.
        lead = live[greedy(live[: rule.n_actions])] - live[action] + tally["margin"]
        pull = doubt * expected + c.tether * (1 - shared) * lead
        favour(rule.models, action, step * pull, c.softness * (expected + tally["margin"]))
    write_terms(rule.models, values, work.here)
    return error


@helper
def _holds_a_log(rule: Replay) -> bool:
    return bool(rule.tally[0]["logged"] > oldest(rule.buffer))


@helper
def _doubt(rule: Replay, store: Store, serial: int) -> float:
    """For a logged row, the share of the local noise that may be a false lead. Else 0.

    It grows with the locations to a row, since each can fit some of the noise.
    """
    if serial >= rule.tally[0]["logged"]:
        return 0.0
    c, stored = rule.constants, rule.buffer.recorded[0] - oldest(rule.buffer)
    return float(min(c.doubt * store.counts[0]["size"] / stored, c.most_doubt))


@helper
def _insured(accidents: Any, error: float, limit: float, c: Constants) -> float:
    """An error past the limit says little about its state, so all the action's steps share it.

    The mean is kept. Where such errors recur, the local noise soon lifts the limit.
    """
    own = min(max(error, -limit), limit)
    accidents["updates"] += 1
    span = 1 + c.premium_window * accidents["updates"]
    accidents["premium"] += (error - own - accidents["premium"]) / span
    return float(own + accidents["premium"])


@helper
def _step_size(rule: Replay, work: Workspace) -> float:
    c = rule.constants
    settled = age(rule.buffer) / (c.table_settling if rule.tally[0]["table"] else c.settling)
    return float(work.clock[0]["learning_rate"] / math.sqrt(1 + settled))


@helper
def _shrink_rate(rule: Replay, work: Workspace) -> float:
    """The penalty is paid once for each pass over the stored experience, so data outweigh it."""
    c = rule.constants
    stored = c.shortest_pass + rule.buffer.recorded[0] - oldest(rule.buffer)
    passes = (1 + rule.replay_ratio) * c.shrink_every / stored
    penalty = c.shrinkage * (1 - rule.tally[0]["certainty"])
    if _holds_a_log(rule):  # it would lift the actions that the log never took
        penalty *= max(0, rule.buffer.recorded[0] - rule.tally[0]["logged"]) / stored
    return float(min(1.0, penalty * _step_size(rule, work) * passes))


@helper
def trust(rule: Replay, noise: float) -> float:
    """The weight of an update. Noisy states count less, or they would blur quiet neighbours."""
    least = max(rule.constants.least_trust, float(rule.tally[0]["certainty"]))
    return max(least, math.exp(-rule.constants.trust_power * max(noise, 0.0)))
