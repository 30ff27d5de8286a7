"""Delimited text, as loggers and spreadsheets write it. Rows count from 1, as an editor's do."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sdm_gym.arrays import Ints
from sdm_gym.extras import require
from sdm_gym.logs.table import Batch, fault, plain

_SEPARATORS = ",;\t| "
_MOST_LINES_ABOVE = 200  # the header
_GROUPED = r"^[+-]?[1-9]\d{0,2},\d{3}$"  # 1,234 may be a thousand times what it seems
_ADVICE = "Write all numbers with one decimal mark, and with no mark between thousands"


class CsvFile:
    def __init__(self, path: Path, expected: Collection[str]) -> None:
        """The header is the line that has the most of the `expected` names."""
        self.title, self._path = str(path), path
        self._arrow, self._csv, self._compute = (
            require(f"pyarrow{part}", "logs") for part in ("", ".csv", ".compute")
        )
        path.stat()  # for the usual error if it is missing
        with io.TextIOWrapper(self._arrow.input_stream(path), "utf-8-sig") as file:
            try:
                lines = list(islice(file, _MOST_LINES_ABOVE))
            except UnicodeDecodeError:
                raise ValueError(f"{path} is not UTF-8 text. Save it as CSV, in UTF-8") from None
        wanted = set(map(plain, expected))
        readings = [
            (row, separator, next(csv.reader([line.removeprefix(mark)], delimiter=separator)))
            for mark in ("", "# ")  # np.savetxt writes its header as a comment
            for separator in _SEPARATORS  # spaces last, since a title may list the names too
            for row, line in enumerate(lines or [""], 1)
        ]
        self._header_row, self._separator, self.names = max(
            readings, key=lambda reading: len(wanted.intersection(map(plain, reading[2])))
        )

    def batches(self, numeric: Sequence[str], labels: Sequence[str]) -> Iterator[Batch]:
        marks = _DecimalMarks(self, self._compute)
        for rows, texts in self._texts():
            cells = {name: texts[self.names.index(name)] for name in (*numeric, *labels)}
            for name in numeric:
                cells[name] = self._parsed(marks.points(cells[name], rows, name))
            yield Batch(rows, {name: each.to_numpy(False) for name, each in cells.items()})
        marks.check_settled()

    def _parsed(self, text: Any) -> Any:
        """Numbers if all are; else text, in which `numbers` finds the gaps, flags and faults."""
        try:
            return text.cast("float64")
        except self._arrow.ArrowInvalid:
            return text

    def _texts(self) -> Iterator[tuple[Ints, list[Any]]]:
        """The rows that are not empty: their numbers, and their trimmed cells by column."""
        arrow, compute, keys = self._arrow, self._compute, list(map(str, range(len(self.names))))
        skipped: list[int] = []
        ragged: list[Any] = []

        def sort_out(row: Any) -> str:
            if row.text.strip(_SEPARATORS):
                ragged.append(row)
                return "error"
            skipped.append(row.number)
            return "skip"

        options = (
            self._csv.ReadOptions(use_threads=False, skip_rows=self._header_row, column_names=keys),
            self._csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=sort_out,
            ),
            self._csv.ConvertOptions(column_types=dict.fromkeys(keys, arrow.string())),
        )
        last = self._header_row
        try:
            with self._csv.open_csv(self._path, *options) as reader:
                for batch in filter(len, reader):
                    skipped[:] = [row for row in skipped if row > last]
                    rows = np.arange(last + 1, last + 1 + len(batch) + len(skipped))
                    rows = rows[~np.isin(rows, skipped)][: len(batch)]
                    texts = list(map(compute.utf8_trim_whitespace, batch.columns))
                    filled = reduce(compute.or_, (compute.not_equal(each, "") for each in texts))
                    if filled.true_count:
                        yield rows[filled.to_numpy(False)], [each.filter(filled) for each in texts]
                    last = rows[-1]
        except arrow.ArrowInvalid as error:
            if not ragged:
                raise ValueError(f"{self.title} cannot be read as CSV: {error}") from None
            row = ragged[0]
            raise ValueError(
                f"{self.title}, row {row.number}: it has {row.actual_columns} cells, and the "
                f"header {row.expected_columns}: {row.text[:80]!r}"
            ) from None


class _DecimalMarks:
    """A file has decimal points or decimal commas. With both, one of them groups thousands."""

    def __init__(self, file: CsvFile, compute: Any) -> None:
        self._file, self._compute = file, compute
        self._first: dict[str, tuple[int, str, str]] = {}  # for each mark: row, column and text
        self._commas_are_decimal = False

    def points(self, text: Any, rows: Ints, column: str) -> Any:
        """The same cells with decimal points."""
        compute = self._compute
        marked = {mark: compute.match_substring(text, mark) for mark in ".,"}
        for mark, has_mark in marked.items():
            if has_mark.true_count and mark not in self._first:
                i = compute.index(has_mark, True).as_py()
                self._first[mark] = int(rows[i]), column, text[i].as_py()
        if len(self._first) > 1:
            earlier, (row, name, cell) = sorted(self._first.values())
            other = f", and row {earlier[0]} has {earlier[2]!r}" * (earlier[2] != cell)
            raise fault(self._file, row, name, f"it has {cell!r}{other}. {_ADVICE}")
        if not marked[","].true_count:
            return text
        grouped = compute.match_substring_regex(text, _GROUPED)
        self._commas_are_decimal |= grouped.true_count < marked[","].true_count
        return compute.replace_substring(text, ",", ".")

    def check_settled(self) -> None:
        if "," in self._first and not self._commas_are_decimal:
            row, column, cell = self._first[","]
            raise fault(self._file, row, column, f"{cell!r} is ambiguous. {_ADVICE}")
