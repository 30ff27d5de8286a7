"""Statistics and files, from results that are written by hand."""

import base64
import csv
import io
import math
import re
from html.parser import HTMLParser

import pytest

from sdm_gym.experiments import Comparison, Experiment, figures, report, tables
from sdm_gym.experiments.records import Checkpoint, Result

NEVER, LATE, EARLY = [0, 1, 2], [0, 1, 9], [0, 9, 3]


def made_up(curves, **keys):
    """`curves` gives, by task and agent, the seconds per step and each seed's returns."""
    agents = {"ours": {"agent": "sdm"}, "ppo": {}, "dqn": {}} | keys.pop("agents", {})
    common = {"env": "CartPole-v1", "threshold": 5} | keys
    tasks = [
        {"name": name, "test_seed": i, "agents": {a: agents[a] for a in on_task}, **common}
        for i, (name, on_task) in enumerate(curves.items())
    ]
    experiment = Experiment.parse(
        {"title": next(iter(curves)), "tasks": tasks, "seeds": 3, "steps": 30, "targets": [10, 20]}
        | {"checkpoints": []}
    )
    results = {}
    for task, name, runs in experiment.entries():
        pace, returns = curves[task.label][name]
        for run, curve in zip(runs, returns, strict=True):
            times = [{"train_seconds": pace * s, "wall_seconds": 1} for s in run.checkpoints]
            points = [
                Checkpoint(steps=s, steps_taken=s, mean_return=r, memory_size=4, **time)
                for s, r, time in zip(run.checkpoints, curve, times, strict=True)
            ]
            rest = {"final_returns": {}, "compile_seconds": 0, "loop": "python", "versions": {}}
            results[run.key] = Result(run=run, checkpoints=points, **rest)
    return Comparison.gather(experiment, results)


TWO_TASKS = {
    "A": {"ours": (0.1, [EARLY, EARLY, NEVER]), "ppo": (1, [EARLY, LATE, NEVER])}
    | {"dqn": (2, [EARLY] * 3)},
    "B": {"ours": (0.5, [LATE] * 3), "ppo": (30, [EARLY, NEVER, NEVER])},
}


def test_the_ratio_is_against_the_fastest_sb3_agent_and_keeps_runs_that_never_arrive():
    comparison = made_up(TWO_TASKS)
    assert comparison.tasks["A"].speedup("ours") == (30 / 2, 30 / 2)
    assert comparison.tasks["B"].speedup("ours") == (900 / 15, math.inf)
    assert tables.as_markdown(tables.speed_table(comparison)).splitlines()[2:] == [
        "| A | 5.00 | 2.00 (2/3) | 30.0 (2/3) | 40.0 (3/3) | 15.0 |",
        "| B | 5.00 | 15.0 (3/3) | > 900 (1/3) |  | > 60.0 |",
        "| Geometric mean |  |  |  |  | > 30.0 (2 tasks) |",
    ]


def test_scores_and_thresholds_are_in_the_tasks_own_unit():
    comparison = made_up({"A": {"ours": (1, [LATE] * 3)}}, score="metres", score_per_return=10)
    assert comparison.tasks["A"].median_cost("ours", "steps") == (20, 20)
    assert tables.targets_table(comparison)[1:] == [
        ["A (metres)", "10", "0.000 [0.000, 0.000]"],
        ["", "20", "10.00 [10.00, 10.00]"],
        ["", "30", "90.00 [90.00, 90.00]"],
    ]


@pytest.mark.parametrize(("env", "threshold"), [("CartPole-v1", 475), ("Pendulum-v1", 0.9 * 9)])
def test_the_threshold_is_the_envs_own_or_else_near_the_best_result(env, threshold):
    comparison = made_up({"A": {"ours": (1, [LATE] * 3)}}, env=env, threshold=None)
    assert comparison.tasks["A"].threshold[0] == threshold


def test_the_overview_draws_medians_against_seconds():
    first, second = figures.overview_figure(made_up(TWO_TASKS)).axes
    assert first.lines[0].get_xydata().tolist() == [[1, 0], [2, 9], [3, 3]]
    assert second.get_title() == "B"


def test_a_hopeless_fixed_policy_is_named_and_does_not_flatten_the_curves():
    curves = {"A": {"ours": (1, [[4, 6, 8]] * 3), "random": (0, [[-900] * 3] * 3)}}
    ax = figures.overview_figure(made_up(curves, agents={"random": {}})).axes[0]
    assert -10 < ax.get_ylim()[0] < 4 < 8 < ax.get_ylim()[1] < 10
    assert ax.texts[0].get_text().startswith("random: -900")


def test_users_text_stays_text():
    task, agent = "=1+1<script>alert(1)</script>", '_@"><img src=x onerror=y>$\\oops$'
    curves = {task: {agent: (1, [LATE] * 3), "-ours": (1, [EARLY] * 3)}}
    agents = {agent: {"agent": "sdm"}, "-ours": {"agent": "cmac"}}
    comparison = made_up(curves, agents=agents, score="$\\oops$", env_kwargs={"a": "</pre><b>"})

    rows = list(csv.DictReader(io.StringIO(tables.as_csv(comparison))))
    assert {row["env"] for row in rows} == {f"'{task}"}
    assert {row["agent"] for row in rows} == {agent, "'-ours"}

    tags, texts, page = [], [], HTMLParser()
    page.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    page.handle_data = texts.append
    page.feed(report.as_html(comparison))
    assert {task, agent} <= set(texts)
    assert not {"script", "b", "link", "a"} & {tag for tag, _ in tags}
    [image] = [attributes for tag, attributes in tags if tag == "img"]
    svg = base64.b64decode(re.fullmatch(r"data:image/svg\+xml;base64,(.*)", image["src"])[1])
    assert b"onerror=y" in svg  # the legend shows the name
    assert b"<img" not in svg
