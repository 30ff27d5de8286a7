"""Learning in the user's own loop: `act` and `observe` in turn, each in a bounded time."""

import math
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sdm_gym import checks, replies
from sdm_gym.agents.choosing import choose
from sdm_gym.agents.log import Log
from sdm_gym.agents.masks import Masks
from sdm_gym.agents.plant_actions import PlantActions
from sdm_gym.agents.predictor import Predictor
from sdm_gym.agents.rollout.driver import Driver
from sdm_gym.arrays import Flags, Floats, Records
from sdm_gym.learning.backlog import Backlog, Report
from sdm_gym.learning.loop import CUT, STARTED, STEPPED, TERMINATED, TRUNCATED, UNSEEN

_LOG_INTERVAL = 4  # episodes, as in `learn`


class _Proposal(NamedTuple):
    """What `act` gave out."""

    chosen: Floats  # the learner's action
    base: Floats | None  # the baseline's
    action: Floats  # the plant's
    was_masked: bool


class Ticks:
    """Where the user's loop stands."""

    def __init__(self, backlog: Backlog, actions: PlantActions) -> None:
        self.backlog, self.actions = backlog, actions
        self.state: Floats | None = None  # the latest, while an episode is open
        self.has_begun = False
        self.is_linked = True  # the learner knows how that state was reached
        self.proposal: _Proposal | None = None  # from `act` until `observe`
        self.waiting: Report | None = None  # a step that needs the mask which `act` will bring
        # While the learner is behind, its stand-in draws from this, and holds an action too.
        self.draw: np.random.Generator | None = None
        self.held, self.steps_left = backlog.choice, 0


