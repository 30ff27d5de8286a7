"""How a claim is judged, and how the judgement is written."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sdm_gym.arrays import Floats
from sdm_gym.experiments.reproduce.measurements import mean
from sdm_gym.experiments.statistics import Statistic, estimate


@dataclass(frozen=True)
class Finding:
    """A claim, what we measured, and whether it held in each case that we tried."""

    claim: str
    measured: str
    cases: Sequence[bool | np.bool_]

    @property
    def verdict(self) -> str:
        held, tried = sum(map(bool, self.cases)), len(self.cases)
        if not tried:
            return "cannot be checked"
        return {tried: "holds", 0: "fails"}.get(held, f"holds in {held} of {tried} cases")

    def __str__(self) -> str:
        return f"{self.claim}: {self.verdict}.\n    {self.measured}"


def exceeds(one: Floats, other: Floats | float) -> bool:
    """Whether the 95% interval of the difference between runs of the same seed lies above 0."""
    return estimate(one - other, mean).low > 0


def similar(one: Floats, other: Floats, statistic: Statistic = mean) -> bool:
    """Whether the two differ by at most a tenth of the larger."""
    centres = np.array([statistic(one), statistic(other)])
    return bool(np.ptp(centres) <= 0.1 * np.abs(centres).max())


def as_table(findings: Sequence[Finding]) -> str:
    rows = [f"| {each.claim} | {each.measured} | **{each.verdict}** |" for each in findings]
    return "\n".join(["| Claim | Measured | Verdict |", "|---|---|---|", *rows, ""])
