"""Observations as vectors of coordinates, and actions as numbers from 0."""

import itertools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from sdm_gym.arrays import Flags, Floats
from sdm_gym.checks import MAX_ACTIONS, MAX_ACTUATORS, MAX_COORDINATES, one_of

_USE_DEEP_RL = "Extract a few state variables in a wrapper, or use a deep RL library such as SB3."
_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_DTYPES = tuple({str(np.dtype(code)) for code in "?bBhHiIlLefdg"})
UNBOUNDED = 1e30  # the largest float32 often stands for infinity
Path = tuple[str | int, ...]


def leaves(space: spaces.Space[Any], path: Path = ()) -> list[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return [leaf for key, part in parts for leaf in leaves(part, (*path, key))]
    if not isinstance(space, _ARRAY_SPACES):
        raise ValueError(
            f"{type(space).__name__} observations have no fixed set of coordinates. {_USE_DEEP_RL}"
        )
    if isinstance(space, spaces.Box) and len(space.shape) >= 2 and _holds_pixels(space):
        raise ValueError(
            f"{space} is an image, and distances between pixels say little. {_USE_DEEP_RL}"
        )
    return [(path, space)]


def _holds_pixels(space: spaces.Box) -> bool:
    return space.dtype == np.uint8 and space.high.min() == 255 and space.high.size >= 64


def declared_range(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    count = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return space.start, space.start + (count - 1)


class Observations:
    """Flattens observations. A category is one coordinate, which matches only itself."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        self._leaves = leaves(space)
        sizes = [math.prod(leaf.shape) for _, leaf in self._leaves]
        self.size = sum(sizes)
        if not 0 < self.size <= MAX_COORDINATES:
            raise ValueError(
                f"Observations have {self.size:,} coordinates; a local approximator serves 1 to "
                f"{MAX_COORDINATES:,}, and no images. {_USE_DEEP_RL}"
            )
        is_vector = not self._leaves[0][0] and space.shape == (self.size,)
        self.row = space.shape if is_vector else None  # the shape that needs no flattening
        self.categorical: Flags = np.repeat(
            [not isinstance(leaf, spaces.Box) or leaf.dtype == bool for _, leaf in self._leaves],
            sizes,
        )
        self.declared: Floats = np.hstack(
            [np.reshape(declared_range(leaf), (2, -1)) for _, leaf in self._leaves]
        ).astype(np.float64)

    def encode(self, observation: Any) -> tuple[Floats, bool]:
        """A row of coordinates for each observation, and whether they came as a batch."""
        if type(observation) is tuple and len(observation) == 2:
            ends_in_info = isinstance(observation[1], dict) and not (
                isinstance(self.space, spaces.Tuple) and isinstance(self.space[-1], spaces.Dict)
            )
            if ends_in_info:
                raise ValueError(
                    "This is the tuple (observation, info) that env.reset() returns. "
                    "Unpack it first: obs, info = env.reset()"
                )
        parts = [self._encode_leaf(observation, path, leaf) for path, leaf in self._leaves]
        if len(parts) == 1:
            return parts[0]
        if len({(len(rows), batched) for rows, batched in parts}) > 1:
            raise ValueError("The parts of the observation hold batches of different sizes")
        return np.hstack([rows for rows, _ in parts]), parts[0][1]

    def _encode_leaf(self, observation: Any, path: Path, leaf: Any) -> tuple[Floats, bool]:
        try:
            for key in path:
                observation = observation[key]
            array = np.asarray(observation, np.float64, order="C")
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"The observation does not fit {self.space}: {error!r}") from None
        batched = array.shape != leaf.shape
        if batched and (array.ndim == 0 or array.shape[1:] != leaf.shape):
            raise ValueError(
                f"An observation of shape {array.shape} does not fit {leaf}: expected the shape "
                f"{leaf.shape}, or a batch of them along a first axis"
            )
        return array.reshape(-1, math.prod(leaf.shape)), batched


def default_bins(n_dimensions: int) -> int:
    """Grid points per dimension of a Box action. Odd counts include the centre."""
    return 5 if n_dimensions == 1 else 3 if n_dimensions <= 4 else 2


def is_continuous(space: spaces.Space[Any], bins: Any) -> bool:
    """Whether these actions call for an actor: a Box with too many values to list, and no grid."""
    if bins is not None or not isinstance(space, spaces.Box):
        return False
    if math.prod(_counts(space)) <= MAX_ACTIONS and space.low.dtype.kind != "f":
        return False
    if space.low.size > MAX_ACTUATORS:
        raise ValueError(
            f"{space.low.size} actuators are more than the {MAX_ACTUATORS} that an agent serves. "
            "Use a deep RL library such as SB3."
        )
    return True


def _counts(space: Any) -> list[int]:
    """The values along each axis, with more than MAX_ACTIONS standing for all real numbers."""
    if not 0 < math.prod(space.shape) <= MAX_COORDINATES:
        raise ValueError(f"Actions must have 1 to {MAX_COORDINATES:,} dimensions, unlike {space}")
    low, high = (np.ravel(side).tolist() for side in declared_range(space))
    is_open = isinstance(space, spaces.Box) and not space.is_bounded()
    if is_open or np.abs([low, high]).max() > UNBOUNDED:
        raise ValueError(
            f"Actions need finite bounds, which {space} lacks: without them nothing says how large "
            "an action is safe to try. Declare the actuators' limits in the action space."
        )
    is_real = space.dtype.kind == "f"
    return [
        MAX_ACTIONS + 1 if is_real and b > a else int(b - a) + 1
        for a, b in zip(low, high, strict=True)
    ]


def action_table(space: Any, bins: Any, optional: bool = False) -> np.ndarray[Any, Any]:
    """Every action of a grid, as the env takes it, along the first axis.

    An `optional` grid that would be too large has no rows.
    """
    if not isinstance(space, _ARRAY_SPACES):
        raise ValueError(
            f"{type(space).__name__} actions are not supported: use Discrete, MultiDiscrete, "
            "MultiBinary or Box, through an ActionWrapper if need be"
        )
    counts, shape = _counts(space), space.shape or ()
    if not isinstance(space, spaces.Box) or (bins is None and math.prod(counts) <= MAX_ACTIONS):
        bins = MAX_ACTIONS + 1
    bins = default_bins(len(counts)) if bins is None else bins
    axes = [bins] * len(counts) if isinstance(bins, int) else bins
    if len(axes) != len(counts):
        raise ValueError(
            f"action_bins needs a count, or a list of levels, for each of the {len(counts)} axes "
            f"of {space}, and has {len(axes)}. Levels go in a list of their own: [[-1, 0, 1]]"
        )
    ranges = zip(*(np.ravel(side).tolist() for side in declared_range(space)), strict=True)
    grids = [_levels(*each, space.dtype) for each in zip(axes, counts, ranges, strict=True)]
    if math.prod(map(len, grids)) > MAX_ACTIONS:
        if optional:
            return np.zeros((0, *shape), space.dtype)
        raise ValueError(
            f"{space} gives more than {MAX_ACTIONS:,} actions, and each needs a value of its own. "
            "Lower action_bins, offer fewer actions, or give a default agent a Box with no grid."
        )
    return np.array(list(itertools.product(*grids)), space.dtype).reshape(-1, *shape)


def _levels(wanted: Any, count: int, bounds: tuple[float, float], dtype: Any) -> Floats:
    is_real = dtype.kind == "f"
    if isinstance(wanted, int):
        levels = np.linspace(*bounds, min(wanted, count))
        return levels if is_real else levels.round()
    levels = np.array(wanted, dtype if is_real else np.float64).astype(np.float64)
    fits = (levels >= bounds[0]) & (levels <= bounds[1]) & (is_real | (levels == levels.round()))
    if not fits.all() or not 0 < len(levels) == len(set(levels)):
        raise ValueError(
            f"action_bins: the levels {list(wanted)} must be distinct {dtype} values "
            f"from {bounds[0]:g} to {bounds[1]:g}"
        )
    return levels


def as_actions(vectors: Floats, table: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Rows of numbers, with the shape and the dtype of the table's actions."""
    return vectors.astype(table.dtype).reshape(len(vectors), *table.shape[1:])


def describe(space: spaces.Space[Any]) -> dict[str, Any]:
    """A supported space as plain data, for `rebuild`."""
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "parts": [[key, describe(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": [describe(part) for part in space]}
    low, high = (np.asarray(side).tolist() for side in declared_range(space))
    kind = next(kind.__name__ for kind in _ARRAY_SPACES if isinstance(space, kind))
    return {"kind": kind, "low": low, "high": high, "dtype": str(space.dtype)}


def rebuild(data: dict[str, Any]) -> spaces.Space[Any]:
    kind = data["kind"]
    if kind == "Dict":
        return spaces.Dict([(key, rebuild(part)) for key, part in data["parts"]])
    if kind == "Tuple":
        return spaces.Tuple(map(rebuild, data["parts"]))
    one_of("dtype", data["dtype"], _DTYPES)
    dtype = np.dtype(data["dtype"]).type
    low, high = np.array(data["low"], dtype), np.array(data["high"], dtype)
    if kind == "Box":
        return spaces.Box(low, high, dtype=dtype)
    if kind == "MultiBinary":
        return spaces.MultiBinary(low.shape[0] if low.ndim == 1 else low.shape)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(high - low + 1, dtype, start=low)
    return spaces.Discrete(int(high) - int(low) + 1, start=int(low), dtype=dtype)


def _layout(space: spaces.Space[Any], with_bounds: bool) -> dict[Path, Any]:
    layout = {}
    for path, leaf in leaves(space):
        is_box = isinstance(leaf, spaces.Box)
        bounds = np.ravel(declared_range(leaf)).tolist() if with_bounds or not is_box else None
        layout[path] = leaf.shape, is_box, bounds
    return layout


def check_same(ours: tuple[Any, Any], theirs: tuple[Any, Any]) -> None:
    """Compare (observation, action) spaces. The bounds of a Box observation do not count."""
    for name, own, other in zip(("observation", "action"), ours, theirs, strict=True):
        if _layout(own, name == "action") != _layout(other, name == "action"):
            raise ValueError(f"The agent's {name} space is {own}, but this env's is {other}")
