"""Every kind of observation and action, and the limits."""

import io

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from small_envs import KINDS, Quiz, Script

from sdm_gym import CMACSarsa, SDMSarsa, load

OBSERVATIONS = [
    (spaces.Discrete(4, start=-2), [-2, -1, 0, 1]),
    (spaces.MultiDiscrete([2, 900], start=[5, 0]), np.array([[5, 7], [5, 8], [6, 8], [6, 7]])),
    (spaces.MultiBinary([2, 1]), np.int8([[[0], [0]], [[0], [1]], [[1], [1]], [[1], [0]]])),
    (spaces.Box(0, 3, ()), [np.array(x, np.float32) for x in range(4)]),
    (spaces.Box(0, 3, (2, 2), np.float16), [np.full((2, 2), x, np.float16) for x in range(4)]),
    (spaces.Box(0, 255, (1,), np.uint8), np.uint8([[0], [80], [160], [255]])),
    (spaces.Box(0, 1, (2,), bool), np.array([[0, 0], [0, 1], [1, 1], [1, 0]], bool)),
    (
        spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (1,))]),
        [(a, np.float32([b])) for a, b in [(0, 0), (0, 1), (1, 1), (1, 0)]],
    ),
    (
        spaces.Dict(z=spaces.Discrete(2), a=spaces.Dict(b=spaces.Tuple([spaces.Discrete(2)]))),
        [{"a": {"b": (b,)}, "z": z} for z, b in [(0, 0), (0, 1), (1, 1), (1, 0)]],
    ),
]


def reloaded(agent, env):
    file = io.BytesIO()
    agent.save(file)
    loaded = load(file, env)
    assert loaded.observation_space == agent.observation_space
    assert loaded.action_space == agent.action_space
    return loaded


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("space", "questions"), OBSERVATIONS, ids=range(len(OBSERVATIONS)))
def test_every_kind_of_observation_is_learned(kind, space, questions):
    """The answers alternate, and with two coordinates they are their exclusive or."""
    env = Quiz(space, questions, spaces.Discrete(2), [0, 1, 0, 1])
    agent = reloaded(KINDS[kind](env, seed=0, epsilon=0.5).learn(2000), env)
    assert [agent.predict(each, deterministic=True)[0] for each in questions] == env.answers


@pytest.mark.parametrize(("space", "questions"), OBSERVATIONS, ids=range(len(OBSERVATIONS)))
def test_every_kind_of_observation_works_in_batches(space, questions):
    envs = SyncVectorEnv([lambda: Quiz(space, questions, spaces.Discrete(2), [0, 1, 0, 1])] * 3)
    agent = CMACSarsa.paper(envs, seed=0, epsilon=0.5).learn(300)
    actions, _ = agent.predict(envs.reset(seed=1)[0], deterministic=True)
    assert envs.step(actions)[1].tolist() == [1, 1, 1]


@pytest.mark.parametrize("kind", KINDS)
def test_neighbouring_categories_share_nothing(kind):
    env = Script([50, 50], [1], space=spaces.Discrete(100))
    values = KINDS[kind](env, seed=0).learn(2000).q_values([49, 50, 51])
    assert values[:, 0] == pytest.approx([0, 1, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (spaces.Discrete(3, start=-1), [-1, 0, 1]),
        (spaces.MultiDiscrete([2, 2], start=[-1, 5]), [[-1, 5], [-1, 6], [0, 5], [0, 6]]),
        (spaces.MultiBinary([1, 2]), [[[0, 0]], [[0, 1]], [[1, 0]], [[1, 1]]]),
        (spaces.Box(-2, 2, (1,)), [[-2], [0], [2]]),
        (spaces.Box(np.float32([0.1, 4]), np.float32([0.7, 4])), [[0.1, 4], [0.4, 4], [0.7, 4]]),
        (spaces.Box(0, 1, (1,), np.int32), [[0], [1]]),
    ],
    ids=range(6),
)
def test_every_kind_of_action_is_offered_to_its_end_points(space, expected):
    questions = list(range(len(expected)))
    env = Quiz(spaces.Discrete(len(expected)), questions, space, np.array(expected, space.dtype))
    agent = reloaded(CMACSarsa.paper(env, action_bins=3, epsilon=1, seed=0).learn(300), env)
    assert np.array_equal(agent.actions, env.answers)
    assert np.array_equal(agent.predict(questions, deterministic=True)[0], env.answers)
    assert all(space.contains(agent.predict(question)[0]) for question in questions * 10)


def test_changing_a_returned_action_does_not_change_the_agent():
    agent = CMACSarsa.paper("Pendulum-v1")
    for deterministic in (False, True):
        agent.predict(np.zeros(3), deterministic=deterministic)[0][:] = 99
    assert agent.actions.ravel().tolist() == [-2, -1, 0, 1, 2]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"space": spaces.Box(0, 255, (8, 8, 3), np.uint8)}, "is an image.* SB3"),
        ({"space": spaces.Dict(eye=spaces.Box(0, 1, (84, 84)))}, "7,056 coordinates.* no images"),
        ({"space": spaces.Box(0, 1, (1001,))}, "1 to 1,000"),
        ({"space": spaces.Text(5)}, "Text observations.* wrapper"),
        ({"space": spaces.Sequence(spaces.Discrete(2))}, "Sequence observations"),
        ({"action_space": spaces.Dict(a=spaces.Discrete(2))}, "Dict actions are not supported"),
        ({"action_space": spaces.Discrete(10_001)}, "more than 10,000 actions"),
        ({"action_space": spaces.MultiBinary(200)}, "more than 10,000 actions"),
        ({"action_space": spaces.Box(-1, 1, (33,))}, "33 actuators are more than the 32"),
        ({"action_space": spaces.Box(0, np.inf, (1,))}, "need finite bounds"),
        ({"action_space": spaces.Box(0, 3.4e38, (1,))}, "need finite bounds"),
    ],
)
def test_a_space_that_cannot_be_served_is_refused_with_the_reason(given, message):
    with pytest.raises(ValueError, match=message):
        SDMSarsa(Script([], [], **given))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("size", "n_actions"), [(1000, 2), (1, 10_000), (50, 1000)])
def test_spaces_at_the_limits_are_served(kind, size, n_actions):
    points = np.random.default_rng(0).random((4, size))
    wide = {"space": spaces.Box(0, 1, (size,)), "action_space": spaces.Discrete(n_actions)}
    agent = KINDS[kind](Script(points, [1, 1, 1], **wide), seed=0).learn(600)
    assert agent.q_values(points[2]).max() > 0


def test_something_that_is_no_env_is_named():
    with pytest.raises(TypeError, match="env must be an id"):
        SDMSarsa(None)
