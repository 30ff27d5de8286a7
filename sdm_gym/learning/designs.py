"""What each class of settings stands for: a rule, an approximator's banks, and their growth."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from sdm_gym import checks
from sdm_gym.approximators.banks import Banks, Scheme
from sdm_gym.approximators.geometry import CATEGORY_RADIUS, Geometry
from sdm_gym.approximators.memory import Placement
from sdm_gym.approximators.store import Store
from sdm_gym.approximators.tiles import Tiling
from sdm_gym.arrays import Floats
from sdm_gym.learning import settings as kinds
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.growth.review import Growth
from sdm_gym.learning.replay.rule import TABLE_ON_TRIAL, Replay
from sdm_gym.learning.rule import Rule
from sdm_gym.learning.sarsa import Sarsa
from sdm_gym.spaces import UNBOUNDED, Observations


@dataclass(frozen=True)
class Design:
    rule: Rule
    scheme: Scheme
    radii: Floats  # of the first banks, one to a row
    growth: Growth | None = None
    prefill: Floats | None = None  # the bounds within which the banks start full

    def banks(self, observations: Observations, angles: Any) -> Banks:
        size, categorical = observations.size, observations.categorical
        angular = np.isin(range(size), checks.angles(angles, size))
        geometry = Geometry(self.radii, angular & ~categorical, categorical)
        return Banks(self.scheme, geometry, Store.empty(size, self.rule.columns()))


@singledispatch
def design(settings: Any, observations: Observations, actions: Floats, c: Constants) -> Design:
    """`actions` has a row for each action: how far apart they lie."""
    raise NotImplementedError


@design.register
def _sdm(
    settings: kinds.SDMSettings, observations: Observations, actions: Floats, c: Constants
) -> Design:
    scheme = Placement("threshold", 1, c.spacing, "random", settings.max_size, settings.max_size)
    return _growing(scheme, settings, observations, actions, c)


@design.register
def _cmac(
    settings: kinds.CMACSettings, observations: Observations, actions: Floats, c: Constants
) -> Design:
    scheme = Tiling(settings.n_tilings, settings.max_size)
    least = scheme.headroom(observations.size + 1)  # the first banks come whether or not they fit
    checks.whole("With these observations and n_tilings, max_size", settings.max_size, least)
    return _growing(scheme, settings, observations, actions, c)


def _growing(
    scheme: Scheme,
    settings: kinds.GrowingSettings,
    observations: Observations,
    actions: Floats,
    c: Constants,
) -> Design:
    size, is_table = observations.size, bool(observations.categorical.all())
    rule = Replay.empty(size, actions, settings, c)
    rule.tally["table"] = TABLE_ON_TRIAL * is_table
    radii = np.full((int(is_table), size), CATEGORY_RADIUS)
    return Design(rule, scheme, radii, Growth(0 * radii, c.first_review, c.check_every))


@design.register
def _paper_sdm(
    settings: kinds.PaperSDMSettings, observations: Observations, actions: Floats, c: Constants
) -> Design:
    if settings.radii is None:
        radii = _share_of_range(settings, observations, 0.1, "radii")
    else:
        radii = checks.radii(settings.radii, observations.size)
        radii[observations.categorical & np.isfinite(radii)] = CATEGORY_RADIUS
    count, size = len(actions), settings.max_size
    scheme = Placement.published(
        settings.allocation, settings.min_active, settings.eviction, size, count
    )
    rule = Sarsa.empty(observations.size, count, settings, bank_per_action=True)
    rule = rule._replace(allocate_on_prediction=settings.allocate_on_prediction)
    if settings.prefill:
        checks.whole("max_size times the number of actions", count * size, 0, checks.MAX_LOCATIONS)
    prefill = _bounds(settings, observations, "bounds") if settings.prefill else None
    return Design(rule, scheme, np.tile(radii, (count, 1)), prefill=prefill)


@design.register
def _paper_cmac(
    settings: kinds.PaperCMACSettings, observations: Observations, actions: Floats, c: Constants
) -> Design:
    n_tiles = checks.per_coordinate("n_tiles", settings.n_tiles, observations.size)
    checks.number("n_tiles", n_tiles.min(), 1)
    checks.finite("n_tiles", n_tiles)
    # The gain makes the learning rate the share of the error that one update corrects.
    rule = Sarsa.empty(observations.size, len(actions), settings, bank_per_action=False)
    rule = rule._replace(gain=float(settings.n_tilings))
    radii = _share_of_range(settings, observations, 0.5 / n_tiles, "bounds")
    return Design(rule, Tiling(settings.n_tilings, settings.max_size), radii[None])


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
