"""Each task against an independent account of its rules, and against its reference values."""

import math

import gymnasium as gym
import numpy as np
import pytest

from sdm_gym.envs.heuristic import HeuristicSwimmer

DT = 0.0025
VERTICAL = [0, 0, math.pi / 2, 0, math.pi / 2, 0]
NORTH, SOUTH, EAST, WEST = range(4)


def step_from(env, state, action, seed=None):
    env.reset(seed=seed, options={"state": state})
    return env.step(action)


def test_mountain_car_steps_as_gymnasiums_does():
    ours, theirs = gym.make("MountainCarClassic-v0"), gym.make("MountainCar-v0").unwrapped
    rng = np.random.default_rng(0)
    edges = [(-1.2, -0.07), (-1.19, -0.03), (-1.2, 0.0), (-0.9, 0.07), (0.0, -0.07)]
    for state in [*edges, *rng.uniform([-1.2, -0.07], [0.42, 0.07], (300, 2))]:
        for action in range(3):
            theirs.state = state
            expected, actual = theirs.step(action), step_from(ours, state, action)
            np.testing.assert_allclose(actual[0], expected[0], atol=1e-7)
            assert actual[1:] == expected[1:]


def test_mountain_car_ends_at_the_goal_and_pays_for_the_last_step():
    observation, *rest = step_from(gym.make("MountainCarClassic-v0"), [0.49, 0.05], 1)
    assert (observation[0], *rest) == (0.5, -1, True, False, {})


def test_mountain_car_starts_uniformly_or_in_the_valley():
    from scipy.stats import kstest

    starts = gym.make_vec("MountainCarClassic-v0", 2000).reset(seed=0)[0]
    assert kstest((starts[:, 0] + 1.2) / 1.7, "uniform").pvalue > 0.01
    assert kstest((starts[:, 1] + 0.07) / 0.14, "uniform").pvalue > 0.01
    valley = gym.make("MountainCarClassic-v0", start="valley")
    assert valley.reset()[0] == pytest.approx([-math.pi / 6, 0])


def test_the_time_limit_truncates_and_does_not_terminate():
    env = gym.make("MountainCarClassic-v0", start="valley")
    env.reset()
    assert [env.step(1)[2:4] for _ in range(1000)] == [(False, False)] * 999 + [(False, True)]


def hunt(places, action, capture, survive, generator):
    """One step of Hunter-Prey on complex numbers, where None is a dead hunter."""
    moved = {i: z - 5 * (1j, -1j, 1, -1)[action] for i, z in enumerate(places) if z is not None}
    supported = sum(abs(z) <= 10 for z in moved.values()) >= survive
    for i, z in moved.items():
        draw = generator.random()
        if draw < 0.3:
            moved[i] = z * np.exp(0.2j if draw < 0.15 else -0.2j)
        elif abs(z) > 10 or supported:
            moved[i] = z if abs(z) <= 5 else z - 5 * z / abs(z)
        else:
            moved[i] = z + 5 * z / abs(z)
    near = [i for i, z in moved.items() if abs(z) <= 5]
    angles, reward = sorted(np.angle(moved[i]) for i in near), -1
    if 0 < len(near) < survive:
        del moved[min(near, key=lambda i: abs(moved[i]))]
        reward = 1
    elif len(near) >= capture:
        widest = np.diff([*angles, angles[0] + math.tau]).max()
        reward = -200 if widest <= math.tau / capture + 0.6 else -1
    return [moved.get(i) for i in range(len(places))], reward, len(moved)


@pytest.mark.parametrize(
    ("hunters", "capture", "survive"), [(2, 2, 2), (5, 3, 2), (6, 2, 3), (1, 1, 1), (4, 4, 1)]
)
def test_hunter_prey_follows_a_plain_transcription_of_its_rules(hunters, capture, survive):
    env = gym.make("HunterPrey-v0", n_hunters=hunters, n_to_capture=capture, n_to_survive=survive)
    rng, rewards = np.random.default_rng(0), set()
    for seed in range(100):
        polar = rng.uniform([0, -math.pi], [25, math.pi], (hunters, 2))
        env.reset(seed=seed, options={"state": [*polar.ravel(), hunters]})
        places = list(polar[:, 0] * np.exp(1j * polar[:, 1]))
        generator = np.random.Generator(np.random.SFC64(seed))
        for action in rng.integers(4, size=20):
            places, expected, alive = hunt(places, action, capture, survive, generator)
            seen, reward, terminated, _, info = env.step(action)
            assert (reward, seen[-1]) == (expected, alive)
            assert terminated == (expected == -200 or alive < capture)
            assert info == {"is_success": alive < capture}
            np.testing.assert_allclose(
                seen[:-1:2] * np.exp(1j * seen[1::2]),
                [100 if z is None else z for z in places],
                atol=1e-4,
            )
            rewards.add(reward)
            if terminated:
                break
    assert rewards == ({-1, -200} if survive == 1 else {-1, 1, -200})


