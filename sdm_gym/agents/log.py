"""Statistics of training, under SB3's key names."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from sdm_gym import checks
from sdm_gym.arrays import Records
from sdm_gym.extras import require
from sdm_gym.replies import Info


class Log:
    """Recent episodes, and the logger that reports on them."""

    def __init__(self, window: int) -> None:
        self.episodes: deque[dict[str, Any]] = deque()
        self.successes: deque[bool] = deque()
        self.set_window(window)
        self.n_episodes = 0
        self.custom_logger: Any = None
        self._logger: Any = None
        self.begin(0, None, "run", 0, reset=True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"custom_logger": None, "_logger": None}  # they hold open files

    def set_window(self, window: Any) -> None:
        window = checks.whole("stats_window_size", window, 1, 10**9)
        self.episodes, self.successes = deque(self.episodes, window), deque(self.successes, window)

    def begin(self, verbose: int, folder: Any, name: str, steps: int, reset: bool) -> None:
        if self._logger is not None:
            self._logger.close()
        self._logger, self._outputs = None, (verbose, folder and str(folder), name, reset)
        if folder:
            _ = self.logger  # if SB3 or TensorBoard is missing, say so before the training
        if reset:
            self.episodes.clear()
            self.successes.clear()
            self.n_episodes = 0
        self._started, self._first_step, self._dumped = time.perf_counter(), steps, steps

    @property
    def logger(self) -> Any:
        """SB3's logger: making one imports torch, so it waits until something asks."""
        if self.custom_logger is None and self._logger is None:
            utils = require("stable_baselines3.common.utils", "sb3")
            self._logger = utils.configure_logger(*self._outputs)
        return self.custom_logger or self._logger

    def _has_logger(self) -> bool:
        return bool(self.custom_logger or self._logger)

    def add(
        self, episodes: Records, info_of: Callable[[int], Info], every: int | None, gap: int
    ) -> None:
        """Take in ended episodes. Report after each `every`-th, at least `gap` steps apart."""
        start = 0
        if every and (self._has_logger() or self._outputs[0] > 0):
            steps = episodes["steps"].tolist()
            for last in range(-(self.n_episodes + 1) % every, len(episodes), every):
                if steps[last] >= self._dumped + gap:
                    self._remember(episodes, range(start, last + 1), info_of)
                    self.dump(steps[last], int(episodes["size"][last]))
                    start = last + 1
        self._remember(episodes, range(start, len(episodes)), info_of)

    def _remember(self, episodes: Records, new: range, info_of: Callable[[int], Info]) -> None:
        self.n_episodes += len(new)
        elapsed = round(time.perf_counter() - self._started, 6)
        recent = new[-(self.episodes.maxlen or 0) :]
        rows = episodes[recent.start : recent.stop][["total", "length"]].tolist()
        for (total, length), info in zip(rows, map(info_of, recent), strict=True):
            # A monitor sees the rewards before any wrapper changes them, so its figures come
            # first, unless it has lost some steps: Gymnasium's does when other lanes are reset.
            seen = info.get("episode")
            if not (isinstance(seen, dict) and "r" in seen and seen.get("l", 0) >= length):
                info["episode"] = {"r": total, "l": length, "t": elapsed}
            self.episodes.append(info["episode"])
            if info.get("is_success") is not None:
                self.successes.append(info["is_success"])

    def lasting(self) -> dict[str, Any]:
        return {
            "stats_window_size": self.episodes.maxlen,
            "n_episodes": self.n_episodes,
            "episodes": [[float(each.get(key, 0)) for key in "rlt"] for each in self.episodes],
            "successes": [bool(each) for each in self.successes],
        }

    def restore(self, header: dict[str, Any]) -> None:
        self.n_episodes = checks.whole("n_episodes", header["n_episodes"], 0, 2**62)
        rows = header["episodes"]
        self.episodes.extend({"r": float(r), "l": int(n), "t": float(t)} for r, n, t in rows)
        self.successes.extend(map(bool, header["successes"]))

    def dump(self, steps: int, memory_size: int) -> None:
        self._dumped, elapsed = steps, max(time.perf_counter() - self._started, 1e-9)
        rows: dict[str, float] = {
            "time/episodes": self.n_episodes,
            "time/fps": int((steps - self._first_step) / elapsed),
            "time/time_elapsed": int(elapsed),
            "time/total_timesteps": steps,
            "train/memory_size": memory_size,
        }
        if self.episodes:
            rows["rollout/ep_rew_mean"] = float(np.mean([each["r"] for each in self.episodes]))
            rows["rollout/ep_len_mean"] = float(np.mean([each["l"] for each in self.episodes]))
        if self.successes:
            rows["rollout/success_rate"] = float(np.mean(self.successes))
        if self._has_logger():
            for key, value in rows.items():
                on_axis = key.startswith("time/") and key != "time/fps"
                self.logger.record(key, value, exclude="tensorboard" if on_axis else None)
            self.logger.dump(step=steps)
        elif self._outputs[0] > 0:
            print("  ".join(f"{key} {value:.8g}" for key, value in sorted(rows.items())))
