"""What each class of settings stands for: a rule, an approximator's banks, and their growth."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from sdm_gym import checks
from sdm_gym.approximators.banks import Banks, Scheme
from sdm_gym.approximators.geometry import CATEGORY_RADIUS, Geometry
from sdm_gym.approximators.memory import Placement
from sdm_gym.approximators.store import Store
from sdm_gym.approximators.tiles import Tiling
from sdm_gym.arrays import Floats
from sdm_gym.learning import settings as kinds
from sdm_gym.learning.actor.actuators import actuators_of
from sdm_gym.learning.actor.memories import Memories
from sdm_gym.learning.actor.review import ActorReviews
from sdm_gym.learning.actor.rule import ActorCritic
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.growth.review import Growth
from sdm_gym.learning.replay.rule import TABLE_ON_TRIAL, Replay
from sdm_gym.learning.rule import Rule, ValueRule
from sdm_gym.learning.sarsa import Sarsa
from sdm_gym.spaces import UNBOUNDED, Observations


class Task(NamedTuple):
    observations: Observations
    action_space: Any
    vectors: Floats  # the numbers of each action in the table
    is_continuous: bool


class Design(NamedTuple):
    rule: Rule
    banks: Any  # Banks, or an actor's Memories
    growth: Any = None  # Growth, or ActorReviews
    prefill: Floats | None = None  # the bounds within which the banks start full


def _geometry(radii: Floats, settings: kinds.Settings, observations: Observations) -> Geometry:
    size, categorical = observations.size, observations.categorical
    angular = np.isin(range(size), checks.angles(settings.angles, size))
    return Geometry(radii, angular & ~categorical, categorical)


def _banks(
    scheme: Scheme, radii: Floats, rule: ValueRule, settings: kinds.Settings, task: Task
) -> Banks:
    geometry = _geometry(radii, settings, task.observations)
    return Banks(scheme, geometry, Store.empty(task.observations.size, rule.columns()))


@singledispatch
def design(settings: Any, task: Task, c: Constants) -> Design:
    raise NotImplementedError


@design.register
def _sdm(settings: kinds.SDMSettings, task: Task, c: Constants) -> Design:
    if task.is_continuous:
        return _actor(settings, task, 0, c)
    scheme = Placement("threshold", 1, c.spacing, "random", settings.max_size, settings.max_size)
    return _growing(scheme, settings, task, c)


@design.register
def _cmac(settings: kinds.CMACSettings, task: Task, c: Constants) -> Design:
    if task.is_continuous:
        return _actor(settings, task, settings.n_tilings, c)
    scheme = Tiling(settings.n_tilings, settings.max_size)
    least = scheme.headroom(
        task.observations.size + 1
    )  # the first banks come even if they do not fit
    checks.whole("With these observations and n_tilings, max_size", settings.max_size, least)
    return _growing(scheme, settings, task, c)


def _actor(settings: kinds.GrowingSettings, task: Task, n_tilings: int, c: Constants) -> Design:
    observations, actuators = task.observations, actuators_of(task.action_space)
    checks.whole("With continuous actions, max_size", settings.max_size, 2 * c.actor.actor_banks)
    geometry = _geometry(np.zeros((0, observations.size)), settings, observations)
    sizes = len(actuators), settings.max_size, n_tilings
    memories = Memories.sized(geometry, observations.declared, *sizes, c.actor)
    rule = ActorCritic.empty(observations.size, actuators, settings, c)
    return Design(rule, memories, ActorReviews(c.first_review, c.check_every))


def _growing(scheme: Scheme, settings: kinds.GrowingSettings, task: Task, c: Constants) -> Design:
    size, is_table = task.observations.size, bool(task.observations.categorical.all())
    # Along each axis a Box's actions run from 0 to 1. Others lie 1 apart, too far to share.
    span = np.ptp(task.vectors, axis=0) * isinstance(task.action_space, Box)
    rule = Replay.empty(size, task.vectors / np.where(span, span, 1), settings, c)
    rule.tally["table"] = TABLE_ON_TRIAL * is_table
    radii = np.full((int(is_table), size), CATEGORY_RADIUS)
    growth = Growth(0 * radii, c.first_review, c.check_every)
    return Design(rule, _banks(scheme, radii, rule, settings, task), growth)


@design.register
def _paper_sdm(settings: kinds.PaperSDMSettings, task: Task, c: Constants) -> Design:
    observations = task.observations
    if settings.radii is None:
        radii = _share_of_range(settings, observations, 0.1, "radii")
    else:
        radii = checks.radii(settings.radii, observations.size)
        radii[observations.categorical & np.isfinite(radii)] = CATEGORY_RADIUS
    count, size = len(task.vectors), settings.max_size
    scheme = Placement.published(
        settings.allocation, settings.min_active, settings.eviction, size, count
    )
    rule = Sarsa.empty(observations.size, count, settings, bank_per_action=True)
    rule = rule._replace(allocate_on_prediction=settings.allocate_on_prediction)
    if settings.prefill:
        checks.whole("max_size times the number of actions", count * size, 0, checks.MAX_LOCATIONS)
    prefill = _bounds(settings, observations, "bounds") if settings.prefill else None
    return Design(
        rule, _banks(scheme, np.tile(radii, (count, 1)), rule, settings, task), prefill=prefill
    )


@design.register
def _paper_cmac(settings: kinds.PaperCMACSettings, task: Task, c: Constants) -> Design:
    observations = task.observations
    n_tiles = checks.per_coordinate("n_tiles", settings.n_tiles, observations.size)
    checks.number("n_tiles", n_tiles.min(), 1)
    checks.finite("n_tiles", n_tiles)
    # The gain makes the learning rate the share of the error that one update corrects.
    rule = Sarsa.empty(observations.size, len(task.vectors), settings, bank_per_action=False)
    rule = rule._replace(gain=float(settings.n_tilings))
    radii = _share_of_range(settings, observations, 0.5 / n_tiles, "bounds")
    scheme = Tiling(settings.n_tilings, settings.max_size)
    return Design(rule, _banks(scheme, radii[None], rule, settings, task))


def _bounds(settings: kinds.PaperSettings, observations: Observations, remedy: str) -> Floats:
    if settings.bounds is not None:
        return checks.bounds(settings.bounds, observations.size)
    for coordinate in np.flatnonzero(np.abs(observations.declared).max(axis=0) > UNBOUNDED):
        raise ValueError(
            f"Coordinate {coordinate} has no usable bounds, and the paper's agents do not "
            f"find scales from data. Give {remedy}, or use the default agent."
        )
    return observations.declared


def _share_of_range(
    settings: kinds.PaperSettings, observations: Observations, share: Any, remedy: str
) -> Floats:
    low, high = _bounds(settings, observations, remedy)
    radii = np.where(high > low, (high - low) * share, np.inf)
    return np.where(observations.categorical, CATEGORY_RADIUS, radii)
