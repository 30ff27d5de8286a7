"""Which of a table's columns holds what."""

import warnings
from collections.abc import Sequence

import numpy as np

from sdm_gym import checks
from sdm_gym.logs.table import Table, plain

Names = str | Sequence[str] | None
# What a column is called where the user names none: by us, Gymnasium, Minari, D4RL and d3rlpy.
USUAL = {
    "observations": ("observations", "observation", "obs"),
    "actions": ("actions", "action"),
    "reward": ("reward", "rewards"),
    "terminated": ("terminated", "terminations", "terminals", "terminal"),
    "truncated": ("truncated", "truncations", "timeouts"),
    "episode": ("episode", "episode_id"),
    "action_masks": ("action_masks", "action_mask"),
}
_NEEDED = ("observations", "actions", "reward")
_DONE, _NEXT = ("done", "dones"), ("next_observations", "next_observation", "next_obs")


def listed(names: Names) -> list[str]:
    """A set, which has no order, counts as one name that no table has."""
    return [] if names is None else list(map(str, np.array(names, object).flat))


def expected(given: dict[str, Names]) -> list[str]:
    return [name for role, names in given.items() for name in listed(names) or USUAL[role]]


def find(table: Table, given: dict[str, Names]) -> dict[str, list[str]]:
    """The table's own names for the columns of each role that it has."""
    found = {}
    for role, names in given.items():
        usual = [name for name in USUAL[role] if name in map(plain, table.names)][:1]
        if wanted := listed(names) or usual:
            found[role] = [_match(table, name) for name in wanted]
        elif role in _NEEDED:
            function = ", or a function" * (role == "reward")
            raise ValueError(
                f"{table.title} has no column called {role!r}. Give as `{role}` the names of the "
                f"right ones{function}. It has: {', '.join(table.names) or 'no header'}"
            )
    _warn_of_unread(table, found)
    return found


def _warn_of_unread(table: Table, found: dict[str, list[str]]) -> None:
    """A replay buffer marks its steps in ways that would otherwise be passed over in silence."""
    ends_are_known = "terminated" in found and found.keys() & {"truncated", "episode"}
    advice = dict.fromkeys(_NEXT, "A step leads to the next row, so rows must be in order of time")
    if not ends_are_known:
        advice |= dict.fromkeys(
            _DONE, "Name it as `terminated` if it ends the task, or else as `truncated`"
        )
    for name in table.names:
        if plain(name) in advice and not any(name in names for names in found.values()):
            problem = f"{table.title}: the column {name!r} is not read"
            warnings.warn(f"{problem}. {advice[plain(name)]}", stacklevel=5)


def _match(table: Table, name: str) -> str:
    matches = [each for each in table.names if each == name]
    matches = matches or [each for each in table.names if plain(each) == plain(name)]
    if len(matches) > 1:
        raise ValueError(f"{table.title} has {len(matches)} columns called {name!r}")
    try:
        checks.check_names([] if matches else [name], table.names, "column")
    except ValueError as error:
        raise ValueError(f"{table.title}: {error}") from None
    return matches[0]
