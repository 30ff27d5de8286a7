"""What every source of named columns offers, and how its cells become numbers."""

import math
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sdm_gym.arrays import Floats, Ints

BATCH_ROWS = 65_536
GAPS = ("", "na", "n/a", "#n/a", "<na>", "null", "none")
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0} | dict.fromkeys(GAPS, math.nan)


class Batch(NamedTuple):
    rows: Ints  # their numbers, as the user would look them up
    cells: dict[str, NDArray[Any]]  # by column; a cell may hold an array


class Table(Protocol):
    title: str  # for messages
    names: list[str]

    def batches(self, numeric: Sequence[str], labels: Sequence[str]) -> Iterator[Batch]:
        """These columns, some rows at a time."""


def plain(name: str) -> str:
    """Names match whatever their letter case, and the spaces around them."""
    return name.strip().casefold()


def fault(table: Table, row: int, column: str, problem: str) -> ValueError:
    return ValueError(f"{table.title}, row {row}, column {column!r}: {problem}")


def numbers(table: Table, batch: Batch, column: str) -> Floats:
    """A row of numbers for each cell, with NaN for a gap."""
    cells = batch.cells[column]
    if cells.dtype.kind in "biuf":
        return cells.reshape(len(cells), -1).astype(np.float64)
    found: list[Any] = []
    for row, cell in zip(batch.rows.tolist(), cells, strict=True):
        try:
            found.append(_numbers_in(cell))
        except TypeError, ValueError:
            raise fault(table, row, column, f"{str(cell)!r} is not a number") from None
        if len(found[-1]) != len(found[0]):
            problem = f"it holds {len(found[-1])} numbers, and the cell above {len(found[0])}"
            raise fault(table, row, column, problem)
    return np.array(found)


def _numbers_in(cell: Any) -> list[float]:
    if isinstance(cell, np.ndarray | list | tuple):
        return list(np.asarray(cell, np.float64).flat)
    if isinstance(cell, Real):
        return [float(cell)]
    text = plain(str(cell))
    return [_WORDS[text] if text in _WORDS else float(text)]
