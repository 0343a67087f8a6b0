"""Finds the kind of target that the user named, and opens it."""

from dataclasses import replace

from libaudit.errors import UsageError
from libaudit.targets import applications, local, locks, roots, wheels
from libaudit.targets.base import Subject, TargetKind, Wanted
from libaudit.targets.naming import resolve

_KINDS: list[TargetKind] = [locks, wheels, applications, roots, local]


def open_target(wanted: Wanted) -> Subject:
    paths, entries = resolve(wanted.paths, wanted.root, wanted.overrides, wanted.selection)
    subject = _open_environment(replace(wanted, paths=paths))
    return replace(subject, entries=(*subject.entries, *entries))


def _open_environment(wanted: Wanted) -> Subject:
    kind = next(kind for kind in _KINDS if kind.accepts(wanted))
    if kind is not locks and (options := wanted.selection.lock_options):
        raise UsageError(f"{options[0]} chooses within a lock or requirements file, and the target is none")
    subject = kind.open_target(wanted)
    if not wanted.selection.additions:
        return subject
    from libaudit.targets.additions import with_additions

    return with_additions(subject, wanted)
