"""Makes a random environment from a seed: a few packages that ship rival copies of a few libraries."""

import os
import random
from dataclasses import dataclass, field
from pathlib import Path

from libaudit.loader.records import Mode
from tests.support import elf_writer as elf
from tests.support.elf_writer import SharedObject, Symbol, reference

FAMILIES = "abdef"
SYSTEM_LIBRARY = "libanl.so.1"
"""Part of glibc, and nothing else loads it."""
_SHARED = ("shared1", "shared2", "shared3")
_UNIQUE = ("unique1", "unique2")


@dataclass
class Load:
    request: str
    mode: Mode
    is_module: bool = False
    guarded: bool = False


@dataclass
class Case:
    prefix: Path
    site: Path
    packages: dict[str, list[Load]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    objects: dict[tuple[int, int], SharedObject] = field(default_factory=dict)
    """By device and inode."""
    program_has_rpath: bool = False

    @property
    def working_folder(self):
        return self.prefix / "cwd"

    def object_at(self, path):
        return self.objects.get(_identity(path))


def generate(seed, prefix, site, machine="x86_64", libc="glibc"):
    return _Generator(seed, Case(prefix, site), machine, libc).case()


def _identity(path):
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _file_name(family):
    return f"lib{family}.so.1"


class _Generator:
    def __init__(self, seed, case, machine, libc):
        self.random = random.Random(seed)
        self.made, self.machine, self.libc = case, machine, libc
        # Each environment leans its own way, so that rare things also meet each other.
        self.trouble = self.random.choice([0.3, 1, 1, 2])
        self.tls_share = self.random.choice([0, 0.15, 0.7])
        self.versioned = {family for family in FAMILIES if self.chance(0.5)}
        self.packages = [case.site / f"p{number}" for number in range(self.random.randint(2, 5))]
        self.outside = [case.prefix / name for name in ("lib", "extra", "cwd")]
        self.folders = [*self.packages, *(package / "libs" for package in self.packages), *self.outside]
        self.libraries = []

    def chance(self, probability):
        return self.random.random() < probability

    def mishap(self, probability):
        return self.chance(probability * self.trouble)

    def some(self, items, most, least=0):
        return self.random.sample(list(items), min(self.random.randint(least, most), len(items)))

    def case(self):
        case = self.made
        for folder in self.folders:
            folder.mkdir(parents=True, exist_ok=True)
        (case.prefix / "linked").symlink_to(self.packages[0] / "libs")
        self.stocked = self.some(self.folders, 5, 2)
        for family in FAMILIES:
            for folder in self.some(self.stocked, 4, 2):
                self.place(family, folder)
        for package in self.packages:
            case.packages[package.name] = [self.load(package, n) for n in range(self.random.randint(1, 3))]
        case.program_has_rpath = self.chance(0.3)
        self.set_variables()
        return case

    def write(self, library, path):
        self.made.objects[_identity(library.write(path))] = library
        return path

    def place(self, family, folder):
        if self.chance(0.04):
            folder /= self.random.choice(["glibc-hwcaps/x86-64-v2", "tls", self.machine])
            folder.mkdir(parents=True, exist_ok=True)
        path = folder / _file_name(family)
        twins = [other for other in self.libraries if self.made.object_at(other)]
        twins = [other for other in twins if other.name == path.name or self.mishap(0.03)]
        if self.mishap(0.05):
            self.place_bad_file(family, path)
            return
        if twins and self.chance(0.3):
            twin, way = self.random.choice(twins), self.random.randrange(3)
            if way == 0:
                path.symlink_to(twin if self.chance(0.5) else os.path.relpath(twin, folder))
            elif way == 1:
                path.hardlink_to(twin.resolve())
            else:
                self.write(self.made.object_at(twin), path)
        elif self.chance(0.15):
            path.symlink_to(self.write(self.library(family, folder), folder / f"{path.name}.0").name)
        else:
            self.write(self.library(family, folder), path)
        self.libraries.append(path)

    def place_bad_file(self, family, path):
        library = self.library(family, path.parent)
        sound = bytes(library)
        makers = [
            lambda: path.write_bytes(b"tiny"),
            lambda: path.write_text("/* GNU ld script */\n" * 4 + "GROUP ( libother.so )\n"),
            lambda: path.write_bytes(sound[:16] + b"\1" + sound[17:]),  # an object file
            lambda: path.write_bytes(sound[:120] + bytes(4) + sound[124:]),  # no PT_DYNAMIC
            lambda: path.mkdir(),
            lambda: path.symlink_to("nothing"),
            lambda: path.symlink_to(path.name),
            lambda: path.write_bytes(elf.header_only(3, wide=False)),
            lambda: path.write_bytes(elf.header_only(243)),
            lambda: path.write_bytes(elf.header_only(22, order=">")),
        ]
        if self.libc == "glibc":  # musl does not look at this byte
            makers.append(lambda: path.write_bytes(sound[:7] + b"\x09" + sound[8:]))
        self.random.choice(makers)()

    def library(self, family, folder):
        later = FAMILIES[FAMILIES.index(family) + 1 :]
        others = FAMILIES.replace(family, "")
        library = self.user(self.some(others if self.chance(0.25) else later, 2), folder, own=family)
        if not self.chance(0.15):
            library.soname = _file_name(self.random.choice(FAMILIES) if self.mishap(0.03) else family)
        if self.mishap(0.02):
            library.flags_1 |= self.random.choice([elf.NOOPEN, elf.PIE])
        if later and self.chance(0.04):
            target = _file_name(self.random.choice(later + "z"))
            if target not in library.needs:
                library.filters[target] = self.random.choice([elf.FILTER, elf.AUXILIARY])
        return library

    def user(self, needed, folder, own=None):
        """An object that needs these families' libraries, and may be a copy of one itself."""
        library = SharedObject(machine=self.machine, symbolic=self.chance(0.1))
        library.flags_1 = elf.NOW * self.chance(0.2) | elf.NODEFLIB * self.chance(0.04)
        library.weak_versions = self.chance(0.08)
        library.executable_stack = self.chance(0.02)
        style = self.random.random()
        library.rpath = self.search_path(folder) if style < 0.5 else None
        library.runpath = self.search_path(folder) if 0.45 < style < 0.85 else None
        if own:
            self.define_family(library, own)
        if self.chance(0.12):  # a static copy of another library
            self.define_family(library, self.random.choice([f for f in FAMILIES if f != own]))
        for family in needed:
            self.use_family(library, family, folder)
        if self.mishap(0.08):  # under-linked
            library.symbols.append(reference(self.random.choice(FAMILIES) + "_first", self.slot()))
        library.needs += ["libz.so.9"] * self.mishap(0.02) + [SYSTEM_LIBRARY] * (
            self.libc == "glibc" and self.chance(0.08)
        )
        library.needs += ["libc.so.6"] * self.chance(0.3)
        self.add_common_symbols(library)
        self.add_tls(library, own, needed)
        defined = {symbol.name for symbol in library.symbols if symbol.defined}
        kept = {
            (s.name, s.defined and s.version): s
            for s in library.symbols
            if s.defined or s.name not in defined
        }
        library.symbols = self.some(kept.values(), len(kept), len(kept))
        return library

    def slot(self):
        return self.random.choice(["plt", "plt", "got"])

    def define_family(self, library, family):
        versions = [f"{family.upper()}_{number}" for number in (1, 2)]
        if (family in self.versioned) == self.mishap(0.08):
            versions = []
        is_old = self.mishap(0.12)
        library.versions += versions[:1] if is_old else versions
        first, second = versions or (None, None)
        symbols = [Symbol(f"{family}_first", version=None if self.chance(0.1) else first)]
        if is_old:
            symbols.append(Symbol(f"{family}_changed", version=first))
        else:
            symbols.append(
                Symbol(f"{family}_second", version=second, hidden=bool(second) and self.mishap(0.1))
            )
            symbols.append(Symbol(f"{family}_changed", version=second))
            if versions:
                symbols.append(Symbol(f"{family}_changed", version=first, hidden=True))
        for symbol in symbols:
            symbol.relocation = self.slot() if not symbol.hidden and self.chance(0.25) else None
        library.symbols += symbols

    def use_family(self, library, family, folder):
        name = _file_name(family)
        copies = [path for path in self.libraries if path.name == name]
        by_path = copies and self.chance(0.06)
        if by_path:
            path = self.random.choice(copies)
            name = str(path) if self.chance(0.5) else f"$ORIGIN/{os.path.relpath(path, folder)}"
        library.needs.append(name)
        with_versions = not by_path and (family in self.versioned) != self.chance(0.1)
        for suffix, number in self.some([("first", 1), ("second", 2), ("changed", 1), ("changed", 2)], 3, 1):
            symbol = reference(f"{family}_{suffix}", self.slot())
            symbol.binding = elf.WEAK if self.chance(0.1) else elf.GLOBAL
            if with_versions:
                symbol.version, symbol.library = f"{family.upper()}_{number}", name
            library.symbols.append(symbol)

    def add_common_symbols(self, library):
        for name in self.some(_SHARED, 2):
            if self.chance(0.3):
                library.symbols.append(reference(name, self.slot(), binding=elf.WEAK))
            elif self.chance(0.15):
                library.symbols.append(Symbol(name, protected=True))
            else:
                binding, slot = self.random.choice([elf.GLOBAL, elf.WEAK]), self.slot()
                library.symbols.append(Symbol(name, binding=binding, relocation=slot))
        for name in self.some(_UNIQUE, 1):
            binding = elf.UNIQUE if self.chance(0.8) else elf.WEAK
            slot = "got" if self.chance(0.7) else None
            library.symbols.append(Symbol(name, kind=elf.OBJECT, binding=binding, relocation=slot))

    def add_tls(self, library, own, needed):
        models = ["initial-exec", "initial-exec", "descriptor", "dynamic-tls"]
        if self.libc == "musl":
            models += ["dynamic-tls", "descriptor"] * 4
        if self.chance(self.tls_share):
            near_limit = self.random.randint(1640, 1760)
            size = self.random.choice([8, 120, self.random.randint(200, 900), 400, 560, 840, near_limit])
            library.tls = size, 128 if self.mishap(0.03) else self.random.choice([1, 8, 8, 16, 64])
            if own:
                slot = self.random.choice([*models, None, None])
                library.symbols.append(Symbol(f"{own}_local", kind=elf.TLS, relocation=slot))
            if not own or self.chance(0.3):
                library.own_tls = self.random.choice(models)
        for family in needed:
            if self.chance(self.tls_share / 2):
                # Under musl and RTLD_LAZY, libaudit cannot tell a missing dynamic-tls one from a lazy one.
                slot = self.random.choice([m for m in models if self.libc == "glibc" or m != "dynamic-tls"])
                library.symbols.append(reference(f"{family}_local", slot, kind=elf.TLS))

    def search_path(self, folder):
        entries = []
        for target in self.some(self.stocked, 5, 2 if self.trouble < 2 else 1):
            token = "$ORIGIN" if self.chance(0.8) else "${ORIGIN}"
            relative = f"{token}/{os.path.relpath(target, folder)}".removesuffix("/.")
            entries.append(relative + "/" * self.chance(0.1) if self.chance(0.75) else str(target))
        prefix = self.made.prefix
        odd = ["", "../extra", f"{prefix}/linked", f"{prefix}/linked/..", "$ORIGIN/$LIB", "$ORIGIN/absent"]
        if self.chance(0.2):
            entries.insert(self.random.randint(0, len(entries)), self.random.choice(odd))
        return ":".join(entries)

    def load(self, package, number):
        mode = Mode.LAZY if self.chance(0.2) else Mode.NOW
        mode |= Mode.GLOBAL * self.chance(0.3) | Mode.DEEPBIND * self.chance(0.12)
        guarded = self.chance(0.6)
        if self.libraries and self.chance(0.4):
            path = self.random.choice(self.libraries)
            request = path.name if self.chance(0.25) else str(path)
            return Load(request, mode, guarded=guarded)
        module = self.user(self.some(FAMILIES, 3, 1), package)
        module.module = f"_m{number}" if (self.machine, self.libc) == ("x86_64", "glibc") else None
        return Load(str(self.write(module, package / f"_m{number}.abi3.so")), mode, True, guarded)

    def set_variables(self):
        variables = self.made.variables
        if self.chance(0.45):
            entries = [str(folder) for folder in self.some(self.stocked, 3, 1)]
            entries += self.some(["", "$ORIGIN/../extra", "../extra"], 1)
            variables["LD_LIBRARY_PATH"] = (";" if self.chance(0.1) else ":").join(entries)
        if self.libraries and self.chance(0.15):
            paths = self.some(self.libraries, 2, 1)
            names = [path.name if self.chance(0.2) else str(path) for path in paths]
            variables["LD_PRELOAD"] = self.random.choice(": ").join(names)
        if self.chance(0.04):
            variables["LD_BIND_NOW"] = "1"
        if self.tls_share and self.chance(0.15):
            settings = ["optional_static_tls=0", "optional_static_tls=0x600", "nns=1", "nns=8"]
            variables["GLIBC_TUNABLES"] = ":".join(f"glibc.rtld.{s}" for s in self.some(settings, 2, 1))
