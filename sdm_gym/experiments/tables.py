"""A comparison as tables: for the terminal, the report, the docs and spreadsheets."""

import csv
import io
from collections import Counter
from collections.abc import Iterable
from itertools import combinations

import numpy as np

from sdm_gym.experiments.results import AgentResults, Comparison, TaskResults
from sdm_gym.experiments.statistics import Statistic, estimate, interquartile_mean, median, short

Rows = list[list[str]]  # the first is the heading


def score_table(group: TaskResults, statistic: Statistic = interquartile_mean) -> Rows:
    """Each agent's score at the targets, at its last checkpoint and from the named starts."""
    task, agents = group.task, group.agents.values()
    columns = sorted({*task.targets, *(agent.steps[-1] for agent in agents)})
    rows = [["Agent", "Seeds", *(f"At {steps:,} steps" for steps in columns)]]
    rows[0] += [*(f"At the end, from {start}" for start in task.final_starts), "Memory size"]
    for agent in agents:
        tested_fully = {*task.targets, agent.steps[-1]} & set(agent.steps)
        samples = [agent.scores_at(steps) if steps in tested_fully else None for steps in columns]
        samples += [agent.scores_from(start) for start in task.final_starts]
        cells = ["" if sample is None else str(estimate(sample, statistic)) for sample in samples]
        rows.append([agent.name, str(len(agent.results)), *cells, _final_size(agent)])
    return rows


def _final_size(agent: AgentResults) -> str:
    return f"{np.median(agent.measured('memory_size')[:, -1]):,.0f}" if agent.learns else ""


def threshold_table(group: TaskResults) -> Rows:
    """Medians over seeds of what it took to reach the threshold."""
    rows = [["Agent", "Reached by", "Steps", "CPU seconds", "Times sooner than SB3"]]
    rows[0] += ["Loop", "Compile seconds"]
    for name, agent in group.agents.items():
        if agent.learns:
            rows.append(
                [
                    name,
                    _reached(group, agent),
                    str(group.median_cost(name, "steps_taken")),
                    str(group.median_cost(name)),
                    str(group.speedup(name) or ""),
                    ", ".join(sorted({result.loop for result in agent.results})),
                    f"{max(result.compile_seconds for result in agent.results):.1f}",
                ]
            )
    return _without_empty_columns(rows)


def _reached(group: TaskResults, agent: AgentResults) -> str:
    reached = (agent.scores >= group.threshold[0]).any(axis=1)
    return f"{reached.sum()}/{len(agent.results)}"


def improvement_table(group: TaskResults) -> Rows:
    rows = [["Agent", "Against", "At steps", "Probability of a better score"]]
    for one, other in combinations(group.agents.values(), 2):
        if found := one.chance_to_beat(other):
            rows.append([one.name, other.name, f"{found[0]:,}", str(found[1])])
    return rows


def targets_table(comparison: Comparison) -> Rows:
    """The median score of every agent on every task, at the targets and at the end."""
    names = comparison.agent_names
    rows = [["Task", "Steps", *names]]
    for label, group in comparison.tasks.items():
        heading, *body = score_table(group, median)
        by_name = {row[0]: row for row in body}
        for column in range(2, len(heading) - 1):
            when = heading[column].removeprefix("At ").removesuffix(" steps")
            cells = [by_name[name][column] if name in by_name else "" for name in names]
            rows.append([_with_unit(label, group) if column == 2 else "", when, *cells])
    return rows


def speed_table(comparison: Comparison) -> Rows:
    """Median CPU seconds to each task's threshold, and the ratios to the fastest SB3 agent."""
    names = comparison.agent_names
    means = {name: mean for name in names if (mean := comparison.mean_speedup(name))}
    rows = [["Task", "Threshold", *(f"{name}, seconds" for name in names)]]
    rows[0] += [f"{name}, times sooner" for name in means]
    for label, group in comparison.tasks.items():
        seconds = {
            name: f"{group.median_cost(name)} ({_reached(group, agent)})"
            for name, agent in group.agents.items()
            if agent.learns
        }
        rows.append([_with_unit(label, group), short(group.threshold[0])])
        rows[-1] += [seconds.get(name, "") for name in names]
        rows[-1] += [str(group.speedup(name) or "") for name in means]
    if means:
        cells = [f"{mean} ({count} tasks)" for mean, count in means.values()]
        rows.append(["Geometric mean", "", *[""] * len(names), *cells])
    return _without_empty_columns(rows)


def _with_unit(label: str, group: TaskResults) -> str:
    return label if group.task.score == "return" else f"{label} ({group.task.score})"


def _without_empty_columns(rows: Rows) -> Rows:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def threshold_caption(group: TaskResults) -> str:
    threshold, origin = group.threshold
    return f"To a {group.task.score} of {short(threshold)} ({origin}), medians"


def failure_lines(comparison: Comparison) -> list[str]:
    causes = Counter((f.run.agent, f.run.env, f.message) for f in comparison.failures)
    return [
        f"{agent} on {env} failed in {count} run{'s' * (count > 1)}: {message}"
        for (agent, env, message), count in causes.items()
    ]


def summary(comparison: Comparison) -> str:
    """What the terminal shows."""
    blocks = []
    for label, group in comparison.tasks.items():
        caption = f"{label}: greedy {group.task.score}, interquartile mean [95% interval]"
        blocks.append(f"{caption}\n{as_text(score_table(group))}")
        if rows := threshold_table(group):
            blocks.append(f"{threshold_caption(group)}\n{as_text(rows)}")
    return "\n\n".join(blocks)


def as_text(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows
    )


def as_markdown(rows: Rows) -> str:
    escaped = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    lines = [escaped[0], ["---"] * len(rows[0]), *escaped[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def as_csv(comparison: Comparison) -> str:
    """A row for each checkpoint of each run."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    fields = ("steps", "mean_return", "train_seconds", "memory_size", "wall_seconds", "steps_taken")
    writer.writerow(["env", "agent", "seed", *(field.removeprefix("mean_") for field in fields)])
    for label, group in comparison.tasks.items():
        for name, agent in group.agents.items():
            for result in agent.results:
                run = [*_as_cells([label, name]), result.run.seed]
                for point in result.checkpoints:
                    writer.writerow([*run, *(getattr(point, field) for field in fields)])
    return text.getvalue()


def _as_cells(texts: Iterable[str]) -> list[str]:
    """Stop a spreadsheet from taking a user's label for a formula."""
    return [f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text for text in texts]
