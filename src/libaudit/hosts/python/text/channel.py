"""Messages over a pair of pipes. Unlike with `multiprocessing`, neither end waits when a pipe is full."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress

PIPE_SIZE = 2**20
_LENGTH = struct.Struct("I")


class Channel:
    def __init__(self, inward: int, outward: int) -> None:
        self.inward, self.outward = inward, outward
        self.unsent = bytearray()
        self._partial = b""
        os.set_blocking(inward, False)
        os.set_blocking(outward, False)

    def send(self, message: bytes) -> None:
        self.unsent += _LENGTH.pack(len(message)) + message
        self.flush()

    def flush(self) -> None:
        with suppress(BlockingIOError):
            del self.unsent[: os.write(self.outward, self.unsent)]

    def receive(self) -> Iterator[bytes]:
        """All that have arrived whole. Raises EOFError once the other end has closed."""
        try:
            fresh = os.read(self.inward, PIPE_SIZE)
        except BlockingIOError:
            return
        if not fresh:
            raise EOFError
        data, done = self._partial + fresh, 0
        while (start := done + _LENGTH.size) <= len(data):
            if (end := start + _LENGTH.unpack_from(data, done)[0]) > len(data):
                break
            yield data[start:end]
            done = end
        self._partial = data[done:]
