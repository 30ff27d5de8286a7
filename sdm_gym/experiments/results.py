"""Finished runs, grouped by task and agent, and the questions that a comparison asks of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import gymnasium as gym
import numpy as np

from sdm_gym.arrays import Floats
from sdm_gym.experiments import statistics
from sdm_gym.experiments.contestants import OWN_AGENTS, SB3_AGENTS
from sdm_gym.experiments.evaluation import FEWEST_EPISODES
from sdm_gym.experiments.experiment import Experiment, Task
from sdm_gym.experiments.presets import registered_id
from sdm_gym.experiments.records import Failure, Result, Run
from sdm_gym.experiments.run_folder import RunFolder
from sdm_gym.experiments.statistics import Bounds, Estimate
from sdm_gym.playing import Trace


@dataclass(frozen=True)
class AgentResults:
    """One agent on one task. Arrays have a row per seed and a column per checkpoint."""

    name: str
    task: Task
    results: list[Result]

    @property
    def kind(self) -> str:
        return self.results[0].run.agent

    @property
    def learns(self) -> bool:
        return self.kind in OWN_AGENTS + SB3_AGENTS

    @property
    def steps(self) -> list[int]:
        return list(self.results[0].run.checkpoints)

    @cached_property
    def scores(self) -> Floats:
        return self.measured("mean_return") * self.task.score_per_return

    def measured(self, field: str) -> Floats:
        """Any field of `Checkpoint`."""
        rows = [[getattr(point, field) for point in run.checkpoints] for run in self.results]
        return np.array(rows, dtype=np.float64)

    def scores_at(self, steps: int) -> Floats:
        return self.scores[:, self.steps.index(steps)]

    def scores_from(self, start: str) -> Floats:
        """Each seed's last score from one of the task's `final_starts`."""
        scale = self.task.score_per_return
        return np.array([scale * result.final_returns[start] for result in self.results])

    @property
    def typical_trace(self) -> Trace | None:
        """That of the seed with the median last score; of two such, the worse."""
        ranked = np.argsort(self.scores[:, -1], kind="stable")
        stored = self.results[ranked[(len(ranked) - 1) // 2]].episode
        return stored.as_trace() if stored else None

    def cost_to_reach(self, threshold: float, field: str = "train_seconds") -> list[Bounds]:
        """Each seed's cost at its first checkpoint at the threshold, or more than all it spent."""
        return [
            Bounds(cost[hit][0], cost[hit][0]) if hit.any() else Bounds(cost[-1], math.inf)
            for cost, hit in zip(self.measured(field), self.scores >= threshold, strict=True)
        ]

    def chance_to_beat(self, other: AgentResults) -> tuple[int, Estimate] | None:
        """The last checkpoint of both, and the probability of improvement there."""
        if not (shared := set(self.steps) & set(other.steps)):
            return None
        last = max(shared)
        ours, theirs = self.scores_at(last), other.scores_at(last)
        return last, statistics.probability_of_improvement(ours, theirs)


@dataclass(frozen=True)
class TaskResults:
    task: Task
    agents: dict[str, AgentResults]

    @cached_property
    def threshold(self) -> tuple[float, str]:
        """The score to reach, and where it comes from."""
        if self.task.threshold is not None:
            return self.task.threshold, "as given"
        spec = gym.registry.get(registered_id(self.task.env))
        if spec is not None and spec.reward_threshold is not None and not self.task.env_kwargs:
            return spec.reward_threshold * self.task.score_per_return, "the env's own"
        curves = [statistics.median(agent.scores.T) for agent in self.agents.values()]
        first, last = max(curve[0] for curve in curves), max(curve[-1] for curve in curves)
        return float(first + 0.9 * (last - first)), "90% of the way to the best result"

    def median_cost(self, name: str, field: str = "train_seconds") -> Bounds:
        return statistics.median_bounds(self.agents[name].cost_to_reach(self.threshold[0], field))

    def speedup(self, name: str) -> Bounds | None:
        """The fastest SB3 agent's median time to the threshold, over this agent's."""
        peers = [peer for peer, agent in self.agents.items() if agent.kind in SB3_AGENTS]
        if not peers or name in peers or name not in self.agents or not self.agents[name].learns:
            return None
        return statistics.least([self.median_cost(peer) for peer in peers]) / self.median_cost(name)


def _with_fewest_episodes(run: Run) -> Run:
    """Where an experiment gives no count, a stored run with this one serves too."""
    counts = {steps: episodes or FEWEST_EPISODES for steps, episodes in run.checkpoints.items()}
    return run.model_copy(update={"checkpoints": counts})


@dataclass(frozen=True)
class Comparison:
    """The results of exactly one experiment's runs, by task label and then by agent name."""

    title: str
    tasks: dict[str, TaskResults]
    unfinished: list[Run]
    failures: list[Failure]  # those of `unfinished` that failed in this call

    @classmethod
    def load(cls, experiment: Experiment | str | Path, folder: str | Path) -> Comparison:
        """Read what `compare` has stored so far, whatever code made it, and run nothing."""
        if not isinstance(experiment, Experiment):
            experiment = Experiment.from_toml(experiment)
        stored_runs = RunFolder(Path(folder))
        runs = (run for entry in experiment.entries() for run in entry.runs)
        stored = {
            run.key: stored_runs.get(run) or stored_runs.get(_with_fewest_episodes(run))
            for run in runs
        }
        return cls.gather(experiment, {key: result for key, result in stored.items() if result})

    @classmethod
    def gather(cls, experiment: Experiment, outcomes: Mapping[str, Result | Failure]) -> Comparison:
        tasks: dict[str, TaskResults] = {}
        unfinished = []
        for task, name, runs in experiment.entries():
            results = []
            for run in runs:
                if isinstance(outcome := outcomes.get(run.key), Result):
                    results.append(outcome)
                else:
                    unfinished.append(run)
            if results:
                group = tasks.setdefault(task.label, TaskResults(task, {}))
                group.agents[name] = AgentResults(name, task, results)
        failures = [outcome for outcome in outcomes.values() if isinstance(outcome, Failure)]
        return cls(experiment.title, tasks, unfinished, failures)

    @property
    def agent_names(self) -> list[str]:
        return list(dict.fromkeys(name for task in self.tasks.values() for name in task.agents))

    def mean_speedup(self, name: str) -> tuple[Bounds, int] | None:
        """The geometric mean of `speedup`, and over how many tasks it is taken."""
        ratios = [ratio for task in self.tasks.values() if (ratio := task.speedup(name))]
        return (statistics.geometric_mean(ratios), len(ratios)) if ratios else None
