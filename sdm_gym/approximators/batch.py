"""Reading and writing a memory of single values, many samples to a call."""

from typing import NamedTuple, cast

import numpy as np

from sdm_gym._jit import bind, kernel, long_loop_kernel
from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.memory import Memory, activate_banks
from sdm_gym.approximators.store import Features, read, settle, write
from sdm_gym.arrays import Floats, Words

_PART = 4096  # samples to a kernel call, so that Ctrl-C is seen
_POINTS, _NUMBERS = np.zeros((0, 0)), np.zeros(0)


class _Parts(NamedTuple):
    memory: Memory
    features: Features
    rng: Words


@long_loop_kernel
def _predict(parts: _Parts, bank: int, points: Floats, out: Floats) -> None:
    memory, features = parts.memory, parts.features
    for i in range(len(points)):
        activate_banks(memory, bank, bank + 1, points[i], features)
        out[i] = read(memory.store.values, 0, features, bank)


@kernel
def _update(parts: _Parts, bank: int, points: Floats, targets: Floats, rate: float) -> int:
    memory, features, rng = parts.memory, parts.features, parts.rng
    for i in range(len(points)):
        if not memory.has_room():
            return i
        activate_banks(memory, bank, bank + 1, points[i], features)
        settle(memory, bank, bank + 1, points[i], features, rng)
        error = targets[i] - read(memory.store.values, 0, features, bank)
        write(memory.store.values, 0, features, bank, rate * error)
    return len(points)


class Batches:
    """Banks of a memory, with the kernels bound to them."""

    def __init__(self, banks: Banks, rng: Words) -> None:
        self.banks, self.rng, self.features = banks, rng, banks.features()
        parts = _Parts(cast(Memory, banks.approximator), self.features, rng)
        self._predict = bind(_predict, parts, 0, _POINTS, _NUMBERS)
        self._update = bind(_update, parts, 0, _POINTS, _NUMBERS, 0.0)

    def __reduce__(self) -> tuple[type, tuple[Banks, Words]]:
        return Batches, (self.banks, self.rng)

    def predict(self, bank: int, points: Floats) -> Floats:
        """Eq. 2. `features` is left with those of the last point."""
        out = np.empty(len(points))
        for start in range(0, len(points), _PART):
            self._predict(bank, points[start : start + _PART], out[start : start + _PART])
        return out

    def update(self, bank: int, points: Floats, targets: Floats, rate: float) -> None:
        """Allocate, then apply Eq. 3, for each sample in turn."""
        while len(points):
            done = self._update(bank, points[:_PART], targets[:_PART], rate)
            if done == 0:
                vars(self).update(vars(Batches(self.banks.roomier(), self.rng)))
            points, targets = points[done:], targets[done:]

    def refined(self, radii: Floats) -> Batches:
        """Progressive refinement: the same locations under narrower radii.

        Narrowing opens gaps, where the memory would predict 0, so each old location is surrounded
        anew. The old values made sense only in wide averages, so all are fitted to predict what
        the coarse memory does at their addresses.
        """
        old, before = self.banks.filled(), self.banks.geometry.radii
        if (radii > before).any():
            raise ValueError(f"refine only narrows radii, and they are now {before[0].tolist()}")
        fine = Batches(self.banks.with_radii(np.broadcast_to(radii, before.shape).copy()), self.rng)
        for bank in range(len(before)):
            centres = old.addresses[old.banks == bank]
            fine.update(bank, centres, np.zeros(len(centres)), 0.0)
            new = fine.banks.filled()
            rows = np.flatnonzero(new.banks == bank)
            new.values[rows, 0] = wanted = self.predict(bank, new.addresses[rows])
            for _ in range(3):
                new.values[rows, 0] += wanted - fine.predict(bank, new.addresses[rows])
        return fine
