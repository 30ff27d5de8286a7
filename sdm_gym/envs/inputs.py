"""Start states and actions from users. Compiled code checks nothing, so they are checked here."""

import operator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from sdm_gym.arrays import Floats, Ints


def start_vector(values: Any, size: int) -> Floats:
    vector = _numbers(values, (size,))
    if vector is None or not np.isfinite(vector).all():
        raise ValueError(f"The start state must be {size} finite numbers, not {values!r}.")
    return vector


def start_observation(values: Any, space: spaces.Box) -> Floats:
    """A start state given in the layout of an observation, which may be rounded to float32."""
    vector = start_vector(values, len(space.low))
    low, high = _bounds(space)
    for index in np.flatnonzero((vector < low) | (vector > high)):
        raise ValueError(
            f"Coordinate {index} of the start state is {vector[index]:g}, "
            f"outside [{space.low[index]:g}, {space.high[index]:g}]."
        )
    return vector


class DiscreteActions:
    """Turns the actions of a Discrete space into the ints that `move` takes."""

    def __init__(self, space: spaces.Discrete[Any]) -> None:
        self.space = space
        self.example = self.first = int(space.start)
        self.last = self.first + int(space.n) - 1

    def one(self, action: Any) -> int:
        try:
            number = operator.index(action)
        except TypeError:
            raise _bad_action(action, self.space) from None
        if not self.first <= number <= self.last:
            raise _bad_action(action, self.space)
        return number

    def many(self, actions: Any, count: int) -> Ints:
        batch = np.asarray(actions)
        if batch.shape != (count,) or batch.dtype.kind not in "iub":
            raise _bad_batch(actions, count, self.space)
        self.one(int(batch[batch.argmin()]))  # faster than min(), on small batches by far
        self.one(int(batch[batch.argmax()]))
        return batch.astype(np.int64)


class ArrayActions:
    """Turns Box, MultiDiscrete and MultiBinary actions into the flat arrays that `move` takes."""

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        low, high = _bounds(space)
        self.low, self.high = low.tolist(), high.tolist()
        self.shape: tuple[int, ...] = space.shape or ()
        self.whole = not np.issubdtype(space.dtype, np.floating)
        self.example = np.zeros(len(low)).clip(low, high)

    def one(self, action: Any) -> Floats:
        array = _numbers(action, self.shape)
        if array is not None:
            flat = array.ravel()
            values = flat.tolist()  # on a few numbers, lists beat NumPy several times over
            if (
                all(map(operator.le, self.low, values, strict=True))
                and all(map(operator.le, values, self.high, strict=True))
                and (not self.whole or all(map(float.is_integer, values)))
            ):
                return flat
        raise _bad_action(action, self.space)

    def many(self, actions: Any, count: int) -> Floats:
        batch = _numbers(actions, (count, *self.shape))
        if batch is None:
            raise _bad_batch(actions, count, self.space)
        flat = batch.reshape(count, -1)
        valid = (flat >= self.low) & (flat <= self.high)
        if self.whole:
            valid &= flat == flat.round()
        if not valid.all():
            raise _bad_action(batch[valid.all(axis=1).argmin()], self.space)
        return flat


def actions_of(space: Space[Any]) -> DiscreteActions | ArrayActions:
    return DiscreteActions(space) if isinstance(space, spaces.Discrete) else ArrayActions(space)


def _bounds(space: Space[Any]) -> tuple[Floats, Floats]:
    """Finite, flat bounds; those of a Box allow for their own rounding."""
    if isinstance(space, spaces.Box):
        low, high = space.low.astype(float), space.high.astype(float)
        slack = np.finfo(np.float32).eps
        low, high = low - slack * abs(low), high + slack * abs(high)
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start.astype(float), (space.start + space.nvec).astype(float) - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise TypeError(
            f"action_space must be Discrete, Box, MultiDiscrete or MultiBinary, not {space}."
        )
    return np.nan_to_num(low).ravel(), np.nan_to_num(high).ravel()


def _numbers(values: Any, shape: tuple[int, ...]) -> Floats | None:
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except TypeError, ValueError:
        return None
    return array if array.shape == shape else None


def _bad_action(action: Any, space: Space[Any]) -> ValueError:
    return ValueError(f"The action {action!r} is not in {space}.")


def _bad_batch(actions: Any, count: int, space: Space[Any]) -> ValueError:
    return ValueError(f"Expected {count} actions from {space}, one for each env, not {actions!r}.")
