"""The rule for real-valued actions. It stores steps, explores, and pays for replays."""

import math
from typing import Any, NamedTuple

import numpy as np

from sdm_gym.approximators.lattice import LIVE, read
from sdm_gym.approximators.whitening import whiten
from sdm_gym.arrays import Floats, Records
from sdm_gym.learning import discount
from sdm_gym.learning.actor.accidents import ACCIDENTS
from sdm_gym.learning.actor.actuators import clipped, to_env
from sdm_gym.learning.actor.exploration import MOOD, drift_on
from sdm_gym.learning.actor.frozen import FrozenActor
from sdm_gym.learning.actor.memories import Memories
from sdm_gym.learning.actor.reader import ActorReader
from sdm_gym.learning.actor.replay import rehearse
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.discount import UNSET
from sdm_gym.learning.replay.buffer import NOTHING, Buffer, age, record
from sdm_gym.learning.rule import NO_ACTION, Arrival, Workspace
from sdm_gym.learning.settings import GrowingSettings
from sdm_gym.stored import Arrays, Stored, in_range

_LANE = np.dtype([("latest", "i8"), *MOOD])
NO_LIMIT = 1e15
TALLY = np.dtype(
    [
        ("credit", "f8"),  # stretches that are due
        ("stretches", "i8"),  # replayed since the last update,
        ("errors", "f8"),  # the sum of their weighted errors,
        ("slopes", "f8"),  # of the critics' slopes, weighted alike,
        ("weights", "f8"),  # and of the weights
        ("updates", "i8"),
        ("mean_error", "f8"),
        ("steepness", "f8"),  # the critics' usual slope along the action
        ("premium", "f8"),  # the mean of what accidents have exceeded their limits by,
        ("insured", "i8"),  # over this many errors
        ("ripeness", "f8"),  # decisions learned from, each counting less while errors are large
        ("tether", "f8"),  # the pull towards stored actions, which a log calls for
        # Reviews set the rest.
        ("informed", "i8"),  # 1 once the state is known to make a difference to the return
        ("rate", "f8"),  # the reward that values are relative to
        ("unit", "f8"),  # of the critics' numbers: the rewards' spread
        ("ceiling", "f8"),  # the most that a state can be worth
        ("hold", "f8"),
        ("horizon", "f8"),
        ("longest", "f8"),  # the horizon that the plant's pace calls for
        ("limit", "f8"),  # the longest episode, if some are cut off
        ("noise", "f8"),  # the loudest in exploring
        ("fine", "f8"),  # the least change of action that the critics see clearly
    ]
)


