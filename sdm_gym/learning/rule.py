"""The protocol of a learning rule, and what all rules share."""

import math
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sdm_gym._jit import helper, method
from sdm_gym.approximators.store import Approximator, Features
from sdm_gym.arrays import Flags, Floats, Records, Words
from sdm_gym.rng import below, random
from sdm_gym.stored import Arrays, Stored

NO_ACTION = -1
BAD_OBSERVATION, BAD_REWARD, DIVERGED = 1, 2, 3

CLOCK = np.dtype(
    [
        ("steps", "i8"),  # num_timesteps, which learn() may reset
        ("total_steps", "i8"),  # where schedules end
        ("age", "i8"),  # env steps ever taken
        ("decisions", "i8"),  # states that the rule has observed
        ("learning_rate", "f8"),
        ("epsilon", "f8"),
        ("largest_reward", "f8"),
        ("fault", "i8"),
    ]
)
PROGRESS = np.dtype(
    [
        ("is_hurried", "i8"),  # then a sweep over all the locations may be left unfinished,
        ("rows_left", "i8"),
        ("pull", "f8"),  # with these rates
        ("shrink", "f8"),
        ("replayed", "i8"),  # terms, as a measure of the work done
    ]
)


class Arrival(NamedTuple):
    """How one env (a lane) came to its state."""

    lane: int
    action: int  # NO_ACTION at the start of an episode
    applied: Floats  # that action's numbers, as the env got them
    reward: float
    duration: float  # in the steps that gamma discounts, each weighed as its reward was
    terminal: bool  # the state's value is 0
    last: bool  # no action follows
    forbidden: Flags  # the actions that the state rules out; empty if masks are not in use


class Workspace(NamedTuple):
    """What the loop lends a rule."""

    clock: Records
    rng: Words
    here: Features
    there: Features
    q: Floats
    vectors: Floats  # the numbers of each action
    cached: Records  # whose latest state `there` holds: (lane, version)
    progress: Records

    @staticmethod
    def over(banks: Any, rule: Rule, clock: Records, rng: Words, vectors: Floats) -> Workspace:
        nothing = np.array([(-1, -1)], [("lane", "i8"), ("version", "i8")])
        here, there = rule.features(banks), rule.features(banks)
        q, progress = np.zeros(rule.n_actions), np.zeros(1, PROGRESS)
        return Workspace(clock, rng, here, there, q, vectors, nothing, progress)


class Rule(Protocol):
    """`banks` are the `Banks` of a `ValueRule`, or an actor's `Memories`."""

    @property
    def n_actions(self) -> int: ...

    @method
    def observe(
        self, approximator: Approximator, work: Workspace, x: Floats, arrival: Arrival
    ) -> None:
        """Learn from arriving in `x`."""

    @method
    def act(self, approximator: Approximator, work: Workspace, lane: int) -> int:
        """Choose a row of the workspace's vectors, exploring, for the lane's latest state."""

    def frozen(self, banks: Any) -> Any:
        """The greedy policy as plain arrays."""

    def reader(self, banks: Any) -> Any:
        """The same policy, compiled."""

    def features(self, banks: Any) -> Features:
        """A buffer for one state."""

    def pace(self) -> tuple[float, int]:
        """The discount, and the env steps for which to hold an action: as given, or as chosen."""

    def usual_epsilon(self) -> float:
        """The chance of exploring, or the size of an actor's noise, where the user gives none."""

    def visited_states(self, banks: Any) -> Floats:
        """States that stand for those seen in training."""

    def adjusted(self, settings: Any) -> Self:
        """The same rule under settings that differ only in those that are `ADJUSTABLE`."""

    def resized(self, n_lanes: int, mask_width: int) -> Self:
        """The same rule for this many envs and masks. Other lanes than its own start afresh."""

    def lasting(self) -> Arrays:
        """The arrays to save."""

    def restore(self, stored: Stored, banks: Any) -> None:
        """Take back the `lasting` arrays, refusing any that would lead a kernel astray."""


class ValueRule(Rule, Protocol):
    """A rule that keeps a value for each action."""

    @method
    def action_values(
        self, approximator: Approximator, x: Floats, features: Features, q: Floats
    ) -> None:
        """Fill `q` with what `predict` acts on, given the features of `x`."""

    def columns(self) -> int:
        """How many numbers a location holds."""


@helper
def forbid(q: Floats, forbidden: Flags) -> None:
    for action in range(len(forbidden)):
        q[action] = -math.inf if forbidden[action] else q[action]


@helper
def greedy(q: Floats) -> int:
    """The first best action."""
    best = 0
    for action in range(1, len(q)):
        best = action if q[action] > q[best] else best
    return best


@helper
def any_allowed(q: Floats, rng: Words) -> int:
    """Uniform over the actions that `forbid` has left."""
    n_allowed = 0
    for value in q:
        n_allowed += value != -math.inf
    to_skip = below(rng, n_allowed)
    for action in range(len(q)):
        to_skip -= q[action] != -math.inf
        if to_skip < 0:
            return action
    return 0


@helper
def epsilon_greedy(q: Floats, epsilon: float, rng: Words) -> int:
    """Ties break at random."""
    if random(rng) < epsilon:
        return any_allowed(q, rng)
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
    if abs(step) <= min(1e12 * max(clock["largest_reward"], 1e-15), 1e290):
        return True
    clock["fault"] = DIVERGED
    return False
