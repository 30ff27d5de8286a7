"""Learning from a log of the plant, with no env."""

import warnings
from contextlib import closing
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box
lazy from tqdm.auto import tqdm

from sdm_gym.agents.baseline import Baseline
from sdm_gym.agents.own_loop import OwnLoop
from sdm_gym.learning.offline import Experience, learn_offline
from sdm_gym.learning.settings import PaperSettings
from sdm_gym.logs.columns import Names
from sdm_gym.logs.reading import Reward, decoder, read_log


class FromLogs(OwnLoop):
    def learn_from(
        self,
        log: Any,
        *,
        observations: Names = None,
        actions: Names = None,
        reward: Names | Reward = None,
        episode: Names = None,
        terminated: Names = None,
        truncated: Names = None,
        action_masks: Names = None,
        progress_bar: bool = False,
    ) -> Self:
        """Learn from recorded steps, and stay near the actions that they support.

        A row holds an observation, the action taken on it, and the reward and flags that followed.
        Rows are in order of time. The keywords name columns; each that is left out is looked for
        under its own name. The whole log is checked before anything is learned.

        Args:
            log: A CSV or Parquet file, a DataFrame, a mapping of arrays, or a Minari dataset.
            observations, actions: Their numbers, in order. A column may hold several.
            reward: A column, or a function of (observation, action, next observation).
            episode: A label that changes where a new episode starts.
            terminated: True where the step ended the task, so that nothing more could be earned.
            truncated: True where the next row does not follow from this one.
            action_masks: A flag for each action, true if it was allowed.
            progress_bar: Show one.
        """
        learner, driver = self._learner, self._driver
        if isinstance(learner.settings, PaperSettings):
            raise TypeError("learn_from is for the default agents: the paper's replay nothing")
        experience = read_log(
            log,
            learner.observations,
            self.action_space,
            reward,
            observations=observations,
            actions=actions,
            episode=episode,
            terminated=terminated,
            truncated=truncated,
            action_masks=action_masks,
        )
        if experience.forbidden.size:
            experience = self._masked_by_action(experience)
        if self._baseline:
            experience = self._as_corrections(experience, self._baseline)
        self._close_ticks()
        n_steps = len(experience.steps())
        bar = tqdm(total=n_steps, unit=" steps", disable=None if progress_bar else True)
        try:
            with bar, closing(learn_offline(learner, experience)) as pieces:
                for steps in pieces:
                    bar.update(steps)
        finally:
            driver.bookmark = None
            driver.attach(driver.env)
        if not self.memory_size:
            warnings.warn(
                f"{n_steps:,} steps are too few to learn from. They are kept until more come.",
                stacklevel=2,
            )
        return self

    def _masked_by_action(self, log: Experience) -> Experience:
        """A mask by axes becomes one by actions."""
        masks, steps = self._masks, log.steps()
        allowed = masks.allowed(~log.forbidden, len(log.states))
        masks.check(allowed[steps[allowed.any(axis=1)[steps].argmin()]])
        if not isinstance(masks.space, Box) and (
            count := np.count_nonzero(~allowed[steps, masks.positions(log.actions[steps])])
        ):
            warnings.warn(
                f"In {count:,} of {len(steps):,} logged steps the mask forbids the action. A mask "
                "is true where an action is allowed, and is that of its own row's observation.",
                stacklevel=3,
            )
        return log._replace(forbidden=~allowed)

    def _as_corrections(self, log: Experience, baseline: Baseline) -> Experience:
        """Play the baseline over the log, to see how the logged actions differ from its own."""
        decode, corrections = decoder(self.observation_space), baseline.corrections
        has_step, is_reached = log.goes_on | log.terminal, np.append(False, log.goes_on[:-1])
        actions = np.zeros((len(has_step), len(corrections.nothing)))
        width = len(self.actions) if log.forbidden.size else 0
        forbidden, is_far = np.zeros((len(has_step), width), np.bool_), np.zeros_like(has_step)
        ask = baseline.rehearsal()
        for row in np.flatnonzero(has_step | is_reached):
            base = ask(decode(log.states[row]), not is_reached[row])
            if width:
                forbidden[row] = self._masks.forbidden(~log.forbidden[row], base)
            if has_step[row]:
                actions[row] = corrections.between(base, log.actions[row])
                is_far[row] = not corrections.covers(actions[row])
        if n_far := np.count_nonzero(is_far):
            problem = (
                f"In {n_far:,} of {np.count_nonzero(has_step):,} logged steps the action lies too "
                f"far past max_correction from that of the baseline {baseline.name}"
            )
            if (is_far == has_step).all():
                raise ValueError(f"{problem}. Is it the controller that made the log?")
            warnings.warn(f"{problem}. They are left out.", stacklevel=3)
        ends = log.goes_on & ~is_far, log.terminal & ~is_far
        return Experience(log.states, actions, log.rewards, *ends, forbidden)
