"""All that the figures and the claims are made from, and its JSON file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from sdm_gym.arrays import Floats
from sdm_gym.experiments.results import Comparison
from sdm_gym.files import write_text

Series = dict[str, Floats]  # with a row for each run, where there are several
Measurements = dict[str, dict[str, Series]]  # by study, then by architecture


def learning_curves(comparison: Comparison) -> Measurements:
    return {
        name: {
            label: {
                "steps": np.array(agent.steps, np.float64),
                "returns": agent.scores,
                "sizes": agent.measured("memory_size"),
            }
            for label, agent in study.agents.items()
        }
        for name, study in comparison.tasks.items()
    }


def final(series: Series, field: str = "returns") -> Floats:
    """Each run's mean over its last three tests: with a constant step size, no policy settles."""
    return mean(series[field][:, -3:])


def mean(values: Floats) -> Floats:
    return np.asarray(values.mean(axis=-1))


def stored_values(label: str, series: Series) -> float:
    """The mean final size on Hunter-Prey: a location holds one value, and a tile four."""
    return float(series["sizes"][:, -1].mean() * (4 if label.startswith("CMAC") else 1))


def save(path: Path, data: Series | Measurements) -> None:
    text = json.dumps(data, default=_rounded, separators=(",", ":"), ensure_ascii=False)
    write_text(path, text + "\n")


def load(path: Path) -> Any:
    return json.loads(path.read_bytes(), object_hook=_with_arrays)


def _rounded(values: Any) -> Any:
    """Whole numbers exactly and the rest to five figures, which keeps the file small."""
    if np.ndim(values):
        return [_rounded(value) for value in values]
    return int(values) if float(values).is_integer() else float(f"{values:.5g}")


def _with_arrays(table: dict[str, Any]) -> dict[str, Any]:
    return {k: v if isinstance(v, dict) else np.array(v, np.float64) for k, v in table.items()}
