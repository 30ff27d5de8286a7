import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from PIL import Image

from sdm_gym import CMACSarsa, SDMSarsa, load, plots
from sdm_gym.cli import main


class Quiz(gym.Env):
    """Action 1 pays where the first coordinate is positive, and action 0 elsewhere."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 100}  # noqa: RUF012

    def __init__(self, space=None, n_actions=2, render_mode=None):
        self.observation_space = space or spaces.Box(-1, 1, (3,))
        self.action_space, self.render_mode = spaces.Discrete(n_actions), render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps, self.question = 0, self.observation_space.sample()
        return self.question, {}

    def step(self, action):
        right = spaces.flatten(self.observation_space, self.question)[0] > 0
        self.steps, self.question = self.steps + 1, self.observation_space.sample()
        return self.question, float(action == right), self.steps == 10, False, {}

    def render(self):
        return np.full((8, 12, 3), 24 * self.steps, np.uint8)


class TextQuiz(Quiz):
    metadata = {"render_modes": ["ansi"], "render_fps": 30}  # noqa: RUF012

    def render(self):
        return f"question {self.steps}"


gym.register("PlotsQuiz-v0", Quiz)
gym.register("PlotsTextQuiz-v0", TextQuiz)


@pytest.fixture(scope="module")
def agent():
    return SDMSarsa.paper("PlotsQuiz-v0", radii=0.4, gamma=0, epsilon=1, seed=0).learn(3000)


@pytest.fixture
def run(agent, tmp_path):
    agent.save(tmp_path / "model.zip")
    return tmp_path


@pytest.fixture
def ax():
    return Figure().subplots()


def painted(ax, x, y):
    (image,) = ax.images
    left, right, bottom, top = image.get_extent()
    pixels = image.get_array()
    row, column = (y - bottom) / (top - bottom), (x - left) / (right - left)
    return pixels[int(row * pixels.shape[0]), int(column * pixels.shape[1])]


def test_the_action_map_has_the_legends_colour_of_the_right_answer(agent, ax):
    assert plots.plot_greedy_action(agent, ax, coordinates=(2, 0)) is ax
    legend = {patch.get_label(): patch.get_facecolor() for patch in ax.get_legend().legend_handles}
    assert np.allclose(painted(ax, 0, 0.6)[:3], to_rgb(legend["1"]))
    assert np.allclose(painted(ax, 0, -0.6)[:3], to_rgb(legend["0"]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("observation[2]", "observation[0]")


@pytest.mark.parametrize("plot", [plots.plot_value, plots.plot_greedy_action])
def test_nothing_is_painted_where_the_agent_has_never_been(agent, ax, plot):
    plot(agent, ax, limits=[(-1, 3), (-1, 1)])
    assert painted(ax, 0.5, 0)[3] > 0.9
    assert painted(ax, 2.5, 0)[3] == 0


@pytest.mark.parametrize("form", [lambda x: {0: x}, lambda x: np.array([x, 0, 0])])
def test_held_coordinates_choose_the_slice(agent, form):
    left, right = Figure().subplots(1, 2)
    plots.plot_greedy_action(agent, left, coordinates=(1, 2), at=form(-0.7))
    plots.plot_greedy_action(agent, right, coordinates=(1, 2), at=form(0.7))
    colours = [patch.get_facecolor()[:3] for patch in left.get_legend().legend_handles]
    assert np.allclose([painted(each, 0, 0)[:3] for each in (left, right)], colours[:2])


def test_values_along_one_coordinate_are_the_greatest_q_values(agent, ax):
    plots.plot_value(agent, ax, coordinates=[1], at=[0.2, 0, -0.3])
    x, value = np.transpose(ax.collections[0].get_offsets())
    assert len(x) > 100
    assert np.allclose(value, [agent.q_values([0.2, each, -0.3]).max() for each in x])


def test_boxes_are_the_radii_of_the_locations_that_reach_the_slice(agent, ax):
    plots.plot_locations(agent, ax, at={2: 0.5})
    addresses = agent.locations().addresses
    reaching = addresses[abs(addresses[:, 2] - 0.5) < 0.4, :2]
    boxes = next(each for each in ax.collections if isinstance(each, PolyCollection)).get_paths()
    assert 0 < len(reaching) < len(addresses)
    assert np.allclose([box.vertices.min(axis=0) for box in boxes], reaching - 0.4)
    assert np.allclose([box.vertices.max(axis=0) for box in boxes], reaching + 0.4)


def test_curves_follow_the_episodes(ax):
    env = gym.wrappers.RecordEpisodeStatistics(Quiz())
    agent = SDMSarsa.paper(env, max_size=20, seed=0).learn(200)
    line = plots.plot_learning_curve(agent, ax, label="mine").lines[0]
    assert line.get_label() == "mine"
    assert line.get_xydata().tolist() == [[10 * i, r] for i, r in enumerate(env.return_queue, 1)]
    size, evicted = plots.plot_memory_growth(agent, Figure().subplots()).lines
    assert size.get_ydata()[-1] == 40
    assert evicted.get_ydata()[-1] > 0


class Scripted(gym.Env):
    """Episodes of one step. `observe(rng, episode)` gives each start, and `pay` its reward."""

    def __init__(self, observe, pay, size=1, actions=None):
        self.observe, self.pay, self.episode = observe, pay, -1
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self.action_space = actions or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode += 1
        self.state = np.array(self.observe(self.np_random, self.episode), float)
        return self.state, {}

    def step(self, action):
        return self.state, float(self.pay(self, action)), True, False, {}


def test_one_outlier_neither_flattens_nor_drags_the_learning_curve(ax):
    env = Scripted(lambda *_: [0], lambda env, _: -1e6 if env.episode == 50 else env.episode / 100)
    mean, _, below, above = plots.plot_learning_curve(SDMSarsa(env).learn(100), ax).lines
    assert -1 < ax.get_ylim()[0] < 0 < 0.99 < ax.get_ylim()[1] < 2
    assert mean.get_ydata()[50] > 0.3
    assert (below.get_xdata().tolist(), len(above.get_xdata())) == ([51], 0)


def test_costs_that_fall_a_hundredfold_leave_room_for_the_late_ones(ax):
    env = Scripted(lambda *_: [0], lambda env, _: -(10 ** (3 - env.episode / 33)))
    plots.plot_learning_curve(SDMSarsa(env).learn(100), ax).autoscale_view()
    heights = ax.transData.transform([(0, -1000), (0, -10), (0, -1)])[:, 1]
    assert np.diff(heights)[1] > np.ptp(heights) / 4


def test_a_few_lucky_episodes_leave_the_scale_linear(ax):
    env = Scripted(lambda *_: [0], lambda env, _: 9 * env.episode - 1000 if env.episode % 9 else -1)
    assert plots.plot_learning_curve(SDMSarsa(env).learn(100), ax).get_yscale() == "linear"


def test_a_map_looks_at_what_sways_the_action_where_the_agent_now_lives(ax):
    def observe(rng, episode):  # a constant, noise, x, the same in other units, and y
        noise, x, y = rng.uniform(-1, 1, 3) * (50 if episode < 20 else 1)
        return [7, noise, x, 3 * x, y]

    env = Scripted(observe, lambda env, action: action == (2 * env.state[2] > env.state[4]), 5)
    plots.plot_coverage(agent := SDMSarsa(env, seed=0).learn(3000), ax)
    assert ax.get_xlabel() in ("observation[2]", "observation[3]")
    assert ax.get_ylabel() == "observation[4]"
    assert ax.get_ylim() == pytest.approx((-1.08, 1.08), abs=0.05)
    assert agent.visited_range[1][4] > 20


def test_levels_of_an_actuator_get_colours_in_their_order():
    def pay(env, action):
        return -abs(action[1] - env.state[0]) - abs(action[0] + env.state[0])

    env = Scripted(lambda rng, _: rng.uniform(-1, 1, 2), pay, 2, spaces.Box(-1, 1, (2,)))
    agent = SDMSarsa(env, action_bins=3, epsilon=1, seed=0).learn(4000)
    for actuator, order in enumerate([[2, 1, 0], [0, 1, 2]]):
        ax = plots.plot_greedy_action(agent, Figure().subplots(), actuator=actuator)
        lightness = [np.vdot(painted(ax, x, 0)[:3], [2, 7, 1]) for x in (-0.8, 0, 0.8)]
        assert np.argsort(lightness).tolist() == order
        assert len(set(lightness)) == 3


@pytest.fixture(scope="module")
def actor():
    """It learns to give x and -y. The observation holds x in other units too."""

    def observe(rng, _):
        x, y = rng.uniform(-1, 1, 2)
        return [x, y, 5 + 3 * x]

    def pay(env, action):
        return -np.square(action - env.state[:2] * [1, -1]).sum()

    return SDMSarsa(Scripted(observe, pay, 3, spaces.Box(-2, 2, (2,))), seed=0).learn(2000)


@pytest.mark.parametrize("actuator", [0, 1])
def test_an_actors_map_has_the_colour_of_its_action_in_states_that_can_occur(actor, ax, actuator):
    plots.plot_greedy_action(actor, ax, coordinates=(0, 1), actuator=actuator)
    for x, y in [(-0.6, 0.3), (0.5, -0.5)]:
        action = actor.predict([x, y, 5 + 3 * x], deterministic=True)[0][actuator]
        assert np.allclose(painted(ax, x, y), colormaps["plasma"](0.5 + action / 4), atol=0.03)
    caption = plots.map_figure(actor, coordinates=(0, 1)).get_supxlabel()
    assert caption == "Following the axes: observation[2]"


def test_an_actors_lines_run_where_a_location_is_fully_active(actor, ax):
    plots.plot_locations(actor, ax, coordinates=(0, 1))
    paths = [path for lines in ax.collections for path in lines.get_paths()]
    assert ax.get_title() == f"Locations: {len(paths)} of {actor.memory_size}"
    assert len(paths) > 10
    for path in paths[::5]:
        x, y = path.vertices[len(path.vertices) // 2]
        assert actor.explain([x, y, 5 + 3 * x]).weights.max() > 0.999


@pytest.mark.parametrize(
    ("space", "steps"),
    [(spaces.Box(-1, 1, (3,)), 0), (spaces.Box(-1, 1, (1,)), 900), (spaces.Discrete(3), 900)],
)
def test_an_actor_with_no_grid_has_every_picture(space, steps):
    env = Quiz(space)
    env.action_space, step = spaces.Box(-1, 1, (20,)), env.step
    env.step = lambda action: step(action[0] > 0)
    agent = SDMSarsa(env, seed=0).learn(steps)
    assert not hasattr(agent, "actions")
    figure = plots.map_figure(agent, actuator=19)
    figure.draw_without_rendering()
    assert bool(figure.axes[3].collections) == bool(steps)
    assert plots.trace(agent, env).actions.shape == (10, 20)
    assert len(list(plots.film(agent, env)[0])) == 5


def answer(observation):
    return observation[0] > 0


def test_traces_show_states_actions_and_the_return_over_a_controllers():
    env = Quiz(spaces.Box(np.float32([-1, 7, 0]), np.float32([1, 7, 1])))
    traces = {"_always $1": plots.trace(lambda _: 1, env, 3), "mine": plots.trace(answer, env, 3)}
    figure = plots.trace_figure(traces)
    panels = {ax.get_title("left"): [line.get_ydata() for line in ax.lines] for ax in figure.axes}
    assert list(panels) == ["observation[0]", "observation[2]", "action", "return so far"]
    asked = [env.reset(seed=3)[0][0], *(env.step(0)[0][0] for _ in range(10))]
    right = np.array(asked[:10]) > 0
    assert np.array_equal(panels["observation[0]"], [asked, asked])
    assert np.array_equal([each[:10] for each in panels["action"]], [np.ones(10), right])
    assert [each[-1] for each in panels["return so far"]] == [right.sum(), 10]
    assert [text.get_text() for text in figure.legends[0].texts] == list(traces)
    assert len(plots.trace(answer, env, max_steps=4).rewards) == 4


def test_plot_draws_an_episode_over_the_controllers(run, capsys):
    words = ["plot", str(run), "--format", "svg", "--trace", "2", "--controller"]
    assert main([*words, "test_plots:anser"]) == 1
    assert "no controller test_plots:anser" in capsys.readouterr().err
    assert main([*words, "test_plots:answer", "--no-episode"]) == 1
    assert "drop --no-episode" in capsys.readouterr().err
    assert main([*words, "test_plots:answer"]) == 0
    picture = (run / "episode.svg").read_text(encoding="utf-8")
    assert "test_plots:answer" in picture
    assert "observation[2]" in picture
    assert "observation[0]" not in picture


def test_beside_a_baseline_the_map_is_of_corrections(ax):
    agent = SDMSarsa("CartPole-v1", baseline=answer, seed=0).learn(100)
    assert plots.plot_greedy_action(agent, ax).get_title() == "Correction"
    labels = [patch.get_label() for patch in ax.get_legend().legend_handles]
    assert labels == ["the baseline's", "left", "right", "unknown"]


def test_a_policy_alone_has_an_episode_in_which_its_baseline_is_reset(tmp_path, monkeypatch):
    resets = []
    monkeypatch.setattr(answer, "reset", lambda: resets.append(1), raising=False)
    agent = SDMSarsa("Pendulum-v1", baseline=answer, seed=0).learn(600)
    agent.save(tmp_path / "model.zip", policy_only=True)
    resets.clear()
    assert main(["plot", str(tmp_path), "--baseline", "test_plots:answer"]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"model.zip", "episode.png"}
    assert len(resets) == 2  # within the policy, and on its own


def test_plot_needs_no_env(tmp_path, capsys):
    SDMSarsa.paper(Quiz(), seed=0).learn(20).save(tmp_path / "model.zip")
    assert main(["plot", str(tmp_path)]) == 0
    assert "names no env" in capsys.readouterr().err
    assert {path.stem for path in tmp_path.iterdir()} == {"model", "curve", "map"}


@pytest.mark.parametrize(
    ("make", "space", "n_actions", "label"),
    [
        (SDMSarsa, spaces.Box(-1, 1, (1,)), 2, "observation[0]"),
        (SDMSarsa, spaces.Discrete(5, start=-2), 12, "observation"),
        (SDMSarsa, spaces.Box(np.float32([[-1, 7, 0]]), np.float32([[1, 7, 1]])), 2, "[0, 0]"),
        (CMACSarsa.paper, spaces.Dict(a=spaces.MultiBinary(1), b=spaces.Box(0, 1)), 2, "['a'][0]"),
        (SDMSarsa.paper, spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), 2, "[0]"),
    ],
)
def test_every_kind_of_observation_has_a_map(make, space, n_actions, label):
    figure = plots.map_figure(make(Quiz(space, n_actions), seed=0).learn(1200))
    figure.draw_without_rendering()
    assert figure.axes[1].get_xlabel().endswith(label)
    assert figure.axes[1].images[0].get_array()[..., 3].mean() > 0.5


def test_an_untrained_agent_says_why_its_plots_are_empty():
    agent = SDMSarsa(Quiz())
    figures = plots.curve_figure(agent), plots.map_figure(agent)
    notes = {text.get_text() for each in figures for ax in each.axes for text in ax.texts}
    assert notes >= {"no episode has ended yet", "the memory knows no state here"}


@pytest.mark.parametrize(
    ("env_id", "label"),
    [("HunterPrey3-v0", "hunter 2 angle (rad)"), ("Swimmer2Link-v0", "link 1 spin (rad/s)")],
)
def test_known_tasks_have_named_axes(ax, env_id, label):
    assert plots.plot_coverage(SDMSarsa(env_id), ax, coordinates=(0, 3)).get_ylabel() == label


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ({"coordinates": (0, 3)}, "from 0 to 2, not 3"),
        ({"coordinates": (1, 1)}, "two different"),
        ({"at": {2: np.nan}}, "Coordinate 2"),
        ({"at": [0, 0]}, "does not fit"),
        ({"limits": [(0, 1), (1, 0)]}, "limits of coordinate 1"),
        ({"names": ["one"]}, "names needs"),
        ({"actuator": 1}, "actuator must be"),
    ],
)
def test_a_bad_view_is_named(agent, ax, view, message):
    with pytest.raises(ValueError, match=message):
        plots.plot_value(agent, ax, **view)


def test_plot_writes_both_pictures_or_neither(run, capsys):
    assert main(["plot", str(run), "--coordinates", "0,9"]) == 1
    assert "from 0 to 2" in capsys.readouterr().err
    assert [path.name for path in run.iterdir()] == ["model.zip"]
    assert main(["plot", str(run), "--coordinates", "0,2", "--at", "1=.25", "--format", "svg"]) == 0
    assert "0.25" in (run / "map.svg").read_text(encoding="utf-8").partition("Held at")[2][:40]
    assert "env steps" in (run / "curve.svg").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore:.*no time limit")
def test_train_leaves_its_pictures(tmp_path):
    words = "train PlotsQuiz-v0 --agent paper --steps 50 --episodes 2 --out"
    assert main([*words.split(), str(tmp_path)]) == 0
    for name in ("curve.png", "map.png"):
        with Image.open(tmp_path / name) as image:
            assert image.width > 600


def test_a_gif_keeps_real_time_and_ends_on_the_last_state(run, capsys):
    assert main(["watch", str(run), "--gif", str(run / "new" / "a.gif"), "--episodes", "2"]) == 0
    assert capsys.readouterr().out.count("in 10 steps") == 2
    steps = []
    with Image.open(run / "new" / "a.gif") as gif:
        assert (gif.size, gif.info["duration"]) == ((12, 8), 30)
        for frame in range(gif.n_frames):
            gif.seek(frame)
            steps.append(gif.convert("L").getpixel((0, 0)) / 24)
    assert steps == [0, 3, 6, 9, 10] * 2


def test_a_gif_never_replaces_the_model(run):
    assert main(["watch", str(run), "--gif", str(run / "model.zip")]) == 1
    assert load(run / "model.zip").num_timesteps == 3000


def test_watch_shows_frames_until_the_window_is_closed(run, monkeypatch, capsys):
    import pygame

    shown = []

    def flip():
        shown.append(pygame.display.get_surface().get_at((0, 0)).r)
        if len(shown) == 7:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.display, "flip", flip)
    assert main(["watch", str(run)]) == 0
    assert shown == [0, 72, 144, 216, 240, 0, 72]
    assert capsys.readouterr().out.count("in 10 steps") == 1


def test_watch_prints_an_env_that_renders_only_text(run, capsys):
    words = ["watch", str(run), "--env", "PlotsTextQuiz-v0", "--episodes", "1"]
    assert main(words) == 0
    assert "question 0\nquestion 1\n" in capsys.readouterr().out
    assert main([*words, "--gif", str(run / "a.gif")]) == 1
    assert "does not render as rgb_array" in capsys.readouterr().err


def test_list_shows_our_tasks_only(capsys):
    assert main(["list"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:-2]]
    assert len(rows) == 6
    assert ["HunterPrey5-v0", "11", "4", "200", "n_hunters,"] in [row[:5] for row in rows]
