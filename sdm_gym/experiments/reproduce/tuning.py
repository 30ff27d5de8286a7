"""Choose each architecture's step size and exploration, on seeds and starts of their own."""

import json
from itertools import product
from pathlib import Path

from sdm_gym.experiments.evaluation import TEST_SEED
from sdm_gym.experiments.experiment import Experiment
from sdm_gym.experiments.pools import Pool, run_missing
from sdm_gym.experiments.reproduce.protocol import Protocol, Settings, Study, Tuned
from sdm_gym.experiments.results import Comparison
from sdm_gym.experiments.run_folder import RunFolder
from sdm_gym.experiments.tables import failure_lines
from sdm_gym.experiments.tuning import FIRST_SEARCH_SEED
from sdm_gym.files import write_text


def stored_settings() -> Tuned:
    """The outcome of `tune` on the full protocol."""
    tuned: Tuned = json.loads(Path(__file__).with_name("tuned.json").read_bytes())
    return tuned


def tune(protocol: Protocol, out: Path, pool: Pool, progress: bool = False) -> Tuned:
    """Write the best points to `out`/tuned.json, and every point's score to grid.csv."""
    tuned: dict[str, dict[str, Settings]] = {}
    rows = ["study,architecture,learning_rate,epsilon,return"]
    for name, study in protocol.items():
        points = [dict(zip(study.grid, p, strict=True)) for p in product(*study.grid.values())]
        experiment = _experiment(study, points)
        runs = [run for entry in experiment.entries() for run in entry.runs]
        comparison = Comparison.gather(
            experiment, run_missing(runs, RunFolder(out), pool, progress)
        )
        for label in study.architectures:
            agents = comparison.tasks[label].agents if label in comparison.tasks else {}
            scores = {
                int(index): agent.scores.mean()
                for index, agent in agents.items()
                if len(agent.results) == study.tuning_runs  # a large step can diverge
            }
            if not scores:
                raise RuntimeError("\n".join(failure_lines(comparison)))
            tuned.setdefault(name, {})[label] = points[max(scores, key=scores.__getitem__)]
            rows += [
                f'{name},"{label}",{points[i]["learning_rate"]},{points[i]["epsilon"]},{score:.2f}'
                for i, score in scores.items()
            ]
    write_text(out / "grid.csv", "\n".join(rows) + "\n")
    write_text(out / "tuned.json", json.dumps(tuned, indent=1, ensure_ascii=False) + "\n")
    return tuned


def _experiment(study: Study, points: list[Settings]) -> Experiment:
    """A task for each architecture, and an agent for each point."""
    apart = {
        "seeds": range(FIRST_SEARCH_SEED, FIRST_SEARCH_SEED + study.tuning_runs),
        "test_seed": 2 * TEST_SEED,
        "episodes": study.tuning_starts,
        "checkpoints": [steps for steps in study.checkpoints if 2 * steps > study.steps],
    }
    tasks = [
        study.task(label, {str(i): settings | point for i, point in enumerate(points)}) | apart
        for label, settings in study.architectures.items()
    ]
    return Experiment.parse({"tasks": tasks})
