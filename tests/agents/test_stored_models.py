"""Models written earlier, by `tests/fixtures/make_models.py`, still mean what they meant."""

import json
from pathlib import Path

import pytest
from small_envs import KINDS

from sdm_gym import load
from sdm_gym.agents.saving.model_file import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_predicts_as_it_did_and_learns_on(version, kind):
    path = FIXTURES / f"format-{version}" / f"{kind}.zip"
    agent, expected = load(path), json.loads(path.with_suffix(".json").read_text())
    assert any(expected["q_values"])
    assert agent.q_values(expected["observation"]) == pytest.approx(expected["q_values"])
    agent.set_env(agent.env_id)
    assert agent.learn(100, reset_num_timesteps=False).num_timesteps == 700
