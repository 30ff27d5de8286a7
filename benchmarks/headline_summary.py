"""Turn the stored headline runs into the docs' tables and the README's figure. Trains nothing."""

import sys
from pathlib import Path

from sdm_gym.experiments import Comparison, figures, tables

HERE = Path(__file__).parent

comparison = Comparison.load(HERE / "headline.toml", HERE / "headline")
text = (
    "Greedy score: median over seeds [95% bootstrap interval].\n\n"
    f"{tables.as_markdown(tables.targets_table(comparison))}\n\n"
    "CPU seconds of training to the threshold: median over seeds (how many reached it).\n\n"
    f"{tables.as_markdown(tables.speed_table(comparison))}\n"
)
print(text)
(HERE / "headline" / "tables.md").write_text(text, encoding="utf-8")
figures.overview_figure(comparison).savefig(HERE / "headline" / "figure.png", dpi=130)
if comparison.unfinished:
    sys.exit(f"{len(comparison.unfinished)} runs of headline.toml are missing from these results.")
