"""The protocol of a learning rule, and what all rules share."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sdm_gym.agents.stored import Arrays, Stored
from sdm_gym.approximators.store import Approximator, Features, Store
from sdm_gym.approximators.table import Table
from sdm_gym.arrays import Floats, Records, Words
from sdm_gym.jit import helper, method
from sdm_gym.rng import below, random

NO_ACTION = -1
BAD_OBSERVATION, BAD_REWARD, DIVERGED = 1, 2, 3

CLOCK = np.dtype(
    [
        ("steps", "i8"),  # num_timesteps, which learn() may reset
        ("total_steps", "i8"),  # where schedules end
        ("age", "i8"),  # env steps ever taken
        ("decisions", "i8"),  # calls of `decide`
        ("learning_rate", "f8"),
        ("epsilon", "f8"),
        ("largest_reward", "f8"),
        ("fault", "i8"),
    ]
)


class Arrival(NamedTuple):
    """How one env (a lane) came to its state."""

    lane: int
    action: int  # NO_ACTION at the start of an episode
    reward: float
    terminal: bool  # the state's value is 0
    last: bool  # no action follows


class Workspace(NamedTuple):
    """What the loop lends a rule."""

    clock: Records
    rng: Words
    here: Features
    there: Features
    q: Floats
    cached: Records  # what `there` holds: (lane, version)

    @staticmethod
    def over(table: Table, rule: Rule, clock: Records, rng: Words) -> Workspace:
        nothing = np.array([(-1, -1)], [("lane", "i8"), ("version", "i8")])
        here, there = rule.features(table), rule.features(table)
        return Workspace(clock, rng, here, there, np.zeros(rule.n_actions), nothing)


class Rule(Protocol):
    @property
    def n_actions(self) -> int: ...

    @method
    def decide(
        self, approximator: Approximator, work: Workspace, x: Floats, arrival: Arrival
    ) -> int:
        """Learn from arriving in `x`, and choose the next action."""

    @method
    def action_values(
        self, approximator: Approximator, x: Floats, features: Features, q: Floats
    ) -> None:
        """Fill `q` with what `predict` acts on, given the features of `x`."""

    def contributions(self, store: Store, features: Features) -> Floats:
        """What each active location added to those values."""

    def features(self, table: Table) -> Features:
        """A buffer for one state."""

    def columns(self) -> int:
        """How many values a location holds."""

    def with_lanes(self, n_lanes: int) -> Self:
        """The same rule for this many envs, none of them in an episode."""

    def location_values(self, store: Store) -> Floats:
        """What each location gives to each action at its own address."""

    def lasting(self) -> Arrays:
        """The arrays to save."""

    def restore(self, stored: Stored, store: Store) -> None:
        """Take back the `lasting` arrays, refusing any that would lead a kernel astray."""


@helper
def greedy(q: Floats) -> int:
    """The first best action."""
    best = 0
    for action in range(1, len(q)):
        best = action if q[action] > q[best] else best
    return best


@helper
def epsilon_greedy(q: Floats, epsilon: float, rng: Words) -> int:
    """Ties break at random."""
    if random(rng) < epsilon:
        return below(rng, len(q))
    best, ties = greedy(q), 1
    for action in range(best + 1, len(q)):
        if q[action] == q[best]:
            ties += 1
            if below(rng, ties) == 0:
                best = action
    return best


@helper
def is_sound(step: float, clock: Any) -> bool:
    """Refuse an update out of all proportion to the rewards, so that values stay finite."""
    if abs(step) <= min(1e12 * clock["largest_reward"], 1e290):
        return True
    clock["fault"] = DIVERGED
    return False
