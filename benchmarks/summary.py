"""Turn the stored runs into the tables of docs/results.md and the README's figure."""

import sys
from pathlib import Path

from sdm_gym.experiments import Comparison, figures, tables

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "results.md"

headline = Comparison.load(HERE / "headline.toml", HERE / "headline")
held_out = Comparison.load(HERE / "held_out.toml", HERE / "held_out")
if missing := len(headline.unfinished) + len(held_out.unfinished):
    sys.exit(f"{missing} runs are missing: run `sdm-gym compare` on both experiment files first.")

text = PAGE.read_text(encoding="utf-8")
for name, table in {
    "scores": tables.as_markdown(tables.targets_table(headline)),
    "times": tables.as_markdown(tables.speed_table(headline)),
    "held_out": tables.as_markdown(tables.targets_table(held_out)),
    "ablation": (HERE / "ablation.md").read_text(encoding="utf-8"),
}.items():
    marker = f"<!-- {name} -->"
    before, _, after = text.split(marker)
    text = marker.join([before, f"\n\n{table.strip()}\n\n", after])
PAGE.write_text(text, encoding="utf-8")
figures.overview_figure(headline).savefig(HERE / "headline" / "figure.png", dpi=130)
