"""A policy as the constants and tables that `policy.c.in` reads, and the bytes that they take."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdm_gym.approximators.lattice import EDGE
from sdm_gym.approximators.whitening import FARTHEST
from sdm_gym.arrays import Ints
from sdm_gym.export.policy import Policy
from sdm_gym.learning.actor.frozen import FrozenActor
from sdm_gym.learning.frozen import FrozenPolicy

# Above the largest code that gcc 12 made of the template, at -Os or -O2, for a Cortex-M4 or x86-64.
CODE_BYTES = 2_048
_ALIGNMENT = 32  # of a table on x86-64; other targets need less
_FLOAT = np.finfo(np.float32)


class Tables(NamedTuple):
    constants: dict[str, float]
    arrays: dict[str, NDArray[Any]]

    @staticmethod
    def of(policy: Policy) -> Tables:
        form, (low, high) = policy.form, _inner_bounds(policy)
        constants, arrays = _of_lattice(form) if isinstance(form, FrozenActor) else _of_memory(form)
        is_whole = not np.issubdtype(policy.action_space.dtype, np.floating)
        if is_whole and np.abs(policy.bounds).max() > 2**24:
            raise ValueError(f"A C float cannot hold every action of {policy.action_space}")
        constants |= {
            "LATTICE": isinstance(form, FrozenActor),
            "CONTINUOUS": policy.actions is None,
            "WHOLE": is_whole,
            "COORDINATES": policy.observations.size,
            "OUTPUTS": policy.n_outputs,
            "WIDTH": len(low),
        }
        if policy.actions is not None:
            table = policy.actions.reshape(-1, len(low)).astype(float).clip(low, high)
            rest = float(table[policy.favourite, 0]) if policy.favourite >= 0 else 0.0
            resting = int(np.abs(table - rest).sum(axis=1).argmin())
            constants |= {"FAVOURITE": policy.favourite, "REST": rest, "RESTING": resting}
            arrays |= _floats(actions=table)
        elif isinstance(form, FrozenActor):
            arrays |= _floats(middles=form.actuators["middle"], halves=form.actuators["half"])
            arrays |= _floats(lows=low, highs=high)
        return Tables(constants, arrays)

    def size(self) -> int:
        """A bound on the compiled object's code and constants together."""
        blocks = sum(math.ceil(max(1, each.nbytes) / _ALIGNMENT) for each in self.arrays.values())
        return CODE_BYTES + _ALIGNMENT * blocks


def _inner_bounds(policy: Policy) -> NDArray[np.float32]:
    """The nearest float to a bound may lie outside the space."""
    rounded = policy.bounds.astype(np.float32)
    is_outside = rounded != rounded.clip(*policy.bounds)
    return np.where(is_outside, np.nextafter(rounded, rounded[::-1]), rounded)


def _floats(**arrays: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """An array that was rounded to whole numbers stays so."""
    for name, array in arrays.items():
        if not np.abs(array).max(initial=0) <= _FLOAT.max:
            raise ValueError(f"The policy's {name} hold a number that a C float cannot")
    return {name: a if a.dtype.kind == "i" else a.astype(np.float32) for name, a in arrays.items()}


def _whole(**arrays: Any) -> dict[str, NDArray[Any]]:
    return {name: np.asarray(array, np.int32) for name, array in arrays.items()}


def _of_lattice(form: FrozenActor) -> Tables:
    signals = form.signals
    constants = {
        "BANKS": form.laws.shape[0],
        "CELLS": form.laws.shape[1],
        "INPUTS": len(signals),
        "TILINGS": form.n_tilings,
        "WAVES": bool(signals["frequency"].any()),
        "REACH": float(form.reach),
        "FARTHEST": FARTHEST,
        "EDGE": EDGE,
    }
    arrays = _whole(coordinates=signals["coordinate"])
    arrays |= _floats(
        centres=signals["centre"], scales=signals["scale"], whitening=form.whitening.T
    )
    arrays |= _floats(directions=form.directions.T, laws=form.laws, familiarity=form.familiarity)
    if constants["WAVES"]:
        arrays |= _floats(frequencies=signals["frequency"], phases=signals["phase"])
    return Tables(constants, arrays)


def differences(form: FrozenPolicy) -> FrozenPolicy:
    """The same choices, without what all actions share, nor terms that no location has."""
    if form.terms.dtype.kind == "i":  # it was made so before it was rounded
        return form
    terms = form.terms.astype(np.float64)
    if terms.shape[2] == form.n_actions:
        terms -= (terms.max(axis=2, keepdims=True) + terms.min(axis=2, keepdims=True)) / 2
    n_terms = 1 + np.flatnonzero(terms.any(axis=(0, 2))).max(initial=0)
    terms = terms[:, :n_terms] * np.where(np.arange(n_terms), form.leverage, 1)[:, None]
    return form._replace(terms=terms, leverage=1.0, level=0.0)


def _of_memory(form: FrozenPolicy) -> Tables:
    form = differences(form)
    seen, n_banks = np.isfinite(form.radii), len(form.radii)
    coordinates, first_axis = np.nonzero(seen)[1], np.append(0, seen.sum(axis=1).cumsum())
    constants: dict[str, float] = {"BANKS": n_banks, "TILINGS": form.n_tilings}
    constants |= dict(zip(("TERMS", "COLUMNS"), form.terms.shape[1:], strict=True))
    if form.n_tilings:
        order = np.lexsort((form.keys, form.banks))
        grids = [(np.zeros(0),) * 3, *map(form.grid, range(n_banks))]
        per_unit, around, staggers = map(np.concatenate, zip(*grids, strict=True))
        arrays = {"keys": form.keys[order], "per_unit": per_unit, "around": np.nan_to_num(around)}
        arrays |= _whole(staggers=staggers)
        constants["SHARED"] = len(order) * form.is_full
        if form.is_full:
            arrays |= _whole(shared_rows=np.argsort(order))
    else:
        leads = _leading_coordinates(form)
        order = np.lexsort(
            (form.addresses[np.arange(len(form.banks)), leads[form.banks]], form.banks)
        )
        axes = first_axis[:-1] + seen.cumsum(axis=1)[np.arange(n_banks), leads] - 1
        arrays = _whole(leading_axis=np.where(leads < 0, -1, axes))
    arrays |= _whole(
        coordinates=coordinates,
        angular=form.angular[coordinates],
        first_axis=first_axis,
        first_row=np.searchsorted(form.banks[order], np.arange(n_banks + 1)),
        first_action=form.first_action,
    )
    radii = form.radii[seen].clip(_FLOAT.tiny, _FLOAT.max)
    arrays |= _floats(radii=radii, addresses=form.addresses[order], credits=form.credits)
    return Tables(constants, arrays | _floats(laws=form.terms[order]))


def _leading_coordinates(form: FrozenPolicy) -> Ints:
    """For each bank, the one along which its locations spread over the most radii; else -1."""
    leads = np.full(len(form.radii), -1)
    for bank in np.unique(form.banks):
        spreads = form.addresses[form.banks == bank].std(axis=0) / form.radii[bank] * ~form.angular
        leads[bank] = spreads.argmax() if spreads.any() else -1
    return leads
