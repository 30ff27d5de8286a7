"""Reviews add the banks that the TD error calls for, and lose nothing that was learned."""

import numpy as np
import pytest
from gymnasium import spaces
from small_envs import KINDS, Quiz, Script

from sdm_gym import load
from sdm_gym.learning.constants import DEFAULTS
from sdm_gym.learning.growth.review import Growth
from sdm_gym.learning.growth.revisit import Revisit
from sdm_gym.learning.growth.scoring import Evidence
from sdm_gym.slices import finish

defaults = pytest.mark.parametrize("kind", ["sdm", "cmac"])
POINTS = np.random.default_rng(0).uniform(-1, 1, (4000, 6))
SLOPE = np.linspace(-0.9, 0.9, 19)[:, None]


def parity_quiz():
    """The answer depends on coordinates 1 and 4 together, and on neither alone."""
    answers = (POINTS[:, 1] * POINTS[:, 4] > 0).astype(int)
    return Quiz(spaces.Box(-1, 1, (6,), np.float64), POINTS, spaces.Discrete(2), answers)


def on_a_slope(kind):
    """An agent that has learned the values 5 + x."""
    x = POINTS[:, 0]
    return KINDS[kind](Script(x, 5 + x[:-1]), gamma=0, seed=0).learn(250)


def radii(agent):
    return agent._learner.banks.geometry.radii


def ranked(states, errors, halves, widths, most_cells):
    evidence = finish(Evidence.of(states, np.zeros(len(states), int), errors, halves, DEFAULTS))
    return finish(evidence.ranked(widths, most_cells))


def review_as_if_outgrown(agent):
    agent._learner.replace(growth=Growth(agent._learner.growth.spreads / 2.8, 0, 2000))
    agent.learn(0)


def test_a_grid_scores_the_product_of_the_errors_of_the_two_halves():
    """Each of 2 cells has 8 errors of 1 or of -1 in each half, and a prior of 4 samples."""
    states, halves = np.repeat([[-1.0], [1.0]], 16, axis=0), np.arange(32) % 2
    errors, widths = states[:, 0], np.array([[1.0], [100.0]])
    [verdict] = ranked(states, errors, halves, widths, 10)  # one wide cell explains nothing
    assert (verdict.n_cells, verdict.widths) == (2, [1])
    assert verdict.explained == pytest.approx(2 * 2 * 8 * 8 / (16 + 4))  # cells, and with actions
    assert not ranked(states, errors, halves, widths, most_cells=1)
    disagreeing = states[:, 0] * (2 * halves - 1)
    assert not ranked(states, disagreeing, halves, widths, most_cells=10)


def test_the_cells_of_a_small_sample_are_told_apart():
    states, halves = np.repeat(np.arange(-6.0, 7), 8)[:, None], np.arange(104) % 2
    [verdict] = ranked(states, states[:, 0], halves, np.ones((1, 1)), most_cells=30)
    assert verdict.n_cells >= 12  # of 13: hashes may collide, but only by chance


@defaults
def test_new_banks_see_the_coordinates_that_the_error_depends_on(kind):
    agent = KINDS[kind](parity_quiz(), epsilon=1, seed=0).learn(3000)
    seen = np.isfinite(radii(agent))
    assert np.array_equal(seen[:6], np.eye(6))
    assert [1, 4] in [np.flatnonzero(bank).tolist() for bank in seen]
    unseen = np.random.default_rng(1).uniform(-1, 1, (500, 6))
    actions, _ = agent.predict(unseen, deterministic=True)
    assert np.mean(actions == (unseen[:, 1] * unseen[:, 4] > 0)) > 0.85


@defaults
def test_a_rebuilt_bank_is_wider_and_keeps_the_values(kind):
    agent = on_a_slope(kind)
    before, narrow = agent.q_values(SLOPE), radii(agent)
    assert before == pytest.approx(5 + SLOPE, abs=0.25)
    review_as_if_outgrown(agent)
    assert (radii(agent) > 2.5 * narrow).all()
    assert agent.q_values(SLOPE) == pytest.approx(before, abs=0.5)


@defaults
def test_ctrl_c_in_a_review_loses_nothing(kind, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    agent = on_a_slope(kind)
    before, narrow = agent.q_values(SLOPE), radii(agent)
    with monkeypatch.context() as patch:
        patch.setattr(Revisit, "imitate", interrupt)
        with pytest.raises(KeyboardInterrupt):
            review_as_if_outgrown(agent)
    agent.save(tmp_path / "model")
    loaded = load(tmp_path / "model", env=agent.env)
    assert np.array_equal(loaded.q_values(SLOPE), before)
    assert (radii(loaded.learn(1)) > 2.5 * narrow).all()  # the review is made up for


def test_a_full_cmac_adds_no_banks_and_does_not_diverge():
    agent = KINDS["cmac"]("CartPole-v1", max_size=100, seed=0).learn(10_000)
    assert agent.memory_size == 100
    assert len(radii(agent)) == 5  # the first: each coordinate alone, and all together
    assert np.abs(agent.q_values(np.zeros(4))).max() < 200  # no return is above 100


def test_a_cmac_with_spare_rows_stops_at_three_rows_for_each_tiling():
    def trained(max_size):
        bits = np.random.default_rng(0).integers(2, size=(4000, 20), dtype=np.int8)
        quiz = Quiz(spaces.MultiBinary(20), bits, spaces.Discrete(2), bits[:, 1] ^ bits[:, 4])
        return KINDS["cmac"](quiz, max_size=max_size, seed=0).learn(3000)

    small, large = trained(3 * 4 * 21), trained(1000)
    assert small.memory_size == 20 * 4 * 2  # banks, tilings, values
    assert len(radii(small)) == 20 < len(radii(large))


def test_a_cmac_too_small_for_its_first_banks_is_refused():
    with pytest.raises(ValueError, match=r"max_size .* at least 60"):
        KINDS["cmac"]("CartPole-v1", max_size=10)


@pytest.mark.parametrize("glitch", [1e4, -1e30])
def test_one_wild_reading_does_not_set_the_scale(glitch):
    x = POINTS[:1000, 0].copy()
    x[[50, 600]] = glitch
    agent = KINDS["sdm"](Script(x, 5 + POINTS[:999, 0]), gamma=0, seed=0).learn(900)
    assert radii(agent).max() < 1.5  # the widest is 2 standard deviations: 1.15
    assert agent.q_values(SLOPE).max(axis=1) == pytest.approx(5 + SLOPE[:, 0], abs=0.2)
