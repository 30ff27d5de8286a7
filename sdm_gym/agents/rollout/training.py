"""One call of `learn`: the loop in bounded chunks, with logs, progress and callbacks between."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

lazy from tqdm.auto import tqdm

from sdm_gym.agents.log import Log
from sdm_gym.agents.rollout.callbacks import Callbacks, noting_resets
from sdm_gym.agents.rollout.driver import Driver
from sdm_gym.learning.loop import run

_CHUNK_SECONDS = 0.05  # a kernel cannot be interrupted, so this is how long Ctrl-C waits


class Training:
    def __init__(
        self, driver: Driver, log: Log, log_interval: int | None, callbacks: Callbacks | None
    ) -> None:
        self.driver, self.learner, self.log = driver, driver.learner, log
        self.log_interval, self.callbacks = log_interval, callbacks
        self.go_on = True  # until a callback says otherwise
        self.total = int(self.learner.clock[0]["total_steps"])
        # The compiled loop can end 100,000 episodes a second: a row for every few would stall it.
        self.log_gap = min(self.steps_left() // 100, 200_000) if self.loop == "compiled" else 0

    @property
    def loop(self) -> str:
        return "compiled" if self.driver.compiled and not self.callbacks else "python"

    def run_steps(self, steps: int) -> None:
        if self.loop == "compiled":
            self.driver.run_compiled(steps)
        else:  # callbacks follow each step, and there is none in answering a reset
            run(self.driver.world, self if self.callbacks and steps else self.learner, steps)

    def steps_left(self) -> int:
        return self.total - int(self.driver.steps[0])

    def run(
        self, seed: int | None, new_episodes: bool, progress_bar: bool, stops: Iterable[int]
    ) -> Iterator[int]:
        resumed = self.driver.resume()
        with self.driver.learning(), ExitStack() as stack:
            style: dict[str, Any] = {"total": self.steps_left(), "unit": "step", "unit_scale": True}
            bar = stack.enter_context(tqdm(**style)) if progress_bar else None
            self.learner.tend()
            if new_episodes or not resumed:
                self._restart(seed)
            if self.callbacks:
                stack.enter_context(noting_resets(self.driver.env, self.driver.resets))
                self.callbacks.start()
            for stop in sorted({min(int(stop), self.total) for stop in (*stops, self.total)}):
                yield from self._run_chunks(stop, bar)
            if self.callbacks:
                self.callbacks.call("on_rollout_end")
                self.callbacks.call("on_training_end")

    def _restart(self, seed: int | None) -> None:
        self.driver.restart(seed)
        self.run_steps(0)
        self._settle()

    def _run_chunks(self, stop: int, bar: Any) -> Iterator[int]:
        chunk = 1
        while self.go_on and (left := stop - self.driver.steps[0]) > 0:
            n_lanes = len(self.learner.lanes)
            if self.driver.resets:  # the env was played or changed, so the episodes are lost
                self._restart(None)
            started, steps = time.perf_counter(), min(chunk, -(-left // n_lanes))
            self.run_steps(steps)
            seconds = time.perf_counter() - started
            self._settle()
            taken = left - (stop - self.driver.steps[0])
            fitting = taken / n_lanes * _CHUNK_SECONDS / (seconds + 1e-6)
            chunk = max(1, min(4 * chunk, int(fitting)))
            if bar is not None:
                bar.update(taken)
            yield self.driver.steps[0]

    def respond(self) -> bool:
        """Stand in for the learner, to call the callbacks after it."""
        world, callbacks = self.driver.world, self.callbacks
        assert callbacks
        self.driver.resets.clear()  # so far they were the step's own
        ready = self.learner.respond()
        ended = bool(world.final_infos)
        if ended or not ready:
            self._settle()
        self.go_on = callbacks.on_step(world.step_locals())
        # A rollout lasts until some episode ends.
        if ended and self.go_on and self.steps_left() > 0:
            callbacks.call("on_rollout_end")
            callbacks.call("on_rollout_start")
        # A callback may have set another env, or reset this one.
        return self.go_on and self.driver.world is world and not self.driver.resets

    def _settle(self) -> None:
        """Do the upkeep that a kernel stopped for, and let it finish the step's other lanes."""
        while True:
            if len(episodes := self.learner.take_episodes()):
                infos = self.driver.final_infos(len(episodes))
                self.log.add(episodes, infos, self.log_interval, self.log_gap)
            self.learner.tend()
            if self.learner.cursor[0]["lane"] == 0:
                return
            self.learner.respond()
