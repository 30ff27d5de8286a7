"""The stored transitions: a ring, shared by the lanes. Each is known by its serial number."""

from typing import Any, NamedTuple

import numpy as np

from sdm_gym._jit import helper
from sdm_gym.arrays import Flags, Floats, Ints, Records
from sdm_gym.learning.rule import NO_ACTION, Arrival
from sdm_gym.stored import Arrays, Stored, in_range

NOTHING = -1
STEP = np.dtype(
    [("before", "i8"), ("reward", "f8"), ("duration", "f8"), ("action", "i4"), ("terminal", "i4")]
)
_COLUMNS = ("states", "steps", "applied", "forbidden")


class Buffer(NamedTuple):
    """A row holds a state, and how it was reached from the state numbered `before`."""

    states: Floats
    steps: Records
    applied: Floats  # the action that led here, as the env got it
    forbidden: Flags  # the actions that the state rules out; no columns if masks are not in use
    recorded: Ints  # how many rows were ever written, and how many of those are forgotten

    @staticmethod
    def empty(capacity: int, n_coordinates: int, action_width: int, mask_width: int = 0) -> Buffer:
        return Buffer(
            np.zeros((capacity, n_coordinates)),
            np.zeros(capacity, STEP),
            np.zeros((capacity, action_width)),
            np.zeros((capacity, mask_width), np.bool_),
            np.zeros(2, np.int64),
        )

    def transitions(self) -> Ints:
        """The serial numbers of the states whose step, and the state before it, are stored."""
        return self.whole(np.arange(oldest(self), self.recorded[0]))

    def whole(self, serials: Ints) -> Ints:
        rows = serials % len(self.steps)
        is_step = self.steps["action"][rows] != NO_ACTION
        return np.compress(is_step & (self.steps["before"][rows] >= oldest(self)), serials)

    def forget(self) -> None:
        self.recorded[1] = self.recorded[0]

    def steps_at(self, serials: Ints) -> Records:
        return self.steps[serials % len(self.steps)]

    def states_at(self, serials: Ints) -> Floats:
        return self.states[serials % len(self.steps)]

    def applied_at(self, serials: Ints) -> Floats:
        return self.applied[serials % len(self.steps)]

    def forbidden_at(self, serials: Ints) -> Flags:
        return self.forbidden[serials % len(self.steps)]

    def origins(self, transitions: Ints) -> Floats:
        """The states where they began."""
        return self.states_at(self.steps_at(transitions)["before"])

    def lasting(self) -> Arrays:
        """The rest of the ring can be hundreds of megabytes of 0."""
        filled = {name: getattr(self, name)[: self.recorded[0]] for name in _COLUMNS}
        return filled | {"recorded": self.recorded}

    def restore(self, stored: Stored, n_actions: int) -> None:
        stored.fill({"recorded": self.recorded})
        in_range("recorded", [*self.recorded, age(self)], 0)
        stored.fill(filled := self.lasting())
        in_range("steps", filled["steps"]["action"], NO_ACTION, n_actions - 1)
        in_range("steps", filled["steps"]["before"], NOTHING, self.recorded[0] - 1)
        in_range("steps", self.steps_at(self.transitions())["duration"], 1e-10, 1e10)
        in_range("forbidden", filled["forbidden"].sum(axis=1), 0, n_actions - 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return _refilled, (len(self.steps), self.lasting())


def _refilled(capacity: int, filled: Arrays) -> Buffer:
    widths = (filled[name].shape[1] for name in ("states", "applied", "forbidden"))
    buffer = Buffer.empty(capacity, *widths)
    for name, rows in filled.items():
        getattr(buffer, name)[: len(rows)] = rows
    return buffer


@helper
def oldest(buffer: Buffer) -> int:
    """The first serial number that is still stored."""
    return max(int(buffer.recorded[1]), int(buffer.recorded[0]) - len(buffer.steps))


@helper
def age(buffer: Buffer) -> int:
    """The rows written since the buffer last forgot."""
    return int(buffer.recorded[0] - buffer.recorded[1])


@helper
def record(buffer: Buffer, x: Floats, arrival: Arrival, before: int) -> int:
    """Store a state, and return its serial number."""
    serial = int(buffer.recorded[0])
    slot = serial % len(buffer.steps)
    step = buffer.steps[slot]
    step["before"], step["action"] = before, arrival.action
    step["reward"], step["duration"] = arrival.reward, arrival.duration
    step["terminal"] = arrival.terminal
    for coordinate in range(len(x)):
        buffer.states[slot, coordinate] = x[coordinate]
    for axis in range(len(arrival.applied)):
        buffer.applied[slot, axis] = arrival.applied[axis]
    for action in range(len(arrival.forbidden)):
        buffer.forbidden[slot, action] = arrival.forbidden[action]
    buffer.recorded[0] += 1
    return serial
