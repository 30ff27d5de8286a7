"""The one loop. It compiles whole over compiled dynamics, and runs as Python over any other env."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from sdm_gym._jit import helper, kernel, method
from sdm_gym.approximators.store import Approximator
from sdm_gym.arrays import Flags, Floats, Ints, Records
from sdm_gym.learning.rule import (
    BAD_OBSERVATION,
    BAD_REWARD,
    NO_ACTION,
    Arrival,
    Rule,
    Workspace,
)

# What happened in a lane, as bits. A lane is one env of a vector env.
STEPPED, TERMINATED, TRUNCATED, STARTED = 1, 2, 4, 8
FILLER = 16  # a vector env spent this lane's step on a reset
WAITING = 32  # observe, but do not act yet
CUT = 64  # the hold ends here. With STARTED, the episode goes on after a gap
UNSEEN = 128  # the step counts, but too little is known of it to learn from
HURRIED = 256  # a long sweep may be left unfinished
ENDED = TERMINATED | TRUNCATED

LANE = np.dtype(
    [
        ("held", "i8"),  # env steps since the last decision
        ("reward", "f8"),  # over those steps
        ("duration", "f8"),  # of those steps, as in Arrival
        ("length", "i8"),  # of the episode so far
        ("total", "f8"),
        ("due", "i8"),  # 1 from observing a state until acting on it
    ]
)
EPISODE = np.dtype(
    [(name, "i8") for name in ("lane", "count", "steps", "age", "length", "size", "moves")]
    + [("total", "f8")]
)
CURSOR = np.dtype(
    [
        ("lane", "i8"),  # the next one to respond to
        ("episodes", "i8"),  # ended, and not yet collected
        ("pause_at", "i8"),  # the decision at which a review is due
    ]
)


class Exchange(NamedTuple):
    """What a world and a learner tell each other, per lane."""

    actions: Ints  # positions in the table of actions
    applied: Floats  # their numbers
    events: Ints
    rewards: Floats
    observations: Floats  # where the step led
    starts: Floats  # where the new episode starts
    forbidden: Flags  # [0 or 1, lane, action]: what those two states rule out, if masks are in use

    @staticmethod
    def sized(n_lanes: int, n_coordinates: int, action_width: int, mask_width: int) -> Exchange:
        (actions, events), rewards = np.zeros((2, n_lanes), np.int64), np.zeros(n_lanes)
        observations, starts = np.zeros((2, n_lanes, n_coordinates))
        applied, masks = np.zeros((n_lanes, action_width)), np.zeros((2, n_lanes, mask_width), bool)
        return Exchange(actions, applied, events, rewards, observations, starts, masks)


class World(Protocol):
    @method
    def advance(self) -> None:
        """Take the exchange's actions, and report there."""


class Responder(Protocol):
    @method
    def respond(self) -> bool:
        """Learn from the exchange and leave actions there. False asks for Python's attention."""


@helper
def run(world: World, responder: Responder, steps: int) -> bool:
    """Take steps; False if it stopped for attention. With 0 steps, only answer a reset."""
    for _ in range(max(steps, 1)):
        if steps:
            world.advance()
        if not responder.respond():
            return False
    return True


class Core(NamedTuple):
    """The part of a learner that kernels see."""

    approximator: Approximator
    rule: Rule
    work: Workspace
    exchange: Exchange
    lanes: Records
    episodes: Records
    cursor: Records
    extent: Floats  # the least and the greatest value of each coordinate
    learning_rates: Floats  # schedules, sampled evenly from start to end
    epsilons: Floats
    hold: int  # env steps to a decision
    step_duration: float  # 1, unless gamma is the discount of a whole hold
    step_fade: float  # 1 - gamma, unless it is
    bootstrap_on_truncation: bool

    def respond(self) -> bool:
        cursor, clock = self.cursor[0], self.work.clock[0]
        n_lanes = len(self.lanes)
        while True:
            _observe_in_lane(self, cursor["lane"])
            _act_in_lane(self, cursor["lane"])
            cursor["lane"] = cursor["lane"] + 1 if cursor["lane"] + 1 < n_lanes else 0
            ready = bool(
                self.approximator.has_room()
                and clock["fault"] == 0
                and clock["decisions"] < cursor["pause_at"]
                and cursor["episodes"] < len(self.episodes)
            )
            if cursor["lane"] == 0 or not ready:
                return ready


class Pair(NamedTuple):
    world: World
    core: Core


@kernel
def run_compiled(pair: Pair, steps: int) -> bool:
    return run(pair.world, pair.core, steps)


