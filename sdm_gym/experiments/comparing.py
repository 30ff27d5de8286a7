"""Run an experiment, and write its folder."""

import json
from pathlib import Path

from sdm_gym.experiments.experiment import Experiment
from sdm_gym.experiments.pools import Pool, open_pool, run_missing
from sdm_gym.experiments.results import Comparison
from sdm_gym.experiments.run_folder import RunFolder
from sdm_gym.experiments.tables import as_csv
from sdm_gym.files import claimed, write_text
lazy from sdm_gym.experiments import report  # workers need no matplotlib


def compare(
    experiment: Experiment | str | Path,
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Carry out the runs that `out` lacks, then write results.csv, settings.json and report.html.

    `experiment` may be the path of a TOML file. Runs use `workers` local processes, all cores by
    default, or the Dask cluster at `scheduler`. A failed run raises nothing: see `failures`.
    """
    if not isinstance(experiment, Experiment):
        experiment = Experiment.from_toml(experiment)
    for task in experiment.tasks:
        task.check_env()
    with claimed(Path(out)), open_pool(workers, scheduler) as pool:
        return carry_out(experiment, Path(out), pool, progress)


def carry_out(experiment: Experiment, out: Path, pool: Pool, progress: bool) -> Comparison:
    runs = [run for entry in experiment.entries() for run in entry.runs]
    outcomes = run_missing(runs, RunFolder(out), pool, progress)
    comparison = Comparison.gather(experiment, outcomes)
    if comparison.tasks:  # a mistake that fails every run leaves the last report in place
        write_folder(comparison, out)
    return comparison


def write_folder(comparison: Comparison, out: Path) -> None:
    settings = json.dumps(report.settings_and_versions(comparison), indent=2)
    write_text(out / "results.csv", as_csv(comparison))
    write_text(out / "settings.json", settings + "\n")
    write_text(out / "report.html", report.as_html(comparison))
