"""An experiment as data: tasks, the agents on each, and the runs that they stand for."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import gymnasium as gym
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from sdm_gym import replies
from sdm_gym.checks import MAX_EPISODES, whole
from sdm_gym.experiments.contestants import check_name, check_settings
from sdm_gym.experiments.evaluation import FEWEST_EPISODES, TEST_SEED
from sdm_gym.experiments.presets import with_presets
from sdm_gym.experiments.records import Run
from sdm_gym.experiments.schema import Keywords, Section, read_toml
from sdm_gym.spaces import Observations

MAX_SEEDS = 10_000
# Round numbers about 20% apart, so that the time to a threshold is as sharp for a fast learner
# as for a slow one, and so that agents with different budgets share their checkpoints.
_LADDER = (10, 12, 15, 20, 25, 30, 35, 40, 50, 60, 70, 85)


def _count_to_list(seeds: Any) -> Any:
    if isinstance(seeds, list | range):
        return list(seeds)
    if type(seeds) is not int or not 0 < seeds <= MAX_SEEDS:
        raise ValueError(f"should be a list, or a count from 1 to {MAX_SEEDS:,}, not {seeds!r}")
    return list(range(seeds))


def _distinct(items: list[Any]) -> list[Any]:
    for item in items:
        if items.count(item) > 1:
            raise ValueError(f"{item!r} is listed twice")
    return items


def _names_to_tables(agents: Any) -> Any:
    if isinstance(agents, list) and all(isinstance(name, str) for name in agents):
        return {name: {} for name in _distinct(agents)}
    return agents


Seeds = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**32)]],
    Field(min_length=1, max_length=MAX_SEEDS),
    BeforeValidator(_count_to_list),
    AfterValidator(_distinct),
]
Episodes = Annotated[int, Field(gt=0, le=MAX_EPISODES)]


class AgentSection(Section):
    """An agent's table. Its name labels the results, and is the `agent` unless that is given."""

    agent: str | None = None
    settings: Keywords = Field(default_factory=dict)
    settings_file: str | None = None  # written by `tune`; `settings` go on top
    steps: PositiveInt | None = None
    seeds: Seeds | None = None
    checkpoints: list[PositiveInt] | None = None


Agents = Annotated[dict[str, AgentSection], BeforeValidator(_names_to_tables)]


class _Protocol(Section):
    """What a task takes from the top of the file unless it says otherwise."""

    agents: Agents = Field(default_factory=dict)
    steps: PositiveInt = 100_000
    seeds: Seeds = Field(default_factory=lambda: list(range(10)))
    episodes: Episodes | None = None  # at the targets and at the end; by default, enough
    curve_episodes: Episodes | None = None  # at the other checkpoints, if fewer will do
    targets: list[PositiveInt] = Field(default_factory=list)  # steps to tabulate
    checkpoints: list[PositiveInt] | None = None  # by default, about 25 on a geometric ladder
    test_seed: int = Field(TEST_SEED, ge=0)


class Task(_Protocol):
    env: str
    env_kwargs: Keywords = Field(default_factory=dict)
    name: str | None = None
    threshold: float | None = None  # in the units of `score`
    score: str = "return"
    score_per_return: float = Field(1.0, gt=0)
    final_starts: dict[str, list[float]] = Field(default_factory=dict)
    traces: dict[str, NonNegativeInt] = Field(default_factory=dict)  # label -> coordinate to draw

    @property
    def label(self) -> str:
        keywords = ", ".join(f"{key}={value}" for key, value in self.env_kwargs.items())
        return self.name or (f"{self.env} ({keywords})" if keywords else self.env)

    def episodes_by_checkpoint(self, agent: AgentSection) -> dict[int, int | None]:
        steps = agent.steps or self.steps
        ladder = [rung * 10**power for power in range(len(str(steps))) for rung in _LADDER]
        curve = [s for s in ladder if s >= steps / 100]
        for given in (self.checkpoints, agent.checkpoints):
            curve = curve if given is None else given
        along_the_curve = self.curve_episodes or self.episodes or FEWEST_EPISODES
        episodes: dict[int, int | None] = dict.fromkeys(curve, along_the_curve)
        episodes |= dict.fromkeys([*self.targets, steps], self.episodes)
        return {s: episodes[s] for s in sorted(episodes) if s <= steps}

    def check_env(self) -> None:
        """Raise now what every run of this task would."""
        with gym.make(self.env, **self.env_kwargs) as env:
            for label, position in self.traces.items():
                whole(f"traces.{label}", position, 0, Observations(env.observation_space).size - 1)
            for state in self.final_starts.values():
                replies.reset(env, options={"state": state})


