"""What an actor has learned, as users see it: linear laws on their own coordinates."""

from typing import Any, NamedTuple

import numpy as np

from sdm_gym.approximators.geometry import CATEGORY_RADIUS
from sdm_gym.approximators.whitening import signals_at
from sdm_gym.arrays import Floats, Ints
from sdm_gym.learning.actor.frozen import FrozenActor
from sdm_gym.learning.learner import Learner

_MOST_CATEGORIES = 10_000  # that are tried as an address


class LocalLaws(NamedTuple):
    """A row for each location. It is active across a slab, at right angles to its direction."""

    addresses: Floats  # the likeliest state in the middle of the slab
    radii: Floats  # from there to the slab's edge, along each coordinate alone
    bank: Ints
    values: Floats  # what it adds to the action at its address; a column for each actuator
    slopes: Floats  # [location, actuator, coordinate]: how that changes


class Law(NamedTuple):
    """Near this state the action is `offset + gains @ coordinates`."""

    action: Any
    gains: Floats  # [actuator, coordinate]: 0 while the actuator is at a limit
    offset: Floats
    q_values: Floats  # the critics' values of the agent's `actions`
    locations: LocalLaws  # the active ones, those that add most first
    weights: Floats  # their activations
    contributions: Floats  # each column sums to an actuator's action, before it is clipped
    support: Floats  # the size of each contribution

    def __str__(self) -> str:
        lines = [f"action {self.action}, from {len(self.weights)} locations"]
        for axis, (offset, gains) in enumerate(zip(self.offset, self.gains, strict=True)):
            terms = "".join(f" {gain:+.4g} x{k}" for k, gain in enumerate(gains) if gain)
            lines.append(f"  u{axis} = {offset:.4g}{terms}")
        return "\n".join(lines)


def law_at(learner: Learner, x: Floats, action: Any, q: Floats) -> Law:
    frozen: FrozenActor = learner.frozen()
    actuators, (cells, weights) = frozen.actuators, frozen.activate(frozen.inputs(x))
    contributions = frozen.contributions(x).reshape(-1, len(actuators))
    wanted = contributions.sum(axis=0)
    reached = wanted.clip(actuators["low"], actuators["high"])
    gains = frozen.gains(x) * (wanted == reached)[:, None] * ~learner.observations.categorical
    rows = (cells + frozen.laws.shape[1] * np.arange(len(cells))[:, None]).ravel()
    support = np.linalg.norm(contributions, axis=1)
    order = np.argsort(-support, kind="stable")
    order = order[weights.ravel()[order] * learner.banks.size > 0]
    active = LocalLaws._make(column[rows[order]] for column in local_laws(learner))
    parts = weights.ravel()[order], contributions[order], support[order]
    return Law(action, gains, reached - gains @ x, q, active, *parts)


def local_laws(learner: Learner) -> LocalLaws:
    frozen: FrozenActor = learner.frozen()
    (_, n_cells, *law), categorical = frozen.laws.shape, learner.observations.categorical
    banks, cells = np.divmod(np.arange(learner.banks.size), n_cells)
    directions, laws = frozen.directions.T[banks], frozen.laws.reshape(-1, *law)[: len(banks)]
    along = directions[:, 1:] / (np.square(directions[:, 1:]).sum(axis=1, keepdims=True) + 1e-300)
    white = (cells - (n_cells - 1) / 2 - directions[:, 0])[:, None] * along
    addresses = _coordinates(learner, frozen, np.linalg.solve(frozen.whitening.T, white.T).T)
    input_slopes = frozen.input_slopes(addresses) * ~categorical[:, None]
    with np.errstate(divide="ignore"):
        radii = 1 / np.abs(np.einsum("li,lci->lc", directions, input_slopes))
    values = frozen.in_units(np.einsum("lai,li->la", laws, frozen.inputs(addresses)))
    slopes = frozen.actuators["half"][:, None] * laws @ input_slopes.transpose(0, 2, 1)
    return LocalLaws(
        addresses, np.where(categorical, CATEGORY_RADIUS, radii), banks, values, slopes
    )


def _coordinates(learner: Learner, frozen: FrozenActor, standard: Floats) -> Floats:
    """The states whose standardised signals come nearest to these."""
    signals, geometry = frozen.signals, learner.banks.geometry
    values = signals["centre"] + standard / np.where(signals["scale"], signals["scale"], np.inf)
    first = np.searchsorted(signals["coordinate"], range(learner.observations.size))
    states = values[:, first]
    sines = values[:, first[geometry.angular] + 1]
    states[:, geometry.angular] = np.arctan2(sines, states[:, geometry.angular])
    for k in np.flatnonzero(geometry.categorical).tolist():
        own, (low, high) = signals["coordinate"] == k, learner.observations.declared[:, k]
        choices = np.linspace(low, high, int(min(high - low + 1, _MOST_CATEGORIES))).round()
        waves = signals_at(signals[own], np.broadcast_to(choices[:, None], (len(choices), k + 1)))
        fit = values[:, own] @ waves.T - np.square(waves).sum(axis=1) / 2
        states[:, k] = choices[fit.argmax(axis=1)]
    return np.array(states)
