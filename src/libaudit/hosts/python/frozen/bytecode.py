"""What compiled Python code imports, and how surely. The numbers are those of each release's `opcode`."""

from collections.abc import Iterator
from typing import NamedTuple

from libaudit.hosts.python.frozen.unmarshal import Code
from libaudit.packages.layout import Version

_OPENS_LIBRARIES = frozenset({"CDLL", "PyDLL", "WinDLL", "LoadLibrary", "dlopen", "setdlopenflags"})
_IMPORT_ERRORS = frozenset({"ImportError", "Exception", "BaseException"})
_SETUP_FINALLY = 122


class _Opcodes(NamedTuple):
    import_name: int
    extended_argument: int
    load_constant: int
    load_name: int
    returns: tuple[int, ...]
    forward_jumps: tuple[int, ...]
    absolute_jumps: tuple[int, ...] = ()
    load_small_integer: int | None = None


_UP_TO_3_10 = _Opcodes(
    108, 144, 100, 101, (83,), (93, 110, 122, 143, 154, 162), (111, 112, 113, 114, 115, 121)
)
_OPCODES = {
    (3, 8): _UP_TO_3_10,
    (3, 9): _UP_TO_3_10._replace(forward_jumps=(93, 110, 122, 143, 154)),
    (3, 10): _UP_TO_3_10._replace(forward_jumps=(93, 110, 122, 143, 154)),
    (3, 11): _Opcodes(108, 144, 100, 101, (83,), (93, 110, 111, 112, 114, 115, 123, 128, 129)),
    (3, 12): _Opcodes(108, 144, 100, 101, (83, 121), (93, 110, 114, 115, 123, 128, 129)),
    (3, 13): _Opcodes(75, 71, 83, 92, (36, 103), (72, 79, 97, 98, 99, 100, 104)),
    (3, 14): _Opcodes(73, 69, 82, 93, (35,), (68, 70, 77, 100, 101, 102, 103, 106), load_small_integer=94),
    (3, 15): _Opcodes(72, 67, 81, 92, (33,), (66, 68, 76, 99, 100, 101, 102, 105), load_small_integer=93),
}


class Import(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]
    is_sure: bool
    """No condition, loop or `try` is around it."""
    is_guarded: bool
    """Under a `try`, in code that names an error which a failed import is."""


class _Instruction(NamedTuple):
    start: int
    end: int
    """After the caches that follow it."""
    opcode: int
    argument: int


def is_known(version: Version) -> bool:
    return version in _OPCODES


def imports_of(code: Code, version: Version, is_main: bool = False) -> Iterator[Import]:
    """Those of its own body, in order. `is_main` decides the test for `__main__`."""
    opcodes, guarded = _OPCODES[version], list(_guarded_ranges(code.exception_table))
    sure_from, catches = 0, not _IMPORT_ERRORS.isdisjoint(code.names)
    loaded: list[object] = [None, None]
    for start, end, opcode, argument in _instructions(code, version):
        if opcode == opcodes.import_name:
            is_lazy = version >= (3, 15) and argument & 1
            name = _at(code.names, argument >> 2 if version >= (3, 15) else argument)
            level, names = loaded[-2:]
            is_covered = any(start in part for part in guarded)
            is_sure = start >= sure_from and not is_lazy and not is_covered
            if isinstance(name, str) and isinstance(level, int):
                names = tuple(n for n in names if isinstance(n, str)) if isinstance(names, tuple) else ()
                yield Import(name, level, names, is_sure, is_covered and catches)
        elif opcode in opcodes.returns:  # the compiler copies a body's end into each of its branches
            sure_from = len(code.instructions)
        elif opcode in opcodes.forward_jumps or opcode in opcodes.absolute_jumps:
            distance = argument * (2 if version >= (3, 10) else 1)
            if version < (3, 11) and opcode == _SETUP_FINALLY:
                guarded.append(range(end, end + distance))
            if not (is_main and loaded[-2] == "__main__"):
                sure_from = max(sure_from, distance + (end if opcode in opcodes.forward_jumps else 0))
        constant = _at(code.constants, argument) if opcode == opcodes.load_constant else None
        loaded = [loaded[-1], argument if opcode == opcodes.load_small_integer else constant]


def functions_in(code: Code) -> list[Code]:
    """With its classes, at any depth."""
    found, seen = [code], set[int]()
    for outer in found:
        inner = {id(c): c for c in outer.constants if isinstance(c, Code) and id(c) not in seen}
        seen.update(inner)
        found += inner.values()
    return found[1:]


def functions_used(code: Code, version: Version) -> list[Code]:
    """Those that a module's body names, and so may call as it is imported, and those that they name."""
    load_name = _OPCODES[version].load_name
    functions = {inner.name: inner for inner in code.constants if isinstance(inner, Code)}
    names = [_at(code.names, i.argument) for i in _instructions(code, version) if i.opcode == load_name]
    used = []
    for name in names:
        if function := functions.pop(str(name), None):
            used.append(function)
            names += function.names
    return used


def opens_libraries(code: Code) -> bool:
    return not _OPENS_LIBRARIES.isdisjoint(code.names)


def _instructions(code: Code, version: Version) -> Iterator[_Instruction]:
    data, extended_argument = code.instructions, _OPCODES[version].extended_argument
    starts = [place for place in range(0, len(data) - 1, 2) if data[place]]
    high = 0
    for start, end in zip(starts, [*starts[1:], len(data)], strict=False):
        argument = high | data[start + 1]
        high = (argument << 8) & 0xFFFFFFFF if data[start] == extended_argument else 0
        if data[start] != extended_argument:
            yield _Instruction(start, end, data[start], argument)


def _guarded_ranges(table: bytes) -> Iterator[range]:
    """Each entry is four numbers of six-bit digits: start, length, handler and depth."""
    numbers, number = [], 0
    for byte in table:
        number = (number << 6 | byte & 0x3F) & 0xFFFFFFFF
        if not byte & 0x40:
            numbers.append(number)
            number = 0
    for start, length in zip(numbers[::4], numbers[1::4], strict=False):
        yield range(2 * start, 2 * (start + length))


def _at(values: tuple[object, ...], place: int) -> object:
    return values[place] if place < len(values) else None
