"""Sweeps over all the locations. For a loop that cannot wait, they go a slice at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sdm_gym._jit import bind, helper, kernel, subroutine
from sdm_gym._jit.vectors import FLOATS, put, vector_at
from sdm_gym.approximators.store import Store
from sdm_gym.arrays import Floats, Records
from sdm_gym.learning.replay.local_models import LocalModels

_SLICE = 150_000  # numbers: about as long as any other slice of work


class _Parts(NamedTuple):
    models: LocalModels
    values: Floats
    progress: Records


def sweeper(models: LocalModels, values: Floats, progress: Records) -> Callable[[], None]:
    """A function that takes an unfinished sweep a slice further."""
    return bind(_go_on, _Parts(models, values, progress))


@kernel
def _go_on(parts: _Parts) -> None:
    _sweep(parts.models, parts.values, parts.progress)


@helper
def begin_sweep(models: LocalModels, store: Store, progress: Records) -> None:
    """A hurried sweep that is not short is left wholly for later: the step was work enough."""
    state = progress[0]
    state["rows_left"] = store.counts[0]["size"]
    if not state["is_hurried"] or 2 * state["rows_left"] * store.values.shape[1] < _SLICE:
        _sweep(models, store.values, progress)


@subroutine
def _sweep(models: LocalModels, values: Floats, progress: Records) -> None:
    state = progress[0]
    stop = state["rows_left"]
    first = max(0, stop - 1 - _SLICE // values.shape[1]) if state["is_hurried"] else 0
    if state["pull"]:
        _average(models, values[first:stop], state["pull"])
    if state["shrink"]:
        _shrink(models, values[first:stop], state["shrink"])
    state["rows_left"] = first


@helper
def _average(models: LocalModels, values: Floats, rate: float) -> None:
    """Move the means towards the live numbers."""
    width = len(models.live)
    for row in range(len(values)):
        for first in range(0, width, FLOATS):
            for column in range(first, values.shape[1] - 1, 2 * width):
                mean = vector_at(values, row, column + width)
                mean = mean + rate * (vector_at(values, row, column) - mean)
                put(mean, values, row, column + width)


@helper
def _shrink(models: LocalModels, values: Floats, rate: float) -> None:
    """Move the actions' live numbers towards each other, so that only data keep them apart."""
    for row in range(len(values)):
        for column in range(0, values.shape[1] - 1, 2 * len(models.live)):
            live, middle = values[row, np.uint64(column) :], 0.0
            for action in range(models.n_actions):
                middle += live[action]
            middle /= models.n_actions
            for action in range(models.n_actions):
                live[action] += rate * (middle - live[action])
