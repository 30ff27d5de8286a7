"""From the protocol to a folder of figures."""

from pathlib import Path

from sdm_gym.experiments.comparing import carry_out
from sdm_gym.experiments.pools import open_pool
from sdm_gym.experiments.reproduce import claims, measurements, tuning
from sdm_gym.experiments.reproduce.findings import Finding, as_table
from sdm_gym.experiments.reproduce.protocol import FULL, Protocol, as_experiment
from sdm_gym.experiments.tables import failure_lines
from sdm_gym.files import claimed, replacing, write_text
lazy from sdm_gym.experiments.reproduce.figures import FIGURES
lazy from sdm_gym.experiments.reproduce.probes import add_probes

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
    out, tuned = Path(out), tuning.stored_settings()
    with claimed(out):
        with open_pool(workers, scheduler) as pool:
            if retune:
                tuned = tuning.tune(protocol, out / "tuning", pool, progress)
            comparison = carry_out(as_experiment(protocol, tuned), out, pool, progress)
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
    try:
        data = measurements.load(Path(out, DATA))
        findings = claims.check(data)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{Path(out, DATA)} is not as `reproduce` writes it: {error!r}") from error
    sections = [f"## {topic}\n\n{as_table(rows)}" for topic, rows in findings.items()]
    write_text(Path(out, "claims.md"), "\n".join(sections))
    for number, draw in enumerate(FIGURES, 1):
        with replacing(Path(out, f"figure{number}.png")) as stream:
            draw(data).savefig(stream, format="png", dpi=120)
    return findings