class Entry(NamedTuple):
    """One agent on one task: a run for each seed."""

    task: Task
    name: str
    runs: list[Run]


class Experiment(_Protocol):
    title: str = "Comparison"
    tasks: list[Task] = Field(min_length=1)

    @classmethod
    def from_toml(cls, path: str | Path) -> Experiment:
        path = Path(path)
        data = read_toml(path)
        _anchor_settings_files(data, path.parent)
        return cls.parse(data, source=path)

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
        labels = [task.label for task in self.tasks]
        if len(set(labels)) < len(labels):
            raise ValueError(f"two tasks are called {max(labels, key=labels.count)!r}: name them")
        for index, task in enumerate(self.tasks):
            agents = self._inherit(task).agents
            if not agents:
                raise ValueError(f'tasks[{index}] has no agents: add agents = ["sdm"]')
            for name, agent in agents.items():
                check_name(agent.agent or name)
                check_settings(agent.agent or name, _settings(name, agent))
        return self

    def entries(self) -> Iterator[Entry]:
        for task in map(self._inherit, self.tasks):
            for name, agent in task.agents.items():
                kind = agent.agent or name
                first = Run(
                    env=task.env,
                    env_kwargs=task.env_kwargs,
                    agent=kind,
                    settings=with_presets(kind, task.env, task.env_kwargs, _settings(name, agent)),
                    seed=0,
                    checkpoints=task.episodes_by_checkpoint(agent),
                    test_seed=task.test_seed,
                    final_starts=task.final_starts,
                )
                seeds = agent.seeds or task.seeds
                yield Entry(task, name, [first.model_copy(update={"seed": s}) for s in seeds])

    def _inherit(self, task: Task) -> Task:
        unset = _Protocol.model_fields.keys() - task.model_fields_set
        agents = dict(self.agents)
        for name, own in task.agents.items():
            shared = agents.get(name, AgentSection())
            changes = own.model_dump(exclude_unset=True)
            changes["settings"] = shared.settings | own.settings
            agents[name] = shared.model_copy(update=changes)
        inherited = {key: getattr(self, key) for key in unset}
        return task.model_copy(update=inherited | {"agents": agents})


def read_settings(path: str | Path) -> dict[str, dict[str, Any]]:
    """Read a file with a table of settings for each agent, as `tune` writes it."""
    tables = read_toml(Path(path))
    for agent, settings in tables.items():
        if not isinstance(settings, dict):
            raise ValueError(f"{path}: put {agent!r} under its agent's heading, such as [sdm]")
        try:
            check_name(agent)
            check_settings(agent, settings)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    return tables


def _settings(name: str, agent: AgentSection) -> dict[str, Any]:
    if agent.settings_file is None:
        return agent.settings
    tables = read_settings(agent.settings_file)
    if (kind := agent.agent or name) not in tables:
        raise ValueError(f"{agent.settings_file} has no settings for {kind}")
    return tables[kind] | agent.settings


def _anchor_settings_files(data: Any, folder: Path) -> None:
    """A path in a file is relative to that file."""
    if isinstance(data, dict) and isinstance(data.get("settings_file"), str):
        data["settings_file"] = str(folder / data["settings_file"])
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            _anchor_settings_files(item, folder)
