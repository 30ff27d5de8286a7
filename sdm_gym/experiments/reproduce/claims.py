"""The paper's claims, each with the test that we put it to."""

from collections.abc import Iterable, Iterator

import numpy as np

from sdm_gym.arrays import Floats
from sdm_gym.envs.swimmer import DT
from sdm_gym.experiments.reproduce.findings import Finding, exceeds, similar
from sdm_gym.experiments.reproduce.measurements import (
    Measurements,
    Series,
    final,
    mean,
    stored_values,
)
from sdm_gym.experiments.reproduce.protocol import BASELINE_WIDTH, FINE
from sdm_gym.experiments.statistics import estimate, median, short

GOOD_FROM_THE_VALLEY = -150
LEARNED_TO_ESCAPE = -10.5  # a random prey gets -24.9, -12.6 and -15.1 against 2, 3 and 5 hunters
_USUAL_SDM = "SDM (30, 2), N = 10"


def check(data: Measurements) -> dict[str, list[Finding]]:
    """The findings, by topic."""
    return {
        "Allocation": list(_allocation(data["allocation"])),
        "Reallocation": [*_reallocation(data["reallocation"]), _cycle(data["reallocation"]["map"])],
        "Hunter-Prey": list(_hunters(data)),
        "Swimmer": list(_swimmer(data["swimmer"])),
        "Progressive refinement": list(_refinement(data["allocation"])),
    }


