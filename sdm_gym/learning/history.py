"""The learning curve, in constant space: when its bins run out, neighbours merge."""

import numpy as np

from sdm_gym.arrays import Floats, Records
from sdm_gym.stored import Arrays

_BINS = 1024
_SUMS, _PEAKS = ("count", "total", "length"), ("age", "size", "moves")


class History:
    def __init__(self) -> None:
        self.bins = np.zeros(_BINS, [(name, "f8") for name in _SUMS + _PEAKS])
        self.width = np.ones(1, np.int64)  # env steps to a bin

    def lasting(self) -> Arrays:
        return {"history": self.bins, "history_width": self.width}

    def add(self, episodes: Records) -> None:
        while episodes["age"][-1] >= _BINS * int(self.width[0]):
            merged = np.zeros_like(self.bins)
            _pool(merged, np.arange(_BINS) // 2, self.bins)
            self.bins, self.width = merged, 2 * self.width
        _pool(self.bins, episodes["age"] // self.width[0], episodes)

    def curves(self) -> dict[str, Floats]:
        bins = self.bins[self.bins["count"] > 0]
        return {
            "steps": bins["age"],
            "episode_return": bins["total"] / bins["count"],
            "episode_length": bins["length"] / bins["count"],
            "memory_size": bins["size"],
            "moves": bins["moves"],
        }


def _pool(bins: Records, positions: Records, items: Records) -> None:
    for name in _SUMS:
        np.add.at(bins[name], positions, items[name].astype(float))
    for name in _PEAKS:
        np.maximum.at(bins[name], positions, items[name].astype(float))
