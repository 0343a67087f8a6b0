"""Has a second process outline source while this one evaluates it. It changes no result, and may fail."""

import marshal
import os
import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from libaudit.hosts.python.text.outline import Outline

MODULES_BEFORE_START = 60
"""A small audit is over before the reader could be of use."""
_MOST_UNCLAIMED = 2**22
_PIPE_SIZE = 2**20
_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); from libaudit.hosts.python.text.reader import serve; serve()"
)


class ReadAhead:
    def __init__(self) -> None:
        self._stack = ExitStack()
        self._files: object = None
        self._asked = 0
        self._pipes: tuple[Connection, Connection] | None = None
        self._ready: dict[bytes, bytes] = {}

    def take(self, files: object, name: str, path: str) -> "Outline | None":
        """None if the caller has to read it. Other `files` get a new reader: the disk may have changed."""
        from libaudit.hosts.python.text.outline import Outline

        if files is not self._files:
            self.stop()
            self._files, self._asked = files, 0
        self._asked += 1
        try:
            if self._asked == MODULES_BEFORE_START:
                self._start()
            data = self._answer(name, path, *self._pipes) if self._pipes else None
        except (OSError, EOFError, ValueError):
            self.stop()
            return None
        return Outline(*marshal.loads(data)) if data else None

    def stop(self) -> None:
        self._pipes = None
        self._ready.clear()
        self._stack.close()

    def _answer(self, name: str, path: str, hints: "Connection", answers: "Connection") -> bytes | None:
        ready, key = self._ready, os.fsencode(path)
        while key not in ready and select.select([answers], [], [], 0)[0]:
            sent, _, data = answers.recv_bytes().partition(b"\0")
            ready[sent] = data
        if key in ready:
            return ready.pop(key)
        hints.send_bytes(marshal.dumps((name, path)))
        unclaimed = sum(map(len, ready.values()))
        while unclaimed > _MOST_UNCLAIMED:
            unclaimed -= len(ready.pop(next(iter(ready))))
        return None

    def _start(self) -> None:
        if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
            return
        import fcntl
        import subprocess
        from multiprocessing.connection import Pipe

        import libaudit

        with ExitStack() as theirs:
            (their_hints, hints), (answers, their_answers) = Pipe(duplex=False), Pipe(duplex=False)
            theirs.enter_context(their_hints), theirs.enter_context(their_answers)
            self._stack.enter_context(hints), self._stack.enter_context(answers)
            with suppress(OSError):
                fcntl.fcntl(answers.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
            # Isolated and without `site`, so that no code of any environment runs in it.
            command = [
                sys.executable,
                "-I",
                "-S",
                "-B",
                "-c",
                _PROGRAM,
                os.path.dirname(libaudit.__path__[0]),
            ]
            child = subprocess.Popen(
                command, stdin=their_hints.fileno(), stdout=their_answers.fileno(), stderr=subprocess.DEVNULL
            )
        self._stack.callback(child.wait)
        self._stack.callback(child.kill)
        self._pipes = hints, answers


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
