"""Reads `marshal` data of any Python from 3.8. `marshal` itself reads only its own, and trusts its input."""

import struct
from typing import Any, NamedTuple

from libaudit.packages.layout import Version

_CONSTANTS = {"N": None, "F": False, "T": True, "S": None, ".": None}
_FIXED_SIZES = {"g": 8, "y": 16}
_END = object()


class Code(NamedTuple):
    name: str
    instructions: bytes
    constants: tuple[Any, ...]
    names: tuple[str, ...]
    exception_table: bytes


def unmarshal(data: bytes, version: Version) -> Any:
    """Numbers other than small integers come back as None. Raises ValueError."""
    try:
        return _Reader(data, version).value()
    except (IndexError, struct.error, RecursionError) as error:
        raise ValueError("its bytecode is cut short or damaged") from error


class _Reader:
    def __init__(self, data: bytes, version: Version) -> None:
        self._data = data
        self._version = version
        self._place = 0
        self._shared: list[Any] = []

    def value(self) -> Any:
        tag = self._take(1)[0]
        if not tag & 0x80:
            return self._of_kind(chr(tag))
        number = len(self._shared)
        self._shared.append(None)
        self._shared[number] = value = self._of_kind(chr(tag & 0x7F))
        return value

    def _of_kind(self, kind: str) -> Any:
        if kind == "r":
            return self._shared[self._integer()]
        if kind in "zZ":
            return self._take(self._take(1)[0]).decode("latin-1")
        if kind in ")([<>:":
            count = self._take(1)[0] if kind == ")" else 3 if kind == ":" else self._integer()
            return tuple([self.value() for _ in range(count)])
        if kind in "suatA":
            data = self._take(self._integer())
            return data if kind == "s" else data.decode("utf-8", "replace")
        if kind == "c":
            return self._code()
        if kind == "i":
            return self._integer()
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind in "{}":
            return tuple((key, self.value()) for key in iter(self.value, _END))
        if kind == "0":
            return _END
        if kind not in "lgy":
            raise ValueError(f"its bytecode holds a value of the unknown kind {kind!r}")
        self._take(_FIXED_SIZES.get(kind) or 2 * abs(self._integer()))
        return None

    def _code(self) -> Code:
        is_old = self._version < (3, 11)
        self._take(24 if is_old else 20)
        fields = [self.value() for _ in range(8)]
        self._take(4)
        self.value()
        code = Code(
            fields[7 if is_old else 6], fields[0], fields[1], fields[2], b"" if is_old else self.value()
        )
        is_sound = all(map(isinstance, code, (str, bytes, tuple, tuple, bytes)))
        if not is_sound or not all(isinstance(name, str) for name in code.names):
            raise ValueError("its bytecode is damaged")
        return code

    def _integer(self) -> int:
        return int.from_bytes(self._take(4), "little", signed=True)

    def _take(self, size: int) -> bytes:
        start, self._place = self._place, self._place + size
        if size < 0 or self._place > len(self._data):
            raise IndexError
        return self._data[start : self._place]
