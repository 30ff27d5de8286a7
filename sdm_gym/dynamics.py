"""The protocol that puts a task on the compiled loop."""

from typing import Any, Protocol

from sdm_gym._jit import open_method
from sdm_gym.arrays import Floats, Floats32, Words


class Dynamics(Protocol):
    """A task's rules: a NamedTuple of its constants, with three methods that numba can compile.

    All that changes lives in `state`. Draw random numbers from `rng` with `sdm_gym.rng`.
    """

    def start(self, state: Floats, rng: Words) -> None:
        """Fill `state` with the start of an episode."""

    def move(self, state: Floats, action: Any, rng: Words) -> tuple[float, bool]:
        """Advance `state` by one step; return the reward and whether the episode terminated.

        `action` is an int for a Discrete space, and a flat float64 array for any other.
        """

    def observe(self, state: Floats, observation: Floats32) -> None:
        """Fill `observation` with what the agent sees of `state`."""


@open_method
def start(dynamics: Dynamics, state: Floats, rng: Words) -> None:
    dynamics.start(state, rng)


@open_method
def move(dynamics: Dynamics, state: Floats, action: Any, rng: Words) -> tuple[float, bool]:
    return dynamics.move(state, action, rng)


@open_method
def observe(dynamics: Dynamics, state: Floats, observation: Floats32) -> None:
    dynamics.observe(state, observation)
