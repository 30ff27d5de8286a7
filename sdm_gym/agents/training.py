"""One call of `learn`: the loop in bounded chunks, with logs, progress and callbacks between."""

import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any

from sdm_gym.agents.log import Log
from sdm_gym.agents.loop import run
from sdm_gym.agents.stage import Stage

_CHUNK_SECONDS = 0.05  # a kernel cannot be interrupted, so this is how long Ctrl-C waits


class Callbacks:
    """SB3's callback objects and plain functions, called as SB3 calls them."""

    def __init__(self, callback: Any, model: Any, **variables: Any) -> None:
        every = list(callback) if isinstance(callback, list | tuple) else [callback]
        self.objects = [each for each in every if hasattr(each, "on_step")]
        self.functions = [each for each in every if not hasattr(each, "on_step")]
        if not all(map(callable, self.functions)):
            raise TypeError(
                f"callback must be an SB3 callback, a function or a list of them, not {callback!r}"
            )
        env = model.get_env() if self.objects else model.env
        self.locals = variables | {"self": model, "env": env, "callback": callback}

    def start(self) -> None:
        for each in self.objects:
            each.init_callback(self.locals["self"])
        for each in self.objects:
            each.on_training_start(self.locals, globals())
        self.call("on_rollout_start")

    def call(self, hook: str) -> None:
        for each in self.objects:
            getattr(each, hook)()

    def on_step(self, step_locals: dict[str, Any]) -> bool:
        self.locals.update(step_locals)
        go_on = True
        for each in self.objects:
            each.update_locals(step_locals)
            go_on = each.on_step() and go_on
        for function in self.functions:
            go_on = function(self.locals, globals()) and go_on
        return go_on


class Training:
    def __init__(
        self, stage: Stage, log: Log, log_interval: int | None, callbacks: Callbacks | None
    ) -> None:
        self.stage, self.engine, self.log = stage, stage.engine, log
        self.log_interval, self.callbacks = log_interval, callbacks
        self.go_on = True  # until a callback says otherwise
        self.total = int(self.engine.clock[0]["total_steps"])
        compiled = stage.compiled is not None and callbacks is None
        self.loop = "compiled" if compiled else "python"
        self.run_steps = stage.run_compiled if compiled else stage.run_python
        # The compiled loop can end 100,000 episodes a second: a row for every few would stall it.
        self.log_gap = min(self.steps_left() // 100, 200_000) if compiled else 0

    def steps_left(self) -> int:
        return self.total - int(self.stage.steps[0])

    def run(
        self, seed: int | None, new_episodes: bool, progress_bar: bool, stops: Iterable[int]
    ) -> Iterator[int]:
        resumed = self.stage.resume()
        with self.stage.learning(), self._progress(progress_bar) as bar:
            self.engine.tend()
            if new_episodes or not resumed:
                self.stage.restart(seed)
                self.run_steps(0)
                self._settle()
            if self.callbacks:
                self.callbacks.start()
            for stop in sorted({min(stop, self.total) for stop in (*stops, self.total)}):
                yield from self._run_chunks(stop, bar)
            if self.callbacks:
                self.callbacks.call("on_rollout_end")
                self.callbacks.call("on_training_end")

    def _progress(self, shown: bool) -> Any:
        if not shown:
            return nullcontext()
        from tqdm.auto import tqdm

        return tqdm(total=self.steps_left(), unit="step", unit_scale=True)

    def _run_chunks(self, stop: int, bar: Any) -> Iterator[int]:
        n_lanes, chunk = len(self.engine.lanes), 1
        while self.go_on and (left := stop - self.stage.steps[0]) > 0:
            started, steps = time.perf_counter(), min(chunk, -(-left // n_lanes))
            if self.callbacks:
                run(self.stage.world, self, steps)
            else:
                self.run_steps(steps)
            seconds = time.perf_counter() - started
            self._settle()
            taken = left - (stop - self.stage.steps[0])
            fitting = taken / n_lanes * _CHUNK_SECONDS / (seconds + 1e-6)
            chunk = max(1, min(4 * chunk, int(fitting)))
            if bar is not None:
                bar.update(taken)
            yield self.stage.steps[0]

    def respond(self) -> bool:
        """Stand in for the learner, to call the callbacks after it."""
        world, callbacks = self.stage.world, self.callbacks
        assert callbacks
        ready = self.engine.respond()
        ended = bool(world.final_infos)
        if ended or not ready:
            self._settle()
        self.go_on = callbacks.on_step(world.step_locals())
        # A rollout lasts until some episode ends.
        if ended and self.go_on and self.steps_left() > 0:
            callbacks.call("on_rollout_end")
            callbacks.call("on_rollout_start")
        return self.go_on and self.stage.world is world  # a callback may set another env

    def _settle(self) -> None:
        """Do the upkeep that a kernel stopped for, and let it finish the step's other lanes."""
        while True:
            episodes, infos = self.engine.take_episodes(), self.stage.world.final_infos
            if len(episodes):
                self.log.add(episodes, infos[: len(episodes)], self.log_interval, self.log_gap)
                del infos[: len(episodes)]
            self.engine.tend()
            if self.engine.cursor[0]["lane"] == 0:
                return
            self.engine.respond()
