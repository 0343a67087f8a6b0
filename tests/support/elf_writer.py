"""Writes small shared objects directly, for tests that need thousands or what no linker would make.

Each has one segment, and no code but an extension module's entry point. The real loaders accept them.
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path

NEEDED, AUXILIARY, FILTER = 1, 0x7FFFFFFD, 0x7FFFFFFF
GLOBAL, WEAK, UNIQUE = 1, 2, 10
OBJECT, FUNCTION, TLS = 1, 2, 6
NOW, NOOPEN, NODEFLIB, PIE = 0x1, 0x40, 0x800, 0x8000000
_MACHINES = {"x86_64": 62, "aarch64": 183}
_RELOCATIONS = {
    "x86_64": {"got": 6, "plt": 7, "dynamic-tls": 16, "initial-exec": 18, "descriptor": 36},
    "aarch64": {"got": 1025, "plt": 1026, "dynamic-tls": 1028, "initial-exec": 1030, "descriptor": 1031},
}
# Fixed addresses. The entry point field holds _SLOTS, where fixtures/host.c finds the bindings.
_CODE, _MODULE, _GOT, _SLOTS, _SLOT_SIZE = 0x140, 0x160, 0x200, 0x220, 16
DEFINITION = _CODE
"""Where every symbol that an object defines lies."""


@dataclass
class Symbol:
    name: str
    defined: bool = True
    kind: int = FUNCTION
    binding: int = GLOBAL
    protected: bool = False
    version: str | None = None
    hidden: bool = False
    library: str | None = None
    """The file that a versioned reference names."""
    relocation: str | None = None


def reference(name, relocation="plt", **details):
    return Symbol(name, defined=False, relocation=relocation, **details)


@dataclass
class SharedObject:
    soname: str | None = None
    needs: list[str] = field(default_factory=list)
    filters: dict[str, int] = field(default_factory=dict)
    rpath: str | None = None
    runpath: str | None = None
    symbols: list[Symbol] = field(default_factory=list)
    versions: list[str] = field(default_factory=list)
    weak_versions: bool = False
    symbolic: bool = False
    flags_1: int = 0
    tls: tuple[int, int] | None = None
    """Size and alignment."""
    own_tls: str | None = None
    """The kind of a relocation that names its own block, without a symbol."""
    executable_stack: bool = False
    texts: list[str] = field(default_factory=list)
    module: str | None = None
    machine: str = "x86_64"

    @property
    def relocated(self):
        """The symbols that have a slot, in the slots' order."""
        return [symbol for symbol in self.symbols if symbol.relocation]

    def write(self, path):
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(self))
        return path

    def __bytes__(self):
        return _Writer(self).image()


def header_only(machine, wide=True, order="<"):
    """Enough of another platform's library for a loader to turn it down."""
    identity = b"\x7fELF" + bytes([2 if wide else 1, 1 if order == "<" else 2, 1])
    return (identity.ljust(16, b"\0") + struct.pack(order + "HHI", 3, machine, 1)).ljust(1024, b"\0")


def _hash(name):
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


