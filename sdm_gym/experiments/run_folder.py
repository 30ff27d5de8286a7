"""A folder of runs, one file each, named by a hash of all the run's settings."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from sdm_gym.experiments.fingerprint import fingerprint
from sdm_gym.experiments.records import Failure, Result, Run
from sdm_gym.files import write_text


def file_name(*parts: object) -> str:
    """Join the parts into a name that any file system accepts."""
    return "_".join(re.sub(r"[^\w.-]+", "-", str(part))[:60] for part in parts)


class RunFolder:
    def __init__(self, experiment_folder: Path) -> None:
        self.folder = experiment_folder / "runs"
        self._fingerprint = cache(fingerprint)  # as the code was before the workers loaded it

    def code(self, run: Run) -> str:
        return self._fingerprint(run.agent, run.env, run.settings.get("baseline"))

    def get(self, run: Run) -> Result | None:
        """The stored result, or None if there is no whole one for exactly these settings."""
        try:
            result = Result.model_validate_json(self._path(run, "json").read_bytes())
        except FileNotFoundError, ValidationError:
            return None
        return result if result.run.key == run.key else None

    def retire(self, run: Run) -> None:
        """Set aside a result of other code, so that a folder redone in part mixes nothing."""
        with suppress(FileNotFoundError):
            self._path(run, "json").replace(self._path(run, "outdated"))

    def put(self, outcome: Result | Failure) -> None:
        log = self._path(outcome.run, "log")
        if isinstance(outcome, Failure):
            write_text(log, f"{outcome.run!r}\n\n{outcome.traceback or outcome.message}\n")
        else:
            stamped = outcome.model_copy(update={"code": self.code(outcome.run)})
            write_text(self._path(outcome.run, "json"), stamped.model_dump_json() + "\n")
            self._path(outcome.run, "outdated").unlink(missing_ok=True)
            log.unlink(missing_ok=True)

    def _path(self, run: Run, suffix: str) -> Path:
        return self.folder / f"{file_name(run.env, run.agent, run.seed, run.key)}.{suffix}"
