"""A comparison as one HTML page that needs no other file."""

import base64
import io
import json
from collections.abc import Iterator
from html import escape
from typing import Any

from matplotlib.figure import Figure

from sdm_gym.experiments import tables
from sdm_gym.experiments.figures import episode_figure, line_styles, task_figure
from sdm_gym.experiments.results import Comparison

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1f24; background: white;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d0d7de }
img { width: 100% }
div { overflow-x: auto; margin: 1.2rem 0 }
table { border-collapse: collapse; font-size: 90%; white-space: nowrap }
caption { text-align: left; font-weight: 600; padding-bottom: 0.3rem }
th, td { padding: 0.25rem 0.7rem; border-bottom: 1px solid #d0d7de; text-align: right }
th { font-weight: 500; color: #57606a; white-space: normal; vertical-align: bottom }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
pre { background: #f6f8fa; padding: 1rem; overflow-x: auto }
mark { display: block; background: #ffebe9; padding: 0.4rem 0.8rem; margin: 0.3rem 0 }
"""
_METHOD = (
    "A run's score is the mean over test episodes of its greedy policy. Agents share their starts; "
    "so do seeds if the experiment sets `episodes`, and intervals then omit the starts' luck. "
    "Curves and scores are interquartile means over seeds; bands and brackets are 95% "
    "bootstrap intervals, which are too narrow below about five seeds. Seconds are CPU time on one "
    "thread, without testing or compiling. A run that never reached the threshold counts as "
    'needing more than it was given, and ">" marks a figure that is therefore only a bound. '
    "Memory size is in locations, tiles or network parameters."
)
_EPISODE = (
    "One episode, or its beginning, from the same start for all: the last policy of each agent's "
    "median seed."
)


def settings_and_versions(comparison: Comparison) -> dict[str, Any]:
    """What each agent really ran with, presets included."""
    entries = []
    for label, group in comparison.tasks.items():
        for name, agent in group.agents.items():
            versions = [result.versions for result in agent.results]
            entries.append(
                {"task": label, "name": name}
                | agent.results[0].run.model_dump(exclude={"seed"})
                | {"seeds": [result.run.seed for result in agent.results]}
                | {"versions": [v for i, v in enumerate(versions) if v not in versions[:i]]}
            )
    return {"title": comparison.title, "agents": entries}


def as_html(comparison: Comparison) -> str:
    head = f'<meta charset="utf-8">{_tag("title", comparison.title)}<style>{_STYLE}</style>'
    head += '<meta name="viewport" content="width=device-width, initial-scale=1">'
    body = "\n".join(_sections(comparison))
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'


def _sections(comparison: Comparison) -> Iterator[str]:
    yield _tag("h1", comparison.title)
    yield from (_tag("mark", line) for line in tables.failure_lines(comparison))
    yield _tag("p", _METHOD)
    if len(comparison.tasks) > 1:
        caption = "Time to each threshold, medians (seeds that reached it)"
        yield _table(caption, tables.speed_table(comparison))
    styles = line_styles(comparison)
    for label, group in comparison.tasks.items():
        yield _tag("h2", label)
        yield _image(task_figure(group, styles), f"Learning curves on {label}")
        yield _table(f"Greedy {group.task.score}, interquartile means", tables.score_table(group))
        yield _table(tables.threshold_caption(group), tables.threshold_table(group))
        yield _table("Probability of improvement", tables.improvement_table(group))
        if episode := episode_figure(group, styles):
            yield _tag("p", _EPISODE)
            yield _image(episode, f"States and actions against time on {label}")
    settings = json.dumps(settings_and_versions(comparison), indent=2, ensure_ascii=False)
    yield f"<details><summary>Settings and versions</summary>{_tag('pre', settings)}</details>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _table(caption: str, rows: tables.Rows) -> str:
    if len(rows) < 2:
        return ""
    lines = [
        f"<tr>{''.join(_tag('td' if index else 'th', cell) for cell in row)}</tr>"
        for index, row in enumerate(rows)
    ]
    return f"<div><table>{_tag('caption', caption)}{''.join(lines)}</table></div>"


def _image(figure: Figure, description: str) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    data = base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'
