"""What lies at one path, here or in a root: programs, a bundle or a Python environment."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from libaudit.binaries.records import Binary
from libaudit.binaries.store import BinaryStore
from libaudit.files.system import FileSystem, is_within
from libaudit.hosts.program import environment as programs
from libaudit.hosts.program.host import ProgramHost
from libaudit.hosts.python.environment import embedding
from libaudit.hosts.python.environment.activation import activation_of
from libaudit.hosts.python.environment.damage import open_readable
from libaudit.hosts.python.environment.interpreter import interpreter_in
from libaudit.packages.environment import Environment
from libaudit.packages.layout import EXTENSION_NAME
from libaudit.platforms import Assumptions, changed
from libaudit.results import Gap, GapKind
from libaudit.targets.base import Other, Subject, Wanted
from libaudit.targets.bundles import marks
from libaudit.wording import listed

_OF_A_PROJECT = frozenset({"pyvenv.cfg", "pyproject.toml", "setup.py", "__init__.py"})


def open_place(files: FileSystem, path: str, variables: Mapping[str, str], wanted: Wanted) -> Subject:
    prefix = programs.conda_prefix_of(files, path) if wanted.activates_conda else None
    stated = activation_of(files, prefix, variables) if prefix else {}
    activated = {name: value for name, value in stated.items() if name not in wanted.overrides}
    subject = _open(files, path, changed(variables, activated), wanted)
    if activated:
        subject.environment.limits.append(
            f"audited as after conda activate, which sets {listed(activated, 8)}"
        )
    return replace(subject, activated=activated)


def _open(files: FileSystem, path: str, variables: Mapping[str, str], wanted: Wanted) -> Subject:
    if program := program_at(files, path) or _bootloader_beside(files, path):
        if marks.is_frozen(program):
            return bundle_subject(_open_frozen(files, program, wanted), variables)
        return _open_program(BinaryStore(files), program, variables)
    if marks.is_zip_application(files, path):
        from libaudit.targets.bundles.zipped import open_zipped, python_for

        python = python_for(files, path, variables)
        return bundle_subject(open_zipped(python, path, variables, wanted.scratch()), variables)
    folder = files.real(path) if files.is_folder(path) else None
    if folder is None or not _may_hold_programs(files, folder):
        return Subject(open_readable(files, path, variables), variables)
    found = programs.open_folder(BinaryStore(files), folder)
    if found and (frozen := [b for b in map(found.store.get, found.programs) if b and marks.is_frozen(b)]):
        return _open_frozen_among(files, frozen, found, variables, wanted)
    if found and not _holds_modules(files, folder):
        return Subject(found, variables)
    others = [Other("its programs", found.programs[0], lambda: found)] if found else []
    return Subject(open_readable(files, path, variables), variables, others)


def bundle_subject(environment: Environment, variables: Mapping[str, str]) -> Subject:
    assert environment.bundle
    return Subject(environment, variables, reported_as=(environment.path, environment.bundle.kind))


def _open_frozen(files: FileSystem, program: Binary, wanted: Wanted) -> Environment:
    from libaudit.targets.bundles.frozen import open_frozen

    wanted.progress(f"unpacking {program.name}")
    return open_frozen(files, program, wanted.scratch())


def _bootloader_beside(files: FileSystem, folder: str) -> Binary | None:
    """For the folder of a frozen application's files, which make sense only with the program."""
    real = files.real(folder) if "base_library.zip" in files.entries(folder) else None
    places = (real, os.path.dirname(real)) if real else ()
    found = (program for place in places for program in programs.programs_in(BinaryStore(files), place))
    return next(filter(marks.is_frozen, found), None)


def _open_frozen_among(
    files: FileSystem,
    frozen: Sequence[Binary],
    folder: programs.ProgramEnvironment,
    variables: Mapping[str, str],
    wanted: Wanted,
) -> Subject:
    """A folder such as `dist`. The programs inside a frozen application are its own to start."""
    first, *rest = frozen
    others = [
        Other(program.name, program.path, partial(_open_frozen, files, program, wanted)) for program in rest
    ]
    inside = {os.path.dirname(file.path) for file in folder.native_files}
    inside = {place for place in inside if "base_library.zip" in files.entries(place)}
    taken = {program.path for program in frozen}

    def is_free(path: str) -> bool:
        return path not in taken and not any(is_within(path, place) for place in inside)

    if plain := list(filter(is_free, folder.programs)):
        rest_of_folder = replace(
            folder, programs=plain, native_files=[f for f in folder.native_files if is_free(f.path)]
        )
        others.append(Other("its other programs", plain[0], lambda: rest_of_folder))
    return replace(bundle_subject(_open_frozen(files, first, wanted), variables), others=others)


def program_at(files: FileSystem, path: str) -> Binary | None:
    """Not an interpreter, which stands for its environment."""
    if not files.is_file(path):
        return None
    names = map(os.path.basename, (path, files.real(path) or path))
    if any(name.lower().startswith(("python", "pypy")) for name in names):
        return None
    binary = BinaryStore(files).examine(path)
    return binary if isinstance(binary, Binary) and programs.is_program(binary) else None


def python_core_of(environment: Environment, program: Binary, variables: Mapping[str, str]) -> Binary | None:
    """The file that holds CPython, among those that the program starts with."""
    started = ProgramHost(environment, variables, Assumptions(), program.path).start()
    return next(filter(embedding.is_python_core, (loaded.binary for loaded in started.objects)), None)


def _open_program(store: BinaryStore, program: Binary, variables: Mapping[str, str]) -> Subject:
    plain = programs.open_program(store, store.get(program.path) or program)
    if core := python_core_of(plain, program, variables):
        if environment := embedding.open_embedded(store, program, core, variables):
            return Subject(environment, variables, reported_as=(program.path, "program"))
        reason = "it embeds a Python whose packages were not found; name their environment before the program"
        plain.gaps.append(Gap(GapKind.PATH, None, program.path, reason))
    return Subject(plain, variables)


def _may_hold_programs(files: FileSystem, folder: str) -> bool:
    """Whether it is neither an environment, a project nor a folder of installed packages."""
    entries = files.entries(folder)
    if _OF_A_PROJECT & entries.keys() or any(name.endswith((".dist-info", ".egg-info")) for name in entries):
        return False
    inner = (files.entries(os.path.join(folder, name)) for name, is_folder in entries.items() if is_folder)
    return not interpreter_in(files, folder) and not any("pyvenv.cfg" in listing for listing in inner)


def _holds_modules(files: FileSystem, folder: str) -> bool:
    inner = (os.path.join(folder, name) for name, is_folder in files.entries(folder).items() if is_folder)
    names = (name for place in (folder, *inner) for name in files.entries(place))
    return any(name == "__init__.py" or EXTENSION_NAME.search(name) for name in names)
