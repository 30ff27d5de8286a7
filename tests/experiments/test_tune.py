import json
import tomllib

import pytest
from toy_envs import COUNTDOWN

from sdm_gym.experiments import read_settings, tune

SEARCH = {"steps": 200, "trials": 5, "seeds_per_trial": 1, "fresh_seeds": 2, "workers": 1}


def test_a_search_beats_poor_settings_on_fresh_seeds_and_resumes(tmp_path):
    options = SEARCH | {
        "settings": {"radii": [1e-3], "allocation": "none", "prefill": True, "max_size": 20},
        "space": {
            "radii": {"low": 1e3, "high": 3e3, "relative": True},
            "epsilon": {"choices": [0.5, -1.0]},  # the second is refused
        },
    }
    tuning = tune(COUNTDOWN, "paper", tmp_path, **options)

    assert tuning.tuned.value > tuning.untuned.value + 1
    assert 1 <= tuning.settings["radii"][0] <= 3
    assert read_settings(tmp_path / "settings.toml") == {"paper": tuning.settings}
    trials = tomllib.loads((tmp_path / "trials.toml").read_text())["trials"]
    assert {t["settings"]["epsilon"] for t in trials if "score" not in t} == {-1.0}

    runs = [json.loads(path.read_text())["run"] for path in tmp_path.glob("runs/*.json")]
    starts_by_seed = {(run["seed"], run["test_seed"]) for run in runs}
    assert starts_by_seed == {(0, 10**9), (1, 10**9), (10**6, 2 * 10**9)}
    assert tune(COUNTDOWN, "paper", tmp_path, **options).trials == tuning.trials  # times and all


@pytest.mark.parametrize(
    ("agent", "space", "message"),
    [
        ("random", None, "unknown agent to tune 'random'"),
        ("sdm", {"epsilon": {"lo": 0, "high": 1}}, "did you mean 'low'"),
        ("sdm", {"epsilon": {"low": 1, "high": 0}}, "low <= high"),
        ("sdm", {"epsilom": {"low": 0, "high": 1}}, "did you mean 'epsilon'"),
    ],
)
def test_a_mistake_in_the_search_is_named(tmp_path, agent, space, message):
    with pytest.raises(ValueError, match=message):
        tune(COUNTDOWN, agent, tmp_path, space=space, **SEARCH)
