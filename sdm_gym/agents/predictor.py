"""What a trained agent offers without an env: decisions, and a view of what it learned."""

from typing import Any

import gymnasium as gym
import numpy as np

from sdm_gym import checks
from sdm_gym.agents.baseline import Baseline, rows_of
from sdm_gym.agents.choosing import choose, keep_holding
from sdm_gym.agents.explanation import explained, locations_of
from sdm_gym.agents.laws import law_at, local_laws
from sdm_gym.agents.masks import Masks
from sdm_gym.arrays import Floats
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.loop import scheduled


class Predictor:
    _learner: Learner
    _baseline: Baseline | None
    _masks: Masks
    _predict_rng: np.random.Generator

    @property
    def observation_space(self) -> gym.Space[Any]:
        return self._learner.observations.space

    @property
    def action_space(self) -> gym.Space[Any]:
        space: gym.Space[Any] = self._masks.space
        return space

    @property
    def baseline(self) -> Any:
        """The controller that the agent corrects, or None.

        With one, `actions`, `q_values`, `explain` and `locations` are of the corrections.
        """
        return self._baseline and self._baseline.function

    @property
    def max_correction(self) -> Floats | None:
        """For each axis of the action, the most that the agent adds to its baseline's."""
        return self._baseline.corrections.bound if self._baseline else None

    @property
    def actions(self) -> np.ndarray[Any, Any]:
        """Every action that the agent chooses from; for an actor, a grid to read `q_values` on."""
        if not len(self._learner.actions):
            raise AttributeError(f"{self.action_space} has too many axes for a grid of actions")
        return self._learner.actions

    @property
    def memory_size(self) -> int:
        """How many locations, or tiles, are stored."""
        return int(self._learner.banks.size)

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
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The greedy action for one observation or a batch, and the `state` for the next call.

        Unless `deterministic`, each action is a random one with probability `exploration_rate`; an
        actor's gets noise of that size. `action_masks` is true for the actions that are allowed.
        Given its `state` back, an agent holds each action for `action_repeat` calls, or until
        `episode_start`. Any other agent returns `state` unchanged.
        A baseline is called once for each observation, and reset where `episode_start` is true.
        """
        learner, baseline = self._learner, self._baseline
        holds = learner.hold > 1
        is_row = type(observation) is np.ndarray and observation.shape == learner.observations.row
        is_plain = action_masks is None and baseline is None and not holds and not learner.is_actor
        if deterministic and is_row and is_plain:
            point = np.array(observation, np.float64, ndmin=2)
            action = learner.actions[learner.reader.greedy_action(point)]
            return action.copy() if action.ndim else action, state
        points, batched = learner.observations.encode(observation)
        allowed = None if action_masks is None else self._masks.allowed(action_masks, len(points))
        bases: Any = [None] * len(points)
        if baseline:
            checks.finite("The observation", points)
            rows = rows_of(observation, self.observation_space) if batched else [observation]
            bases = baseline.predict(rows, episode_start)
        forbidden = None
        if allowed is not None:
            forbidden = np.array(list(map(self._masks.forbidden, allowed, bases, strict=True)))
        exploring = () if deterministic else (self.exploration_rate, self._predict_rng)
        chosen = choose(learner, points, forbidden, *exploring)
        if holds:
            chosen, state = keep_holding(chosen, state, episode_start, forbidden, learner.hold)
        if baseline:
            corrections = chosen if learner.is_actor else learner.vectors[chosen]
            actions = baseline.actions.batch(baseline.corrections.apply(bases, corrections))
        else:
            actions = learner.as_actions(chosen) if learner.is_actor else learner.actions[chosen]
        return actions if batched else actions[0], state

    def q_values(self, observation: Any) -> Floats:
        """The value of each of `self.actions`, in the env's reward units."""
        points, batched = self._learner.observations.encode(observation)
        grid = (
            (self.actions.reshape(len(self.actions), -1).astype(float),)
            if self._learner.is_actor
            else ()
        )
        values: Floats = self._learner.reader.values_and_coverage(points, *grid)[0]
        return values if batched else values[0]

    def coverage(self, observation: Any) -> Any:
        """How well the memory knows a state: 1 where training would add no location, down to 0."""
        points, batched = self._learner.observations.encode(observation)
        coverage = self._learner.reader.values_and_coverage(points)[1]
        return coverage if batched else float(coverage[0])

    def explain(self, observation: Any) -> Any:
        """Which locations make the greedy decision for one observation, and with what weights.

        It is an `Explanation`, or for an actor a `Law`.
        """
        learner = self._learner
        point, _ = learner.observations.encode(observation)
        if len(point) != 1:
            raise ValueError(f"explain takes one observation, not a batch of {len(point)}")
        chosen = choose(learner, point, None)
        action = (learner.as_actions(chosen) if learner.is_actor else learner.actions[chosen])[0]
        q = np.ravel(self.q_values(observation)) if len(learner.actions) else np.zeros(0)
        return (law_at if learner.is_actor else explained)(learner, point[0], action, q)

    def locations(self) -> Any:
        """A copy of the whole memory: `Locations`, or an actor's `LocalLaws`.

        For the paper's SDM, `bank` is the action's position.
        """
        return (local_laws if self._learner.is_actor else locations_of)(self._learner)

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
        points = self._learner.rule.visited_states(self._learner.banks)
        if not len(points):
            return np.zeros(self._learner.observations.size)
        distances = np.abs(points - np.median(points, axis=0)) / (points.std(axis=0) + 1e-300)
        return np.array(points[distances.sum(axis=1).argmin()])
