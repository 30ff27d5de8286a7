import csv
import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from sdm_gym.cli import main
from sdm_gym.experiments.execution import execute
from sdm_gym.experiments.reproduce import FULL, Finding, claims, measurements, probes
from sdm_gym.experiments.reproduce.findings import as_table, exceeds
from sdm_gym.experiments.reproduce.protocol import FINE, as_experiment
from sdm_gym.experiments.reproduce.tuning import stored_settings

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benchmarks" / "paper"

# Every study and architecture, so small that they need no compiler.
TINY_PROTOCOL = """
from dataclasses import replace
from sdm_gym.cli import main
from sdm_gym.experiments import reproduce

def shrunk(study):
    smaller = lambda own: own | ({"max_size": own["max_size"] // 30} if "max_size" in own else {})
    return replace(
        study,
        architectures={label: smaller(own) for label, own in study.architectures.items()},
        env_kwargs=study.env_kwargs | {"max_episode_steps": 3},
        grid={"learning_rate": [0.5], "epsilon": [0.25]},
        steps=6, runs=1, tests=2, test_starts=1, tuning_starts=1,
    )

reproduce.QUICK = {name: shrunk(study) for name, study in reproduce.QUICK.items()}
command = ["reproduce", "--quick", "--retune", "--workers", "1", "--out", "out"]
"""


def first_run(study, label, steps):
    entries = as_experiment({study: FULL[study]}, stored_settings()).entries()
    run = next(entry.runs[0] for entry in entries if entry.name == label)
    return run.model_copy(update={"checkpoints": {steps // 2: 10, steps: 10}})


def verdict(data, words):
    [finding] = [f for rows in claims.check(data).values() for f in rows if words in f.claim]
    return finding.verdict


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_the_command_tunes_runs_and_draws_and_then_runs_nothing_twice(python, tmp_path):
    twice = """
from pathlib import Path
stamps = lambda: {path: path.stat().st_mtime_ns for path in Path("out").glob("**/runs/*")}
assert main(command) == 0
first = stamps()
reproduce.running.redraw = lambda out: {}  # drawing is the slow part
assert main(command) == 0
assert stamps() == first
"""
    printed, _ = python(TINY_PROTOCOL + twice, NUMBA_DISABLE_JIT="1")
    out = tmp_path / "out"
    assert "too few and too short" in printed
    assert "CMACs cannot learn" in (out / "claims.md").read_text(encoding="utf-8")
    assert all(imread(out / f"figure{n}.png").std() > 0 for n in (1, 2, 3, 4))

    def runs_in(folder):
        stored = [json.loads(path.read_bytes()) for path in folder.glob("runs/*.json")]
        return [each["run"] for each in stored if "run" in each]

    reported, tried = runs_in(out), runs_in(out / "tuning")
    assert len(reported) == sum(len(study.architectures) for study in FULL.values())
    assert {run["settings"]["epsilon"] for run in reported} == {0.25}
    for field in ("seed", "test_seed"):
        assert not {run[field] for run in reported} & {run[field] for run in tried}


def test_the_stored_settings_are_the_best_points_of_the_stored_search():
    rows, tuned = rows_of(RESULTS / "grid.csv"), stored_settings()
    for name, study in FULL.items():
        for label in study.architectures:
            own = [row for row in rows if (row["study"], row["architecture"]) == (name, label)]
            best = max(own, key=lambda row: float(row["return"]))
            assert tuned[name][label] == {key: float(best[key]) for key in study.grid}
            assert all(tuned[name][label][key] in values for key, values in study.grid.items())


def test_the_docs_give_the_findings_of_the_stored_measurements():
    page = (ROOT / "docs" / "paper.md").read_text(encoding="utf-8")
    for findings in claims.check(measurements.load(RESULTS / "measurements.json")).values():
        assert as_table(findings) in page


def test_verdicts_follow_the_measurements():
    data = measurements.load(RESULTS / "measurements.json")
    for label, series in data["2 hunters"].items():
        series["returns"][:] = -25 if label.startswith("CMAC") else -9
    assert verdict(data, "CMACs cannot") == "holds"
    data["2 hunters"]["CMAC, 8 tiles"]["returns"][:, -3:] = -9
    assert verdict(data, "CMACs cannot") == "fails"

    for label, series in data["allocation"].items():
        series["sizes"][:] = 300 if "μ" in label else 100
    assert verdict(data, "2 to 4 times") == "holds"
    data["allocation"]["fine, μ* = 0.5"]["sizes"][7, -1] = 401  # the paper takes the largest run
    assert verdict(data, "2 to 4 times") == "holds in 3 of 4 cases"
    assert Finding("A claim", "with nothing to test", []).verdict == "cannot be checked"


def test_a_higher_mean_counts_only_when_it_stands_out_from_the_spread():
    assert exceeds(np.array([2.0, 3, 4, 5]), np.array([1.0, 2, 3, 4]))
    assert not exceeds(np.array([9.0, -8, 9, -8]), 0.0)


def test_a_probe_trains_the_very_agent_of_the_stored_run():
    run = first_run("allocation", "coarse, N = 5", 40_000)
    before, _ = probes.refinement(run)["before and after"]
    assert before == pytest.approx(execute(run).checkpoints[0].mean_return)
    assert before > -1000


def test_the_map_holds_the_moves_that_lead_from_one_layout_to_the_next():
    run = first_run("reallocation", "error-based, 175", 2_000)
    found = probes.move_map(run)
    memory = set(map(tuple, probes.layout(run)["addresses"]))
    assert len(found["removed"]) > 10
    for removed, added in zip(found["removed"], found["added"], strict=True):
        memory.remove(tuple(removed))
        memory.add(tuple(added))
    assert memory == set(map(tuple, found["addresses"]))


def test_the_rates_of_moves_add_up_to_the_agents_count():
    run = first_run("reallocation", "random, 175", 20_000)
    counted = probes._agent(run).learn(20_000).history["moves"][-1]
    assert probes.moves(run)["moves"].mean() * 20 == pytest.approx(counted)
    assert counted > 100


def test_only_the_unspaced_memory_breaks_equation_5():
    def closest(kind):
        agent = probes._agent(first_run("allocation", "fine, N = 5", 2), kind).learn(2_000)
        pairs = combinations(probes._forward_addresses(agent), 2)
        return max((1 - abs(one - other) / FINE).min() for one, other in pairs)

    assert closest(probes.SDMSarsa) <= 0.75 < closest(probes._UnspacedSarsa)


@pytest.mark.parametrize("content", [None, '{"allocation": {"coa', "[]", "{}"])
def test_redrawing_without_whole_measurements_names_the_file(content, tmp_path, capsys):
    if content is not None:
        (tmp_path / "measurements.json").write_text(content)
    assert main(["reproduce", "--redraw", "--out", str(tmp_path)]) == 1
    assert "measurements.json" in capsys.readouterr().err
