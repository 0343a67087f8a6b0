"""The environment of a program, or of a folder of programs."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.files.system import FileSystem
from libaudit.loader.system import has_system_for
from libaudit.packages.distributions import SYSTEM, Distribution, conda_distributions
from libaudit.packages.environment import Environment, Kind
from libaudit.packages.layout import ImportPath, Interpreter, NativeFile, is_library_name, library_names
from libaudit.platforms import Platform
from libaudit.results import Gap, GapKind
from libaudit.wording import counted, library_stem, listed

_SYSTEM_FILE = re.compile(
    r"(/usr)?/(s?bin|lib(32|64|exec)?)(/|$)|/usr/local/(s?bin|lib(64)?)(/[^/]*)?$|/System/"
)
_PLAIN_FOLDER = re.compile(r"\.?(s?bin|libs?|lib64|libexec)")
_CHECKSUM = re.compile(r"[0-9a-f]{16,}")
_NO_PROGRAM = re.compile(r"\.(py[ci]?|txt|md|json|xml|html|h|hpp|c|cpp|a|o|png|svg|gz|jar|debug)$")
_MOST_FOLDERS = 5000


@dataclass(eq=False)
class ProgramEnvironment(Environment):
    programs: Sequence[str] = ()
    home: str | None = None
    """The folder whose files belong with the programs. None where that is a part of the system."""
    _owners: dict[str, Distribution] = field(default_factory=dict, init=False, repr=False)
    _named: dict[str, Distribution] = field(default_factory=dict, init=False, repr=False)

    def owner(self, path: str) -> Distribution:
        """No installer knows most of these files, so those outside the system go by where they lie."""
        if path not in self._owners:
            self._owners[path] = self._owner_of(self.files.real(path) or path)
        return self._owners[path]

    def _owner_of(self, real: str) -> Distribution:
        if (recorded := self.ownership.owner(real)).kind == "conda":
            return recorded
        if real in self.programs:
            name = os.path.basename(real)
        elif not os.path.isabs(real) or is_of_system(self.files, real):
            return SYSTEM
        elif self.home and _home_of(real) == self.home and len(self.programs) == 1:
            name = os.path.basename(self.programs[0])
        else:
            name = os.path.basename(_home_of(real))
            if not name or _CHECKSUM.fullmatch(name) or _home_of(real) == self.home:
                name = library_stem(os.path.basename(real))
        return self._named.setdefault(name, Distribution(name, None, "unowned"))


def is_of_system(files: FileSystem, path: str) -> bool:
    return _SYSTEM_FILE.match(path.removeprefix(files.root)) is not None


def is_program(binary: object) -> bool:
    if not isinstance(binary, Binary) or is_library_name(binary.name):
        return False
    if isinstance(binary, ElfBinary):
        return bool(binary.program_loader) or (binary.refusal or "").endswith("executable")
    return binary.name.lower().endswith(".exe") or getattr(binary, "is_program", False)


def programs_in(store: BinaryStore, folder: str) -> Iterator[Binary]:
    for name, is_folder in store.files.entries(folder).items():
        path = os.path.join(folder, name)
        if not (is_folder or is_library_name(name) or _NO_PROGRAM.search(name)) and store.system_of(path):
            binary = store.get(path)
            if binary and is_program(binary):
                yield binary


def conda_prefix_of(files: FileSystem, path: str) -> str | None:
    while path != os.path.dirname(path) and path != files.root:
        if files.is_folder(os.path.join(path, "conda-meta")):
            return path
        path = os.path.dirname(path)
    return None


def open_program(store: BinaryStore, program: Binary) -> ProgramEnvironment:
    files = store.files
    home = None if is_of_system(files, program.path) else _home_of(program.path)
    folders = [os.path.join(home, name) for name in ("", "bin", "lib", "lib64")] if home else []
    environment = _assembled(store, program.path, "program", [program], program.platform, home, folders)
    if not program.needs:
        environment.limits.append(f"{program.name} is linked statically, so it starts without the loader")
    return environment


def open_folder(store: BinaryStore, folder: str) -> ProgramEnvironment | None:
    """None if it holds no program. Those of a conda prefix are the ones that it puts on PATH."""
    files = store.files
    is_conda = conda_prefix_of(files, folder) == folder
    folders = [os.path.join(folder, "bin")] if is_conda else _folders_under(files, folder)
    found = list(dict.fromkeys(b for place in folders[:_MOST_FOLDERS] for b in programs_in(store, place)))
    if not found:
        return None
    linked = [program for program in found if program.needs] or found
    ((platform, _),) = Counter(program.platform for program in linked).most_common(1)
    store.system = platform.system
    fitting = [program for program in found if program.platform == platform or not program.needs]
    home = None if is_of_system(files, folder) else folder
    places = [] if is_conda else folders[:_MOST_FOLDERS]
    environment = _assembled(store, folder, "programs", fitting, platform, home, places)
    if others := [program.name for program in found if program not in fitting]:
        reason = f"{counted(len(others), 'program')} not for {platform} went unaudited: {listed(others)}"
        environment.gaps.append(Gap(GapKind.PATH, None, None, reason))
    if len(folders) > _MOST_FOLDERS:
        reason = f"only its first {_MOST_FOLDERS:,} folders were searched for programs"
        environment.gaps.append(Gap(GapKind.SEARCH, None, folder, reason))
    return environment


def _folders_under(files: FileSystem, top: str) -> list[str]:
    """Nearest first, and at least one more than are searched where there are that many."""
    folders = [top]
    for folder in folders:
        if len(folders) > _MOST_FOLDERS:
            break
        names = (name for name, is_folder in files.entries(folder).items() if is_folder and name[0] != ".")
        folders += (path for name in names if not files.is_link(path := os.path.join(folder, name)))
    return folders


def _home_of(path: str) -> str:
    """`/opt/app` for `/opt/app/bin/tool` and for `/opt/app/lib/libtool.so`."""
    folder = os.path.dirname(path)
    return os.path.dirname(folder) if _PLAIN_FOLDER.fullmatch(os.path.basename(folder)) else folder


def _assembled(
    store: BinaryStore,
    path: str,
    kind: Kind,
    programs: Sequence[Binary],
    platform: Platform,
    home: str | None,
    library_folders: Sequence[str],
) -> ProgramEnvironment:
    files = store.files
    if platform.system == "linux" and platform.libc is None:
        platform = Platform("linux", platform.machine, "glibc")
    store.system, store.machine = platform.system, platform.machine
    prefix = conda_prefix_of(files, path)
    folders = [*library_folders, *([os.path.join(prefix, "lib")] if prefix else [])]
    libraries = (
        os.path.normpath(os.path.join(folder, name))
        for folder in folders
        for name in library_names(files.entries(folder))
    )
    return ProgramEnvironment(
        path=path,
        kind=kind,
        store=store,
        platform=platform,
        has_system=has_system_for(store, platform, runs_here=True),
        interpreter=Interpreter(prefix=prefix, base_prefix=prefix),
        import_path=ImportPath(),
        distributions=list(conda_distributions(files, prefix)) if prefix else [],
        native_files=[NativeFile(path, ()) for path in dict.fromkeys(libraries) if files.is_file(path)],
        installer="conda" if prefix else "pip",
        programs=[program.path for program in programs],
        home=home,
    )
