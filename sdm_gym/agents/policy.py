"""What a trained agent offers without an env: decisions, and a view of what it learned."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from sdm_gym.agents.engine import Engine
from sdm_gym.agents.loop import scheduled
from sdm_gym.agents.reader import Reader
from sdm_gym.agents.replay import Replay
from sdm_gym.agents.settings import Settings
from sdm_gym.agents.spaces import Observations, action_table
from sdm_gym.arrays import Floats, Ints


class Locations(NamedTuple):
    """A row for each location. `radii` is infinite along coordinates that its bank ignores."""

    addresses: Floats
    radii: Floats
    bank: Ints
    values: Floats  # at the address; a column for each action


class Explanation(NamedTuple):
    """The active locations of one decision, those that argued most for `action` first."""

    action: Any
    q_values: Floats
    locations: Locations
    weights: Floats  # the normalised activations
    contributions: Floats  # weights times values here; each column sums to that action's value
    support: Floats  # contribution to the chosen action, less that to the runner-up

    def __str__(self) -> str:
        lines = [
            f"action {self.action}, values {np.round(self.q_values, 3)}, "
            f"from {len(self.weights)} locations",
            "  support  weight  bank  region",
        ]
        addresses, radii, banks, _ = self.locations
        for i in range(min(10, len(self.weights))):
            region = ", ".join(
                f"x{k} = {addresses[i, k]:.3g} ± {radii[i, k]:.2g}"
                for k in np.flatnonzero(np.isfinite(radii[i]))
            )
            lines.append(f"{self.support[i]:+9.3g}  {self.weights[i]:6.3f}  {banks[i]:4}  {region}")
        return "\n".join(lines)


class Policy:
    def __init__(
        self,
        settings: Settings,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        seed: int | None,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._observations = Observations(observation_space)
        self.actions = action_table(action_space, settings.action_bins)
        self._engine = Engine(settings, self._observations, len(self.actions), seed)
        self._predict_rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[2]))
        self._row_shape = (self._observations.size,) if self._observations.is_vector else None

    @property
    def settings(self) -> Settings:
        return self._engine.settings

    @property
    def memory_size(self) -> int:
        """How many locations, or tiles, are stored."""
        return self._engine.table.store.size

    @property
    def action_repeat(self) -> int:
        """For how many env steps whoever runs the policy is to hold each action."""
        return self.settings.action_repeat

    @property
    def exploration_rate(self) -> float:
        return scheduled(self._engine.epsilons(), self._engine.clock[0])

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, Any]:
        """The greedy action for one observation or a batch, and `state` unchanged.

        Unless `deterministic`, each action is a random one with probability `exploration_rate`.
        """
        reader = self._engine.reader
        if (
            deterministic
            and type(observation) is np.ndarray
            and observation.shape == self._row_shape
        ):
            action = self.actions[reader.greedy_action(np.array(observation, np.float64, ndmin=2))]
            return action.copy() if action.ndim else action, state
        points, batched = self._observations.encode(observation)
        chosen = reader.greedy_actions(points)
        if not deterministic:
            for i in (self._predict_rng.random(len(chosen)) < self.exploration_rate).nonzero()[0]:
                chosen[i] = self._predict_rng.integers(len(self.actions))
        actions = self.actions[chosen]
        return actions if batched else actions[0], state

    def q_values(self, observation: Any) -> Floats:
        """The value of each of `self.actions`, in the env's reward units."""
        points, batched = self._observations.encode(observation)
        values = self._engine.reader.values(points)
        return values if batched else values[0]

    def coverage(self, observation: Any) -> Any:
        """How well the memory knows a state: 1 where training would add no location, down to 0."""
        points, batched = self._observations.encode(observation)
        coverage = self._engine.reader.values_and_coverage(points)[1]
        return coverage if batched else float(coverage[0])

    def explain(self, observation: Any) -> Explanation:
        """Which locations make the greedy decision for one observation, and with what weights."""
        point, _ = self._observations.encode(observation)
        if len(point) != 1:
            raise ValueError(f"explain takes one observation, not a batch of {len(point)}")
        reader = Reader(self._engine.table, self._engine.rule)
        (rows, weights, contributions), q = reader.active(point), reader.values(point)[0]
        best, *others = np.argsort(-q, kind="stable")
        support = contributions[:, best] - (contributions[:, others[0]] if others else 0)
        order = np.argsort(-support, kind="stable")
        return Explanation(
            self.actions[best].copy(),
            q,
            self._locations(rows[order]),
            weights[order],
            contributions[order],
            support[order],
        )

    def locations(self) -> Locations:
        """A copy of the whole memory. For the paper's SDM, `bank` is the action's position."""
        return self._locations(np.arange(self.memory_size))

    def _locations(self, rows: Ints) -> Locations:
        table = self._engine.table
        store = table.store.select(rows)
        values = self._engine.rule.location_values(store)
        banks = store.banks.astype(np.int64)
        return Locations(store.addresses, table.geometry.radii[banks], banks, values)

    @property
    def history(self) -> dict[str, Floats]:
        """The learning curve: training episodes, pooled into at most 1,024 points."""
        return self._engine.history.curves()

    @property
    def visited_range(self) -> tuple[Floats, Floats]:
        """The least and the greatest value of each coordinate seen in training; else zeros."""
        low, high = self._engine.extent
        return np.where(low <= high, low, 0.0), np.where(low <= high, high, 0.0)

    @property
    def typical_observation(self) -> Floats:
        """The coordinates of a state from training that lies near the middle of the others."""
        rule, table = self._engine.rule, self._engine.table
        points = rule.stored_states() if isinstance(rule, Replay) else table.filled().addresses
        if not len(points):
            return np.zeros(self._observations.size)
        distances = np.abs(points - np.median(points, axis=0)) / (points.std(axis=0) + 1e-300)
        return np.array(points[distances.sum(axis=1).argmin()])
