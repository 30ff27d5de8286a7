"""Learning from a log of the plant, with no env."""

import warnings
from contextlib import closing
from typing import Any, Self

lazy from tqdm.auto import tqdm

from sdm_gym.agents.predictor import Predictor
from sdm_gym.agents.rollout.driver import Driver
from sdm_gym.learning.offline import learn_offline
from sdm_gym.learning.settings import PaperSettings
from sdm_gym.logs.columns import Names
from sdm_gym.logs.reading import Reward, read_log


class FromLogs(Predictor):
    _driver: Driver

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
            learner.action_space,
            reward,
            observations=observations,
            actions=actions,
            episode=episode,
            terminated=terminated,
            truncated=truncated,
            action_masks=action_masks,
        )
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
