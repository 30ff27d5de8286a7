"""The controller that an agent starts from. It may have state, so each lane has one of its own."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Tuple

from sdm_gym import spaces
from sdm_gym.agents.plant_actions import PlantActions
from sdm_gym.arrays import Floats
from sdm_gym.learning.corrections import corrections_for
from sdm_gym.learning.learner import Learner

Controller = Callable[[Any], Any]


class Baseline:
    def __init__(self, function: Controller, action_space: Any, max_correction: Any) -> None:
        if not callable(function):
            raise TypeError(
                f"baseline must be a function from an observation to an action, not {function!r}"
            )
        if isinstance(function, type):
            raise TypeError(f"baseline is a class. Give an instance of it: {function.__name__}()")
        self.function, self.name = function, _name_of(function)
        self.corrections = corrections_for(action_space, max_correction)
        self.actions = PlantActions(action_space)
        self.bases: dict[int, Floats] = {}  # each lane's latest
        self.is_learning = False  # an episode of learning is open, which predicting must not upset
        self._lanes: dict[int, Controller] = {0: function}
        self._rows: dict[int, Controller] = {}  # copies that serve `predict`

    def propose(self, observation: Any, lane: int = 0, starts: bool = False) -> Floats:
        """Its action for a step of learning."""
        self._rows.clear()
        self.bases[lane] = self._ask(self._lanes, lane, observation, starts)
        return self.bases[lane]

    def predict(self, observations: list[Any], starts: Any) -> Floats:
        """Its action for each row of a batch."""
        is_free = len(observations) == 1 and not self.is_learning
        controllers = self._lanes if is_free else self._rows
        starts = np.broadcast_to(False if starts is None else starts, len(observations))
        rows = enumerate(zip(observations, starts, strict=True))
        return np.array([self._ask(controllers, row, *each) for row, each in rows])

    def rehearsal(self) -> Callable[[Any, bool], Floats]:
        """Its action for an observation, given whether that starts an episode of a log."""
        return partial(self._ask, {} if self.is_learning else self._lanes, 0)

    def _ask(
        self, controllers: dict[int, Controller], row: int, observation: Any, starts: bool
    ) -> Floats:
        if row not in controllers:
            controllers[row] = self._copy()
        if starts and hasattr(controller := controllers[row], "reset"):
            controller.reset()
        action = self.actions.numbers(controllers[row](observation), f"The baseline {self.name}")
        return self.actions.clipped(action)

    def _copy(self) -> Controller:
        try:
            return deepcopy(self.function)
        except Exception as error:  # each kind of handle refuses in its own way
            raise TypeError(
                f"The baseline {self.name} cannot be copied ({error}). A batch needs a copy for "
                "each row, and so do predict and learn_from in the middle of an episode."
            ) from error

    def describe(self) -> dict[str, Any]:
        bound = self.corrections.bound
        return {
            "name": self.name,
            "max_correction": None if bound is None else bound.tolist(),
            "action_space": spaces.describe(self.actions.space),
        }


def baseline_for(function: Any, action_space: Any, max_correction: Any) -> Baseline | None:
    if function is None and max_correction is not None:
        raise TypeError("max_correction bounds the change to a baseline, and there is none")
    return None if function is None else Baseline(function, action_space, max_correction)


def saved_baseline(function: Any, described: Any, learner: Learner) -> Baseline | None:
    """A model file holds no code, so its baseline is given anew."""
    if described is None and function is not None:
        raise ValueError("it was trained without a baseline, and would be wrong beside one")
    if described is None:
        return None
    if function is None:
        raise ValueError(
            f"it holds corrections to the baseline {described['name']}, and a model file holds no "
            "code. Give that function again: load(path, baseline=...), or --baseline to a command"
        )
    space = spaces.rebuild(described["action_space"])
    baseline = Baseline(function, space, described["max_correction"])
    if baseline.corrections.space != learner.action_space:
        raise ValueError("its corrections do not fit its actions")
    return baseline


def rows_of(batch: Any, space: Any) -> list[Any]:
    """A batch of observations, one by one, as a single env gives them."""
    if isinstance(space, Dict):
        columns = zip(*(rows_of(batch[key], part) for key, part in space.items()), strict=True)
        return [dict(zip(space, row, strict=True)) for row in columns]
    if isinstance(space, Tuple):
        return list(zip(*map(rows_of, batch, space, strict=True), strict=True))
    return list(np.asarray(batch))


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # of a partial
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"
