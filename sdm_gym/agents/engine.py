"""Everything that learning depends on, and the upkeep that kernels leave to Python."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sdm_gym.agents import growth
from sdm_gym.agents.history import History
from sdm_gym.agents.loop import CURSOR, EPISODE, LANE, Exchange, Learner, respond_compiled
from sdm_gym.agents.reader import Reader
from sdm_gym.agents.replay import Replay
from sdm_gym.agents.rule import BAD_OBSERVATION, BAD_REWARD, CLOCK, DIVERGED, Workspace
from sdm_gym.agents.settings import EPSILON, Settings
from sdm_gym.agents.spaces import Observations
from sdm_gym.agents.stored import Arrays, Stored, in_range
from sdm_gym.approximators.store import Store
from sdm_gym.approximators.table import Table
from sdm_gym.arrays import Floats, Records
from sdm_gym.checks import MAX_ENVS
from sdm_gym.jit import bind
from sdm_gym.rng import seeded

_FAULTS = {
    BAD_OBSERVATION: (ValueError, "The env gave an observation that holds NaN or infinity"),
    BAD_REWARD: (ValueError, "The env gave a reward that is NaN or infinite"),
    DIVERGED: (FloatingPointError, "The values diverged: lower learning_rate. Learning stopped"),
}
_BOUND = ("learner", "reader", "respond")


class Engine:
    exchange: Exchange
    lanes: Records

    def __init__(
        self, settings: Settings, observations: Observations, n_actions: int, seed: int | None
    ) -> None:
        self.settings, self.n_actions, size = settings, n_actions, observations.size
        self.rule = settings.rule(observations, n_actions)
        geometry = settings.geometry(observations, n_actions)
        self.table = Table(
            settings.scheme(n_actions), geometry, Store.empty(size, self.rule.columns())
        )
        self.rng = agent_rng(seed)
        self.clock = np.zeros(1, CLOCK)
        self.extent = np.repeat([[1e308], [-1e308]], size, axis=1)
        self.history = History()
        self.spreads = np.zeros_like(geometry.radii)  # of the data, when each bank was made
        self.episodes, self.cursor = np.zeros(1024, EPISODE), np.zeros(1, CURSOR)
        self.cursor["max_episodes"] = len(self.episodes)
        grows = isinstance(self.rule, Replay) and not self.rule.exact
        self.cursor["max_decisions"] = growth.FIRST_REVIEW if grows else 2**62
        self.set_lanes(1)

    def __getstate__(self) -> dict[str, Any]:
        parts = vars(self).copy()  # a thread that predicts may add `reader` at any moment
        return {name: value for name, value in parts.items() if name not in _BOUND}

    def replace(self, **parts: Any) -> None:
        """Swap in new parts in one step, which Ctrl-C cannot split."""
        self.__dict__ = self.__getstate__() | parts

    def set_lanes(self, n_lanes: int) -> None:
        self.replace(
            rule=self.rule.with_lanes(n_lanes),
            exchange=Exchange.sized(n_lanes, self.extent.shape[1]),
            lanes=np.zeros(n_lanes, LANE),
        )

    def place_first_locations(self, observations: Observations) -> None:
        self.table.store = self.settings.first_locations(self.table, observations, int(self.rng[0]))

    def adjust(self, settings: Settings) -> None:
        """Take settings that differ only in those that are `ADJUSTABLE`."""
        rule: Any = self.rule
        shared = {
            name: getattr(settings, name) for name in settings.ADJUSTABLE if hasattr(rule, name)
        }
        self.replace(settings=settings, rule=rule._replace(**shared))

    def expect_drift(self, drifts: bool) -> None:
        if isinstance(self.rule, Replay) and self.rule.drifts != drifts:
            self.replace(rule=self.rule._replace(drifts=drifts))

    def compile(self) -> None:
        _ = self.reader
        if isinstance(self.rule, Replay):
            growth.compile_kernels(self.table, self.rule, self.rng)

    def epsilons(self) -> Floats:
        """The user's schedule as it is, or else a chance that falls as certainty rises."""
        if self.settings.epsilon is not None:
            return np.array(self.settings.epsilon, ndmin=1)
        certainty = self.rule.tally["certainty"] if isinstance(self.rule, Replay) else np.zeros(1)
        return EPSILON * (1 - certainty)

    @cached_property
    def learner(self) -> Learner:
        return Learner(
            self.table.approximator,
            self.rule,
            Workspace.over(self.table, self.rule, self.clock, self.rng),
            self.exchange,
            self.lanes,
            self.episodes,
            self.cursor,
            self.extent,
            np.array(self.settings.learning_rate, ndmin=1),
            self.epsilons(),
            self.settings.action_repeat,
            bool(getattr(self.settings, "bootstrap_on_truncation", True)),
        )

    @cached_property
    def respond(self) -> Callable[[], bool]:
        return bind(respond_compiled, self.learner)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.table, self.rule)

    def tend(self) -> None:
        """Do what a kernel stopped for, bar collecting episodes."""
        clock = self.clock[0]
        if clock["fault"]:
            kind, message = _FAULTS[int(clock["fault"])]
            clock["fault"] = 0
            raise kind(f"{message} at step {clock['steps']:,}. The agent can still be saved.")
        if clock["decisions"] >= self.cursor[0]["max_decisions"]:
            assert isinstance(self.rule, Replay)
            table, spreads = growth.review(self.table, self.spreads, self.rule, self.rng)
            self.replace(table=table, spreads=spreads)
            self.cursor["max_decisions"] = growth.next_review(int(clock["decisions"]))
        if not self.table.approximator.has_room():
            self.replace(table=self.table.roomier())

    def take_episodes(self) -> Records:
        """The episodes that ended since the last call."""
        episodes = self.episodes[: self.cursor[0]["episodes"]].copy()
        self.cursor["episodes"] = 0
        if len(episodes):
            self.history.add(episodes)
        return episodes

    def _fixed_arrays(self) -> Arrays:
        return self.history.lasting() | {
            "clock": self.clock,
            "rng": self.rng,
            "extent": self.extent,
            "lanes": self.lanes,
            "actions": self.exchange.actions,
            "events": self.exchange.events,
            "next_review": self.cursor["max_decisions"],
        }

    def lasting(self) -> Arrays:
        banks = {"radii": self.table.geometry.radii, "spreads": self.spreads}
        return self._fixed_arrays() | banks | self.table.filled()._asdict() | self.rule.lasting()

    def restore(self, stored: Stored) -> None:
        """Take back the `lasting` arrays, refusing any that would lead a kernel astray."""
        n_lanes = len(stored.like("lanes", self.lanes))
        in_range("lanes", n_lanes, 1, MAX_ENVS)
        self.set_lanes(n_lanes)
        stored.fill(self._fixed_arrays())
        in_range("actions", self.exchange.actions, 0, self.n_actions - 1)
        in_range("history_width", self.history.width, 1)
        in_range("clock", [count for count in self.clock.item() if isinstance(count, int)], 0)
        self.clock["fault"] = 0

        geometry, empty = self.table.geometry, self.table.store
        if isinstance(self.rule, Replay):
            radii = stored.like("radii", geometry.radii)
            in_range("radii", len(radii), 0, growth.most_banks(radii.shape[1]))
        else:
            radii = stored.like("radii", geometry.radii, len(geometry.radii))
            in_range("next_review", self.cursor["max_decisions"], 2**62)
        in_range("radii", radii, np.finfo(float).smallest_subnormal, np.inf)
        counts = stored.like("counts", empty.counts, 1)
        in_range("counts", counts.item(), 0)
        columns = zip(Store._fields, empty.columns(), strict=False)
        size = int(counts["size"][0])
        store = Store._make([*(stored.finite(*column, size) for column in columns), counts])
        in_range("banks", store.banks, 0, len(radii) - 1)
        self.rule.restore(stored, store)
        self.replace(
            table=Table(self.table.scheme, geometry._replace(radii=radii), store),
            spreads=stored.finite("spreads", self.spreads, len(radii)),
        )


def agent_rng(seed: int | None) -> Any:
    """A stream apart from the one that an env makes of the same seed."""
    return seeded(np.random.SeedSequence(seed, spawn_key=[1]))
