"""Turn the benchmarks' results into the tables of docs/results.md and the README's figure."""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from sdm_gym.experiments import Comparison, figures, tables
from sdm_gym.experiments.statistics import Bounds, median_bounds, short

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "results.md"


def grouped(name, *keys):
    groups = defaultdict(list)
    with (HERE / name).open() as file:
        for row in csv.DictReader(file):
            groups[tuple(row[key] for key in keys)].append(row)
    return groups


def middle_and_worst(rows, column, digits):
    scores = [float(row[column]) for row in rows]
    return f"{median(scores):.{digits}f} ({min(scores):.{digits}f})"


def pitfalls():
    rows = [["Plant", "Steps", "Share", "Hold", "Horizon"]]
    for (plant, steps), runs in grouped("pitfalls.csv", "plant", "steps").items():
        pace = (f"{median(int(run[key]) for run in runs):,.0f}" for key in ("hold", "horizon"))
        rows.append([plant, f"{int(steps):,}", middle_and_worst(runs, "share", 2), *pace])
    return tables.as_markdown(rows)


def ablation():
    studies = defaultdict(lambda: defaultdict(dict))
    for (study, variant, task), runs in grouped("ablation.csv", "study", "variant", "task").items():
        digits = 1 if study in ("short", "long") else 2
        studies[study][variant][task] = middle_and_worst(runs, "score", digits)
    parts = []
    for cells in studies.values():
        rows = [[variant, *by_task.values()] for variant, by_task in cells.items()]
        parts.append(tables.as_markdown([["Variant", *next(iter(cells.values()))], *rows]).strip())
    return "\n\n".join(parts)


def against_goals(comparison):
    rows = [["Task", "Steps", "Random", "Engineer", "Goal", "SDM", "Worst seed", "CPU seconds"]]
    for label, group in comparison.tasks.items():
        sdm, others = group.agents["sdm"], map(group.agents.get, ("random", "engineer"))
        scores, seconds = sdm.scores[:, -1], median(sdm.measured("train_seconds")[:, -1])
        known = [short(each.scores[0, -1]) if each else "" for each in others]
        numbers = map(short, (group.threshold[0], median(scores), min(scores), seconds))
        rows.append([label, f"{sdm.steps[-1]:,}", *known, *numbers])
    return tables.as_markdown(rows)


def race(comparison):
    """To the goal; or, where the peer never reaches that, to the best score that it does."""
    rows = [["Task", "Peer's last score", "Score raced to", "Peer, seconds", "SDM, seconds"]]
    rows[0].append("Times sooner")
    for (label,), points in grouped("peers/rltools_sac.csv", "env").items():
        group, scores = comparison.tasks[label], [float(point["return"]) for point in points]
        goal = min(group.threshold[0], max(scores))
        theirs = float(next(p for p in points if float(p["return"]) >= goal)["train_seconds"])
        ours = median_bounds(group.agents["sdm"].cost_to_reach(goal))
        numbers = map(short, (scores[-1], goal, theirs))
        rows.append([label, *numbers, str(ours), str(Bounds(theirs, theirs) / ours)])
    return tables.as_markdown(rows)


headline, held_out, continuous, unseen = comparisons = [
    Comparison.load(HERE / f"{name}.toml", HERE / name)
    for name in ("headline", "held_out", "continuous", "held_out_plants")
]
if missing := sum(len(each.unfinished) for each in comparisons):
    sys.exit(f"{missing} runs are missing: run `sdm-gym compare` on the experiment files first.")

text = PAGE.read_text(encoding="utf-8")
for name, table in {
    "scores": tables.as_markdown(tables.targets_table(headline)),
    "times": tables.as_markdown(tables.speed_table(headline)),
    "held_out": tables.as_markdown(tables.targets_table(held_out)),
    "continuous": against_goals(continuous),
    "race": race(continuous),
    "unseen": against_goals(unseen),
    "pitfalls": pitfalls(),
    "ablation": ablation(),
}.items():
    marker = f"<!-- {name} -->"
    before, _, after = text.split(marker)
    text = marker.join([before, f"\n\n{table.strip()}\n\n", after])
PAGE.write_text(text, encoding="utf-8")
figures.overview_figure(headline).savefig(HERE / "headline" / "figure.png", dpi=130)
