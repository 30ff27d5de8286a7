"""The module that registers a saved model's env, as in `train my_module:MyEnv-v0`.

A run folder may come from anyone, and must not choose what code runs. So it only names the
module, which is imported if this user has typed that very id in this working folder before.
"""

import hashlib
import os
import shlex
from contextlib import suppress
from pathlib import Path

import gymnasium as gym

from sdm_gym.files import write_text

_RECORD = "env_module.txt"


def record(model: Path, module: str) -> None:
    if module:
        write_text(model.with_name(_RECORD), f"{module}\n")
    else:
        model.with_name(_RECORD).unlink(missing_ok=True)


def allow(module: str, env_id: str) -> None:
    """Note that the user typed this id. With no home to write in, they will have to again."""
    if module:
        with suppress(OSError):
            write_text(_consent(f"{module}:{env_id}"), "")


def full_id(model: Path, env_id: str | None) -> str:
    """What to give `gym.make` for the env that this model file names."""
    if not env_id:
        raise ValueError(f"{model} names no env. Give --env ID or --env MODULE:ID.")
    module = "MODULE"
    if (path := model.with_name(_RECORD)).is_file():
        module = path.read_text(encoding="utf-8").strip()
        if _consent(f"{module}:{env_id}").exists():
            return f"{module}:{env_id}"
    elif env_id in gym.registry:
        return env_id
    raise ValueError(
        f"{model} names the env {env_id!r}, whose module is imported only if you ask. "
        f"Add: --env {shlex.quote(f'{module}:{env_id}')}"
    )


def _consent(env_id: str) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    name = hashlib.sha256(repr((Path.cwd(), env_id)).encode()).hexdigest()
    return Path(home, "sdm-gym", "typed-envs", name)
