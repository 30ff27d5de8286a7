"""Arrays read from a model file. Kernels check no bounds, so nothing reaches them unchecked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Stored:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays

    def like(self, name: str, model: NDArray[Any], rows: int | None = None) -> NDArray[Any]:
        """The array, if it has the model's dtype and row shape, and `rows` rows if given."""
        if name not in self._arrays:
            raise ValueError(f"the array {name} is missing")
        array = self._arrays[name]
        fits = array.ndim == model.ndim and array.shape[1:] == model.shape[1:]
        if not fits or array.dtype != model.dtype or rows not in (None, len(array)):
            shape = ("any" if rows is None else rows, *model.shape[1:])
            raise ValueError(
                f"the array {name} is {array.dtype} of shape {array.shape}, "
                f"not {model.dtype} of shape {shape}"
            )
        return np.ascontiguousarray(array)

    def finite(self, name: str, model: NDArray[Any], rows: int | None = None) -> NDArray[Any]:
        array = self.like(name, model, rows)
        for field in [array[key] for key in array.dtype.names or ()] or [array]:
            if field.dtype.kind == "f" and not np.isfinite(field).all():
                raise ValueError(f"the array {name} holds NaN or infinity")
        return array

    def fill(self, targets: Arrays) -> None:
        """Copy into arrays that already have the right shapes."""
        for name, target in targets.items():
            target[...] = self.finite(name, target, len(target))


def in_range(name: str, values: Any, low: float, high: float = 2**62) -> None:
    if np.size(values) and not (low <= np.min(values) and np.max(values) <= high):
        raise ValueError(f"the array {name} holds a number that is out of range")
