"""The C function against `predict` and the NumPy reference, and on the targets it is for."""

import shutil

import device
import numpy as np
import pytest
from gymnasium.spaces import Dict

EXACT = ["sdm", "cmac", "paper-sdm", "paper-cmac", "full-cmac", "untrained", "untrained-cmac"]
EXACT += ["taxi", "blackjack", "grid", "held", "switches"]
FORMS = [("sdm", None), ("cmac", None), ("full-cmac", None), ("sdm", 8192)]
FORMS += [("actor", None), ("actor", 4096), ("whole-actor", None)]
needs_a_board = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")),
    reason="needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm",
)


def as_observations(agent, points):
    if isinstance(agent.observation_space, Dict):
        return {"at": points[:, :2], "gear": points[:, 2]}
    is_tuple = agent.observation_space.shape is None
    return tuple(points.T) if is_tuple else points.reshape(-1, *agent.observation_space.shape)


def positions(agent, actions):
    table = agent.actions.reshape(len(agent.actions), -1).astype(np.float32)
    matches = (actions[:, None] == table).all(axis=2)
    assert matches.any(axis=1).all()
    return matches.argmax(axis=1)


@pytest.mark.parametrize("name", EXACT)
def test_with_no_budget_it_acts_as_predict_does(name, trained, compiled, states):
    agent = trained(name)
    function, report = compiled(agent)
    points = states(agent, 100_000 if name in ("sdm", "paper-cmac") else 5000)
    actions, coverage = function.act(points)
    observations = as_observations(agent, points)
    q, wanted = agent.q_values(observations), agent.predict(observations, deterministic=True)[0]
    lost = q.max(axis=1) - q[np.arange(len(q)), positions(agent, actions)]
    assert report.is_exact
    assert lost.max() <= 1e-5 * np.abs(q).max()
    assert np.mean(actions.ravel() == wanted.ravel()) > 0.99  # the rest are ties
    assert np.abs(coverage - agent.coverage(observations)).max() < 1e-4
    assert len(np.unique(wanted)) > 1 or name.startswith("untrained")
    reference = agent._learner.frozen()
    assert coverage[:20] == pytest.approx([reference.coverage(x) for x in points[:20]], abs=1e-4)


@pytest.mark.parametrize("name", ["actor", "cmac-actor", "whole-actor"])
def test_with_no_budget_an_actor_acts_as_predict_does(name, trained, compiled, states):
    agent = trained(name)
    points = states(agent, 100_000)
    actions, coverage = compiled(agent)[0].act(points)
    observations = as_observations(agent, points)
    wanted = agent.predict(observations, deterministic=True)[0].reshape(actions.shape)
    errors = np.abs(actions - wanted) / np.ravel(agent.action_space.high - agent.action_space.low)
    assert wanted.std(axis=0).min() > 0
    assert np.mean(errors < 1e-5) > 0.999  # the rest lie on the edge of a tile or a whole number
    assert errors.max() < (1e-5 if name == "actor" else 0.05)
    assert np.mean(np.abs(coverage - agent.coverage(observations)) < 1e-3) > 0.999


def test_a_compact_actor_is_read_as_numpy_reads_it(trained, compiled, states):
    agent = trained("actor")
    function, report = compiled(agent, 4096)
    policy, points = agent._compacted(4096)[0], states(agent, 4000)
    actions, coverage = function.act(points)
    assert np.abs(actions - policy.outputs(points)).max() < 1e-4
    assert np.abs(coverage - policy.coverage(points)).max() < 1e-3
    errors = np.abs(actions - agent.predict(points, deterministic=True)[0])[::2]
    assert report.error == pytest.approx(errors.mean() / 4, rel=0.3)


@pytest.mark.parametrize(("name", "max_bytes"), [("sdm", 8192), ("taxi", 8192)])
def test_a_compact_policy_is_read_as_numpy_reads_it(name, max_bytes, trained, compiled, states):
    agent = trained(name)
    function, report = compiled(agent, max_bytes)
    policy, points = agent._compacted(max_bytes)[0], states(agent, 1000)
    actions, coverage = function.act(points)
    scores = policy.outputs(points)
    lost = scores.max(axis=1) - scores[np.arange(len(points)), positions(agent, actions)]
    assert not report.is_exact
    assert lost.max() <= 1e-5 * np.abs(scores).max()
    assert coverage == pytest.approx(policy.coverage(points), abs=1e-3)


@pytest.mark.parametrize(("name", "no_correction"), [("override", -1), ("offset", 0)])
def test_beside_a_baseline_it_gives_the_correction_and_says_so(
    name, no_correction, trained, compiled, source, states, capsys
):
    agent = trained(name)
    function, points = compiled(agent)[0], states(agent, 2000)
    points[::10] += 1000  # where all actions tie, the baseline has its way
    corrections, bases = function.act(points)[0][:, 0], np.ravel([*map(agent.baseline, points)])
    if name == "override":
        actions = np.where(corrections == -1, bases, corrections)
    else:
        actions = (bases + corrections).clip(-10, 10)
    assert np.isclose(actions, agent.predict(points, deterministic=True)[0].ravel()).mean() > 0.995
    assert set(corrections[::10]) == {no_correction} != set(corrections)
    assert function.act(points[:1] * np.nan)[0] == no_correction
    assert function.act(points[:1], [[0, 0, 0]])[0] == no_correction
    assert "#define POLICY_IS_CORRECTION 1" in source.with_suffix(".h").read_text()
    assert "is a correction to the baseline" in capsys.readouterr().out


