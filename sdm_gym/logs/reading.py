"""From any log to checked arrays. Only the cells that a step uses have to be sound."""

import math
import os
import warnings
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from sdm_gym.arrays import Flags, Floats
from sdm_gym.learning.offline import Experience
from sdm_gym.logs import columns
from sdm_gym.logs.columnar import InMemory, ParquetFile
from sdm_gym.logs.columns import Names
from sdm_gym.logs.csv_file import CsvFile
from sdm_gym.logs.episodes import MinariTable
from sdm_gym.logs.table import GAPS, Batch, Table, fault, numbers, plain
from sdm_gym.spaces import Observations, declared_range

Reward = Callable[[Any, Any, Any], float]
_GAP = "the cell is empty, NaN or infinite. Fill it, or drop the row and end the episode there"


def read_log(
    source: Any,
    observations: Observations,
    action_space: Space[Any],
    /,
    reward: Names | Reward = None,
    **named: Names,
) -> Experience:
    """`named` gives the columns for any of the roles in `columns.USUAL`."""
    given = dict.fromkeys(columns.USUAL) | named
    if callable(reward):
        del given["reward"]
    else:
        given["reward"] = reward
    table = _open(source, observations, action_space, columns.expected(given))
    log = _Log(table, columns.find(table, given), observations, action_space)
    terminal = log.flag("terminated")
    goes_on = ~(terminal | log.flag("truncated") | log.is_last)
    forbidden = log.forbidden(goes_on | terminal)
    if forbidden.size:  # a last state with no mask cannot be valued
        goes_on[:-1] &= ~forbidden[1:].all(axis=1)
    has_step = goes_on | terminal
    if not has_step.any():
        raise ValueError(
            f"{table.title} holds no step: that takes two rows of one episode, one after the other"
        )
    is_seen = has_step | np.append(False, goes_on[:-1])
    states, actions = log.states(is_seen), log.actions(has_step)
    if not callable(reward):
        rewards = log.finite("reward", has_step)[:, 0]
        return Experience(states, actions, rewards, goes_on, terminal, forbidden)
    rewards = np.zeros(len(states))
    state, action = decoder(observations.space), decoder(action_space)
    for i in np.flatnonzero(has_step):
        paid = reward(state(states[i]), action(actions[i]), state(states[i + goes_on[i]]))
        if np.size(paid) != 1 or paid is None or not math.isfinite(np.asarray(paid).item()):
            raise ValueError(f"{table.title}, row {log.rows[i]}: the reward function gave {paid!r}")
        rewards[i] = np.asarray(paid).item()
    return Experience(states, actions, rewards, goes_on, terminal, forbidden)


