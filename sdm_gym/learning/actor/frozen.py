"""An actor as plain arrays, and what they mean, in NumPy.

`explain` reads this, and the tests hold the compiled reader to it.
"""

from typing import NamedTuple

import numpy as np

from sdm_gym.approximators.lattice import EDGE, MEAN
from sdm_gym.approximators.whitening import FARTHEST, signals_at
from sdm_gym.arrays import Floats, Ints, Records
from sdm_gym.learning.actor.actuators import within
from sdm_gym.learning.actor.constants import ActorConstants
from sdm_gym.learning.actor.memories import Memories


class FrozenActor(NamedTuple):
    """Its methods take one state, or any batch of them along leading axes."""

    signals: Records  # see SIGNAL
    whitening: Floats  # [signal, input], for the inputs after the constant first
    reach: float  # where those are clipped
    directions: Floats  # [input, bank]: the place in the bank, in cells from its middle
    laws: Floats  # [bank, cell, actuator, input]: in half ranges, from the middle of the range
    familiarity: Floats  # [bank, cell]: from 1 up, the location is fully covered
    n_tilings: int  # 0 for an SDM
    actuators: Records  # see ACTUATOR

    @staticmethod
    def of(memories: Memories, actuators: Records, c: ActorConstants) -> FrozenActor:
        actor, whitening = memories.actor, memories.whitening
        seen, shape = slice(1, actor.n_inputs), (len(actor.rows), actor.n_cells)
        return FrozenActor(
            whitening.signals.copy(),
            whitening.matrix[seen, seen].astype(np.float64),
            c.reach,
            actor.directions[MEAN].astype(np.float64),
            actor.laws()[MEAN].reshape(*shape, len(actuators), -1).astype(np.float64),
            actor.notes.reshape(shape).astype(np.float64) / c.familiar,
            actor.n_tilings,
            actuators,
        )

    def inputs(self, x: Floats) -> Floats:
        standard = (signals_at(self.signals, x) - self.signals["centre"]) * self.signals["scale"]
        white: Floats = standard.clip(-FARTHEST, FARTHEST) @ self.whitening
        return np.insert(white.clip(-self.reach, self.reach), 0, 1.0, axis=-1)

    def places(self, inputs: Floats) -> Floats:
        n_cells: int = self.laws.shape[1]
        places: Floats = (n_cells - 1) / 2 + inputs @ self.directions
        return places.clip(0, n_cells - EDGE)

    def activate(self, inputs: Floats) -> tuple[Ints, Floats]:
        """By bank and side: the two active cells, and their weights (Eq. 1)."""
        share, lower = np.modf(self.places(inputs))
        if self.n_tilings:
            share = np.floor(share * self.n_tilings + 0.5) / self.n_tilings
        cells = np.stack([lower, lower + 1], axis=-1).astype(np.int64)
        return cells, np.stack([1 - share, share], axis=-1)

    def _active(self, table: Floats, cells: Ints) -> Floats:
        return np.array(table[np.arange(len(table))[:, None], cells])

    def contributions(self, x: Floats) -> Floats:
        """By bank, side and actuator. They sum to the action, before it is clipped."""
        inputs = self.inputs(x)
        cells, weights = self.activate(inputs)
        local = np.einsum("...bsai,...i->...bsa", self._active(self.laws, cells), inputs)
        return np.array(weights[..., None] * self.in_units(local))

    def in_units(self, local: Floats) -> Floats:
        """One bank's output, with its share of the middle of the range."""
        return np.array(self.actuators["middle"] / len(self.laws) + self.actuators["half"] * local)

    def action(self, x: Floats) -> Floats:
        return within(self.actuators, self.contributions(x).sum(axis=(-3, -2)))

    def coverage(self, x: Floats) -> Floats:
        inputs = self.inputs(x)
        cells, weights = self.activate(inputs)
        visited = (weights * self._active(self.familiarity, cells)).sum(axis=-1).min(axis=-1)
        return np.array(
            np.minimum(visited, self.reach - np.abs(inputs[..., 1:]).max(axis=-1)).clip(0, 1)
        )

    def input_slopes(self, x: Floats) -> Floats:
        """[..., coordinate, input]. An input that is clipped has none."""
        signals = self.signals
        frequency, angle = (
            signals["frequency"],
            x[..., signals["coordinate"]] * signals["frequency"],
        )
        slopes = np.where(frequency, -frequency * np.sin(angle + signals["phase"]), 1.0)
        owners = np.arange(x.shape[-1])[:, None] == signals["coordinate"]
        white = (owners * (slopes * signals["scale"])[..., None, :]) @ self.whitening
        is_free = np.abs(self.inputs(x)[..., None, 1:]) < self.reach
        return np.array(np.insert(white * is_free, 0, 0.0, axis=-1))

    def gains(self, x: Floats) -> Floats:
        """[actuator, coordinate]: the slopes of the action at one state, before it is clipped."""
        inputs = self.inputs(x)
        cells, weights = self.activate(inputs)
        laws, places = self._active(self.laws, cells), self.places(inputs)
        blends = (places > 0) & (places < self.laws.shape[1] - EDGE) & (not self.n_tilings)
        rises = (laws[:, 1] - laws[:, 0]) @ inputs * blends[:, None]
        slopes = np.einsum("bs,bsai->ai", weights, laws) + (self.directions @ rises).T
        return np.array(self.actuators["half"][:, None] * slopes @ self.input_slopes(x).T)