def test_a_mask_leaves_the_best_of_the_allowed_actions(trained, compiled, states):
    agent = trained("sdm")
    function, points = compiled(agent)[0], states(agent, 2000)[::2]
    masks = np.random.default_rng(0).random((len(points), 4)) < 0.5
    actions, coverage = function.act(points, masks * 255)
    some = masks.any(axis=1)
    best = np.where(masks, agent.q_values(points), -np.inf).argmax(axis=1)
    assert np.mean(actions[some, 0] == best[some]) > 0.99
    assert masks[some, actions[some, 0].astype(int)].all()
    assert coverage[some].min() > 0
    assert set(coverage[~some]) == {0}
    assert set(actions[~some, 0]) <= {0, 1, 2, 3}


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_broken_sensor_gives_the_allowed_action_nearest_zero(bad, trained, compiled):
    function = compiled(trained("grid"))[0]
    points = np.where(np.eye(3), bad, 0.5)
    actions, coverage = function.act(points, [[1, 1, 1, 1, 1], [1, 0, 0, 1, 1], [1, 0, 0, 0, 0]])
    assert actions.ravel().tolist() == [0, 1, -2]
    assert not coverage.any()
    assert not np.any(np.column_stack(compiled(trained("actor"))[0].act(points)))
    assert (compiled(trained("whole-actor"))[0].act(points)[0] == 5).all()


@pytest.mark.parametrize(("name", "max_bytes"), [*FORMS, ("untrained", None), ("cmac-actor", None)])
def test_any_input_is_clean_under_the_sanitizers(name, max_bytes, trained, source, states):
    agent, rng = trained(name), np.random.default_rng(0)
    agent.export(source, max_bytes)
    points, largest = states(agent, 3000), float(np.finfo(np.float32).max)
    extremes = rng.choice([np.nan, np.inf, largest, -largest, 1e20, -1e-45, 0], points.shape)
    points = np.where(rng.random(points.shape) < 0.3, extremes, points)
    actions, coverage = device.under_sanitizers(source, points)
    space = agent.action_space
    assert all(each.astype(space.dtype).reshape(space.shape) in space for each in actions)
    assert ((coverage >= 0) & (coverage <= 1)).all()
    assert not coverage[~np.isfinite(points).all(axis=1)].any()


@pytest.mark.parametrize(("name", "max_bytes"), FORMS)
def test_it_is_clean_c_and_cpp_and_takes_no_more_than_it_says(name, max_bytes, trained, source):
    report = trained(name).export(source, max_bytes)
    for compiler, level in [(device.HOST, "-Os"), (["g++", "-std=c++11"], "-O2")]:
        constant, variable = device.object_size(source, compiler, level)
        assert report.n_bytes - 2560 < constant <= report.n_bytes <= (max_bytes or np.inf)
        assert variable == 0
    needed = set(device.run("nm", "-u", source.with_suffix(".o")).split()[1::2])
    assert needed <= {"cosf", "floorf", "rintf", "floor", "fmod", "fmin", "fmax", "memset"}


def test_a_cpp_program_links_to_two_policies_compiled_as_c(trained, tmp_path):
    for name in ("sdm", "held"):
        trained(name).export(tmp_path / f"{name}.c")
        device.run(*device.HOST, "-c", f"{name}.c", cwd=tmp_path)
    (tmp_path / "sketch.cpp").write_text("""
        #include "sdm.h"
        #include "held.h"
        static_assert(SDM_OBSERVATION_SIZE == 5 && SDM_MASK_SIZE == 4 && SDM_HOLD == 1, "");
        static_assert(HELD_ACTION_SIZE == 1 && HELD_MASK_SIZE == 70 && HELD_HOLD == 3, "");
        int main() {
            float x[5] = {2}, action[1];
            sdm_act(x, nullptr, action);
            return !(held_act(x, nullptr, action) > 0);
        }
    """)
    device.run("g++", *device.STRICT, "sketch.cpp", "sdm.o", "held.o", "-o", "sketch", cwd=tmp_path)
    device.run(tmp_path / "sketch")


@needs_a_board
@pytest.mark.parametrize(("name", "max_bytes"), FORMS[1:])
def test_a_cortex_m4_acts_as_the_host_does(name, max_bytes, trained, compiled, source, states):
    agent = trained(name)
    (function, report), points = compiled(agent, max_bytes), states(agent, 200)
    actions, coverage, instructions = device.on_cortex_m4(source, points)
    ours = function.act(points)
    assert np.isclose(actions, ours[0], atol=1e-4).mean() > 0.99
    assert coverage == pytest.approx(ours[1], abs=1e-3)
    assert device.object_size(source)[0] <= report.n_bytes
    if max_bytes or name == "actor":
        n_outputs = 1 if name == "actor" else len(agent.actions)
        network = device.network_instructions(source.parent, points.shape[1], n_outputs)
        assert 4 * 64 * 64 < network < 7 * 64 * 64  # two loads, a multiply and add, and a loop
        assert 0 < instructions.max() < network / 2