def decoder(space: Any) -> Callable[[Floats], Any]:
    """A function from a row of coordinates to the member of `space` that has them."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return lambda row: row.astype(space.dtype).reshape(space.shape)[()]
    parts = list(space.values() if isinstance(space, spaces.Dict) else space)
    decoders, ends = list(map(decoder, parts)), np.cumsum([Observations(p).size for p in parts])

    def decode(row: Floats) -> Any:
        values = (each(part) for each, part in zip(decoders, np.split(row, ends), strict=False))
        if isinstance(space, spaces.Dict):
            return dict(zip(space.keys(), values, strict=True))
        return tuple(values)

    return decode


def _open(source: Any, observations: Observations, action_space: Any, names: list[str]) -> Table:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        is_parquet = path.suffix.lower() in (".parquet", ".pq")
        return ParquetFile(path) if is_parquet else CsvFile(path, names)
    if hasattr(source, "iterate_episodes"):
        return MinariTable(source, observations, action_space)
    return InMemory(source)


class _Log:
    """The numbers of each role, a row for each of the table's."""

    def __init__(
        self,
        table: Table,
        roles: dict[str, list[str]],
        observations: Observations,
        action_space: Space[Any],
    ) -> None:
        self._table, self._observations, self._action_space = table, observations, action_space
        self._labels = roles.pop("episode", [])
        self._sources: dict[str, list[str]] = {}  # the column that each number came from
        # These grow in place. Joining batches at the end would need twice the memory.
        stores = {role: array("d") for role in roles}
        rows, starts, self._latest_labels = array("q"), array("b"), dict[str, Any]()
        numeric = list(dict.fromkeys(name for names in roles.values() for name in names))
        for batch in table.batches(numeric, self._labels):
            for role, names in roles.items():
                stores[role].frombytes(self._gathered(batch, role, names).tobytes())
            rows.frombytes(batch.rows.astype(np.int64).tobytes())
            starts.frombytes(self._starts(batch).tobytes())
        if not rows:
            raise ValueError(f"{table.title} has no rows")
        self.rows = np.frombuffer(rows, np.int64)
        self.is_last: Flags = np.append(np.frombuffer(starts, np.bool_)[1:], True)
        self._values = {role: np.frombuffer(stores[role]).reshape(len(rows), -1) for role in roles}

    def _gathered(self, batch: Batch, role: str, names: list[str]) -> Floats:
        parts = [numbers(self._table, batch, name) for name in names]
        sources = [name for name, part in zip(names, parts, strict=True) for _ in part.T]
        needed = {
            "observations": self._observations.size,
            "actions": math.prod(self._action_space.shape or ()),
            "action_masks": len(self._sources.get(role, sources)),
        }.get(role, 1)
        if len(sources) != needed:
            raise ValueError(
                f"{self._table.title}: `{role}` needs {needed} numbers in a row, and "
                f"{', '.join(names)} gives {len(sources)}"
            )
        self._sources[role] = sources
        return np.hstack(parts)

    def _starts(self, batch: Batch) -> Flags:
        """Where a label differs from that in the row above."""
        starts = np.zeros(len(batch.rows), np.bool_)
        for name in self._labels:
            labels = batch.cells[name].reshape(len(starts)).astype(str)
            changes = labels != np.append(self._latest_labels.get(name, "\n"), labels[:-1])
            for i in np.flatnonzero(changes):
                if plain(labels[i]) in (*GAPS, "nan"):
                    raise fault(self._table, batch.rows[i], name, _GAP)
            starts, self._latest_labels[name] = starts | changes, labels[-1]
        return starts

    def _refuse(self, role: str, is_bad: Flags, problem: str) -> None:
        """Name the first bad cell, if there is one."""
        if is_bad.any():
            raise self._fault(role, is_bad, problem)

    def _fault(self, role: str, is_bad: Flags, problem: str) -> ValueError:
        i, k = np.unravel_index(is_bad.argmax(), is_bad.shape)
        problem = problem.replace("VALUE", f"{self._values[role][i, k]:g}", 1)
        return fault(self._table, self.rows[i], self._sources[role][k], problem)

    def finite(self, role: str, is_used: Flags) -> Floats:
        values = self._values[role]
        self._refuse(role, ~np.isfinite(values) & is_used[:, None], _GAP)
        return values

    def _flags(self, role: str, is_used: Flags) -> Flags:
        values = self.finite(role, is_used)
        is_odd = (values != 0) & (values != 1) & is_used[:, None]
        self._refuse(role, is_odd, "VALUE is no flag: write 0 or 1, or true or false")
        return np.equal(values, 1)

    def flag(self, role: str) -> Flags:
        """Nothing need have followed the last row of an episode."""
        if role not in self._values:
            return np.zeros(len(self.rows), np.bool_)
        return self._flags(role, ~self.is_last | ~np.isnan(self._values[role][:, 0]))[:, 0]

    def forbidden(self, is_used: Flags) -> Flags:
        if "action_masks" not in self._values:
            return np.zeros((len(self.rows), 0), np.bool_)
        allowed = self._flags("action_masks", is_used)
        is_empty = ~allowed.any(axis=1, keepdims=True)
        self._refuse("action_masks", is_empty & is_used[:, None], "the mask allows no action")
        return ~allowed

    def states(self, is_used: Flags) -> Floats:
        """A Box's bounds do not count, as in learning from an env."""
        states, seen = self.finite("observations", is_used), self._observations
        is_odd = np.zeros(states.shape, np.bool_)
        for k in np.flatnonzero(seen.categorical):
            is_odd[:, k] = is_used & (
                states[:, k] != states[:, k].round().clip(*seen.declared[:, k])
            )
        self._refuse("observations", is_odd, f"VALUE is not a category of {seen.space}")
        return states

    def actions(self, is_used: Flags) -> Floats:
        """A controller's output is often logged ahead of the actuator that limits it."""
        actions, space = self.finite("actions", is_used), self._action_space
        low, high = (np.ravel(side).astype(np.float64) for side in declared_range(space))
        rounding = 1e-6 * (high - low)  # a float32 bound is not the decimal that was logged
        is_outside = ((actions < low - rounding) | (actions > high + rounding)) & is_used[:, None]
        if not isinstance(space, spaces.Box):
            is_outside |= (actions != actions.round()) & is_used[:, None]
            self._refuse("actions", is_outside, f"VALUE is not an action of {space}")
        elif count := np.count_nonzero(is_outside):
            problem = (
                f"VALUE lies outside {space}. All {count:,} such are taken as its nearest bound"
            )
            warnings.warn(str(self._fault("actions", is_outside, problem)), stacklevel=4)
        return np.clip(actions, low, high, out=actions)