def test_two_hunters_on_one_spot_do_not_surround_the_prey():
    env = gym.make("HunterPrey-v0")
    assert {step_from(env, [8, 0, 8, 0, 2], EAST, seed)[1] for seed in range(20)} == {-1}
    assert {step_from(env, [8, 0, 2, 0, 2], EAST, seed)[1] for seed in range(20)} == {-200}


def test_a_far_hunter_reads_100_but_keeps_its_true_distance():
    env = gym.make("HunterPrey-v0")
    env.reset(seed=0, options={"state": [100, 0, 100, 0, 2]})
    assert {env.step(WEST)[0][0] for _ in range(50)} == {100}
    assert env.step(EAST)[0][0] == 100


def test_a_start_can_have_dead_hunters_only_where_they_read_as_dead():
    env = gym.make("HunterPrey3-v0", n_to_capture=2)
    seen = step_from(env, [30, 1, 100, 0, 40, 2, 2], NORTH)[0]
    assert [*seen[2:4], seen[-1]] == [100, 0, 2]
    with pytest.raises(ValueError, match="2 hunters alive"):
        env.reset(options={"state": [30, 1, 90, 0, 40, 2, 2]})


@pytest.mark.parametrize(
    ("hunters", "mean_return", "mean_length", "captured"),
    [(2, -24.9, 15.31, 0.058), (3, -12.6, 13.58, 0.0051), (5, -15.1, 16.22, 0.0046)],
)
def test_a_random_prey_meets_the_reference_values(hunters, mean_return, mean_length, captured):
    count = 20_000
    envs = gym.make_vec("HunterPrey-v0", count // 20, n_hunters=hunters)
    envs.reset(seed=0)
    rng, episodes = np.random.default_rng(0), []
    for _ in range(20):  # each env's first episode only: stopping at a set time favours short ones
        envs.reset()
        totals, running = np.zeros((3, envs.num_envs)), np.ones(envs.num_envs, bool)
        while running.any():
            _, rewards, terminated, truncated, _ = envs.step(rng.integers(4, size=envs.num_envs))
            totals += running * np.array([rewards, running, rewards == -200])
            running &= ~(terminated | truncated)
        episodes.append(totals)
    samples = np.hstack(episodes)
    errors = samples.mean(axis=1) - [mean_return, mean_length, captured]
    np.testing.assert_array_less(abs(errors), 4 * samples.std(axis=1) / math.sqrt(count))


def accelerations(state, action, **settings):
    """(Gx'', Gy'', theta1'', ...), read off one Euler step."""
    env = gym.make("Swimmer2Link-v0", n_links=len(state) // 2 - 1, **settings)
    _, reward, terminated, *_ = step_from(env, state, action)
    after = env.unwrapped.state[: len(state)]
    assert (reward, terminated) == (after[0], False)
    rates = (after - state) / DT
    np.testing.assert_allclose(rates[2::2], state[3::2], atol=1e-9)
    return [*rates[:2], *rates[3::2]]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (
            [-0.0453422, 0, -1.35003, -1.4868, 1.5708, 0, -1.79156, 1.4868],
            [0.284343, 0, -0.36866, 0, 0.36866],
        ),
        (
            [-0.0446313, 0, -1.35375, -1.48772, 1.5708, 0, -1.78784, 1.48772],
            [0.282794, 0, -0.360654, 0, 0.360654],
        ),
    ],
)
def test_the_swimmer_matches_a_log_of_couloms_program(state, expected):
    assert accelerations(state, [0.5, 0.5], continuous=True) == pytest.approx(expected, abs=1e-4)


def test_the_two_link_swimmer_meets_the_reference_values():
    assert accelerations([0] * 6, 1) == pytest.approx([0, 0, -60, 60])
    expected = [0.141804, 3.255973, 12.00759, -12.309178]
    assert accelerations([0.3, -0.2, 0.5, 1, -1, -2], 0) == pytest.approx(expected, abs=1e-6)


