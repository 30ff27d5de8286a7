"""What an actor's learner writes to: it stands where a value learner has its banks."""

from typing import Any, NamedTuple

import numpy as np

from sdm_gym._jit import helper
from sdm_gym.approximators.geometry import Geometry
from sdm_gym.approximators.lattice import MEAN, POWER, Lattice, read
from sdm_gym.approximators.store import COUNTS
from sdm_gym.approximators.whitening import Whitening, signals_for, with_action
from sdm_gym.arrays import Floats, Records
from sdm_gym.learning.actor.constants import ActorConstants
from sdm_gym.stored import Arrays, Stored, in_range


class Memories(NamedTuple):
    """Their arrays never grow, so Python and the kernels share this one form."""

    geometry: Geometry
    whitening: Whitening
    actor: Lattice  # its notes: the share of replayed states that activate each location
    first: Lattice  # a critic's: each location's part of the log of the local noise
    second: Lattice
    counts: Records  # of the actor's locations; none until the warm-up is over

    @staticmethod
    def sized(
        geometry: Geometry,
        declared: Floats,
        n_actuators: int,
        max_size: int,
        n_tilings: int,
        c: ActorConstants,
    ) -> Memories:
        signals = signals_for(geometry, declared)
        n_seen, cells = 1 + len(signals), min(c.cells, max_size // c.actor_banks)
        critic = n_seen + n_actuators, 1, c.critic_banks, c.cells, n_tilings
        return Memories(
            geometry,
            Whitening.sized(signals, n_actuators, c.reach),
            Lattice.sized(n_seen, n_actuators, c.actor_banks, cells, n_tilings),
            Lattice.sized(*critic),
            Lattice.sized(*critic),
            np.zeros(1, COUNTS),
        )

    @property
    def approximator(self) -> Any:
        return self

    @property
    def size(self) -> int:
        return int(self.counts[0]["size"])

    def tallies(self) -> Any:
        return self.counts[0]

    def has_room(self) -> bool:
        return True

    def lasting(self) -> Arrays:
        arrays = {"signals": self.whitening.signals, "whitening": self.whitening.matrix}
        for owner in ("actor", "first", "second"):
            learned = getattr(self, owner).learned()
            arrays |= {f"{owner}_{name}": array for name, array in learned.items()}
        return arrays | {"counts": self.counts}

    def restored(self, stored: Stored, grows: bool) -> Memories:
        coordinates = self.whitening.signals["coordinate"].copy()
        stored.fill(self.lasting())
        in_range("signals", self.whitening.signals["coordinate"] != coordinates, 0, 0)
        in_range("counts", self.size not in (0, len(self.actor.notes)), 0, 0)
        for lattice in (self.actor, self.first, self.second):
            in_range("laws", lattice.contents[POWER], 0, np.inf)
            in_range("directions", lattice.directions[POWER], 0, np.inf)
        return self


@helper
def appraise(memories: Memories, action: Floats) -> float:
    """The critics' mean value of an action, in their own units, after `whiten`."""
    with_action(memories.whitening, action)
    read(memories.first, MEAN, memories.whitening.pair)
    read(memories.second, MEAN, memories.whitening.pair)
    return float(memories.first.outputs[0] + memories.second.outputs[0]) / 2
