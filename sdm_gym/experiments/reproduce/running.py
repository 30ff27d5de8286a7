"""From the protocol to a folder of figures."""

from pathlib import Path

from sdm_gym.experiments.comparing import compare
from sdm_gym.experiments.files import write_text
from sdm_gym.experiments.pools import open_pool
from sdm_gym.experiments.reproduce import claims, measurements, tuning
from sdm_gym.experiments.reproduce.findings import Finding, as_table
from sdm_gym.experiments.reproduce.protocol import FULL, Protocol, as_experiment
from sdm_gym.experiments.tables import failure_lines

DATA = "measurements.json"


def reproduce(
    out: str | Path,
    protocol: Protocol = FULL,
    *,
    retune: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> dict[str, list[Finding]]:
    """Carry out the runs that `out` lacks, then write what `compare` and `redraw` do.

    With `retune`, step sizes and exploration are searched anew in `out`/tuning, in place of the
    stored ones. `workers` and `scheduler` are those of `compare`.
    """
    from sdm_gym.experiments.reproduce.probes import add_probes  # imports numba, which is slow

    out, tuned = Path(out), tuning.stored_settings()
    if retune:
        with open_pool(workers, scheduler) as pool:
            tuned = tuning.tune(protocol, out / "tuning", pool, progress)
    experiment = as_experiment(protocol, tuned)
    comparison = compare(experiment, out, workers=workers, scheduler=scheduler, progress=progress)
    if comparison.failures:
        raise RuntimeError("\n".join(failure_lines(comparison)))
    data = measurements.learning_curves(comparison)
    add_probes(data, comparison, out, progress)
    measurements.save(out / DATA, data)
    return redraw(out)


def redraw(out: str | Path) -> dict[str, list[Finding]]:
    """Write figure1.png to figure4.png and claims.md from the measurements.json in `out`.

    Return the findings, by topic.
    """
    from sdm_gym.experiments.reproduce.figures import FIGURES

    try:
        data = measurements.load(Path(out, DATA))
        findings = claims.check(data)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{Path(out, DATA)} is not as `reproduce` writes it: {error!r}") from error
    sections = [f"## {topic}\n\n{as_table(rows)}" for topic, rows in findings.items()]
    write_text(Path(out, "claims.md"), "\n".join(sections))
    for number, draw in enumerate(FIGURES, 1):
        draw(data).savefig(Path(out, f"figure{number}.png"), dpi=120)
    return findings
