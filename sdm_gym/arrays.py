"""Names for the array types that the package passes around."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.int64]
Rows = NDArray[np.uint32]  # unsigned, so that compiled indexing has no negative case to check
Words = NDArray[np.uint64]
Flags = NDArray[np.bool_]
Records = NDArray[Any]  # a structured array; one of length 1 holds a kernel's mutable scalars

# Compiled, `int` leaves an unsigned number unsigned, and mixing the two kinds gives a float.
signed = cast(Callable[[Any], int], np.int64)