def _early(series: Series) -> Floats:
    """Each run's mean over the first half of its tests."""
    return mean(series["returns"][:, : series["returns"].shape[1] // 2])


def _listed(samples: Iterable[Floats | float]) -> str:
    return ", ".join(short(float(np.mean(sample))) for sample in samples)


def _against(pairs: Iterable[tuple[Floats, Floats]]) -> str:
    ones, others = zip(*pairs, strict=True)
    return f"{_listed(ones)} against {_listed(others)}"


def _allocation(study: dict[str, Series]) -> Iterator[Finding]:
    pairs = [
        (study[f"{radii}, μ* = {threshold}"], study[f"{radii}, N = {n}"])
        for radii in ("coarse", "fine")
        for n, threshold in ((5, 0.75), (3, 0.5))
    ]
    ends = [(final(threshold), final(n_based)) for threshold, n_based in pairs]
    yield Finding(
        "The threshold rule ends at a return similar to the N-based rule's",
        f"Final return {_against(ends)}",
        [similar(*pair) for pair in ends],
    )
    starts = [(_early(threshold), _early(n_based)) for threshold, n_based in pairs]
    yield Finding(
        "The threshold rule learns more slowly",
        f"Early return {_against(starts)}",
        [exceeds(n_based, threshold) for threshold, n_based in starts],
    )
    ratios = [threshold["sizes"].max() / n_based["sizes"].max() for threshold, n_based in pairs]
    yield Finding(
        "Its memories are 2 to 4 times larger",
        f"{_listed(ratios)} times",
        [2 <= ratio <= 4 for ratio in ratios],
    )
    usual = study["fine, N = 5"]
    spacing = "Spacing by Eq. 5 has a big impact on performance (a tenth or more)"
    yield _helps(spacing, usual, study["unspaced"], margin=0.1)
    yield _helps("Allocating on prediction too helps", study["fine, N = 5, on prediction"], usual)


def _helps(claim: str, having: Series, lacking: Series, margin: float = 0) -> Finding:
    early, late = (_early(having), _early(lacking)), (final(having), final(lacking))
    sizes = having["sizes"][:, -1], lacking["sizes"][:, -1]
    return Finding(
        claim,
        f"Early return {_against([early])} without; final {_against([late])}; "
        f"locations {_against([sizes])}",
        [any(exceeds(one, other + margin * abs(other)) for one, other in (early, late))],
    )


def _reallocation(study: dict[str, Series]) -> Iterator[Finding]:
    static, random, error = (
        [study[f"{removal}, {size}"] for size in (230, 175)]
        for removal in ("static", "random", "error-based")
    )
    yield Finding(
        f"Static memories of these sizes learn no good policy ({GOOD_FROM_THE_VALLEY} or better)",
        _how_good(static),
        [np.median(final(each)) < GOOD_FROM_THE_VALLEY for each in static],
    )
    yield Finding(
        "With random reallocation they do",
        _how_good(random),
        [np.median(final(each)) >= GOOD_FROM_THE_VALLEY for each in random],
    )
    pairs = list(zip(error, random, strict=True))
    yield Finding(
        "Error-based removal performs very similarly",
        _how_good(error),
        [similar(final(one), final(other), median) for one, other in pairs],
    )
    rates = [(each["moves"][:, -1], each["moves"][:, 0]) for each in random]
    yield Finding(
        "Random moves die down almost to zero (a tenth of the first rate)",
        f"Moves per 1,000 steps at the end, {_against(rates)} at the start",
        [late.mean() <= 0.1 * early.mean() for late, early in rates],
    )
    totals = [(mean(one["moves"]), mean(other["moves"])) for one, other in pairs]
    yield Finding(
        "Error-based removal makes many more moves (twice as many)",
        f"Moves per 1,000 steps over the run, {_against(totals)}",
        [exceeds(one, 2 * other) for one, other in totals],
    )
    seconds = [(other["seconds"].ravel(), one["seconds"].ravel()) for one, other in pairs]
    yield Finding(
        "Random removal is much cheaper (half the time)",
        f"CPU seconds of training, {_against(seconds)}",
        [exceeds(other, 2 * one) for one, other in seconds],
    )


def _how_good(memories: list[Series]) -> str:
    """Verdicts go by medians here: from one start, a single stuck run moves a mean by 30."""
    ends = [final(each) for each in memories]
    good = ", ".join(str((end >= GOOD_FROM_THE_VALLEY).sum()) for end in ends)
    return (
        f"Median final return {_listed(map(median, ends))} (mean {_listed(ends)}); "
        f"good in {good} of {len(ends[0])} runs"
    )


def _cycle(found: Series) -> Finding:
    claim = "Error-based moves cycle in one region (two radii each way) where values are flat"
    if not len(removed := found["removed"]):
        return Finding(claim, "Nothing moved", [False])

    def near(centres: Floats, points: Floats) -> Floats:
        return np.asarray((np.abs(centres[:, None] - points) <= 2 * np.array(FINE)).all(axis=2))

    busiest = removed[[near(removed, removed).sum(axis=1).argmax()]]
    shares = [near(busiest, found[name]).mean() for name in ("removed", "added", "addresses")]
    grid = np.dstack(np.meshgrid(found["positions"], found["velocities"])).reshape(-1, 2)
    slopes = np.hypot(*np.gradient(found["values"])).ravel()
    here = np.median(slopes[near(busiest, grid)[0]])
    overall = np.median(slopes[near(found["addresses"], grid).any(axis=0)])
    return Finding(
        claim,
        "The busiest region has {:.0%} of removals, {:.0%} of additions and {:.0%} of locations; "
        "its median slope is {:.2f} of the whole map's".format(*shares, here / overall),
        [min(shares[:2]) > 0.5 and here < overall],
    )


def _best(kind: str, study: dict[str, Series]) -> str:
    labels = [label for label in study if label.startswith(kind)]
    return max(labels, key=lambda label: final(study[label]).mean())


def _hunters(data: Measurements) -> Iterator[Finding]:
    studies = [data[f"{count} hunters"] for count in (2, 3, 5)]
    best = [final(study[_best("SDM", study)]) for study in studies]
    yield Finding(
        f"An SDM learns the task with 2, 3 and 5 hunters ({LEARNED_TO_ESCAPE} or better)",
        f"The best end at {_listed(best)}",
        [end.mean() >= LEARNED_TO_ESCAPE for end in best],
    )
    two = studies[0]
    cmac, sdm = (
        f"{estimate(final(two[label]), mean)} with {stored_values(label, two[label]):,.0f}"
        for label in (_best("CMAC", two), _best("SDM", two))
    )
    yield Finding(
        "CMACs cannot learn the 2-hunter task, even with large memories",
        f"The best CMAC ends at {cmac} values, and the best SDM at {sdm}",
        [final(two[_best("CMAC", two)]).mean() < LEARNED_TO_ESCAPE],
    )
    three = studies[1]
    by_radii = [final(three[f"SDM {r}, N = 10"]).mean() for r in ((15, 1), (30, 2), (60, 4))]
    by_n = [final(three[f"SDM (30, 2), N = {n}"]).mean() for n in (5, 10, 20)]
    yield Finding(
        "The radii matter more than N",
        f"Halved, as is and doubled: radii give {_listed(by_radii)}; N gives {_listed(by_n)}",
        [np.ptp(by_radii) > np.ptp(by_n)],
    )
    usual = [study[_USUAL_SDM] for study in studies]
    ends = [final(each) for each in usual]
    yield Finding(
        "At one resolution, the return with 5 hunters is no worse than with 2 or 3",
        f"{_listed(ends[2:])} against {_listed(ends[:2])}",
        [similar(ends[2], end) or ends[2].mean() > end.mean() for end in ends[:2]],
    )
    sizes = [each["sizes"][:, -1].mean() for each in usual]
    yield Finding(
        "And the memory is not significantly larger (under twice the size)",
        f"{short(sizes[2])} locations against {short(sizes[0])} and {short(sizes[1])}",
        [sizes[2] < 2 * size for size in sizes[:2]],
    )


def _swimmer(study: dict[str, Series]) -> Iterator[Finding]:
    heuristic, learned = study["heuristic"], study["terminal"]
    widths = heuristic["widths"]
    sweeps = DT * np.array([heuristic["vertical"], mean(heuristic["returns"])])
    best = widths[sweeps.argmax(axis=1)]
    yield Finding(
        "The heuristic is best with very small intervals (half-width 0.1 or less)",
        f"Vertical start: {sweeps[0].max():.2f} at {best[0]:g}; "
        f"random starts: {sweeps[1].max():.2f} at {best[1]:g}",
        list(best <= 0.1),
    )
    by_start = widths[heuristic["returns"].argmax(axis=0)]
    yield Finding(
        "The effect of the interval differs across starts",
        f"The best half-widths of the random starts are {', '.join(f'{w:g}' for w in by_start)}",
        [len(set(by_start)) > 1],
    )
    fields = ("vertical", "returns")
    gains = [(DT * final(learned, field), DT * learned[field][:, 0]) for field in fields]
    yield Finding(
        "The SDM improves with training, from the vertical and from random starts",
        f"Final distance {_against(gains)} at the first test",
        [exceeds(*pair) for pair in gains],
    )
    baselines = sweeps[:, widths == BASELINE_WIDTH].ravel()
    yield Finding(
        f"It beats the heuristic of half-width {BASELINE_WIDTH:g} from both",
        f"{' and '.join(str(estimate(end, mean)) for end, _ in gains)} "
        f"against {baselines[0]:.2f} and {baselines[1]:.2f}",
        [exceeds(end, level) for (end, _), level in zip(gains, baselines, strict=True)],
    )
    yield Finding(
        "Its memory is relatively small",
        f"{short(learned['sizes'][:, -1].mean())} locations; the text gives no number",
        [],
    )


def _refinement(study: dict[str, Series]) -> Iterator[Finding]:
    refined, fine = study["refined"], study["fine, N = 5"]
    before, after = refined["before and after"].T
    around = before, after, refined["returns"][:, refined["returns"].shape[1] // 2]
    yield Finding(
        "Narrowing the radii keeps the return (within a tenth)",
        f"Just before, just after and at the next test: {_listed(around)} "
        f"(medians {_listed(map(median, around))})",
        [similar(before, after) or after.mean() > before.mean()],
    )
    whole = mean(refined["returns"]), mean(fine["returns"])
    yield Finding(
        "Learning is faster than with fine radii from the start",
        f"Mean of all tests {_against([whole])}; final return "
        f"{_against([(final(refined), final(fine))])}",
        [exceeds(*whole)],
    )
    sizes = refined["sizes"][:, -1], fine["sizes"][:, -1]
    yield Finding(
        "And the memory ends up smaller", f"Locations: {_against([sizes])}", [exceeds(*sizes[::-1])]
    )
