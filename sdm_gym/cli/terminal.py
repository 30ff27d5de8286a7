"""Keep what happens to the terminal from costing any work."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def guarded() -> Iterator[None]:
    """A scheduler's SIGTERM and a lost connection's SIGHUP act as Ctrl-C, and printing is safe."""
    out: Any = _Output(sys.stdout)
    err: Any = _Output(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err), ExitStack() as stack:
        for each in _STOPS:
            if signal.getsignal(each) != signal.SIG_IGN:  # as under nohup
                stack.callback(signal.signal, each, signal.signal(each, _interrupt))
        yield


def _interrupt(*_: object) -> None:
    """A second signal, as a closing terminal sends, must not break the save after the first."""
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    if not error:
        raise KeyboardInterrupt


class _Output:
    """A stream that escapes what it cannot encode, and falls silent once nobody reads it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        try:
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPIPE):
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)
