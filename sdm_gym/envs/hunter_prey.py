"""The paper's Hunter-Prey task, seen from the prey."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sdm_gym import checks
from sdm_gym._jit import helper
from sdm_gym.angles import wrap
from sdm_gym.arrays import Floats, Floats32, Words
from sdm_gym.envs import inputs, scenes
from sdm_gym.envs.base import DynamicsEnv
from sdm_gym.envs.canvas import Frame
from sdm_gym.envs.vector import DynamicsVectorEnv
from sdm_gym.rng import random, uniform

STRIDE = 5.0  # of the prey and of the hunters
REACH = 5.0  # the radius of the capture circle
START_RADIUS, SIGHT = 50.0, 100.0
TURN, TURN_CHANCE = 0.2, 0.15  # each way
GAP_TOLERANCE = 0.6
STEP_REWARD, KILL_REWARD, CAPTURE_REWARD = -1.0, 1.0, -200.0
HEADINGS = ((0.0, 1.0), (0.0, -1.0), (1.0, 0.0), (-1.0, 0.0))  # north, south, east, west
MAX_HUNTERS = 1000

# The state is a record for each hunter, then four numbers counted from the end.
DISTANCE, ANGLE, STATUS, RECORD = 0, 1, 2, 3
N_ALIVE, CAPTURED, PREY_X, PREY_Y = -4, -3, -2, -1  # no rule needs the last three; drawing does
ALIVE, JUST_KILLED, DEAD = 0.0, 1.0, 2.0


class HunterPrey(NamedTuple):
    n_hunters: int
    n_to_capture: int
    n_to_survive: int

    def start(self, state: Floats, rng: Words) -> None:
        end = RECORD * self.n_hunters
        for hunter in range(0, end, RECORD):
            state[hunter + DISTANCE] = START_RADIUS * math.sqrt(random(rng))
            state[hunter + ANGLE] = uniform(rng, -math.pi, math.pi)
            state[hunter + STATUS] = ALIVE
        state[N_ALIVE] = self.n_hunters
        state[CAPTURED] = state[PREY_X] = state[PREY_Y] = 0.0

    def move(self, state: Floats, action: int, rng: Words) -> tuple[float, bool]:
        end = RECORD * self.n_hunters
        east, north = HEADINGS[action]
        _move_prey(state, end, STRIDE * east, STRIDE * north)
        _move_hunters(state, end, _count_within(state, end, 2 * REACH) >= self.n_to_survive, rng)
        in_reach = _count_within(state, end, REACH)
        reward = STEP_REWARD
        if 0 < in_reach < self.n_to_survive:
            _kill_closest(state, end)
            reward = KILL_REWARD
        elif (
            in_reach >= self.n_to_capture
            and _widest_gap(state, end) <= math.tau / self.n_to_capture + GAP_TOLERANCE
        ):
            state[CAPTURED] = 1.0
            return CAPTURE_REWARD, True
        return reward, state[N_ALIVE] < self.n_to_capture

    def observe(self, state: Floats, observation: Floats32) -> None:
        for slot in range(self.n_hunters):
            hunter = RECORD * slot
            alive = state[hunter + STATUS] == ALIVE
            observation[2 * slot] = min(state[hunter + DISTANCE], SIGHT) if alive else SIGHT
            observation[2 * slot + 1] = state[hunter + ANGLE] if alive else 0.0
        observation[-1] = state[N_ALIVE]


@helper
def _move_prey(state: Floats, end: int, east: float, north: float) -> None:
    state[PREY_X] += east
    state[PREY_Y] += north
    for hunter in range(0, end, RECORD):
        if state[hunter + STATUS] != ALIVE:
            state[hunter + STATUS] = DEAD
            continue
        distance, angle = state[hunter + DISTANCE], state[hunter + ANGLE]
        x, y = distance * math.cos(angle) - east, distance * math.sin(angle) - north
        state[hunter + DISTANCE], state[hunter + ANGLE] = math.sqrt(x * x + y * y), math.atan2(y, x)


@helper
def _move_hunters(state: Floats, end: int, supported: bool, rng: Words) -> None:
    for hunter in range(0, end, RECORD):
        if state[hunter + STATUS] != ALIVE:
            continue
        distance, draw = state[hunter + DISTANCE], random(rng)
        if draw < 2 * TURN_CHANCE:
            turn = TURN if draw < TURN_CHANCE else -TURN
            state[hunter + ANGLE] = wrap(state[hunter + ANGLE] + turn)
        elif distance <= 2 * REACH and not supported:
            state[hunter + DISTANCE] = distance + STRIDE
        elif distance > REACH:
            state[hunter + DISTANCE] = distance - STRIDE


@helper
def _is_within(state: Floats, hunter: int, radius: float) -> bool:
    return bool(state[hunter + STATUS] == ALIVE and state[hunter + DISTANCE] <= radius)


@helper
def _count_within(state: Floats, end: int, radius: float) -> int:
    count = 0
    for hunter in range(0, end, RECORD):
        count += _is_within(state, hunter, radius)
    return count


@helper
def _kill_closest(state: Floats, end: int) -> None:
    closest, least = 0, math.inf
    for hunter in range(0, end, RECORD):
        if state[hunter + STATUS] == ALIVE and state[hunter + DISTANCE] < least:
            closest, least = hunter, state[hunter + DISTANCE]
    state[closest + STATUS] = JUST_KILLED
    state[N_ALIVE] -= 1


@helper
def _widest_gap(state: Floats, end: int) -> float:
    """The widest angle between neighbours among the hunters in reach."""
    widest = 0.0
    for hunter in range(0, end, RECORD):
        if _is_within(state, hunter, REACH):
            gap = math.tau
            for other in range(0, end, RECORD):
                ahead = (state[other + ANGLE] - state[hunter + ANGLE]) % math.tau
                if _is_within(state, other, REACH) and 0 < ahead < gap:
                    gap = ahead
            widest = max(widest, gap)
    return widest


class HunterPreyEnv(DynamicsEnv):
    """Be the prey: pick the hunters off one by one before they surround you.

    Observation: each hunter's distance (at most 100) and angle from the prey, then the number
    alive. A dead hunter reads (100, 0). Hunters start uniformly in the disc of radius 50.
    Actions: 0, 1, 2, 3 move the prey 5 units north, south, east, west.
    Step: after the prey, each live hunter turns 0.2 round it, either way with probability 0.15.
    Otherwise it comes 5 closer, or holds its place if within 5; but if it is within 10 and fewer
    than `n_to_survive` hunters are, it backs off by 5.
    Reward: of the hunters now within 5, if there are some but fewer than `n_to_survive`, the
    closest is killed: +1. If there are at least `n_to_capture`, with no gap between neighbours
    wider than 2 pi / `n_to_capture` + 0.6, the prey is captured: -200. Otherwise -1.
    The episode terminates on capture, or with `info["is_success"]` once fewer than
    `n_to_capture` hunters live.

    Args:
        n_hunters: The paper's H.
        n_to_capture: The paper's C; by default all the hunters.
        n_to_survive: The paper's K.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        n_hunters: int = 2,
        n_to_capture: int | None = None,
        n_to_survive: int = 2,
        render_mode: str | None = None,
    ) -> None:
        self.n_hunters = count = checks.whole("n_hunters", n_hunters, 1, MAX_HUNTERS)
        self.n_to_capture = checks.whole(
            "n_to_capture", count if n_to_capture is None else n_to_capture, 1, count
        )
        self.n_to_survive = checks.whole("n_to_survive", n_to_survive, 1, MAX_HUNTERS)
        low = np.array([0, -math.pi] * count + [0], dtype=np.float32)
        high = np.array([SIGHT, math.pi] * count + [count], dtype=np.float32)
        super().__init__(
            HunterPrey(count, self.n_to_capture, self.n_to_survive),
            spaces.Box(low, high),
            spaces.Discrete(len(HEADINGS)),
            state_size=RECORD * count - N_ALIVE,
            angles=tuple(range(1, 2 * count, 2)),
            render_mode=render_mode,
        )

    def is_success(self, state: Floats) -> bool:
        return bool(state[N_ALIVE] < self.n_to_capture)

    def start_state(self, values: Any) -> Floats:
        observation = inputs.start_observation(values, self.observation_space)
        places, n_alive = observation[:-1].reshape(-1, 2), observation[-1]
        look_dead = np.flatnonzero((places == (SIGHT, 0)).all(axis=1))
        fewest = max(self.n_to_capture, self.n_hunters - len(look_dead))
        if n_alive not in range(fewest, self.n_hunters + 1):
            raise ValueError(
                f"The start state has {n_alive:g} hunters alive, where it needs a whole number "
                f"from {fewest} to {self.n_hunters}: at least n_to_capture live, and a dead one "
                f"reads ({SIGHT:g}, 0)."
            )
        state = np.zeros_like(self.state)
        hunters = state[:N_ALIVE].reshape(-1, RECORD)
        hunters[:, DISTANCE], hunters[:, ANGLE] = places.clip([0, -math.pi], [SIGHT, math.pi]).T
        hunters[look_dead[: self.n_hunters - int(n_alive)], STATUS] = DEAD
        state[N_ALIVE] = n_alive
        return state

    def draw(self) -> Frame:
        state = self.state
        hunters = state[:N_ALIVE].reshape(-1, RECORD)
        places = hunters[:, DISTANCE] * np.exp(1j * hunters[:, ANGLE])
        return scenes.hunter_prey(
            prey=(state[PREY_X], state[PREY_Y]),
            hunters=places[hunters[:, STATUS] == ALIVE].tolist(),
            killed=places[hunters[:, STATUS] == JUST_KILLED].tolist(),
            reach=REACH,
            captured=bool(state[CAPTURED]),
        )


HunterPreyVectorEnv = partial(DynamicsVectorEnv, HunterPreyEnv)
