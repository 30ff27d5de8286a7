"""Masks as users give them, turned into the learner's: a flag for each action in its table."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from sdm_gym.agents.baseline import Baseline
from sdm_gym.arrays import Flags, Floats, Ints
from sdm_gym.learning.learner import Learner
from sdm_gym.spaces import declared_range


class MaskFormat:
    """A mask has a flag for each action, or for each value of each axis in turn."""

    def __init__(self, space: Any) -> None:
        self.space = space

    @cached_property
    def _counts(self) -> list[int]:
        """Of the values along each axis."""
        if isinstance(self.space, Box):
            return [self._grid_size()]
        low, high = (np.ravel(side).astype(int) for side in declared_range(self.space))
        return list(map(int, high - low + 1))

    def _grid_size(self) -> int:
        raise ValueError(
            f"A mask needs a list of actions, and {self.space} is a range. "
            "Use a discrete space, or action_bins with no baseline."
        )

    @cached_property
    def _values(self) -> Ints:
        """[axis, action]: the flags of a mask by axes that an action needs."""
        places = np.indices(self._counts).reshape(len(self._counts), -1)
        return np.array(places + np.cumsum([0, *self._counts[:-1]])[:, None])

    def allowed(self, masks: Any, n_rows: int = 1) -> Flags:
        """[row, the plant's action], from one mask or from one for each row."""
        counts, masks = self._counts, self._joined(masks)
        try:
            if isinstance(masks, list | tuple) or np.asarray(masks).dtype == object:
                masks = [np.ones(sum(counts)) if m is None else self._joined(m) for m in masks]
            given = np.array(masks, ndmin=2)
        except TypeError, ValueError:
            given = np.zeros((0, 0))
        if isinstance(self.space, MultiBinary) and given.shape[-1] == len(counts):
            given = np.stack([given != 1, given != 0], axis=-1).reshape(len(given), -1)
        widths = sum(counts), math.prod(counts)
        fits = given.ndim == 2 and len(given) in (1, n_rows) and given.shape[1] in widths
        if not fits or (given.dtype != bool and (given != (given == 1)).any()):
            raise ValueError(
                f"A mask for {self.space} is {widths[0]} flags, true where the action is allowed"
                f"{f', or {n_rows} rows of them' * (n_rows > 1)}, not {masks!r}"
            )
        flags = given.astype(bool)
        if len(counts) > 1 and flags.shape[1] == widths[0]:
            flags = flags[:, self._values].all(axis=1)
        return flags if len(flags) == n_rows else flags.repeat(n_rows, axis=0)

    def positions(self, actions: Floats) -> Ints:
        """The columns of `allowed` for these rows of numbers. The space must not be a Box."""
        places = (actions - np.ravel(declared_range(self.space)[0])).astype(int).T
        return np.asarray(np.ravel_multi_index(tuple(places), self._counts))

    def _joined(self, mask: Any) -> Any:
        """Gymnasium's mask of a MultiDiscrete is a tuple with one for each axis."""
        is_by_axis = isinstance(mask, tuple) and list(map(np.size, mask)) == self._counts
        return np.concatenate(mask) if is_by_axis and np.ndim(mask[0]) else mask

    @staticmethod
    def check(allowed: Flags) -> Flags:
        """One mask, where an action has to be chosen."""
        if not allowed.any():
            raise ValueError("The action mask is empty: it must allow at least one action")
        return allowed


class Masks(MaskFormat):
    def __init__(self, learner: Learner, baseline: Baseline | None) -> None:
        super().__init__(baseline.actions.space if baseline else learner.action_space)
        self._learner, self._baseline = learner, baseline

    def _grid_size(self) -> int:
        if self._learner.is_actor or self._baseline:
            return super()._grid_size()
        return len(self._learner.actions)

    def forbidden(self, allowed: Flags, base: Floats | None = None) -> Flags:
        """The learner's actions that one mask rules out, given the baseline's action there."""
        self.check(allowed)
        if self._baseline is None:
            return ~allowed
        assert base is not None
        reached = self._baseline.corrections.apply(base, self._learner.vectors)
        forbidden: Flags = ~allowed[self.positions(reached)]
        if forbidden.all():
            raise ValueError(
                f"The action mask allows nothing within max_correction of {base}, "
                f"which the baseline {self._baseline.name} chose"
            )
        return forbidden

    def at_a_time_limit(self, mask: Any) -> Flags | None:
        """The same for a state that is valued but not acted on; None if that cannot be known."""
        if mask is None or self._baseline:
            return None
        allowed = self.allowed(mask)[0]
        return ~allowed if allowed.any() else None
