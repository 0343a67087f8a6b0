"""PyInstaller's folder and one-file forms."""

import keyword
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.errors import TargetError
from libaudit.files.archives import pyinstaller
from libaudit.files.archives.pyinstaller import Package
from libaudit.files.archives.scratch import BadArchive, Budget, Scratch, parts_of
from libaudit.files.archives.tree import Tree
from libaudit.files.system import FileSystem, Symlink, reason_of
from libaudit.hosts.python.environment.assembly import without_interpreter
from libaudit.hosts.python.environment.inventory import native_files
from libaudit.hosts.python.frozen import bytecode
from libaudit.hosts.python.frozen.outlines import as_uncalled, imported_by, outline
from libaudit.hosts.python.frozen.unmarshal import Code, unmarshal
from libaudit.hosts.python.standard_library import is_standard_name
from libaudit.loader.system import has_system_for
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.layout import Bundle, ImportPath, Interpreter, NativeFile, Version
from libaudit.results import Gap, GapKind
from libaudit.wording import dotted

_CONTENTS_OPTION = "pyi-contents-directory "
_KIND = "PyInstaller"
_PACKAGE = 1


def open_frozen(files: FileSystem, program: Binary, scratch: Scratch) -> Environment:
    files = files.fork()
    # The archive may also lie beside the bootloader.
    holders = filter(None, map(files.real, (program.path, f"{program.path.removesuffix('.exe')}.pkg")))
    try:
        for holder in holders:
            with files.contents(holder).open() as file:
                if package := pyinstaller.read_package(file):
                    return _Unpacker(files, program, package, file, scratch).environment()
        raise BadArchive("is cut short or damaged: it is PyInstaller's bootloader, without its archive")
    except BadArchive as damage:
        raise TargetError(f"{program.path} {damage}") from damage
    except ValueError as error:
        raise TargetError(f"{program.path} is damaged: {error}") from error
    except OSError as error:
        raise TargetError(f"{program.path} cannot be read: {reason_of(error)}") from error


