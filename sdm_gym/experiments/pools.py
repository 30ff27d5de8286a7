"""Where runs are carried out: in local processes, or on a Dask cluster."""

import signal
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym
import loky
from gymnasium.envs.registration import EnvSpec, load_env_creator
from tqdm import tqdm

from sdm_gym.experiments.contestants import SB3_AGENTS, check_installed
from sdm_gym.experiments.execution import execute
from sdm_gym.experiments.presets import registered_id
from sdm_gym.experiments.records import Failure, Result, Run
from sdm_gym.experiments.run_folder import RunFolder
from sdm_gym.extras import require
from sdm_gym.files import make_writable

Outcome = Result | Failure
Pool = Callable[[Sequence[Run]], Generator[Outcome]]  # yields runs as they finish

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
_ONE_RUN_AT_A_TIME = threading.Lock()


def run_missing(
    runs: Sequence[Run], stored_runs: RunFolder, pool: Pool, progress: bool = False
) -> dict[str, Outcome]:
    """Return each run's outcome by its key. Carry out and store those that `stored_runs` lacks."""
    for agent in {run.agent for run in runs}:
        check_installed(agent)
    by_key = {run.key: run for run in runs}
    outcomes: dict[str, Outcome] = {}
    for key, run in by_key.items():
        code, result = stored_runs.code(run), stored_runs.get(run)
        if result and result.code == code:
            outcomes[key] = result
    missing = [run for key, run in by_key.items() if key not in outcomes]
    # The slowest go first, so that no core waits long for another at the end.
    missing.sort(key=lambda run: (run.agent not in SB3_AGENTS, -max(run.checkpoints)))
    make_writable(stored_runs.folder)
    for run in missing:
        stored_runs.retire(run)
    bar = tqdm(total=len(by_key), initial=len(outcomes), unit="run", disable=not progress)
    with bar, closing(pool(missing)) as finished:
        for outcome in finished:
            stored_runs.put(outcome)
            outcomes[outcome.run.key] = outcome
            bar.update()
    return outcomes


@contextmanager
def open_pool(workers: int | None = None, scheduler: str | None = None) -> Iterator[Pool]:
    """Use the Dask scheduler at this address, or else `workers` processes (default: all cores)."""
    if workers is not None and scheduler is not None:
        raise ValueError("Give workers or a scheduler, not both: a cluster has its own workers.")
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}.")
    with closing(_Cluster(scheduler) if scheduler else _Processes(workers)) as pool:
        yield pool


class _Processes:
    """An executor for each process, so that one that dies takes only its own run with it.

    loky, unlike multiprocessing, does not run the user's script again in each worker.
    """

    def __init__(self, workers: int | None) -> None:
        self._workers = workers or loky.cpu_count()
        self._idle: list[Any] = []
        self._busy: dict[Future[Outcome], tuple[Any, Run, bool]] = {}

    def __call__(self, runs: Sequence[Run]) -> Generator[Outcome]:
        waiting = list(reversed(runs))
        while waiting or self._busy:
            while waiting and len(self._busy) < self._workers:
                executor, run = self._free_worker(), waiting.pop()
                future = executor.submit(_attempt, run, _registration(run))
                self._busy[future] = executor, run, self._workers == 1
            for future in wait(self._busy, return_when=FIRST_COMPLETED).done:
                executor, run, was_alone = self._busy.pop(future)
                if error := future.exception():
                    executor.shutdown(kill_workers=True)
                    yield _failure(run, error)
                    continue
                self._idle.append(executor)
                outcome = future.result()
                if isinstance(outcome, Failure) and outcome.while_opening and not was_alone:
                    # It opened when it was checked, so it may allow one instance on a machine.
                    warnings.warn(f"{run.env} did not open: runs now take turns.", stacklevel=1)
                    self._workers = 1
                    waiting.append(run)
                else:
                    yield outcome

    def _free_worker(self) -> Any:
        while self._idle:
            with suppress(BrokenExecutor):  # it may have died while idle
                (executor := self._idle.pop()).submit(int).result()
                return executor
        return loky.ProcessPoolExecutor(
            max_workers=1,
            env=_ONE_THREAD,
            timeout=60,  # seconds of idleness, after which an orphaned worker exits
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),  # Ctrl-C is for the parent to handle
        )

    def close(self) -> None:
        for executor in [*self._idle, *(executor for executor, *_ in self._busy.values())]:
            executor.shutdown(kill_workers=True)


class _Cluster:
    """Runs and results travel through the scheduler, which resends the runs of a lost worker."""

    def __init__(self, address: str) -> None:
        self._distributed = require("distributed", "cluster")
        self._client = self._distributed.Client(address, set_as_default=False)

    def __call__(self, runs: Sequence[Run]) -> Generator[Outcome]:
        submit = self._client.submit
        sent = {submit(_attempt, run, _registration(run), pure=False): run for run in runs}
        for future in self._distributed.as_completed(sent, loop=self._client.loop):
            try:
                outcome = future.result()
            except Exception as error:  # such as a run that killed every worker that tried it
                outcome = _failure(sent[future], error)
            future.release()  # or the scheduler would redo it when its worker is lost
            yield outcome

    def close(self) -> None:
        self._client.close()


def _registration(run: Run) -> EnvSpec | None:
    """A worker has not run the user's own `gym.register`, so the registration goes along."""
    if run.env.rpartition(":")[0] not in ("", "__main__"):
        return None  # the worker imports the module
    spec = gym.spec(registered_id(run.env))
    in_script: dict[str, Any] = {  # these can travel only as objects
        name: load_env_creator(maker)
        for name in ("entry_point", "vector_entry_point")
        if isinstance(maker := getattr(spec, name), str) and maker.startswith("__main__:")
    }
    return replace(spec, **in_script)


def _attempt(run: Run, registration: EnvSpec | None) -> Outcome:
    # On a Dask worker with several threads, runs would share torch's seed and the CPU clock.
    with _ONE_RUN_AT_A_TIME:
        try:
            if registration is not None:
                gym.registry[registration.id] = registration
            return execute(run)
        except Exception as error:
            return _failure(run, error)


def _failure(run: Run, error: BaseException) -> Failure:
    message = f"{type(error).__name__}: {error}".splitlines()[0]
    return Failure(
        run=run,
        message=message,
        traceback="".join(traceback.format_exception(error)),
        while_opening=any(
            frame.f_code is gym.make.__code__ for frame, _ in traceback.walk_tb(error.__traceback__)
        ),
    )
