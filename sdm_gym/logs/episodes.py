"""A Minari dataset as a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sdm_gym.logs.table import Batch
from sdm_gym.spaces import Observations, check_same


class MinariTable:
    """Each episode has a row for each step, and one for its last observation. Rows count from 0."""

    def __init__(self, dataset: Any, observations: Observations, action_space: Any) -> None:
        theirs = dataset.observation_space, dataset.action_space
        check_same((observations.space, action_space), theirs)
        self.title, self._dataset, self._observations = str(dataset.id), dataset, observations
        self.names = ["observations", "actions", "rewards", "terminations", "episode"]
        if len(dataset) and "action_mask" in (dataset[0].infos or {}):
            self.names.append("action_mask")

    def batches(self, numeric: Sequence[str], labels: Sequence[str]) -> Iterator[Batch]:
        start = 0
        for number, episode in enumerate(self._dataset.iterate_episodes()):
            states = self._observations.encode(episode.observations)[0]
            cells = {"observations": states, "episode": np.full(len(states), number)}
            for name in ("actions", "rewards", "terminations"):
                steps = np.asarray(getattr(episode, name), np.float64)
                cells[name] = np.append(steps, np.zeros((1, *steps.shape[1:])), axis=0)
            if "action_mask" in self.names:
                cells["action_mask"] = np.asarray(episode.infos["action_mask"])
            yield Batch(np.arange(start, start + len(states)), cells)
            start += len(states)
