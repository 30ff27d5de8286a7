"""A digest of the code that decides a run, so that a stored run is redone when that changes."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import gymnasium as gym

from sdm_gym.experiments import controllers
from sdm_gym.experiments.contestants import OWN_AGENTS, SB3_AGENTS
from sdm_gym.experiments.presets import registered_id

_HERE = Path(__file__).parent
_PACKAGE = _HERE.parent
_LEARNING = ("_jit", "agents", "approximators", "learning")  # and all that these folders import
_SCORING = ("execution.py", "evaluation.py", "contestants.py", "../playing.py", "../replies.py")
_CONTROLLING = ("controllers.py", "../agents/plant_actions.py")


def fingerprint(agent: str, env_id: str, baseline: str | None = None) -> str:
    parts = [(_HERE / name).read_bytes() for name in _SCORING] + _env(env_id)
    libraries = ["gymnasium", "numpy"]
    if agent in OWN_AGENTS:
        files = [file for name in _LEARNING for file in (_PACKAGE / name).rglob("*.py")]
        parts += _with_imports(files, _PACKAGE.parent, _PACKAGE.name)
    elif agent in SB3_AGENTS:
        parts.append((_HERE / "sb3.py").read_bytes())
        libraries += ["stable_baselines3", "torch"]
    elif agent == "heuristic":
        parts += _module("sdm_gym.envs.heuristic")
    if controller := (agent if controllers.is_name(agent) else baseline):
        parts += [(_HERE / name).read_bytes() for name in _CONTROLLING]
        parts += _module(controller.partition(":")[0])
    return digest(*parts, *map(_version, libraries))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _env(env_id: str) -> list[Any]:
    """How the env is registered, and the modules that make and wrap it."""
    parts = _module(env_id.rpartition(":")[0])
    spec = gym.spec(registered_id(env_id))
    wrappers = spec.additional_wrappers
    makers = [spec.entry_point, spec.vector_entry_point, *(each.entry_point for each in wrappers)]
    for maker in filter(None, makers):
        inner: Any = getattr(maker, "func", maker)  # a class, a function or "module:name"
        parts += _module(getattr(inner, "__module__", inner).partition(":")[0])
    registration = spec.id, spec.max_episode_steps, spec.kwargs, makers, wrappers
    return [*parts, re.sub(r" at 0x\w+", "", repr(registration))]  # addresses differ each time


def _module(name: str) -> list[Any]:
    file = Path((name and getattr(import_module(name), "__file__", None)) or "")
    if not file.is_file():  # as in a notebook
        return []
    root = file.parents[name.count(".") + (file.stem == "__init__")]
    return _with_imports([file], root, name.partition(".")[0])


def _with_imports(files: Iterable[Path], root: Path, package: str) -> list[Any]:
    """These files and those of their project that they import, and versions of the libraries."""
    waiting, sources, libraries = list(files), {}, set()
    is_installed = root.name.endswith("-packages")  # then its neighbours are other projects
    while waiting:
        if (file := waiting.pop()) in sources or not file.is_file():
            continue
        sources[file] = file.read_bytes()
        for path in _imports(file, root) if file.suffix == ".py" else ():
            top = path.relative_to(root).parts[0]
            libraries.add(top)
            is_own = top == package or not (is_installed or top == _PACKAGE.name)
            if is_own and top != "gymnasium" and path != _PACKAGE:  # which imports everything
                waiting += [path.with_suffix(".py"), path / "__init__.py"]
    libraries -= {*sys.stdlib_module_names, _PACKAGE.name}
    return [*(sources[file] for file in sorted(sources)), *map(_version, sorted(libraries))]


def _imports(file: Path, root: Path) -> Iterator[Path]:
    """Where each name that a file imports would lie, if it were a module of the same project."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (root.joinpath(*each.name.split(".")) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = file.parents[node.level - 1] if node.level else root
            if (module := base.joinpath(*(node.module or "").split("."))).parent.is_relative_to(
                root
            ):
                yield from (module, *(module / each.name for each in node.names))


def _version(library: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    return None
