"""What a trained agent offers without an env: decisions, and a view of what it learned."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from sdm_gym.arrays import Floats, Ints
from sdm_gym.learning.frozen import FrozenPolicy
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.loop import scheduled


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
                f"x{k} = {addresses[i, k]:.3g} +- {radii[i, k]:.2g}"
                for k in np.flatnonzero(np.isfinite(radii[i]))
            )
            lines.append(f"{self.support[i]:+9.3g}  {self.weights[i]:6.3f}  {banks[i]:4}  {region}")
        return "\n".join(lines)


class Predictor:
    _learner: Learner
    _predict_rng: np.random.Generator

    @property
    def observation_space(self) -> gym.Space[Any]:
        return self._learner.observations.space

    @property
    def action_space(self) -> gym.Space[Any]:
        return self._learner.action_space

    @property
    def actions(self) -> np.ndarray[Any, Any]:
        """Every action that the agent chooses from."""
        return self._learner.actions

    @property
    def memory_size(self) -> int:
        """How many locations, or tiles, are stored."""
        return self._learner.banks.store.size

    @property
    def horizon(self) -> float:
        """About how many env steps ahead the agent looks."""
        fade = 1 - self._learner.rule.pace()[0]
        return (self._learner.settings.action_repeat or 1) / fade if fade else np.inf

    @property
    def exploration_rate(self) -> float:
        return scheduled(self._learner.epsilons(), self._learner.clock[0])

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, Any]:
        """The greedy action for one observation or a batch, and the `state` for the next call.

        Unless `deterministic`, each action is a random one with probability `exploration_rate`.
        Given its `state` back, an agent holds each action for `action_repeat` calls, or until
        `episode_start`. Any other agent returns `state` unchanged.
        """
        learner = self._learner
        holds = learner.hold > 1
        is_row = type(observation) is np.ndarray and observation.shape == learner.observations.row
        if deterministic and is_row and not holds:
            point = np.array(observation, np.float64, ndmin=2)
            action = learner.actions[learner.reader.greedy_action(point)]
            return action.copy() if action.ndim else action, state
        points, batched = learner.observations.encode(observation)
        chosen = learner.reader.greedy_actions(points)
        if not deterministic:
            for i in (self._predict_rng.random(len(chosen)) < self.exploration_rate).nonzero()[0]:
                chosen[i] = self._predict_rng.integers(len(self.actions))
        if holds:
            held, left = (chosen, np.zeros_like(chosen)) if state is None else state
            left = np.where(False if episode_start is None else episode_start, 0, left)
            chosen = np.where(left, held, chosen)
            state = chosen, (left - 1) % learner.hold
        actions = self.actions[chosen]
        return actions if batched else actions[0], state

    def q_values(self, observation: Any) -> Floats:
        """The value of each of `self.actions`, in the env's reward units."""
        points, batched = self._learner.observations.encode(observation)
        values = self._learner.reader.values(points)
        return values if batched else values[0]

    def coverage(self, observation: Any) -> Any:
        """How well the memory knows a state: 1 where training would add no location, down to 0."""
        points, batched = self._learner.observations.encode(observation)
        coverage = self._learner.reader.values_and_coverage(points)[1]
        return coverage if batched else float(coverage[0])

    def explain(self, observation: Any) -> Explanation:
        """Which locations make the greedy decision for one observation, and with what weights."""
        point, _ = self._learner.observations.encode(observation)
        if len(point) != 1:
            raise ValueError(f"explain takes one observation, not a batch of {len(point)}")
        q, frozen = self._learner.reader.values(point)[0], self._learner.frozen()
        rows, weights, contributions = frozen.contributions(point[0])
        best, *others = np.argsort(-q, kind="stable")
        support = contributions[:, best] - (contributions[:, others[0]] if others else 0)
        order = np.argsort(-support, kind="stable")
        return Explanation(
            self.actions[best].copy(),
            q,
            _locations(frozen, rows[order]),
            weights[order],
            contributions[order],
            support[order],
        )

    def locations(self) -> Locations:
        """A copy of the whole memory. For the paper's SDM, `bank` is the action's position."""
        frozen = self._learner.frozen()
        return _locations(frozen, np.arange(len(frozen.banks)))

    @property
    def history(self) -> dict[str, Floats]:
        """The learning curve: training episodes, pooled into at most 1,024 points."""
        return self._learner.history.curves()

    @property
    def visited_range(self) -> tuple[Floats, Floats]:
        """The least and the greatest value of each coordinate seen in training; else zeros."""
        low, high = self._learner.extent
        return np.where(low <= high, low, 0.0), np.where(low <= high, high, 0.0)

    @property
    def typical_observation(self) -> Floats:
        """The coordinates of a state from training that lies near the middle of the others."""
        points = self._learner.rule.visited_states(self._learner.banks.filled())
        if not len(points):
            return np.zeros(self._learner.observations.size)
        distances = np.abs(points - np.median(points, axis=0)) / (points.std(axis=0) + 1e-300)
        return np.array(points[distances.sum(axis=1).argmin()])


def _locations(frozen: FrozenPolicy, rows: Ints) -> Locations:
    banks = frozen.banks[rows]
    values = frozen.by_action(
        frozen.terms[rows, 0] + frozen.level / max(1, len(frozen.radii)), banks
    )
    return Locations(frozen.addresses[rows], frozen.radii[banks], banks, values)
