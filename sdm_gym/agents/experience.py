"""The stored experience, as a review reads it. A transition is known by its serial number."""

import numpy as np

from sdm_gym.agents.replay import Replay
from sdm_gym.agents.rule import NO_ACTION
from sdm_gym.arrays import Floats, Ints, Records

SPIKE = 30  # times the range of the middle 99% of a coordinate


def without_spikes(states: Floats) -> Floats:
    """Rare, wild readings, as from a sensor's glitch, must not set the scale of all the rest.

    They are replaced in place.
    """
    rare = len(states) // 200 + (len(states) > 2)
    for column in states.T:
        low, middle, high = np.sort(column)[[rare, len(states) // 2, -1 - rare]]
        column[(np.abs(column - middle) > SPIKE * (high - low)) & (high > low)] = middle
    return states


def whole_transitions(rule: Replay) -> Ints:
    """The serial numbers of the stored states whose step, and the state before it, are stored."""
    recorded = int(rule.tally[0]["recorded"])
    oldest = max(0, recorded - len(rule.steps))
    steps = rule.steps[:recorded]
    is_whole = (steps["action"] != NO_ACTION) & (steps["before"] >= oldest)
    return oldest + np.flatnonzero(np.roll(is_whole, -oldest))


def steps_at(rule: Replay, serials: Ints) -> Records:
    return rule.steps[serials % len(rule.steps)]


def states_at(rule: Replay, serials: Ints) -> Floats:
    return rule.states[serials % len(rule.states)]


def origins(rule: Replay, transitions: Ints) -> Floats:
    """The states where they began."""
    return states_at(rule, steps_at(rule, transitions)["before"])
