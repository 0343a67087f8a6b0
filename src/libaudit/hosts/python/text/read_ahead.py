"""Has a second process outline source while this one evaluates it. It changes no result, and may fail."""

import marshal
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from libaudit.hosts.python.text.channel import PIPE_SIZE, Channel

if TYPE_CHECKING:
    from libaudit.hosts.python.text.outline import Outline

MODULES_BEFORE_START = 60
"""A small audit is over before the reader could be of use."""
_MODULES_IN_A_PACKAGE = 10
_MOST_UNCLAIMED = 2**24
_LONGEST_WAIT = 1000
"""An outline that is not asked for within so many modules was a wrong guess."""
_FAILURES = (OSError, EOFError, ValueError)
_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); from libaudit.hosts.python.text.reader import serve; serve()"
)


class ReadAhead:
    def __init__(self) -> None:
        self._stack = ExitStack()
        self._files: object = None
        self._asked = 0
        self._channel: Channel | None = None
        self._ready: dict[bytes, tuple[bytes, int]] = {}
        self._unclaimed = 0

    def expect(self, files: object, modules: Sequence[tuple[str, str]]) -> None:
        """The name and path of each package that will be imported in due course."""
        try:
            if channel := self._channel_for(files, _MODULES_IN_A_PACKAGE * len(modules)):
                for name, path in modules:
                    channel.send(marshal.dumps((name, path, False)))
        except _FAILURES:
            self.stop()

    def take(self, files: object, name: str, path: str) -> "Outline | None":
        """None if the caller has to read it."""
        from libaudit.hosts.python.text.outline import Outline

        try:
            if channel := self._channel_for(files, 1):
                if data := self._answer(os.fsencode(path), channel):
                    return Outline(*marshal.loads(data))
                channel.send(marshal.dumps((name, path, True)))
        except _FAILURES:
            self.stop()
        return None

    def stop(self) -> None:
        self._channel, self._unclaimed = None, 0
        self._ready.clear()
        self._stack.close()

    def _channel_for(self, files: object, modules: int) -> Channel | None:
        """Other `files` get a new reader: the disk may have changed."""
        if files is not self._files:
            self.stop()
            self._files, self._asked = files, 0
        self._asked += modules
        if 0 <= self._asked - MODULES_BEFORE_START < modules:
            self._start()
        return self._channel

    def _answer(self, key: bytes, channel: Channel) -> bytes:
        ready = self._ready
        if key not in ready:
            for path, (_, arrived) in list(ready.items()):
                if self._unclaimed <= _MOST_UNCLAIMED and self._asked - arrived < _LONGEST_WAIT:
                    break
                self._unclaimed -= len(ready.pop(path)[0])
            for message in channel.receive():
                sent, _, data = message.partition(b"\0")
                ready[sent] = data, self._asked
                self._unclaimed += len(data)
        data, _ = ready.pop(key, (b"", 0))
        self._unclaimed -= len(data)
        return data

    def _start(self) -> None:
        if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
            return
        import fcntl
        import subprocess

        import libaudit

        # Isolated and without `site`, so that no code of any environment runs in it.
        command = [sys.executable, "-I", "-S", "-B", "-c", _PROGRAM, os.path.dirname(libaudit.__path__[0])]
        child = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._stack.enter_context(child)
        self._stack.callback(child.kill)
        assert child.stdin and child.stdout
        with suppress(OSError):
            fcntl.fcntl(child.stdout, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
        self._channel = Channel(child.stdout.fileno(), child.stdin.fileno())


current: ContextVar[ReadAhead | None] = ContextVar("read ahead", default=None)


@contextmanager
def reading_ahead() -> Iterator[None]:
    """For the command line. The API starts no process."""
    token = current.set(ahead := ReadAhead())
    try:
        yield
    finally:
        current.reset(token)
        ahead.stop()
