"""Writing files so that neither a kill nor a second writer can damage them."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

lazy from filelock import FileLock, Timeout

_DRAFTS = f".{'[0-9a-f]' * 16}.part*"  # and their locks


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream for the file's new content. An earlier file stays whole until the new one is."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    for left in path.parent.glob(_DRAFTS):
        # Only a draft whose writer has died can be had, and letting go of it removes it.
        with suppress(OSError), _draft(path.with_name(left.name.removesuffix(".lock")), wait=False):
            pass
    with _draft(path.with_name(f".{secrets.token_hex(8)}.part"), wait=True) as draft:
        with draft.open("xb") as stream:
            if path.is_file():
                draft.chmod(path.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())


def make_writable(folder: Path) -> None:
    """Find out before the work, not after it, if its result cannot be saved."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Have a writable folder to oneself. A new one that stays empty is removed again."""
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    make_writable(folder)
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(folder / ".lock", wait=False))
        except Timeout:
            raise BlockingIOError(
                f"Another command is writing to {folder}. Wait for it, or give another --out."
            ) from None
        try:
            yield
        finally:
            stack.close()
            with suppress(OSError):
                for each in new:
                    each.rmdir()


@contextmanager
def _draft(path: Path, wait: bool) -> Iterator[Path]:
    with _locked(Path(f"{path}.lock"), wait):
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[None]:
    """The system frees the lock of a process that dies."""
    with FileLock(path, blocking=wait):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes no open file
                path.unlink()
