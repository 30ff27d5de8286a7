"""The small model file."""

import io
import zipfile

import numpy as np
import pytest

from sdm_gym import load
from sdm_gym.cli import main


def saved(agent, max_bytes):
    agent.save(file := io.BytesIO(), policy_only=True, max_bytes=max_bytes)
    return file


@pytest.mark.parametrize(
    "name", ["sdm", "full-cmac", "paper-sdm", "actor", "held", "untrained", "override", "offset"]
)
def test_with_no_budget_it_predicts_as_the_agent_does(name, trained, states):
    agent = trained(name)
    small, points = load(saved(agent, None), baseline=agent.baseline), states(agent, 100)
    points[::10] += 1000
    ours, theirs = small.predict(points)[0], agent.predict(points, deterministic=True)[0]
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert np.isclose(ours, theirs, atol=1e-4).mean() > 0.98
    assert small.predict(points[0])[0] == pytest.approx(ours[0])
    assert small.coverage(points) == pytest.approx(agent.coverage(points), abs=1e-4)
    assert (small.action_repeat, small.num_timesteps) == (agent.action_repeat, agent.num_timesteps)


@pytest.mark.parametrize(("name", "max_bytes"), [("sdm", 8192), ("taxi", 8192), ("actor", 4096)])
def test_it_holds_what_an_export_does(name, max_bytes, trained, tmp_path):
    agent = trained(name)
    small = load(file := saved(agent, max_bytes))
    assert len(file.getvalue()) < 32_768
    assert small.export(tmp_path / "a" / "p.c") == agent.export(tmp_path / "b" / "p.c", max_bytes)
    assert (tmp_path / "a" / "p.c").read_text() == (tmp_path / "b" / "p.c").read_text()
    with pytest.raises(ValueError, match="only a full model"):
        small.export(tmp_path / "p.c", 3000)


def test_it_takes_masks_and_refuses_what_it_cannot_do(trained, states):
    agent = trained("sdm")
    small, points = load(file := saved(agent, 8192)), states(agent, 50)
    assert set(small.predict(points, action_masks=[0, 1, 0, 1])[0]) == {1, 3}
    with pytest.raises(ValueError, match="NaN"):
        small.predict(points[0] * np.nan)
    with pytest.raises(AttributeError, match="policy_only has no learn"):
        small.learn(10)
    with pytest.raises(ValueError, match="saved with policy_only"):
        agent.set_parameters(file)


@pytest.mark.parametrize(
    ("max_bytes", "name", "damage"),
    [
        (8192, "laws", lambda laws: laws[:, :, :3]),
        (8192, "familiarity", lambda cells: cells[:, 1:]),
        (8192, "directions", lambda directions: directions * np.nan),
        (None, "banks", lambda banks: banks + 1),
        (None, "addresses", np.ravel),
    ],
)
def test_tables_that_do_not_fit_together_are_refused(max_bytes, name, damage, trained):
    whole, damaged = zipfile.ZipFile(saved(trained("sdm"), max_bytes)), io.BytesIO()
    with whole, zipfile.ZipFile(damaged, "w") as archive:
        for member in whole.namelist():
            content = io.BytesIO(whole.read(member))
            if member == f"{name}.npy":
                array = damage(np.load(content))
                np.save(content := io.BytesIO(), array)
            archive.writestr(member, content.getvalue())
    with pytest.raises(ValueError, match=f"the array {name}"):
        load(damaged)


def test_the_command_scores_it_in_closed_loop(trained, tmp_path, capsys):
    trained("cart-pole").save(tmp_path / "model", policy_only=True, max_bytes=8192)
    assert main(["eval", str(tmp_path), "--episodes", "3"]) == 0
    assert float(capsys.readouterr().out.partition("greedy return")[2].split()[0]) > 400


def test_it_loads_and_predicts_with_no_compiled_code(trained, tmp_path, python):
    trained("actor").save(tmp_path / "small", policy_only=True)
    cache = tmp_path / "cache"
    code = "import sdm_gym; print(sdm_gym.load('small').predict([1, 0, 0])[0].shape)"
    assert python(code, NUMBA_CACHE_DIR=str(cache)) == ("(1,)\n", "")
    assert not list(cache.rglob("*.nbc"))


def test_a_budget_is_refused_for_a_full_model(trained, tmp_path):
    with pytest.raises(TypeError, match="needs policy_only"):
        trained("untrained").save(tmp_path / "model", max_bytes=8192)
