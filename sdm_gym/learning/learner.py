"""Everything that learning depends on, and the upkeep that kernels leave to Python."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space

from sdm_gym._jit import bind
from sdm_gym.approximators.store import Store
from sdm_gym.arrays import Floats, Records
from sdm_gym.checks import MAX_ENVS
from sdm_gym.learning import loop
from sdm_gym.learning.constants import DEFAULTS, Constants
from sdm_gym.learning.designs import Task, design
from sdm_gym.learning.history import History
from sdm_gym.learning.loop import Core, Exchange
from sdm_gym.learning.replay.rule import Replay
from sdm_gym.learning.replay.sweep import sweeper
from sdm_gym.learning.rule import BAD_OBSERVATION, BAD_REWARD, CLOCK, DIVERGED, Workspace
from sdm_gym.learning.settings import Settings
from sdm_gym.rng import seeded
from sdm_gym.slices import SLICE, Job, finish
from sdm_gym.spaces import Observations, action_table, as_actions, is_continuous
from sdm_gym.stored import Arrays, Stored, in_range

_FAULTS = {
    BAD_OBSERVATION: (ValueError, "The env gave an observation that holds NaN or infinity"),
    BAD_REWARD: (ValueError, "The env gave a reward that is NaN or infinite"),
    DIVERGED: (FloatingPointError, "The values diverged: lower learning_rate. Learning stopped"),
}
_BOUND = ("core", "hold", "reader", "respond", "sweeper")
_NEVER = 2**62


class Learner:
    """Learns to act in two spaces.

    A world fills the `exchange` of any number of lanes, and calls `respond`. So does a `Backlog`.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        settings: Settings,
        seed: int | None = None,
        constants: Constants = DEFAULTS,
    ) -> None:
        self.observations, self.settings = Observations(observation_space), settings
        self.action_space, self.constants = action_space, constants
        self.is_actor = settings.HAS_ACTOR and is_continuous(action_space, settings.action_bins)
        self.actions = action_table(action_space, settings.action_bins, optional=self.is_actor)
        self.vectors = self.actions.reshape(-1, math.prod(self.actions.shape[1:])).astype(float)
        parts = design(
            settings, Task(self.observations, action_space, self.vectors, self.is_actor), constants
        )
        self.rule, self.banks, self.growth, self._prefill = parts
        self.clock, self.history = np.zeros(1, CLOCK), History()
        self.rng = seeded(None)
        self.reseed(seed)
        self.extent = np.repeat([[1e308], [-1e308]], self.observations.size, axis=1)
        self.episodes, self.cursor = np.zeros(1024, loop.EPISODE), np.zeros(1, loop.CURSOR)
        self.lanes, self.exchange = np.zeros(0, loop.LANE), Exchange.sized(0, 0, 0, 0)
        self.resize(1, 0)

    def as_actions(self, vectors: Floats) -> Any:
        return as_actions(vectors, self.actions)

    def __getstate__(self) -> dict[str, Any]:
        parts = vars(self).copy()  # a thread that predicts may add `reader` at any moment
        return {name: value for name, value in parts.items() if name not in _BOUND}

    def replace(self, **parts: Any) -> None:
        """Swap in new parts in one step, which Ctrl-C cannot split."""
        self.__dict__ = self.__getstate__() | parts

    def become(self, other: Learner) -> None:
        """Take all of another's state. The clock's array stays, since others hold views of it."""
        self.clock[:] = other.clock
        self.__dict__ = other.__getstate__() | {"clock": self.clock}

    def resize(self, n_lanes: int, mask_width: int) -> None:
        """With another number of lanes, no episode is open. Masks have a column for each action."""
        lanes, exchange = self.lanes, self.exchange
        if exchange.forbidden.shape[1:] != (n_lanes, mask_width):
            new = Exchange.sized(n_lanes, self.observations.size, self.vectors.shape[1], mask_width)
            if n_lanes == len(lanes):
                new = exchange._replace(forbidden=new.forbidden)
            else:
                lanes = np.zeros(n_lanes, loop.LANE)
            self.replace(rule=self.rule.resized(n_lanes, mask_width), exchange=new, lanes=lanes)

    def reseed(self, seed: int | None) -> None:
        """Take a stream apart from the one that an env makes of the same seed."""
        self.rng[:] = seeded(np.random.SeedSequence(seed, spawn_key=[1]))

    def prefill(self) -> None:
        """Give a static memory its locations."""
        if self._prefill is not None:
            geometry, size = self.banks.geometry, self.settings.max_size
            count, draw = len(geometry.radii) * size, np.random.default_rng(int(self.rng[0]))
            addresses = geometry.scattered(self._prefill, count, draw)
            self.banks.store = Store.of(addresses, np.zeros((count, 1)), np.arange(count) // size)

    def adjust(self, settings: Settings) -> None:
        """Take settings that differ only in those that are `ADJUSTABLE`."""
        self.replace(settings=settings, rule=self.rule.adjusted(settings))

    def compile(self, ticking: bool = False) -> None:
        """With `ticking`, also what a `Backlog` needs."""
        _ = self.reader, ticking and (self.respond, isinstance(self.rule, Replay) and self.sweeper)
        if self.growth:
            self.growth.compile(self.banks, self.rule, self.rng)

    def epsilons(self) -> Floats:
        given = self.settings.epsilon
        return np.array(self.rule.usual_epsilon() if given is None else given, ndmin=1)

    @cached_property
    def hold(self) -> int:
        return self.rule.pace()[1]

    @cached_property
    def core(self) -> Core:
        vectors = self.exchange.applied[:1].copy() if self.is_actor else self.vectors
        return Core(
            self.banks.approximator,
            self.rule,
            Workspace.over(self.banks, self.rule, self.clock, self.rng, vectors),
            self.exchange,
            self.lanes,
            self.episodes,
            self.cursor,
            self.extent,
            np.array(self.settings.learning_rate, ndmin=1),
            self.epsilons(),
            self.hold,
            1 / (self.settings.action_repeat or 1),
            0.0 if self.settings.action_repeat else 1 - self.rule.pace()[0],
            getattr(self.settings, "bootstrap_on_truncation", True),
        )

    @cached_property
    def respond(self) -> Callable[[], bool]:
        return bind(loop.respond_compiled, self.core)

    @cached_property
    def sweeper(self) -> Callable[[], None]:
        core: Any = self.core
        return sweeper(core.rule.models, core.approximator.store.values, core.work.progress)

    @cached_property
    def reader(self) -> Any:
        """A `Reader`, or an `ActorReader`."""
        return self.rule.reader(self.banks)

    def frozen(self) -> Any:
        """A `FrozenPolicy`, whose arrays are views that learning changes, or a `FrozenActor`."""
        return self.rule.frozen(self.banks)

    def tend(self) -> None:
        """Do what a kernel stopped for, bar collecting episodes."""
        finish(self.tending())

    def tending(self) -> Job[None]:
        """`tend` in slices. Between them, the policy can be read but must not learn."""
        self.raise_fault()
        if self.growth and self.clock[0]["decisions"] >= self.growth.due:
            growth, banks = yield from self.growth.review(self.banks, self.rule, self.rng)
            if growth.next_review == self.growth.next_review:  # only a check, which found nothing
                self.growth = growth
            else:
                yield SLICE
                self.replace(growth=growth, banks=banks)
        self.cursor["pause_at"] = self.growth.due if self.growth else _NEVER
        if not self.banks.approximator.has_room():
            self.replace(banks=(yield from self.banks.roomier().build()))

    def raise_fault(self) -> None:
        if fault := int((clock := self.clock[0])["fault"]):
            kind, message = _FAULTS[fault]
            clock["fault"] = 0
            raise kind(f"{message} at step {clock['steps']:,}. The agent can still be saved.")

    def take_episodes(self) -> Records:
        """The episodes that ended since the last call."""
        episodes = self.episodes[: self.cursor[0]["episodes"]].copy()
        self.cursor["episodes"] = 0
        if len(episodes):
            self.history.add(episodes)
        return episodes

    def _fixed_arrays(self) -> Arrays:
        exchange = self.exchange
        return self.history.lasting() | {
            "clock": self.clock,
            "rng": self.rng,
            "extent": self.extent,
            "lanes": self.lanes,
            "actions": exchange.actions,
            "lane_actions": exchange.applied,
            "events": exchange.events,
        }

    def lasting(self) -> Arrays:
        growth = self.growth.lasting() if self.growth else {}
        return {**self._fixed_arrays(), **self.banks.lasting(), **growth, **self.rule.lasting()}

    def restore(self, stored: Stored, uses_masks: bool) -> None:
        """Take back the `lasting` arrays, refusing any that would lead a kernel astray."""
        n_lanes = len(stored.like("lanes", self.lanes))
        in_range("lanes", n_lanes, 1, MAX_ENVS)
        self.resize(n_lanes, len(self.actions) if uses_masks else 0)
        stored.fill(self._fixed_arrays())
        in_range("actions", self.exchange.actions, 0, self.rule.n_actions - 1)
        in_range("history_width", self.history.width, 1)
        in_range("clock", [count for count in self.clock.item() if isinstance(count, int)], 0)
        self.clock["fault"] = 0

        banks = self.banks.restored(stored, grows=bool(self.growth))
        growth = self.growth and self.growth.restored(stored, banks, self.constants)
        self.rule.restore(stored, banks)
        self.replace(banks=banks, growth=growth)