class ActorCritic(NamedTuple):
    n_actions: int  # 1: the row of the workspace's vectors that `act` rewrites
    gamma: float  # as given, or UNSET
    action_repeat: int  # likewise
    trace_decay: float
    replay_ratio: float
    constants: Constants
    actuators: Records
    buffer: Buffer
    lanes: Records
    drifts: Floats  # [lane, actuator]: the exploring noise, at unit size
    tally: Records
    accidents: Records
    action: Floats  # scratch
    pushes: Floats

    @staticmethod
    def empty(
        size: int, actuators: Records, settings: GrowingSettings, c: Constants
    ) -> ActorCritic:
        tally, count = np.zeros(1, TALLY), len(actuators)
        tally["hold"], tally["horizon"], tally["longest"] = 1, c.actor.first_horizon, c.horizon
        tally["unit"], tally["noise"], tally["fine"] = 1, c.actor.noise, c.actor.noise
        tally["limit"] = NO_LIMIT
        return ActorCritic(
            1,
            UNSET,
            settings.action_repeat or UNSET,
            settings.trace_decay,
            settings.replay_ratio,
            c,
            actuators,
            Buffer.empty(c.capacity, size, count),
            np.zeros(0, _LANE),
            np.zeros((0, count)),
            tally,
            np.zeros(count, ACCIDENTS),
            np.zeros(count),
            np.zeros(count),
        ).adjusted(settings)

    def observe(self, approximator: Any, work: Workspace, x: Floats, arrival: Arrival) -> None:
        lane, tally, c = self.lanes[arrival.lane], self.tally[0], self.constants.actor
        lane["latest"] = record(self.buffer, x, arrival, lane["latest"])
        is_warm = approximator.counts[0]["size"] > 0 and age(self.buffer) >= c.warm_up
        if arrival.action != NO_ACTION and is_warm:
            tally["credit"] += self.replay_ratio * c.replays / c.stretch
            tally["ripeness"] += 1 / (1 + tally["mean_error"] / c.lagging)
            tally["tether"] *= 1 - 1 / c.untying
        while tally["credit"] >= 1:
            rehearse(self, approximator, work)
            tally["credit"] -= 1

    def act(self, approximator: Any, work: Workspace, lane: int) -> int:
        state, drift, whitening = self.lanes[lane], self.drifts[lane], approximator.whitening
        whiten(whitening, self.buffer.states[state["latest"] % len(self.buffer.steps)])
        read(approximator.actor, LIVE, whitening.state)
        drift_on(drift, state, self.tally[0], work.rng, self.constants.actor)
        size = work.clock[0]["epsilon"] * state["loudness"]
        for axis in range(len(drift)):
            value = clipped(approximator.actor.outputs[axis]) + size * drift[axis]
            work.vectors[0, axis] = to_env(self.actuators[axis], value)
        return 0

    def frozen(self, banks: Memories) -> FrozenActor:
        return FrozenActor.of(banks, self.actuators, self.constants.actor)

    def reader(self, banks: Memories) -> ActorReader:
        return ActorReader(banks, self)

    def features(self, banks: Memories) -> Any:
        return 0

    def pace(self) -> tuple[float, int]:
        return discount.pace(self, self.constants.horizon)

    def usual_epsilon(self) -> float:
        return float(self.tally[0]["noise"])

    def visited_states(self, banks: Memories) -> Floats:
        return self.buffer.lasting()["states"]

    def adjusted(self, settings: GrowingSettings) -> ActorCritic:
        gamma = float(UNSET if settings.gamma is None else settings.gamma)
        return self._replace(gamma=gamma, replay_ratio=settings.replay_ratio)

    def resized(self, n_lanes: int, mask_width: int) -> ActorCritic:
        if n_lanes == len(self.lanes):
            return self
        lanes = np.array([(NOTHING, 0, 1.0, 1.0)] * n_lanes, _LANE)
        return self._replace(lanes=lanes, drifts=np.zeros((n_lanes, len(self.actuators))))

    def _counters(self) -> Arrays:
        lanes = {"actor_lanes": self.lanes, "drifts": self.drifts}
        return lanes | {"tally": self.tally, "accidents": self.accidents}

    def lasting(self) -> Arrays:
        return self._counters() | self.buffer.lasting()

    def restore(self, stored: Stored, banks: Memories) -> None:
        self.buffer.restore(stored, self.n_actions)
        stored.fill(self._counters())
        tally = self.tally[0]
        in_range("tally", tally["credit"], 0, 1)
        in_range("tally", [tally["mean_error"], tally["ripeness"], tally["limit"]], 0, math.inf)
        in_range("tally", [tally["updates"], tally["stretches"], tally["insured"]], 0)
        in_range("accidents", self.accidents["variance"], 0, math.inf)
        in_range("tally", [tally["hold"], tally["horizon"], tally["longest"]], 1, 1e15)
        in_range("tally", [tally["unit"], tally["noise"], tally["fine"]], 1e-300, math.inf)
        in_range("actor_lanes", self.lanes["drift_time"], 1, math.inf)
        in_range("actor_lanes", self.lanes["latest"], NOTHING, self.buffer.recorded[0] - 1)
