"""Turn the benchmarks' results into the tables of docs/results.md and the README's figure."""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from sdm_gym.experiments import Comparison, figures, tables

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
        studies[study][variant][task] = middle_and_worst(
            runs, "score", 1 if study in ("short", "long") else 2
        )
    parts = []
    for cells in studies.values():
        rows = [[variant, *by_task.values()] for variant, by_task in cells.items()]
        parts.append(tables.as_markdown([["Variant", *next(iter(cells.values()))], *rows]).strip())
    return "\n\n".join(parts)


headline = Comparison.load(HERE / "headline.toml", HERE / "headline")
held_out = Comparison.load(HERE / "held_out.toml", HERE / "held_out")
if missing := len(headline.unfinished) + len(held_out.unfinished):
    sys.exit(f"{missing} runs are missing: run `sdm-gym compare` on both experiment files first.")

text = PAGE.read_text(encoding="utf-8")
for name, table in {
    "scores": tables.as_markdown(tables.targets_table(headline)),
    "times": tables.as_markdown(tables.speed_table(headline)),
    "held_out": tables.as_markdown(tables.targets_table(held_out)),
    "pitfalls": pitfalls(),
    "ablation": ablation(),
}.items():
    marker = f"<!-- {name} -->"
    before, _, after = text.split(marker)
    text = marker.join([before, f"\n\n{table.strip()}\n\n", after])
PAGE.write_text(text, encoding="utf-8")
figures.overview_figure(headline).savefig(HERE / "headline" / "figure.png", dpi=130)
