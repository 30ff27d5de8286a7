"""The pictures: what they show, and that the usual recorders take them."""

import math
import pickle
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from matplotlib.colors import to_rgb

from sdm_gym.envs.scenes import BLUE, INK, ORANGE

TASKS = ["MountainCarClassic-v0", "HunterPrey3-v0", "Swimmer2Link-v0"]


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "no-such-driver")


def where(frame, colour):
    """The columns and rows of a colour, from the picture's centre and clear of its captions."""
    matches = (abs(frame - 255 * np.array(to_rgb(colour))) < 12).all(axis=2)
    rows, columns = np.nonzero(matches[30:-30])
    return columns - 240, rows - 130


def started(name, state, seed=0):
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=seed, options={"state": state})
    return env


def test_the_car_is_drawn_where_it_is():
    left, valley, right = (
        [axis.mean() for axis in where(started(TASKS[0], [x, 0]).render(), BLUE)]
        for x in (-1.1, -0.5, 0.4)
    )
    assert left[0] < valley[0] < right[0]
    assert valley[1] > max(left[1], right[1])


def test_the_hunters_and_the_capture_circle_share_one_scale():
    frame = started("HunterPrey-v0", [30, math.pi / 4, 30, math.pi / 4, 2]).render()
    x, y = (axis.mean() for axis in where(frame, ORANGE))
    assert (x, -y) == pytest.approx([4 * 30 / math.sqrt(2)] * 2, abs=1.5)
    assert np.hypot(*where(frame, BLUE)).max() == pytest.approx(4 * 5, abs=1.5)


def test_a_hunter_out_of_view_shows_at_the_edge():
    frame = started("HunterPrey-v0", [90, 0, 90, 0, 2]).render()
    assert where(frame, ORANGE)[0].min() > 225


def test_a_kill_is_marked_for_one_frame():
    env = gym.make("HunterPrey3-v0", n_to_capture=2, render_mode="rgb_array")
    env.reset(seed=6, options={"state": [8, 0, 40, 2, 40, -2, 3]})  # it turns, and stays in reach
    marks = [len(where(env.render(), INK)[0])]
    for reward in (1, -1):
        assert env.step(2)[1] == reward
        marks.append(len(where(env.render(), INK)[0]))
    assert marks[0] == marks[2] == 0 < marks[1]


def test_the_swimmers_trail_is_as_long_as_the_distance_swum_and_goes_at_reset():
    env = started("Swimmer2Link-v0", [2, 0, 0.1, 0, 0.1, 0])
    distance = 0.0
    for step in range(400):
        distance += 0.0025 * env.step(step % 2)[1]
        if step % 50 == 49:
            frame = env.render()
    assert distance > 1
    assert np.ptp(where(frame, ORANGE)[0]) / 64 == pytest.approx(distance, abs=0.1)
    env.reset()
    assert np.ptp(where(env.render(), ORANGE)[0]) < 10


@pytest.mark.parametrize("name", TASKS)
def test_drawing_changes_nothing_and_survives_pickling(name):
    drawn, plain = gym.make(name, render_mode="rgb_array"), gym.make(name)
    for env in drawn, plain:
        env.reset(seed=0)
    frame = drawn.render()
    assert (frame.shape, frame.dtype, frame.flags.writeable) == ((320, 480, 3), np.uint8, True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(drawn)).render(), frame)
    np.testing.assert_array_equal(drawn.step(1)[0], plain.step(1)[0])


@pytest.mark.parametrize("name", TASKS)
def test_the_window_shows_the_same_picture_after_each_step(name, monkeypatch):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown, drawn = (gym.make(name, render_mode=mode) for mode in ("human", "rgb_array"))
    for env in shown, drawn:
        env.reset(seed=0)
        env.step(1)
    screen = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    np.testing.assert_array_equal(screen, drawn.render())
    pickle.dumps(shown)
    shown.close()
    assert not pygame.display.get_init()


def test_a_vector_env_draws_each_of_its_envs():
    frames = []
    for mode in "vector_entry_point", "sync":
        envs = gym.make_vec("Swimmer2Link-v0", 2, mode, render_mode="rgb_array")
        envs.reset(seed=0)
        envs.step([0, 1])
        frames.append(envs.render())
    np.testing.assert_array_equal(*frames)
    assert not np.array_equal(*frames[0])


def frames_in(folder):
    from moviepy import VideoFileClip

    (path,) = folder.glob("*.mp4")
    with VideoFileClip(path) as clip:
        return list(clip.iter_frames())


@pytest.mark.parametrize("name", TASKS)
def test_record_video_writes_a_film_of_it(name, tmp_path):
    env = gym.wrappers.RecordVideo(gym.make(name, render_mode="rgb_array"), tmp_path / "film")
    env.reset(seed=0)
    first = env.unwrapped.render()
    for _ in range(7):
        env.step(1)
    env.close()
    assert abs(frames_in(tmp_path / "film")[0] - first.astype(int)).mean() < 4


def test_stable_baselines_records_it_too(tmp_path):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecVideoRecorder

    envs = VecVideoRecorder(make_vec_env("HunterPrey-v0", 2), str(tmp_path), lambda n: n == 0, 3)
    envs.reset()
    for _ in range(4):
        envs.step(np.array([0, 1]))
    envs.close()
    assert len(frames_in(tmp_path)) >= 3


def test_rendering_says_what_it_lacks(monkeypatch):
    with pytest.warns(UserWarning, match="make the env with a render_mode"):
        assert gym.make(TASKS[0]).render() is None
    env = gym.make(TASKS[0], render_mode="rgb_array")
    with pytest.raises(ResetNeeded, match="before render"):
        env.render()
    monkeypatch.setitem(sys.modules, "pygame", None)
    env.reset()
    with pytest.raises(ModuleNotFoundError, match=r"\[render\]"):
        env.render()
