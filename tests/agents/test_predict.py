import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from small_envs import KINDS, assert_same, on_cart_pole, on_its_task


@pytest.fixture(scope="module", params=KINDS)
def agent(request):
    return on_its_task(request.param).learn(5000)


def visited_points(agent, count):
    low, high = agent.visited_range
    return np.random.default_rng(0).uniform(low, high, (count, len(low)))


def test_one_observation_gets_one_action_and_a_batch_gets_a_batch(agent):
    size = agent.observation_space.shape[0]
    points = visited_points(agent, size).astype(np.float32)
    actions, state = agent.predict(points, state="kept", episode_start=[True], deterministic=True)
    assert (actions.shape, state) == ((size,), "kept")
    for deterministic in (False, True):
        assert agent.predict(points[0], deterministic=deterministic)[0].shape == ()
        assert agent.predict(points[:1], deterministic=deterministic)[0].shape == (1,)
        assert agent.predict(points[:0], deterministic=deterministic)[0].shape == (0,)
        with pytest.raises(ValueError, match=rf"shape \({2 * size},\) does not fit"):
            agent.predict(np.zeros(2 * size), deterministic=deterministic)


def test_every_way_of_asking_gives_the_action_of_greatest_value(agent):
    points = visited_points(agent, 9000)
    points.flags.writeable = False
    best = agent.q_values(points).argmax(axis=1)
    assert len(set(best)) > 1
    for batch in (points, np.asfortranarray(points), points.tolist()):
        assert (agent.predict(batch, deterministic=True)[0] == best).all()
        assert [agent.predict(x, deterministic=True)[0] for x in batch[:50]] == best[:50].tolist()


def test_what_reset_returns_gets_a_hint():
    agent = on_cart_pole()
    with pytest.raises(ValueError, match=r"obs, info = env.reset\(\)"):
        agent.predict(agent.env.reset())


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_observation_that_is_not_finite_is_named(agent, bad):
    points = visited_points(agent, 3)
    points[2, -1] = bad
    for query in (points, points[2]):
        with pytest.raises(ValueError, match="NaN or infinity"):
            agent.predict(query, deterministic=True)


def test_an_explanation_adds_up_to_the_decision(agent):
    x = agent.typical_observation
    explanation = agent.explain(x)
    assert explanation.action == agent.predict(x, deterministic=True)[0]
    assert explanation.contributions.sum(axis=0) == pytest.approx(agent.q_values(x))
    assert f"from {len(explanation.weights)} locations" in str(explanation)


def test_coverage_tells_a_known_state_from_a_new_one(agent):
    assert agent.coverage(agent.typical_observation) > 0.6
    assert agent.coverage(np.full(agent.observation_space.shape, 1e6)) < 0.4


@pytest.mark.parametrize("kind", KINDS)
def test_an_untrained_agent_predicts(kind):
    agent = on_its_task(kind)
    assert not agent.q_values(agent.observation_space.low).any()
    assert agent.action_space.contains(agent.predict(agent.observation_space.low)[0])


@pytest.fixture
def threads():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(usual)


def test_threads_get_the_answers_that_one_would(agent, threads):
    def answer(points):
        return [(agent.q_values(x).tolist(), str(agent.explain(x))) for x in points]

    parts = np.split(visited_points(agent, 120), 4)
    assert list(threads.map(answer, parts)) == list(map(answer, parts))


@pytest.mark.parametrize("kind", ["sdm", "paper-sdm"])
def test_a_thread_can_predict_while_another_learns(kind, threads):
    agent = on_its_task(kind)
    learning = threads.submit(agent.learn, 10_000)
    while not learning.done():
        assert agent.action_space.contains(agent.predict(agent.observation_space.high)[0])
    assert_same(learning.result(), on_its_task(kind).learn(10_000))