class OwnLoop(Predictor):
    _driver: Driver
    _log: Log
    verbose: int
    tensorboard_log: Any
    _ticks: Ticks | None = None

    def act(self, observation: Any, action_masks: Any = None, episode_start: bool = False) -> Any:
        """The action to take now, exploring. Call `observe` with its outcome.

        Args:
            observation: Where the plant stands. If that is not what `observe` was last given,
                nothing is learned across the gap.
            action_masks: True for each action that is allowed.
            episode_start: Give up the open episode, and any action that has no outcome yet.
        """
        ticks, baseline = self._ticks, self._baseline
        if ticks and ticks.proposal and not episode_start:
            raise RuntimeError(
                "act was called twice in a row: call observe with the outcome of the last action. "
                "If there is none, start anew with act(observation, episode_start=True)."
            )
        state = self._state_of(observation)
        allowed = (
            None if action_masks is None else Masks.check(self._masks.allowed(action_masks)[0])
        )
        starts = episode_start or ticks is None or ticks.state is None
        base = baseline.propose(observation, 0, starts) if baseline else None
        forbidden = None if allowed is None else self._masks.forbidden(allowed, base)
        ticks = ticks or self._open_ticks()
        if not ticks.has_begun:
            self._begin(ticks)
        self._arrive(ticks, state, forbidden, starts)
        action = chosen = self._choice(ticks, state, forbidden)
        if baseline and base is not None:
            baseline.is_learning, action = True, baseline.corrections.apply(base, chosen)
        batch = ticks.actions.batch(action[None])
        ticks.proposal = _Proposal(chosen, base, batch.ravel().copy(), allowed is not None)
        return batch[0]

    def observe(
        self,
        observation: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        action: Any = None,
        action_masks: Any = None,
    ) -> None:
        """Learn from the outcome of the action that `act` gave.

        Args:
            observation, reward, terminated, truncated: As a Gymnasium env's `step` gives them.
            action: The action that was applied, if a limiter or an operator changed it.
            action_masks: That of the new observation. Only a truncated step needs it, since no
                `act` follows to bring it.
        """
        ticks = self._ticks
        if not (ticks and (proposal := ticks.proposal)):
            raise RuntimeError("observe has no action to learn from: call act first")
        assert ticks.state is not None
        state, paid = self._state_of(observation), _reward(reward)
        ending = TERMINATED if _flag(terminated) else TRUNCATED * _flag(truncated)
        applied = proposal.chosen if action is None else self._applied(ticks, proposal, action)
        forbidden = None if ending == TERMINATED else self._masks.at_a_time_limit(action_masks)
        lacks_mask = proposal.was_masked and forbidden is None and ending != TERMINATED
        is_alien = applied is not proposal.chosen and not self._covers(applied)
        unseen = UNSEEN * bool(is_alien or (lacks_mask and ending))
        report = Report(STEPPED | ending | unseen, state, forbidden, ticks.state, applied, paid)
        ticks.proposal, ticks.state, ticks.is_linked = None, None if ending else state, not unseen
        if self._baseline:
            self._baseline.is_learning = not ending
        if lacks_mask and not unseen:
            ticks.waiting = report
        else:
            ticks.backlog.add(report)

    def maintain(self, seconds: float = math.inf) -> bool:
        """Spend up to `seconds` of idle time on learning that `act` and `observe` have put off.

        It may overrun by a slice of work, a fraction of a millisecond. True if none is left.
        """
        if seconds != math.inf:
            checks.number("seconds", seconds, -math.inf)
        deadline = time.perf_counter() + seconds
        while self._ticks and self._ticks.backlog.is_busy:
            if time.perf_counter() >= deadline:
                return False
            self._ticks.backlog.advance()
        return True

    def _state_of(self, observation: Any) -> Floats:
        observations = self._learner.observations
        if type(observation) is np.ndarray and observation.shape == observations.row:
            state = observation.astype(np.float64)
        else:
            rows, batched = observations.encode(observation)
            if batched:
                raise ValueError(
                    f"act and observe take one observation of {observations.space}, and this has "
                    f"the shape of a batch of {len(rows)}"
                )
            state = rows[0].copy()
        if not all(map(math.isfinite, state.tolist())):
            where = np.flatnonzero(~np.isfinite(state)).tolist()
            raise ValueError(f"The observation holds NaN or infinity, at coordinates {where}")
        return state

    def _applied(self, ticks: Ticks, proposal: _Proposal, action: Any) -> Floats:
        """The learner's action that amounts to this one of the plant's."""
        if isinstance(action, dict):
            raise ValueError("observe takes no info: give it the first four values of a step")
        numbers = ticks.actions.numbers(action, "The call of observe")
        if numbers.tolist() == proposal.action.tolist():
            return proposal.chosen
        if self._baseline and proposal.base is not None:
            return self._baseline.corrections.between(proposal.base, numbers)
        return numbers

    def _covers(self, applied: Floats) -> bool:
        return self._baseline is None or self._baseline.corrections.covers(applied)

    def _arrive(self, ticks: Ticks, state: Floats, forbidden: Flags | None, starts: bool) -> None:
        """Bring the learner to this state, unless `observe` has."""
        before = state if ticks.state is None else ticks.state
        goes_on = not starts and ticks.is_linked and state.tolist() == before.tolist()
        waiting, ticks.waiting = ticks.waiting, None
        ticks.state, ticks.is_linked = state, True
        if waiting and goes_on:
            ticks.backlog.add(waiting._replace(forbidden=forbidden))
        elif waiting:
            ticks.backlog.add(waiting.unseen())
        if not goes_on:
            ticks.steps_left = 0
            event = STARTED | CUT * (not starts)
            ticks.backlog.add(Report(event, state, forbidden, before, ticks.held, 0.0))

    def _choice(self, ticks: Ticks, state: Floats, forbidden: Flags | None) -> Floats:
        """The learner's own; while it is behind, what `predict` would choose."""
        learner, backlog = self._learner, ticks.backlog
        if not backlog.reports:
            ticks.draw, ticks.held, ticks.steps_left = None, backlog.choice, 1
        if ticks.steps_left < 1 or (
            forbidden is not None and forbidden[backlog.row_of(ticks.held)]
        ):
            ticks.draw = ticks.draw or np.random.default_rng(learner.rng.tolist())
            masks = None if forbidden is None else forbidden[None]
            chosen = choose(learner, state[None], masks, self.exploration_rate, ticks.draw)[0]
            ticks.held = chosen if learner.is_actor else learner.vectors[chosen]
            ticks.steps_left = learner.hold
        ticks.steps_left -= 1
        return ticks.held

    def _open_ticks(self) -> Ticks:
        self._driver.bookmark = None
        backlog = Backlog(self._learner, partial(_log_episodes, self._log))
        self._ticks = Ticks(backlog, PlantActions(self.action_space))
        return self._ticks

    def _begin(self, ticks: Ticks) -> None:
        self._learner.compile(ticking=True)  # or a review would compile in the middle of the run
        name, steps = type(self).__name__, int(self._driver.steps[0])
        self._log.begin(self.verbose, self.tensorboard_log, name, steps, reset=False)
        ticks.has_begun = True

    def _close_ticks(self) -> None:
        """Catch up, and give up the open episode, before something else moves the learner."""
        if (ticks := self._ticks) and (waiting := ticks.waiting):  # its mask will never come
            ticks.waiting = None
            ticks.backlog.add(waiting.unseen())
        self.maintain()
        self._ticks = None
        if self._baseline:
            self._baseline.is_learning = False

    def _steps_put_off(self) -> int:
        if not (ticks := self._ticks):
            return 0
        return ticks.backlog.n_steps() + (ticks.waiting is not None)

    def _ticks_to_save(self) -> dict[str, Any] | None:
        """The open episode, which goes on if `act` is given its latest observation again."""
        if not (ticks := self._ticks) or ticks.state is None or not ticks.is_linked:
            return None
        step = ticks.waiting
        return {"state": ticks.state, "step": step and [step.origin, step.applied, step.reward]}

    def _restore_ticks(self, saved: dict[str, Any] | None) -> None:
        if saved is not None:
            size, width = self._learner.observations.size, self._learner.vectors.shape[1]
            ticks = self._open_ticks()
            ticks.state = _numbers(saved["state"], size)
            if saved["step"]:
                origin, applied, reward = saved["step"]
                step = _numbers(origin, size), _numbers(applied, width), _reward(reward)
                ticks.waiting = Report(STEPPED, ticks.state, None, *step)

    def __getstate__(self) -> dict[str, Any]:
        self.maintain()  # a job that is under way cannot be copied
        return vars(self)


def _log_episodes(log: Log, episodes: Records) -> None:
    log.add(episodes, lambda _: {}, _LOG_INTERVAL, 0)


def _numbers(given: Any, count: int) -> Floats:
    numbers = np.array(given, np.float64).reshape(count)
    checks.finite("The open episode", numbers)
    return numbers


def _reward(given: Any) -> float:
    reward = given if isinstance(given, float) else replies.rewards(given, 1).item()
    if not math.isfinite(reward):
        raise ValueError(f"The reward is NaN or infinite: {given!r}")
    return reward


def _flag(given: Any) -> bool:
    if given not in (False, True):
        raise ValueError(f"terminated and truncated must each be True or False, not {given!r}")
    return bool(given)
