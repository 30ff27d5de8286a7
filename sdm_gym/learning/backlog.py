"""Learning in step with a loop that ticks and cannot wait.

Upkeep, such as a review, runs a slice at a time. Meanwhile new steps queue up, so the learner goes
through exactly what it would if the loop had waited for it.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy._core.multiarray import _set_madvise_hugepage

from sdm_gym.arrays import Flags, Floats, Records
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.loop import CUT, ENDED, HURRIED, STARTED, STEPPED, UNSEEN, WAITING
from sdm_gym.slices import SLICE, Job

_STEP = SLICE // 4  # the work of a step, bar its replays
_HASTE = 2  # times the work of a usual step, what a tick may always do, so that the queue ends
_USUAL = 256  # steps, over which that is taken


class Report(NamedTuple):
    """A step, or the start of an episode."""

    event: int
    state: Floats
    forbidden: Flags | None  # in that state
    origin: Floats  # the state before
    applied: Floats  # the numbers of the action taken there
    reward: float

    def unseen(self) -> Report:
        """The same step, to be counted but not learned from."""
        return self._replace(event=self.event | UNSEEN)


class Backlog:
    """Tells a learner of one lane's steps."""

    def __init__(self, learner: Learner, on_episodes: Callable[[Records], Any]) -> None:
        learner.resize(1, learner.exchange.forbidden.shape[2])
        learner.cursor["lane"] = 0
        self._learner, self._on_episodes = learner, on_episodes
        self.reports: deque[Report] = deque()  # that the learner has yet to answer
        self._job: Job[None] | None = None
        self._told = int(learner.clock[0]["age"])
        self._usual = 0.0  # the mean work of a step, with its sweeps
        self._owed = 0  # work that was done, and that no tick has been charged for
        self._rows = {row.tobytes(): i for i, row in enumerate(learner.vectors)}
        # The learner's own choice, and its age in steps. The exchange has what was applied.
        self.choice: Floats = learner.exchange.applied[0].copy()
        self._held = int(learner.lanes[0]["held"])

    def row_of(self, action: Floats) -> int:
        """The nearest action in the learner's table."""
        if self._learner.is_actor:
            return 0
        if (row := self._rows.get(action.tobytes())) is None:
            row = int(np.square(self._learner.vectors - action).sum(axis=1).argmin())
        return row

    @property
    def is_busy(self) -> bool:
        return bool(self._job or self.reports)

    def n_steps(self) -> int:
        """Those that the learner's clock has yet to count."""
        return self._told - int(self._learner.clock[0]["age"])

    def add(self, report: Report) -> None:
        """Take a report, and do one tick's share of the work."""
        self.reports.append(report)
        self._told += report.event & STEPPED
        share = max(SLICE, _HASTE * self._usual) if report.event & STEPPED else 1
        while share > 0 and self.is_busy:
            share -= self.advance()

    def advance(self) -> int:
        """Do a little of the work, and return how much."""
        job, self._job = self._job or self._digest(), None  # an error ends the job
        if (done := next(job, None)) is not None:
            self._job = job
        owed, self._owed = self._owed, 0
        return owed + (done or 0)

    def _digest(self) -> Job[None]:
        try:
            is_ready = yield from self._answer(self.reports[0])
        finally:
            self.reports.popleft()
        if not is_ready:
            yield SLICE
            yield from self._tend()

    def _answer(self, report: Report) -> Job[bool]:
        """Learn from a report, and choose an action. False if upkeep is due."""
        learner, event = self._learner, report.event
        exchange, lane = learner.exchange, learner.lanes[0]
        # A hold that was broken off counts as a shorter one.
        goes_on = event & STEPPED and report.applied.tolist() == exchange.applied[0].tolist()
        if lane["held"] and (event & CUT or (event & STEPPED and not goes_on)):
            exchange.observations[0] = report.origin
            yield from self._observe(CUT)
            lane["due"] = 0
            yield from self._tend()
        self._fill(report)
        if event & STEPPED:
            self._held += 1
            rules_out = report.forbidden is not None and report.forbidden[self.row_of(self.choice)]
            event |= CUT * bool(rules_out or self._held >= learner.hold)
        is_ready = yield from self._observe(event)
        if event & (ENDED | UNSEEN):  # as in `learn`, upkeep waits for the next start
            learner.raise_fault()
            if len(episodes := learner.take_episodes()):
                self._on_episodes(episodes)
            return True
        if lane["due"]:
            exchange.events[0] = 0
            is_ready = learner.respond()
            self.choice, self._held = exchange.applied[0].copy(), 0
        return is_ready

    def _fill(self, report: Report) -> None:
        learner, starts = self._learner, bool(report.event & STARTED)
        if report.forbidden is not None:
            learner.resize(1, len(report.forbidden))
        exchange = learner.exchange
        if exchange.forbidden.size:
            exchange.forbidden[:] = False if report.forbidden is None else report.forbidden
        if starts:
            exchange.starts[0] = report.state
        else:
            exchange.observations[0], exchange.rewards[0] = report.state, report.reward
            exchange.actions[0], exchange.applied[0] = self.row_of(report.applied), report.applied

    def _observe(self, event: int) -> Job[bool]:
        learner = self._learner
        learner.exchange.events[0] = event | WAITING | HURRIED
        is_ready, progress = learner.respond(), learner.core.work.progress[0]
        work, progress["replayed"] = _STEP + 2 * int(progress["replayed"]), 0
        self._owed += work
        if progress["rows_left"]:
            go_on = learner.sweeper
            yield SLICE // 2
            while progress["rows_left"]:
                go_on()
                work += SLICE
                yield SLICE
        self._usual += (work - self._usual) / _USUAL
        return is_ready

    def _tend(self) -> Job[None]:
        learner = self._learner
        core = learner.core
        yield from _in_small_pages(learner.tending())
        if learner.core is not core:  # binding the kernels to new arrays takes a slice for each
            for kernels in ("reader", "respond"):
                yield SLICE
                getattr(learner, kernels)
            yield SLICE


def _in_small_pages(job: Job[None]) -> Job[None]:
    """NumPy asks Linux for huge pages for large arrays, and the first touch of one can take ms."""
    while True:
        was_on = _set_madvise_hugepage(False)
        try:
            done = next(job, None)
        finally:
            _set_madvise_hugepage(was_on)
        if done is None:
            return
        yield done
