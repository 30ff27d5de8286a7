"""Long jobs in short slices, so that a loop that ticks is never held up for long.

A job is a generator. It yields the work done since it last did, counted in numbers that went
through a few NumPy calls. Counts, unlike a clock, make the same seed give the same run.
"""

import math
from collections.abc import Callable, Generator
from functools import update_wrapper
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdm_gym._jit import kernel
from sdm_gym.arrays import Floats, Ints, Rows, signed

type Job[T] = Generator[int, None, T]

SLICE = 16_384  # numbers: 0.1 to 0.2 ms
_CALLS = 1_000  # what NumPy's calls cost on empty arrays
_ROW = 4  # what a row costs besides its numbers


def finish[T](job: Job[T]) -> T:
    """Run a job to its end."""
    try:
        while True:
            next(job)
    except StopIteration as end:
        result: T = end.value
        return result


class sliced[**P, T]:
    """A job as a plain function. Within another job, `yield from function.slices(...)`."""

    def __init__(self, job: Callable[P, Job[T]]) -> None:
        self.slices = job
        update_wrapper(self, job)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(self.slices(*args, **kwargs))


def in_parts(work: Callable[[slice], Any], count: int, cost: int) -> Job[None]:
    """Call `work` on consecutive parts of `count` items, each of which costs so many numbers."""
    step = max(1, SLICE // cost)
    for start in range(0, count, step):
        stop = min(start + step, count)
        work(slice(start, stop))
        yield _CALLS + (stop - start) * cost


def by_rows(function: Callable[..., Any], *arrays: NDArray[Any], cost: int = 0) -> Job[Any]:
    """`function(*arrays)`, if it treats each row alone. `cost` is what a row takes within it."""
    model = function(*(array[:1] for array in arrays))
    result = np.empty((len(arrays[0]), *model.shape[1:]), model.dtype)

    def fill(part: slice) -> None:
        result[part] = function(*(array[part] for array in arrays))

    width = max(math.prod(array.shape[1:]) for array in (model, *arrays))
    yield from in_parts(fill, len(result), _ROW + width + cost)
    return result


def copy(source: NDArray[Any], target: NDArray[Any]) -> Job[None]:
    """`target[: len(source)] = source`."""
    width = max(1, math.prod(source.shape[1:]))
    return in_parts(lambda part: np.copyto(target[part], source[part]), len(source), width)


def column_means(rows: Floats) -> Job[Floats]:
    """`rows.mean(axis=0)`."""
    total, step = rows[:0], max(1, SLICE // max(1, rows.shape[1]))
    for start in range(0, len(rows), step):
        total = np.concatenate([total, part := rows[start : start + step]]).sum(0, keepdims=True)
        yield _CALLS + part.size
    return total.sum(axis=0) / len(rows)


def column_deviations(rows: Floats) -> Job[Floats]:
    """`rows.std(axis=0)`."""
    means = yield from column_means(rows)
    squares = yield from by_rows(lambda part: np.square(part - means), rows)
    return np.sqrt((yield from column_means(squares)))


def distinct(values: Ints) -> Job[tuple[Ints, Ints]]:
    """`np.unique(values, return_inverse=True)`."""
    ordered = np.sort(values)
    yield len(values)
    ordered = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    yield len(values)
    return ordered, (yield from by_rows(ordered.searchsorted, values, cost=8))


def shuffled(given: Ints, draw: np.random.Generator) -> Job[Ints]:
    """`draw.permutation(given)`."""
    values, last = np.empty_like(given), len(given) - 1
    yield from copy(given, values)
    while last > 0:
        words = draw.integers(2**32, size=min(last, SLICE // 2), dtype=np.uint32)
        last = _swap_down(values, last, words)
        yield _CALLS + 2 * len(words)
    return values


@kernel
def _swap_down(values: Ints, last: int, words: Rows) -> int:
    """Fisher and Yates's swaps, from `last` down. A word that is out of range makes none."""
    mask = 2**32 - 1
    for word in words:
        while mask >> 1 >= last:
            mask >>= 1
        other = signed(word) & mask
        if other <= last:
            values[last], values[other] = values[other], values[last]
            last -= 1
    return last
