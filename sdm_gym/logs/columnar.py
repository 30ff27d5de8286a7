"""Tables that already have columns: DataFrames, mappings of arrays, and Parquet files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdm_gym.extras import require
from sdm_gym.logs.table import BATCH_ROWS, Batch


class InMemory:
    """Rows count from 0, as `iloc` does."""

    title = "The log"

    def __init__(self, source: Any) -> None:
        levels = getattr(getattr(source, "index", None), "names", ())
        if named := [name for name in levels if name is not None and name not in source]:
            source = source.reset_index(named)  # a DataFrame's index may hold the episode
        fields = source.dtype.names if isinstance(source, np.ndarray) else None
        keys = source.keys() if hasattr(source, "keys") else getattr(source, "columns", fields)
        if keys is None:
            raise TypeError(
                "A log is a file, a DataFrame, a Minari dataset or a mapping of arrays such as "
                f"dict(observations=x, actions=u, rewards=r), not a {type(source).__name__}"
            )
        self._source, self._keys = source, {str(key): key for key in keys}
        self.names = [str(key) for key in keys]

    def batches(self, numeric: Sequence[str], labels: Sequence[str]) -> Iterator[Batch]:
        columns = {name: _array(self._source[self._keys[name]]) for name in (*numeric, *labels)}
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The log's columns must have one length, not {lengths}")
        length = max(lengths.values())
        for start in range(0, length, BATCH_ROWS):
            stop = min(start + BATCH_ROWS, length)
            cells = {name: column[start:stop] for name, column in columns.items()}
            yield Batch(np.arange(start, stop), cells)


def _array(column: Any) -> NDArray[Any]:
    if np.ma.isMaskedArray(column) and column.mask.any():
        column = np.where(column.mask, np.nan, column.data.astype(object))
    try:
        return np.array(column, copy=None, ndmin=1)
    except ValueError:  # its cells differ in length, and reading them will say where
        return np.fromiter(column, object)


class ParquetFile:
    """Rows count from 0."""

    def __init__(self, path: Path) -> None:
        self.title, self._path = str(path), path
        self._parquet = require("pyarrow.parquet", "logs")
        with path.open("rb") as file:
            self.names: list[str] = self._parquet.read_schema(file).names

    def batches(self, numeric: Sequence[str], labels: Sequence[str]) -> Iterator[Batch]:
        names, start = [*numeric, *labels], 0
        with self._path.open("rb") as file:
            reader = self._parquet.ParquetFile(file, pre_buffer=False)
            for batch in reader.iter_batches(BATCH_ROWS, columns=names):
                cells = {name: batch[name].to_numpy(zero_copy_only=False) for name in names}
                yield Batch(np.arange(start, start + len(batch)), cells)
                start += len(batch)
