"""A policy's form as the arrays of a model file, and back."""

from itertools import chain, repeat
from typing import Any

import numpy as np

from sdm_gym.approximators.whitening import SIGNAL
from sdm_gym.checks import MAX_TILINGS
from sdm_gym.export.tables import differences
from sdm_gym.learning.actor.actuators import ACTUATOR
from sdm_gym.learning.actor.frozen import FrozenActor
from sdm_gym.learning.frozen import FrozenPolicy
from sdm_gym.stored import Arrays, Stored, in_range

# Each field's dtype, or None for any numbers, and a letter for each of its axes. A letter stands
# for one length throughout; `d` counts the coordinates, and `o` the outputs.
_LATTICE = {
    "signals": (SIGNAL, "s"),
    "whitening": (float, "ss"),
    "reach": (float, "1"),
    "directions": (float, "tb"),
    "laws": (None, "bcot"),
    "familiarity": (None, "bc"),
    "n_tilings": (int, "1"),
    "actuators": (ACTUATOR, "o"),
}
_MEMORY = {
    "radii": (float, "bd"),
    "angular": (bool, "d"),
    "categorical": (bool, "d"),
    "addresses": (float, "ld"),
    "banks": (int, "l"),
    "keys": (np.uint64, "l"),
    "terms": (None, "ltc"),
    "leverage": (float, "1"),
    "level": (float, "1"),
    "first_action": (int, "b"),
    "n_actions": (int, "1"),
    "n_tilings": (int, "1"),
    "is_full": (bool, "1"),
    "credits": (float, "b2"),
}


def to_arrays(form: FrozenPolicy | FrozenActor) -> Arrays:
    form = differences(form) if isinstance(form, FrozenPolicy) else form
    return {name: np.atleast_1d(value) for name, value in form._asdict().items()}


def from_arrays(arrays: Arrays, n_coordinates: int, n_outputs: int) -> FrozenPolicy | FrozenActor:
    """The C reader checks no bounds, so tables that do not fit together are refused here."""
    lengths = {"d": n_coordinates, "o": n_outputs, "1": 1, "2": 2}
    if "laws" in arrays:
        lattice = FrozenActor(**_fields(arrays, _LATTICE, lengths))
        in_range("signals", lattice.signals["coordinate"], 0, n_coordinates - 1)
        in_range("directions", lengths["t"] - lengths["s"], 1, 1)
        in_range("laws", [lengths["s"], lengths["b"], lengths["c"] - 1], 1)
        return lattice
    memory = FrozenPolicy(**_fields(arrays, _MEMORY, lengths))
    in_range("radii", memory.radii, np.finfo(float).smallest_subnormal, np.inf)
    in_range("banks", memory.banks, 0, lengths["b"] - 1)
    in_range("first_action", memory.first_action, 0, n_outputs - lengths["c"])
    in_range("n_actions", memory.n_actions, n_outputs, n_outputs)
    return memory


def _fields(arrays: Arrays, layout: dict[str, Any], lengths: dict[str, int]) -> dict[str, Any]:
    stored, fields = Stored(arrays), {}
    for name, (dtype, axes) in layout.items():
        found = arrays[name]
        sizes = chain(found.shape, repeat(0))
        shape = [lengths.setdefault(axis, next(sizes)) for axis in axes]
        model = np.empty(shape, dtype or (found.dtype if found.dtype.kind == "i" else float))
        read = stored.like if name == "radii" else stored.finite
        array = read(name, model, len(model))
        fields[name] = array.item() if axes == "1" else array
    in_range("n_tilings", fields["n_tilings"], 0, MAX_TILINGS)
    return fields
