"""The Gymnasium shell round a `Dynamics`."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from sdm_gym import checks
from sdm_gym._jit import bind, kernel
from sdm_gym.arrays import Floats, Floats32, Words
from sdm_gym.dynamics import Dynamics, move, observe, start
from sdm_gym.envs import inputs
from sdm_gym.envs.canvas import Frame, Window
from sdm_gym.rng import seeded


class _Task(NamedTuple):
    dynamics: Dynamics
    state: Floats
    rng: Words


@kernel
def _reset(task: _Task, draw: bool, observation: Floats32) -> None:
    if draw:
        start(task.dynamics, task.state, task.rng)
    observe(task.dynamics, task.state, observation)


@kernel
def _step(task: _Task, action: Any, observation: Floats32) -> tuple[float, bool]:
    reward, terminated = move(task.dynamics, task.state, action, task.rng)
    observe(task.dynamics, task.state, observation)
    return float(reward), bool(terminated)


class DynamicsEnv(gym.Env[Any, Any]):
    """A Gymnasium env that runs a `Dynamics`, compiled. Instantiate it or subclass it.

    Agents step the dynamics without Python, unless `step` or `reset` is overridden. So subclasses
    use the hooks instead: `is_success`, `start_state` and `draw`.

    Args:
        dynamics: The task's rules.
        observation_space: A one-dimensional float32 Box.
        action_space: Discrete, Box, MultiDiscrete or MultiBinary.
        state_size: The length of `state`; by default that of an observation.
        angles: The coordinates of an observation that are angles, in radians.
        action_repeat: For how many steps an agent should hold each action.
        render_mode: One of `metadata["render_modes"]`, or None.
    """

    observation_space: spaces.Box
    angles: tuple[int, ...] = ()
    action_repeat: int = 1

    def __init__(
        self,
        dynamics: Dynamics,
        observation_space: spaces.Box,
        action_space: gym.Space[Any],
        *,
        state_size: int | None = None,
        angles: tuple[int, ...] | None = None,
        action_repeat: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        _check_parts(dynamics, observation_space)
        checks.one_of("render_mode", render_mode, [None, *self.metadata["render_modes"]])
        self.observation_space, self.action_space = observation_space, action_space
        self.render_mode = render_mode
        self._size = size = len(observation_space.low)
        if angles is not None:
            self.angles = tuple(checks.whole("An angle", i, 0, size - 1) for i in angles)
        if action_repeat is not None:
            self.action_repeat = checks.whole("action_repeat", action_repeat, 1)
        if state_size is not None:
            size = checks.whole("state_size", state_size, 1)
        self._dynamics, self._state, self._rng = dynamics, np.zeros(size), seeded(None)
        self._actions = inputs.actions_of(action_space)
        self._rehearse()
        self._has_reset = False
        self.reports_success = type(self).is_success is not DynamicsEnv.is_success

    # Compiled code holds on to these three, so they are changed in place or not at all.
    @property
    def dynamics(self) -> Dynamics:
        return self._dynamics

    @property
    def rng(self) -> Words:
        return self._rng

    @property
    def state(self) -> Floats:
        return self._state

    @state.setter
    def state(self, values: Floats) -> None:
        self._state[:] = values

    def is_success(self, state: Floats) -> bool:
        """Hook: whether an episode that terminated in `state` was won, for `info["is_success"]`."""
        return False

    def start_state(self, values: Any) -> Floats:
        """Hook: the state that `reset(options={"state": values})` asks for, or a ValueError."""
        return inputs.start_vector(values, len(self._state))

    def draw(self) -> Frame:
        """Hook: a picture of `self.state`, as a uint8 array of shape (height, width, 3)."""
        raise NotImplementedError(f"{type(self).__name__} declares render modes but has no draw().")

    def requested_state(self, options: dict[str, Any] | None) -> Floats | None:
        """The start state that the options of `reset` ask for, if any."""
        for name in options or ():
            checks.one_of("An option of reset", name, ["state"])
        return self.start_state(options["state"]) if options else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats32, dict[str, Any]]:
        requested = self.requested_state(options)
        if seed is not None:
            super().reset(seed=seed)
            self._rng[:] = seeded(seed)
        if requested is not None:
            self._state[:] = requested
        observation = np.zeros(self._size, np.float32)
        self._compiled_reset(requested is None, observation)
        self._has_reset = True
        if self.render_mode == "human":
            self.render()
        return observation, {}

    def step(self, action: Any) -> tuple[Floats32, float, bool, bool, dict[str, Any]]:
        if not self._has_reset:
            raise ResetNeeded("Call reset() before step().")
        observation = np.zeros(self._size, np.float32)
        reward, terminated = self._compiled_step(self._actions.one(action), observation)
        info = {}
        if self.reports_success:
            info["is_success"] = terminated and bool(self.is_success(self._state))
        if self.render_mode == "human":
            self.render()
        return observation, reward, terminated, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn("There is nothing to render: make the env with a render_mode.")
            return None
        if not self._has_reset:
            raise ResetNeeded("Call reset() before render().")
        if self.render_mode == "human":
            self._window.show(self.draw())
            return None
        return self.draw()

    def close(self) -> None:
        if window := vars(self).pop("_window", None):
            window.close()

    def _rehearse(self) -> None:
        """Take a step in plain Python, which checks indices where compiled code would not."""
        state, rng = np.zeros_like(self._state), seeded(0)
        try:
            self._dynamics.start(state, rng)
            self._dynamics.move(state, copy(self._actions.example), rng)
            self._dynamics.observe(state, np.zeros(self._size, np.float32))
        except IndexError as error:
            raise ValueError(
                f"{type(self._dynamics).__name__} indexes past the end of an array. Check "
                f"state_size ({len(state)}), the observation's length ({self._size}) and "
                f"action_space ({self.action_space})."
            ) from error

    @cached_property
    def _window(self) -> Window:
        title = self.spec.id if self.spec else type(self).__name__
        return Window(title, self.metadata.get("render_fps", 30))

    @cached_property
    def _compiled_reset(self) -> Callable[..., None]:
        return self._bind(_reset, True)

    @cached_property
    def _compiled_step(self) -> Callable[..., tuple[float, bool]]:
        return self._bind(_step, self._actions.example)

    def _bind(self, entry: Callable[..., Any], example: Any) -> Callable[..., Any]:
        task = _Task(self._dynamics, self._state, self._rng)
        return bind(entry, task, example, np.zeros(self._size, np.float32))

    def __getstate__(self) -> dict[str, Any]:
        return without_cached(self)


def without_cached(owner: object) -> dict[str, Any]:
    """The attributes to pickle: all but the cached properties, which a copy makes anew."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not isinstance(getattr(type(owner), name, None), cached_property)
    }


def _check_parts(dynamics: Any, space: Any) -> None:
    methods = all(hasattr(dynamics, name) for name in ("start", "move", "observe", "_fields"))
    if not (isinstance(dynamics, tuple) and methods):
        raise TypeError(
            "dynamics must be an instance of a NamedTuple with the methods start, move and "
            f"observe, not {dynamics!r}."
        )
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype == np.float32):
        raise TypeError(f"observation_space must be a one-dimensional float32 Box, not {space}.")
