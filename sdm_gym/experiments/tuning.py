"""Search for an agent's settings with Optuna, then score them on seeds that it never saw."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator
from tqdm import tqdm

from sdm_gym.checks import check_names
from sdm_gym.experiments.contestants import check_settings
from sdm_gym.experiments.evaluation import TEST_SEED
from sdm_gym.experiments.experiment import MAX_SEEDS, Experiment
from sdm_gym.experiments.pools import Outcome, Pool, open_pool, run_missing
from sdm_gym.experiments.presets import packaged, with_presets
from sdm_gym.experiments.records import Failure, Result, Run
from sdm_gym.experiments.run_folder import RunFolder
from sdm_gym.experiments.schema import Keywords, Section
from sdm_gym.experiments.statistics import Estimate, estimate, interquartile_mean
from sdm_gym.extras import require
from sdm_gym.files import claimed, write_text

FIRST_SEARCH_SEED = 1_000_000  # `compare` counts its seeds from 0
_SEARCH_TEST_SEED = 2 * TEST_SEED


class Range(Section):
    """The values of one setting to search: `choices`, or `low` to `high`."""

    choices: list[Any] | None = Field(None, min_length=1)
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    relative: bool = False  # multiply the untuned setting, which may be a list

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choices is None and (self.low is None or self.high is None or self.low > self.high):
            raise ValueError("give choices, or low and high with low <= high")
        return self

    def suggest(self, trial: Any, name: str, untuned: Mapping[str, Any]) -> Any:
        if self.choices is not None:  # by position, since Optuna takes no lists or tables
            value = self.choices[trial.suggest_categorical(name, range(len(self.choices)))]
        elif isinstance(self.low, int) and isinstance(self.high, int):
            value = trial.suggest_int(name, self.low, self.high, log=self.log)
        else:
            value = _round(trial.suggest_float(name, self.low, self.high, log=self.log))
        if not self.relative:
            return value
        if name not in untuned:
            raise ValueError(f"The search scales {name}, so give it a first value.")
        return np.vectorize(_round)(np.multiply(untuned[name], value)).tolist()


class _Search(Section):
    space: dict[str, Range] = Field(min_length=1)
    settings: Keywords
    trials: int = Field(gt=0)
    seeds_per_trial: int = Field(gt=0, le=MAX_SEEDS)
    batch: int = Field(gt=0, le=MAX_SEEDS)


@dataclass(frozen=True)
class Trial:
    settings: dict[str, Any]
    score: float | None  # None if a run failed
    train_seconds: float


@dataclass(frozen=True)
class Tuning:
    """The best settings, and the final return on fresh seeds and starts with and without them."""

    settings: dict[str, Any]
    tuned: Estimate
    untuned: Estimate | None  # None if the agent fails without tuning
    trials: list[Trial]

    def __str__(self) -> str:
        failed = sum(trial.score is None for trial in self.trials)
        minutes = sum(trial.train_seconds for trial in self.trials) / 60
        return (
            f"{len(self.trials)} trials ({failed} failed), {minutes:.1f} CPU minutes of training.\n"
            "Return on fresh seeds, interquartile mean [95% interval]:\n"
            f"tuned {self.tuned}, untuned {self.untuned or 'failed'}."
        )


def tune(
    env: str,
    agent: str,
    out: str | Path,
    *,
    steps: int = 100_000,
    trials: int = 30,
    seeds_per_trial: int = 2,
    fresh_seeds: int = 5,
    episodes: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    space: Mapping[str, Any] | None = None,
    batch: int = 4,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Tuning:
    """Write the best settings found to `out`/settings.toml, and every trial to trials.toml.

    `settings` stay fixed. The first trial is the untuned agent. The others are proposed `batch` at
    a time whatever the number of workers, so a search repeats exactly, and resumes from `out`.
    """
    optuna, tomli_w = require("optuna", "tune"), require("tomli_w", "tune")
    check_names([agent], packaged("search"), "agent to tune")
    search = _Search.parse(
        {
            "space": dict(packaged("search")[agent] if space is None else space),
            "settings": settings or {},
            "trials": trials,
            "seeds_per_trial": seeds_per_trial,
            "batch": batch,
        }
    )
    check_settings(agent, dict.fromkeys(search.space))
    tomli_w.dumps(search.settings)  # a value that TOML cannot hold fails now, not at the end
    task = {"env": env, "env_kwargs": env_kwargs or {}, "steps": steps, "episodes": episodes}

    def runs(candidate: dict[str, Any], **protocol: Any) -> list[Run]:
        agents = {agent: {"settings": candidate}}
        [entry] = Experiment.parse({"tasks": [task], "agents": agents, **protocol}).entries()
        return entry.runs

    def trial_runs(candidate: dict[str, Any]) -> list[Run]:
        seeds = range(FIRST_SEARCH_SEED, FIRST_SEARCH_SEED + seeds_per_trial)
        # Three late checkpoints, so that a lucky last one does not win.
        late = [max(steps * fifths // 5, 1) for fifths in (3, 4)]
        return runs(candidate, seeds=seeds, checkpoints=late, test_seed=_SEARCH_TEST_SEED)

    def fresh_runs(candidate: dict[str, Any]) -> list[Run]:
        return runs(candidate, seeds=fresh_seeds, checkpoints=[])

    Experiment.parse({"tasks": [task], "agents": [agent]}).tasks[0].check_env()
    untuned_runs = fresh_runs(search.settings)
    untuned = with_presets(agent, env, env_kwargs or {}, search.settings)
    ranges = {
        name: values
        for name, values in search.space.items()
        if values.relative or name not in search.settings
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=0, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    stored_runs = RunFolder(Path(out))
    done: list[Trial] = []
    with (
        claimed(Path(out)),
        open_pool(workers, scheduler) as pool,
        tqdm(total=trials, unit="trial", disable=not progress) as bar,
    ):
        for first in range(0, trials, batch):
            asked = [study.ask() if i else None for i in range(first, min(first + batch, trials))]
            candidates = [search.settings | _suggest(trial, ranges, untuned) for trial in asked]
            groups = _run_groups(
                [trial_runs(candidate) for candidate in candidates], stored_runs, pool
            )
            for trial, candidate, outcomes in zip(asked, candidates, groups, strict=True):
                done.append(_score(candidate, outcomes))
                if trial is not None and done[-1].score is None:
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)
                elif trial is not None:
                    study.tell(trial, done[-1].score)
            if all(trial.score is None for trial in done):
                raise RuntimeError(f"Every trial failed. {_failures(groups[0])[0].message}")
            bar.update(len(asked))
        best = max(done, key=lambda trial: -np.inf if trial.score is None else trial.score)
        after, before = _run_groups([fresh_runs(best.settings), untuned_runs], stored_runs, pool)

        if (tuned := _final_return(after)) is None:
            raise RuntimeError(
                f"The best settings fail on a fresh seed. {_failures(after)[0].message}"
            )
        tuning = Tuning(best.settings, tuned, _final_return(before), done)
        summary = [f"{agent} on {env}, tuned for {steps:,} steps.", *str(tuning).splitlines()]
        comment = "".join(f"# {line}\n" for line in summary)
        write_text(Path(out, "settings.toml"), comment + tomli_w.dumps({agent: best.settings}))
        rows = [{key: value for key, value in vars(t).items() if value is not None} for t in done]
        write_text(Path(out, "trials.toml"), tomli_w.dumps({"trials": rows}))
    return tuning


def _round(value: float) -> float:
    return float(f"{value:.3g}")


def _suggest(trial: Any, ranges: dict[str, Range], untuned: dict[str, Any]) -> dict[str, Any]:
    if trial is None:
        return {}
    return {name: values.suggest(trial, name, untuned) for name, values in ranges.items()}


def _run_groups(groups: list[list[Run]], stored_runs: RunFolder, pool: Pool) -> list[list[Outcome]]:
    outcomes = run_missing([run for group in groups for run in group], stored_runs, pool)
    return [[outcomes[run.key] for run in group] for group in groups]


def _failures(outcomes: list[Outcome]) -> list[Failure]:
    return [outcome for outcome in outcomes if isinstance(outcome, Failure)]


def _score(settings: dict[str, Any], outcomes: list[Outcome]) -> Trial:
    curves = [outcome.checkpoints for outcome in outcomes if isinstance(outcome, Result)]
    seconds = round(sum(curve[-1].train_seconds for curve in curves), 3)
    if _failures(outcomes):
        return Trial(settings, None, seconds)
    returns = [checkpoint.mean_return for curve in curves for checkpoint in curve]
    return Trial(settings, round(float(np.mean(returns)), 6), seconds)


def _final_return(outcomes: list[Outcome]) -> Estimate | None:
    returns = [o.checkpoints[-1].mean_return for o in outcomes if isinstance(o, Result)]
    return None if _failures(outcomes) else estimate(returns, interquartile_mean)
