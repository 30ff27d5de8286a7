"""Writing a policy as a C source file and its header."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdm_gym.export.policy import Policy
from sdm_gym.export.tables import Tables
from sdm_gym.files import make_writable, write_text
from sdm_gym.spaces import leaves

_BANNER = "/* A policy exported by sdm-gym. Exporting again replaces this file."
_MOST_LISTED = 40  # parts of the observation, or actions, in the header's comment


def destinations(path: Path) -> tuple[Path, Path]:
    """The source and the header. Nobody asks for the header by name, so neither may be a user's."""
    if path.is_dir() or path.suffix not in ("", ".c", ".cpp"):
        raise ValueError(f"Export to a file whose name ends in .c or .cpp, not to {str(path)!r}")
    paths = path.with_suffix(path.suffix or ".c"), path.with_suffix(".h")
    for each in filter(Path.exists, paths):
        if each.stat().st_size and not each.read_bytes().startswith(_BANNER.encode()):
            raise FileExistsError(
                f"{each} is not an earlier export. Move it, or give another name."
            )
    make_writable(path.parent)
    return paths


def identifier(path: Path) -> str:
    name = "_".join(re.findall(r"[A-Za-z0-9]+", path.stem))
    return name if name[:1].isalpha() else f"policy_{name}".rstrip("_")


def write(
    policy: Policy, path: Path, notes: Sequence[str], is_correction: bool
) -> tuple[Path, Path]:
    """The source holds a copy of the header, so it never has to quote a file's name."""
    source_path, header_path = destinations(path)
    name, tables = identifier(path), Tables.of(policy)
    header = _filled(
        "policy.h.in",
        banner=_BANNER,
        description=_comment([*notes, "", *_layout(policy)]),
        name=name,
        NAME=name.upper(),
        observation_size=policy.observations.size,
        action_size=tables.constants["WIDTH"],
        mask_size=0 if policy.actions is None else len(policy.actions),
        hold=policy.hold,
        is_correction=int(is_correction),
    )
    lines = [f"#define {key} {_constant(value)}" for key, value in tables.constants.items()]
    lines += ["", f"typedef {_c_type(tables.arrays['laws'])} law_t;"]
    lines += [_table(key, array) for key, array in tables.arrays.items()]
    write_text(
        source_path, _filled("policy.c.in", header=header, name=name, tables="\n".join(lines))
    )
    write_text(header_path, header)
    return source_path, header_path


def _filled(template: str, /, **values: Any) -> str:
    return Template(files(__package__).joinpath(template).read_text("utf-8")).substitute(values)


def _comment(paragraphs: Sequence[str]) -> str:
    """With no `*`, `?`, backslash or control character left, text cannot leave its comment."""
    plain = (
        re.sub(r"[^\w !\"%'()+,./:;<=>\[\]{}-]", "_", each, flags=re.ASCII) for each in paragraphs
    )
    lines = (line for each in plain for line in textwrap.wrap(each, 96) or [""])
    return "\n".join(f" * {line}".rstrip() for line in lines)


def _layout(policy: Policy) -> Iterator[str]:
    yield "The observation is as the agent saw it: apply the env's wrappers, if any, first."
    first = 0
    for path, leaf in leaves(policy.observations.space):
        last = first + int(np.prod(leaf.shape)) - 1
        span = f"{first}..{last}" if last > first else first
        yield f"observation[{span}]: obs{''.join(f'[{key!r}]' for key in path)}, from {leaf}"
        first = last + 1
    yield f"action: from {policy.action_space}"
    if policy.actions is not None and len(policy.actions) <= _MOST_LISTED:
        yield f"mask: a byte for each of {', '.join(map(str, policy.actions))}"
    elif policy.actions is not None:
        yield "mask: a byte for each row of agent.actions"


def _constant(value: float) -> str:
    return f"{value!r}f" if isinstance(value, float) else str(int(value))


def _c_type(array: NDArray[Any]) -> str:
    return {"float32": "float", "float64": "double"}.get(array.dtype.name, f"{array.dtype.name}_t")


def _table(name: str, array: NDArray[Any]) -> str:
    """NumPy prints the fewest digits that give each number back. C has no empty arrays."""
    suffix = {"float32": "f", "uint64": "u"}.get(array.dtype.name, "")
    numbers = [text + suffix for text in array.ravel().astype(str).tolist()] or ["0"]
    per_line = 96 // (2 + max(map(len, numbers)))
    rows = (", ".join(numbers[i : i + per_line]) for i in range(0, len(numbers), per_line))
    body = ",\n    ".join(rows)
    return f"static const {_c_type(array)} {name}[{len(numbers)}] = {{\n    {body}\n}};"