class _Writer:
    def __init__(self, library):
        self.library = library
        self.symbols = list(library.symbols)
        if library.module:
            self.symbols += [Symbol(f"PyInit_{library.module}"), reference("PyModuleDef_Init", "got")]
        self.data = bytearray(_SLOTS + _SLOT_SIZE * (len(self.symbols) + 2))
        self.strings = bytearray(1)
        self.tags = []

    def string(self, text):
        start = len(self.strings)
        self.strings += text.encode() + b"\0"
        return start

    def table(self, tag, content):
        self.data += bytes(-len(self.data) % 8)
        self.tags.append((tag, len(self.data)))
        self.data += content

    def image(self):
        library = self.library
        self.tags += [(NEEDED, self.string(name)) for name in library.needs]
        self.tags += [(tag, self.string(name)) for name, tag in library.filters.items()]
        texts = {14: library.soname, 15: library.rpath, 29: library.runpath}
        self.tags += [(tag, self.string(text)) for tag, text in texts.items() if text is not None]
        self.tags += [(30, 2 * library.symbolic), (0x6FFFFFFB, library.flags_1), (11, 24), (3, _GOT)]
        for text in library.texts:
            self.string(text)
        self.add_symbols()
        self.add_versions()
        self.add_relocations()
        self.tags.append((10, len(self.strings)))
        self.table(5, self.strings)
        self.data += bytes(-len(self.data) % 8)
        dynamic = len(self.data)
        self.data += b"".join(struct.pack("<QQ", *tag) for tag in [*self.tags, (0, 0)])
        size = len(self.data)
        segments = [
            (1, 7, 0, size, size, 0x10000),
            (2, 6, dynamic, size - dynamic, size - dynamic, 8),
            (0x6474E551, 6 + library.executable_stack, 0, 0, 0, 16),
            *([(7, 4, _GOT, 0, *library.tls)] if library.tls else []),
        ]
        header = header_only(_MACHINES[library.machine])[:24]
        header += struct.pack("<QQQIHHHHHH", _SLOTS, 64, 0, 0, 64, 56, len(segments), 64, 0, 0)
        for kind, flags, start, *sizes in segments:
            header += struct.pack("<IIQQQQQQ", kind, flags, start, start, start, *sizes)
        self.data[: len(header)] = header
        return bytes(self.data)

    def add_symbols(self):
        rows = [bytes(24)]
        for symbol in self.symbols:
            value = _CODE if symbol.defined and symbol.kind != TLS else 0
            fields = symbol.binding << 4 | symbol.kind, 3 * symbol.protected, symbol.defined, value, 0
            rows.append(struct.pack("<IBBHQQ", self.string(symbol.name), *fields))
        self.table(6, b"".join(rows))
        count = len(rows)  # one bucket, whose chain runs from the last symbol to the first
        self.table(4, struct.pack(f"<{count + 3}I", 1, count, count - 1, 0, *range(count - 1)))

    def add_versions(self):
        library = self.library
        index = {(None, version): 2 + place for place, version in enumerate(library.versions)}
        wanted = {}
        for symbol in self.symbols:
            if symbol.library and (symbol.library, symbol.version) not in index:
                index[symbol.library, symbol.version] = 2 + len(index)
                wanted.setdefault(symbol.library, []).append(symbol.version)
        if not index:
            return
        numbers = [index.get((s.library, s.version), 1) | 0x8000 * s.hidden for s in self.symbols]
        self.table(0x6FFFFFF0, struct.pack(f"<{len(numbers) + 1}H", 0, *numbers))
        if library.versions:
            names, rows = [library.soname or "base", *library.versions], b""
            for number, name in enumerate(names, 1):
                fields = 1, number == 1, number, 1, _hash(name), 20, 28 * (number < len(names))
                rows += struct.pack("<HHHHIIIII", *fields, self.string(name), 0)
            self.table(0x6FFFFFFC, rows)
            self.tags.append((0x6FFFFFFD, len(names)))
        if wanted:
            rows = b""
            for place, (file, versions) in enumerate(wanted.items(), 1):
                following = (16 + 16 * len(versions)) * (place < len(wanted))
                rows += struct.pack("<HHIII", 1, len(versions), self.string(file), 16, following)
                for name in versions:
                    fields = _hash(name), 2 * library.weak_versions, index[file, name], self.string(name)
                    rows += struct.pack("<IHHII", *fields, 16 * (name != versions[-1]))
            self.table(0x6FFFFFFE, rows)
            self.tags.append((0x6FFFFFFF, len(wanted)))

    def add_relocations(self):
        library = self.library
        wanted = [(number, s.relocation) for number, s in enumerate(self.symbols, 1) if s.relocation]
        slots = [_SLOTS + _SLOT_SIZE * place for place in range(1, len(wanted) + 2)]
        struct.pack_into("<Q", self.data, _SLOTS, len(library.relocated))
        if library.module:  # x86-64 only: lea module(%rip), %rdi; jmp *PyModuleDef_Init
            distances = _MODULE - _CODE - 7, slots[-2] - _CODE - 13
            struct.pack_into(
                "<3si2si", self.data, _CODE, b"\x48\x8d\x3d", distances[0], b"\xff\x25", distances[1]
            )
        entries = list(zip(slots, wanted, strict=False))
        if library.own_tls:  # first, where GNU ld puts relocations without a symbol
            entries.insert(0, (slots[-1], (0, library.own_tls)))
        eager, lazy = b"", b""
        for slot, (number, kind) in entries:
            row = struct.pack("<QIIq", slot, _RELOCATIONS[library.machine][kind], number, 0)
            if kind in ("plt", "descriptor"):
                lazy += row
            else:
                eager += row
        if eager:
            self.table(7, eager)
            self.tags += [(8, len(eager)), (9, 24)]
        if lazy:
            self.table(23, lazy)
            self.tags += [(2, len(lazy)), (20, 7)]
