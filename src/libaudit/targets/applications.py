"""An environment, followed by what is to use it: a zipped application, or a program that embeds Python."""

import os
from dataclasses import replace

from libaudit.binaries.store import BinaryStore
from libaudit.errors import TargetError
from libaudit.files.system import FileSystem
from libaudit.hosts.program.environment import open_program
from libaudit.hosts.python.environment.embedding import embedded_in
from libaudit.targets import local, roots
from libaudit.targets.base import Subject, Wanted
from libaudit.targets.bundles import marks
from libaudit.targets.places import bundle_subject, program_at, python_core_of


def accepts(wanted: Wanted) -> bool:
    if len(wanted.paths) != 2:
        return False
    files = FileSystem(wanted.root if wanted.root and os.path.isdir(wanted.root) else None)
    path = _located(files, wanted.paths[1])
    return program_at(files, path) is not None or marks.is_zip_application(files, path)


def open_target(wanted: Wanted) -> Subject:
    first = replace(wanted, paths=wanted.paths[:1])
    subject = roots.open_target(first) if roots.accepts(first) else local.open_target(first)
    environment, variables = subject.environment, subject.variables
    files = environment.files
    path = _located(files, wanted.paths[1])
    if marks.is_zip_application(files, path):
        from libaudit.targets.bundles.zipped import open_zipped

        return bundle_subject(open_zipped(environment, path, variables, wanted.scratch()), variables)
    program = program_at(files, path)
    core = program and python_core_of(open_program(BinaryStore(files), program), program, variables)
    if not program or not core:
        raise TargetError(
            f"{wanted.paths[1]} starts with no Python in it, so audit it without an environment"
        )
    embedded = embedded_in(environment, program, core)
    return replace(subject, environment=embedded, reported_as=(program.path, "program"))


def _located(files: FileSystem, path: str) -> str:
    inside = files.locate(path)
    return inside if os.path.isabs(inside) and files.real(inside) else os.path.abspath(path)
