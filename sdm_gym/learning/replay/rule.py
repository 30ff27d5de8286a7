"""The rule for a table of actions. It stores steps, explores, and pays for replays."""

import math
from typing import NamedTuple

import numpy as np

from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.store import Approximator, Features, activate_apart, settle
from sdm_gym.arrays import Floats, Records, signed
from sdm_gym.learning import discount
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.discount import UNSET, fade, level
from sdm_gym.learning.frozen import FrozenPolicy
from sdm_gym.learning.reader import Reader
from sdm_gym.learning.replay.buffer import NOTHING, Buffer, age, oldest, record
from sdm_gym.learning.replay.exploration import roam
from sdm_gym.learning.replay.local_models import (
    LocalModels,
    read_terms,
)
from sdm_gym.learning.replay.sweep import begin_sweep
from sdm_gym.learning.replay.update import (
    give_head_start,
    head_start,
    holds_a_log,
    replay,
    shrink_rate,
)
from sdm_gym.learning.rule import (
    NO_ACTION,
    Arrival,
    Workspace,
    epsilon_greedy,
    forbid,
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
            replay(self, approximator, work, lane["latest"], lane["unlearned"])
            lane["unlearned"] = 0
        while tally["credit"] >= c.stretch:
            end = recorded - 1 - below(work.rng, recorded - oldest(self.buffer))
            replay(self, approximator, work, end, c.stretch)
            tally["credit"] -= c.stretch
        due = work.progress[0]
        due["pull"] = due["shrink"] = 0.0
        if recorded % c.average_every == 0:
            due["pull"] = c.average_every / max(c.window * age(self.buffer), c.average_every)
            tally["mean_level"] += due["pull"] * (level(self) - tally["mean_level"])
        if recorded % c.shrink_every == 0 and not tally["table"]:
            due["shrink"] = shrink_rate(self, work)
        if due["pull"] or due["shrink"]:
            begin_sweep(self.models, approximator.store, work.progress)

    def act(self, approximator: Approximator, work: Workspace, lane: int) -> int:
        buffer, state, c = self.buffer, self.lanes[lane], self.constants
        slot, epsilon = state["latest"] % len(buffer.steps), work.clock[0]["epsilon"]
        if work.cached[0]["lane"] != lane:
            activate_apart(approximator, buffer.states[slot], work.there)
        read_terms(self.models, approximator, buffer.states[slot], work.there)
        q, before = self.models.live[: self.n_actions], buffer.steps[slot]["action"]
        give_head_start(self, work.there, q)
        forbid(q, buffer.forbidden[slot])
        if c.roams and not (self.tally[0]["informed"] or holds_a_log(self)):
            return roam(q, signed(before), state, epsilon, work.rng, c)
        return epsilon_greedy(q, epsilon, work.rng)

    def action_values(
        self, approximator: Approximator, x: Floats, features: Features, q: Floats
    ) -> None:
        read_terms(self.models, approximator, x, features)
        known = self.tally[0]["mean_level"] if features.starts[-1] else 0.0
        for action in range(len(q)):
            q[action] = known + self.models.mean[action]
        give_head_start(self, features, q)

    def frozen(self, banks: Banks) -> FrozenPolicy:
        means = self.models.parts(banks.filled().values)[1]
        if (favourite := self.constants.favourite) != NO_ACTION:
            means = means.copy()
            means[:, 0, favourite] += head_start(self) / max(1, len(banks.geometry.radii))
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
