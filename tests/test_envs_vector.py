"""The native vector env, against Gymnasium's SyncVectorEnv."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from sdm_gym.envs.vector import DynamicsVectorEnv


def native_and_sync(name, count, mode=AutoresetMode.NEXT_STEP, **settings):
    native = gym.make_vec(name, count, autoreset_mode=mode, **settings)
    assert isinstance(native, DynamicsVectorEnv)
    return native, gym.make_vec(name, count, "sync", {"autoreset_mode": mode}, **settings)


def agree(pair, call, *args, **kwargs):
    ours, theirs = (getattr(envs, call)(*args, **copy.deepcopy(kwargs)) for envs in pair)
    assert data_equivalence(ours, theirs, exact=True), (ours, theirs)
    return ours


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("name", "count", "settings"),
    [
        ("MountainCarClassic-v0", 8, {}),
        ("HunterPrey-v0", 1, {}),
        ("HunterPrey5-v0", 5, {"n_to_capture": 4}),
        ("Swimmer2Link-v0", 2, {}),
        ("Swimmer3Link-v0", 3, {"continuous": True}),
    ],
)
def test_it_gives_what_a_sync_vector_env_gives(name, count, settings, mode):
    pair = native, sync = native_and_sync(name, count, mode, max_episode_steps=15, **settings)
    assert (native.observation_space, native.action_space) == (
        sync.observation_space,
        sync.action_space,
    )
    assert native.metadata["autoreset_mode"] is mode
    agree(pair, "reset", seed=7)
    native.action_space.seed(0)
    terminations = truncations = 0
    for _ in range(200):
        _, _, terminated, truncated, _ = agree(pair, "step", native.action_space.sample())
        terminations, truncations = terminations + terminated.sum(), truncations + truncated.sum()
        if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
            agree(pair, "reset", options={"reset_mask": terminated | truncated})
    assert truncations
    assert terminations or "Swimmer" in name


def test_every_kind_of_reset_matches_too():
    pair = native_and_sync("HunterPrey-v0", 3, max_episode_steps=4)
    mask = np.array([True, False, True])
    for arguments in [
        {"seed": [5, 2**40, 5]},
        {},
        {"seed": [None, 1, None]},
        {"seed": 9, "options": {"reset_mask": mask}},
        {"options": {"state": [20, 1, 30, -2, 2]}},
        {"options": {"state": [20, 1, 30, -2, 2], "reset_mask": ~mask}},
    ]:
        agree(pair, "reset", **arguments)
        for _ in range(4):
            agree(pair, "step", [0, 1, 2])


@pytest.mark.parametrize(("settings", "ends"), [({}, [999]), ({"max_episode_steps": -1}, [])])
def test_the_registered_time_limit_holds_unless_lifted(settings, ends):
    envs = gym.make_vec("MountainCarClassic-v0", start="valley", **settings)
    envs.reset()
    assert [step for step in range(1100) if envs.step([1])[3][0]] == ends


def test_unseeded_envs_start_apart():
    starts = [gym.make_vec("MountainCarClassic-v0", 4).reset()[0] for _ in range(2)]
    assert len(np.unique(np.vstack(starts), axis=0)) == 8


def test_results_are_not_overwritten_by_later_steps():
    envs = gym.make_vec("HunterPrey-v0", 8, autoreset_mode="SameStep")
    envs.reset(seed=0)
    results, snapshots = [], []
    for _ in range(30):
        results.append(envs.step(np.zeros(8, int)))
        snapshots.append(copy.deepcopy(results[-1]))
    assert data_equivalence(results, snapshots, exact=True)


def test_a_pickled_copy_carries_on_identically():
    envs = gym.make_vec("HunterPrey-v0", 4)
    envs.reset(seed=0)
    envs.step([0, 1, 2, 3])
    pair = envs, pickle.loads(pickle.dumps(envs))
    for _ in range(40):
        agree(pair, "step", [0, 1, 2, 3])


def test_actions_of_any_dtype_and_layout_are_read_rightly():
    pair = native_and_sync("HunterPrey-v0", 2)
    agree(pair, "reset", seed=0)
    agree(pair, "step", np.arange(4, dtype=np.uint8)[::-2])
    pair = native_and_sync("Swimmer3Link-v0", 2, continuous=True)
    agree(pair, "reset", seed=0)
    agree(pair, "step", np.array([[0.1, 0.2], [-1, 1]]).T)


def test_gymnasiums_episode_statistics_work_over_it():
    pair = [
        gym.wrappers.vector.RecordEpisodeStatistics(e) for e in native_and_sync("HunterPrey-v0", 4)
    ]
    for envs in pair:
        envs.reset(seed=0)
        for actions in np.random.default_rng(0).integers(4, size=(60, 4)):
            envs.step(actions)
    assert pair[0].return_queue == pair[1].return_queue
    assert pair[0].return_queue


@pytest.mark.parametrize(
    ("settings", "actions", "message"),
    [
        ({}, [0, 2], "The action 2 is not in"),
        ({}, [-1, 0], "The action -1 is not in"),
        ({}, [0.5, 1], "Expected 2 actions"),
        ({}, [0], "Expected 2 actions"),
        ({}, 0, "Expected 2 actions"),
        ({"continuous": True}, [[0], [np.nan]], r"The action array\(\[nan\]\)"),
        ({"continuous": True}, [[1.5], [0]], r"The action array\(\[1.5\]\)"),
        ({"continuous": True}, [0, 0], "Expected 2 actions"),
    ],
)
def test_bad_actions_are_named(settings, actions, message):
    envs = gym.make_vec("Swimmer2Link-v0", 2, **settings)
    envs.reset()
    with pytest.raises(ValueError, match=message):
        envs.step(actions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": [1, 2, 3]}, "one seed or 2"),
        ({"seed": -1}, "seed must be"),
        ({"options": {"reset_mask": [0, 1]}}, "reset_mask must be 2 booleans"),
        ({"options": {"state": [9, 0]}}, "Coordinate 0"),
    ],
)
def test_a_bad_reset_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        gym.make_vec("MountainCarClassic-v0", 2).reset(**arguments)


@pytest.mark.parametrize(
    "settings", [{"num_envs": 0}, {"max_episode_steps": 0}, {"render_mode": "human"}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        gym.make_vec("MountainCarClassic-v0", **settings)


def test_an_env_that_needs_a_reset_is_never_stepped():
    envs = gym.make_vec("MountainCarClassic-v0", 2, max_episode_steps=1, autoreset_mode="Disabled")
    with pytest.raises(ResetNeeded, match="before step"):
        envs.step([0, 0])
    with pytest.raises(ResetNeeded, match="every env"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset()
    envs.step([0, 0])
    with pytest.raises(ResetNeeded, match="Autoreset is disabled"):
        envs.step([0, 0])