class _Unpacker:
    def __init__(
        self, files: FileSystem, program: Binary, package: Package, file: BinaryIO, scratch: Scratch
    ) -> None:
        self._files, self._program, self._package = files, program, package
        self._file, self._scratch = file, scratch
        self._budget = Budget(file.seek(0, os.SEEK_END))
        self._budget.charge(sum(member.size for member in package.members), len(package.members))
        self._tree = Tree(files, self._budget)

    def environment(self) -> Environment:
        files, program, version = self._files, self._program, self._package.version
        top = self._top_folder()
        library = self._tree.put(os.path.join(top, "base_library.zip!"), "folder")
        files.forget()
        places = (os.path.join(top, name, "lib-dynload") for name in (f"python{dotted(version)}", ""))
        standard = (library, *filter(files.is_folder, places))
        import_path = ImportPath([*standard, top], [top])
        found = native_files(files, import_path, library)
        bundle = self._add_modules(top, library, found) if bytecode.is_known(version) else Bundle(_KIND)
        files.forget()
        core = os.path.join(top, self._package.python_library)
        store = BinaryStore(files)
        store.machine = program.platform.machine
        environment = without_interpreter(
            store, program.path, "interpreter", import_path, found, Interpreter()
        )
        store.system, store.machine = program.platform.system, program.platform.machine
        if not bytecode.is_known(version):
            reason = f"the bytecode of Python {dotted(version)} cannot be read, so its imports are not known"
            environment.gaps.append(Gap(GapKind.SOURCE, None, program.path, reason))
        folder, name = os.path.split(program.path)
        return replace(
            environment,
            platform=program.platform,
            has_system=has_system_for(store, program.platform, runs_here=True),
            interpreter=Interpreter(
                executable=program.path,
                version=version,
                prefix=top,
                standard_library=standard,
                extension_suffix=environment.interpreter.extension_suffix,
                is_embedded=True,
                frozen_library=core,
            ),
            # The records that a bundle keeps list many files that it leaves out.
            distributions=[Distribution(name, None, "unowned", base=folder, files={name: ""})],
            bundle=bundle,
        )

    def _top_folder(self) -> str:
        """`sys._MEIPASS`: where the one-file form unpacks itself, or where the folder form has its files."""
        members, program = self._package.members, self._program.path
        if not any(member.kind in "bxZ" for member in members):
            options = (m.name for m in members if m.kind == "o" and m.name.startswith(_CONTENTS_OPTION))
            inner = next(options, "").removeprefix(_CONTENTS_OPTION)
            folder = os.path.dirname(program)
            is_mac_app = folder.endswith(".app/Contents/MacOS")
            top = os.path.join(folder, "../Frameworks" if is_mac_app else inner)
            if not self._files.is_folder(top):
                raise BadArchive(f"is not whole: the folder {inner} that belongs beside it is gone")
            return self._files.real(top) or top
        top = self._tree.put(f"{program}!", "folder")
        for member in members:
            path = os.path.join(top, *parts_of(member.name))
            if member.kind == "n":
                target = pyinstaller.content_of(self._file, member).partition(b"\0")[0]
                self._tree.put(path, Symlink(os.fsdecode(target)))
            elif member.kind in "bxZ":
                stored = self._scratch.save_bytes(b"")
                for chunk in pyinstaller.chunks_of(self._file, member):
                    self._scratch.save_bytes(chunk, stored)
                self._tree.put(path, stored)
        return top

    def _add_modules(self, top: str, library: str, found: list[NativeFile]) -> Bundle:
        """Each as the outline of its imports."""
        version, modules = self._package.version, dict(self._modules())
        extensions = [(*f.package, os.path.basename(f.path).partition(".")[0]) for f in found]
        present = {name for name in (*modules, *map(".".join, extensions)) if _is_module_name(name)}

        def package_of(name: str) -> str:
            return name if modules[name][0] == _PACKAGE else name.rpartition(".")[0]

        for name, (kind, code) in modules.items():
            if name in present and code:
                parts = name.split(".")
                path = os.path.join(library if is_standard_name(parts[0], version) else top, *parts)
                path = os.path.join(path, "__init__.py") if kind == _PACKAGE else f"{path}.py"
                self._write(path, outline(code, version, package_of(name), present))
        scripts = list(self._scripts())
        main = "".join(outline(code, version, "", present, is_main=True) for code in scripts)
        # Its own code is the scripts, and the packages of plain Python that they import.
        bodies = [body for code in scripts for body in (code, *bytecode.functions_in(code))]
        later = imported_by(bodies, version, "", present)
        tops = {name.partition(".")[0] for name in later} - {e[0] for e in extensions}
        own = {name for name in tops if not is_standard_name(name, version)}
        for name, (_, code) in modules.items():
            if code and name.partition(".")[0] in own:
                later += imported_by(bytecode.functions_in(code), version, package_of(name), present)
        self._write(script := os.path.join(top, "__main__.py"), main + as_uncalled(later))
        return Bundle(_KIND, script)

    def _write(self, path: str, text: str) -> None:
        self._tree.put(path, self._scratch.save_bytes(text.encode()))

    def _scripts(self) -> Iterator[Code]:
        """Without PyInstaller's own, which start its importer and adapt packages to it."""
        for member in self._package.members:
            if member.kind == "s" and not member.name.startswith(("pyiboot", "pyi_rth_")):
                yield _code(pyinstaller.content_of(self._file, member), self._package.version)

    def _modules(self) -> Iterator[tuple[str, tuple[int, Code | None]]]:
        version = self._package.version
        for member in (member for member in self._package.members if member.kind == "z"):
            archive = pyinstaller.content_of(self._file, member)
            rows = unmarshal(archive[int.from_bytes(archive[8:12], "big") :], version)
            for row in rows if isinstance(rows, tuple) else [None]:
                match row:
                    case (str(name), (int(kind), int(start), int(size))) if kind <= _PACKAGE:
                        data = pyinstaller.module_in(archive[start : start + size], name)
                        self._budget.charge(len(data), 1)
                        yield name, (kind, _code(data, version))
                    case (str(name), (int(kind), _, _)):
                        yield name, (kind, None)
                    case _:
                        raise ValueError("its list of modules is not valid")


def _code(data: bytes, version: Version) -> Code:
    code = unmarshal(data, version)
    if not isinstance(code, Code):
        raise ValueError("a module of it is no bytecode")
    return code


def _is_module_name(name: str) -> bool:
    """One that an import statement can spell."""
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in name.split("."))
