"""Models written earlier, by `tests/fixtures/make_models.py`, still mean what they meant."""

import json
from pathlib import Path

import pytest
from small_envs import KINDS, Script

from sdm_gym import load
from sdm_gym.agents.saving.model_file import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = [(version, kind) for version in range(1, FORMAT_VERSION + 1) for kind in KINDS]
STORED += [(version, "actor") for version in range(2, FORMAT_VERSION + 1)]


@pytest.mark.parametrize(("version", "kind"), STORED)
def test_a_stored_model_predicts_as_it_did_and_learns_on(version, kind):
    path = FIXTURES / f"format-{version}" / f"{kind}.zip"
    agent, expected = load(path), json.loads(path.with_suffix(".json").read_text())
    assert any(expected["q_values"])
    assert agent.q_values(expected["observation"]) == pytest.approx(expected["q_values"], 1e-5)
    agent.set_env(agent.env_id)
    assert agent.learn(100, reset_num_timesteps=False).num_timesteps == 700


@pytest.mark.parametrize("name", ["table", "whole-numbers", "many-actions"])
def test_a_shape_that_only_format_1_gave_is_kept(name):
    """These learned the script below for 601 steps, under version 0.1.0."""
    path = FIXTURES / "format-1" / f"{name}.zip"
    agent, expected = load(path), json.loads(path.with_suffix(".json").read_text())
    assert agent.actions.tolist() == expected["actions"]
    assert agent.q_values(expected["observation"]).tolist() == expected["q_values"]
    agent.set_env(Script(range(9), range(8), False, agent.action_space, agent.observation_space))
    agent.learn(7000, reset_num_timesteps=False)
    assert agent.gamma == 0.99
    assert agent.q_values(expected["observation"]).max() > 20  # the five rewards left pay 25