@kernel
def respond_compiled(core: Core) -> bool:
    return core.respond()


@helper
def scheduled(samples: Floats, clock: Any) -> float:
    if len(samples) == 1:
        return float(samples[0])
    position = min(clock["steps"] / max(clock["total_steps"], 1), 1.0) * (len(samples) - 1)
    i = min(int(position), len(samples) - 2)
    return float(samples[i] + (position - i) * (samples[i + 1] - samples[i]))


@helper
def _observe_in_lane(core: Core, index: int) -> None:
    exchange, lane, clock = core.exchange, core.lanes[index], core.work.clock[0]
    event = exchange.events[index]
    if event & (STEPPED | FILLER):
        clock["steps"] += 1
        clock["age"] += 1
    if event & STEPPED:
        _count_reward(core, index)
    clock["learning_rate"] = scheduled(core.learning_rates, clock)
    clock["epsilon"] = scheduled(core.epsilons, clock)
    stops = TERMINATED if core.bootstrap_on_truncation else ENDED
    step_is_due = event & (STEPPED | CUT) and lane["held"] and _ends_hold(core, index)
    if event & UNSEEN:
        step_is_due, lane["held"] = False, 0
    core.work.progress[0]["is_hurried"] = event & HURRIED
    # A step may end one episode and start the next. As a loop, the rule is inlined only once.
    for starting in range(0 if step_is_due else 1, 2 if event & STARTED else 1):
        applied, forbidden = exchange.applied[index], exchange.forbidden[starting, index]
        if starting:
            x = exchange.starts[index]
            arrival = Arrival(index, NO_ACTION, applied, 0.0, 0.0, False, False, forbidden)
            if not event & CUT:
                lane["length"], lane["total"] = 0, 0.0
        else:
            x, action = exchange.observations[index], exchange.actions[index]
            terminal, last = event & stops != 0, event & ENDED != 0
            paid, duration = lane["reward"], lane["duration"]
            arrival = Arrival(index, action, applied, paid, duration, terminal, last, forbidden)
        _check_observation(core, x)
        if clock["fault"]:
            return
        core.rule.observe(core.approximator, core.work, x, arrival)
        clock["decisions"] += 1
        lane["held"], lane["reward"], lane["duration"], lane["due"] = 0, 0.0, 0.0, not arrival.last


@helper
def _ends_hold(core: Core, index: int) -> bool:
    exchange = core.exchange
    if exchange.events[index] & (ENDED | CUT) or core.lanes[index]["held"] >= core.hold:
        return True
    has_masks = exchange.forbidden.shape[2] > 0
    return bool(has_masks and exchange.forbidden[0, index, exchange.actions[index]])


@helper
def _act_in_lane(core: Core, index: int) -> None:
    exchange, lane = core.exchange, core.lanes[index]
    if lane["due"] and not exchange.events[index] & WAITING:
        action = exchange.actions[index] = core.rule.act(core.approximator, core.work, index)
        for axis in range(core.work.vectors.shape[1]):
            exchange.applied[index, axis] = core.work.vectors[action, axis]
        lane["due"] = 0


@helper
def _count_reward(core: Core, index: int) -> None:
    lane, clock = core.lanes[index], core.work.clock[0]
    reward = core.exchange.rewards[index]
    if not math.isfinite(reward):
        clock["fault"] = BAD_REWARD
        return
    clock["largest_reward"] = max(clock["largest_reward"], abs(reward))
    lane["held"] += 1
    lane["length"] += 1
    discount = 1 - lane["duration"] * core.step_fade
    lane["reward"] += discount * reward
    lane["duration"] += discount * core.step_duration
    lane["total"] += reward
    if core.exchange.events[index] & ENDED:
        cursor, counts = core.cursor[0], core.approximator.tallies()
        episode = core.episodes[cursor["episodes"]]
        episode["lane"], episode["steps"], episode["age"] = index, clock["steps"], clock["age"]
        episode["length"], episode["total"] = lane["length"], lane["total"]
        episode["size"], episode["moves"] = counts["size"], counts["moves"]
        episode["count"] = 1
        cursor["episodes"] += 1


@helper
def _check_observation(core: Core, x: Floats) -> None:
    extent = core.extent
    for coordinate in range(len(x)):
        value = x[coordinate]
        if not math.isfinite(value):
            core.work.clock[0]["fault"] = BAD_OBSERVATION
            return
        extent[0, coordinate] = min(extent[0, coordinate], value)
        extent[1, coordinate] = max(extent[1, coordinate], value)