def newton_euler(state, torques):
    """The same accelerations from each rod's own laws of motion, solving for the joints' forces."""
    angles, spins, n = state[2::2], state[3::2], len(torques) + 1
    along = np.column_stack([np.cos(angles), np.sin(angles)])
    normal = along @ [[0, 1], [-1, 0]]
    swing = spins[:, None] * normal
    velocities = swing.cumsum(axis=0) - swing / 2
    velocities += state[:2] - velocities.mean(axis=0)
    water = -10 * (velocities * normal).sum(axis=1, keepdims=True) * normal
    moments = -10 * spins / 12 - np.diff(np.pad(torques, 1))

    def respond(joint_forces):
        forces = np.pad(joint_forces.reshape(-1, 2), [(1, 1), (0, 0)])
        linear = water + forces[1:] - forces[:-1]
        angular = 12 * (moments + ((forces[1:] + forces[:-1]) * normal).sum(axis=1) / 2)
        tip = (angular[:, None] * normal - spins[:, None] ** 2 * along) / 2
        parting = (linear + tip)[:-1] - (linear - tip)[1:]
        return parting.ravel(), [*linear.mean(axis=0), *angular]

    free = respond(np.zeros(2 * n - 2))[0]
    matrix = np.column_stack([respond(unit)[0] - free for unit in np.eye(2 * n - 2)])
    return respond(np.linalg.solve(matrix, -free))[1]


@pytest.mark.parametrize("links", [2, 3, 4, 7, 20])
def test_any_swimmer_obeys_newtons_laws_with_bit_i_as_torque_i(links):
    rng = np.random.default_rng(links)
    for _ in range(5):
        state, bits = rng.uniform(-3, 3, 2 + 2 * links), rng.integers(2, size=links - 1)
        expected = pytest.approx(newton_euler(state, 10.0 * bits - 5), abs=1e-7)
        assert accelerations(state, bits @ 2 ** np.arange(links - 1)) == expected
        assert accelerations(state, 2.0 * bits - 1, continuous=True) == expected


def test_the_swimmers_angles_wrap_and_its_velocities_are_not_clipped():
    seen = step_from(gym.make("Swimmer2Link-v0"), [0, 0, 3.1, 100, -3.1, -100], 0)[0]
    assert seen[2::2] == pytest.approx([3.35 - math.tau, math.tau - 3.35])
    assert seen[3] > 90


@pytest.mark.parametrize(
    ("width", "from_vertical", "from_random"),
    [(0.05, 5.31, 0.58), (0.1, 4.56, 0.73), (0.2, 2.67, 0.66), (0.5, 0.52, 0.49), (1, 0.04, 0.29)],
)
def test_the_heuristic_swims_the_reference_distances(width, from_vertical, from_random):
    envs, heuristic = gym.make_vec("Swimmer2Link-v0", 501), HeuristicSwimmer(width)
    envs.reset(seed=0)
    seen, _ = envs.reset(options={"state": VERTICAL, "reset_mask": np.arange(501) == 0})
    distances = np.zeros(501)
    for _ in range(2000):
        seen, rewards, *_ = envs.step(heuristic.predict(seen)[0])
        distances += DT * rewards
    assert distances[0] == pytest.approx(from_vertical, abs=0.005)
    error = distances[1:].std() * math.sqrt(1 / 500 + 1 / 1000)  # the reference is a sample too
    assert distances[1:].mean() == pytest.approx(from_random, abs=3 * error)


def test_the_heuristic_works_with_evaluate_policy():
    from stable_baselines3.common.evaluation import evaluate_policy

    env = gym.make("Swimmer2Link-v0", max_episode_steps=5)
    _, lengths = evaluate_policy(
        HeuristicSwimmer(), env, 2, return_episode_rewards=True, warn=False
    )
    assert lengths == [5, 5]


def test_the_heuristic_takes_one_observation_and_refuses_another_tasks():
    assert HeuristicSwimmer().predict(VERTICAL) == (1, None)
    assert HeuristicSwimmer(width=2).predict(VERTICAL) == (0, None)
    with pytest.raises(ValueError, match="is for Swimmer2Link-v0"):
        HeuristicSwimmer().predict(np.zeros(8))
    with pytest.raises(ValueError, match="width must be"):
        HeuristicSwimmer(width=math.nan)
