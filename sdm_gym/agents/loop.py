"""The one loop. It compiles whole over compiled dynamics, and runs as Python over any other env."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from sdm_gym.agents.rule import (
    BAD_OBSERVATION,
    BAD_REWARD,
    NO_ACTION,
    Arrival,
    Rule,
    Workspace,
)
from sdm_gym.approximators.store import Approximator
from sdm_gym.arrays import Floats, Ints, Records
from sdm_gym.jit import helper, kernel, method

# What happened in a lane, as bits. A lane is one env of a vector env.
STEPPED, TERMINATED, TRUNCATED, STARTED = 1, 2, 4, 8
FILLER = 16  # a vector env spent this lane's step on a reset
ENDED = TERMINATED | TRUNCATED

LANE = np.dtype([("held", "i8"), ("reward", "f8"), ("length", "i8"), ("total", "f8")])
EPISODE = np.dtype(
    [(name, "i8") for name in ("lane", "count", "steps", "age", "length", "size", "moves")]
    + [("total", "f8")]
)
CURSOR = np.dtype(
    [
        ("lane", "i8"),  # the next one to respond to
        ("episodes", "i8"),  # ended, and not yet collected
        ("max_episodes", "i8"),
        ("max_decisions", "i8"),
    ]
)


class Exchange(NamedTuple):
    """What a world and a learner tell each other, per lane."""

    actions: Ints
    events: Ints
    rewards: Floats
    observations: Floats  # where the step led
    starts: Floats  # where the new episode starts

    @staticmethod
    def sized(n_lanes: int, n_coordinates: int) -> Exchange:
        actions, events = np.zeros(n_lanes, np.int64), np.zeros(n_lanes, np.int64)
        shape = (n_lanes, n_coordinates)
        return Exchange(actions, events, np.zeros(n_lanes), np.zeros(shape), np.zeros(shape))


class World(Protocol):
    @method
    def advance(self) -> None:
        """Take the exchange's actions, and report there."""


class Responder(Protocol):
    @method
    def respond(self) -> bool:
        """Learn from the exchange and leave actions there. False asks for Python's attention."""


@helper
def run(world: World, learner: Responder, steps: int) -> bool:
    """Take steps; False if it stopped for attention. With 0 steps, only answer a reset."""
    for _ in range(max(steps, 1)):
        if steps:
            world.advance()
        if not learner.respond():
            return False
    return True


class Learner(NamedTuple):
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
    action_repeat: int
    bootstrap_on_truncation: bool

    def respond(self) -> bool:
        cursor, clock = self.cursor[0], self.work.clock[0]
        n_lanes = len(self.lanes)
        while True:
            _respond_in_lane(self, cursor["lane"])
            cursor["lane"] = cursor["lane"] + 1 if cursor["lane"] + 1 < n_lanes else 0
            ready = bool(
                self.approximator.has_room()
                and clock["fault"] == 0
                and clock["decisions"] < cursor["max_decisions"]
                and cursor["episodes"] < cursor["max_episodes"]
            )
            if cursor["lane"] == 0 or not ready:
                return ready


class Pair(NamedTuple):
    world: World
    learner: Learner


@kernel
def run_compiled(pair: Pair, steps: int) -> bool:
    return run(pair.world, pair.learner, steps)


@kernel
def respond_compiled(learner: Learner) -> bool:
    return learner.respond()


@helper
def scheduled(samples: Floats, clock: Any) -> float:
    if len(samples) == 1:
        return float(samples[0])
    position = min(clock["steps"] / max(clock["total_steps"], 1), 1.0) * (len(samples) - 1)
    i = min(int(position), len(samples) - 2)
    return float(samples[i] + (position - i) * (samples[i + 1] - samples[i]))


@helper
def _respond_in_lane(learner: Learner, index: int) -> None:
    exchange, lane, clock = learner.exchange, learner.lanes[index], learner.work.clock[0]
    event = exchange.events[index]
    if event & (STEPPED | FILLER):
        clock["steps"] += 1
        clock["age"] += 1
    if event & STEPPED:
        _count_reward(learner, index)
    clock["learning_rate"] = scheduled(learner.learning_rates, clock)
    clock["epsilon"] = scheduled(learner.epsilons, clock)
    stops = TERMINATED if learner.bootstrap_on_truncation else ENDED
    step_is_due = event & STEPPED and (event & ENDED or lane["held"] >= learner.action_repeat)
    # A step may end one episode and start the next. As a loop, the rule is inlined only once.
    for starting in range(0 if step_is_due else 1, 2 if event & STARTED else 1):
        if starting:
            x = exchange.starts[index]
            arrival = Arrival(index, NO_ACTION, 0.0, False, False)
            lane["length"], lane["total"] = 0, 0.0
        else:
            x = exchange.observations[index]
            terminal, last = event & stops != 0, event & ENDED != 0
            arrival = Arrival(index, exchange.actions[index], lane["reward"], terminal, last)
        _check_observation(learner, x)
        if clock["fault"]:
            return
        exchange.actions[index] = learner.rule.decide(
            learner.approximator, learner.work, x, arrival
        )
        clock["decisions"] += 1
        lane["held"], lane["reward"] = 0, 0.0


@helper
def _count_reward(learner: Learner, index: int) -> None:
    lane, clock = learner.lanes[index], learner.work.clock[0]
    reward = learner.exchange.rewards[index]
    if not math.isfinite(reward):
        clock["fault"] = BAD_REWARD
        return
    clock["largest_reward"] = max(clock["largest_reward"], abs(reward))
    lane["held"] += 1
    lane["length"] += 1
    lane["reward"] += reward
    lane["total"] += reward
    if learner.exchange.events[index] & ENDED:
        cursor, counts = learner.cursor[0], learner.approximator.store.counts[0]
        episode = learner.episodes[cursor["episodes"]]
        episode["lane"], episode["steps"], episode["age"] = index, clock["steps"], clock["age"]
        episode["length"], episode["total"] = lane["length"], lane["total"]
        episode["size"], episode["moves"] = counts["size"], counts["moves"]
        episode["count"] = 1
        cursor["episodes"] += 1


@helper
def _check_observation(learner: Learner, x: Floats) -> None:
    extent = learner.extent
    for coordinate in range(len(x)):
        value = x[coordinate]
        if not math.isfinite(value):
            learner.work.clock[0]["fault"] = BAD_OBSERVATION
            return
        extent[0, coordinate] = min(extent[0, coordinate], value)
        extent[1, coordinate] = max(extent[1, coordinate], value)
