"""Finds the kind of target that the user named, and opens it."""

from libaudit.targets import applications, local, roots, wheels
from libaudit.targets.base import Subject, TargetKind, Wanted

_KINDS: list[TargetKind] = [wheels, applications, roots, local]


def open_target(wanted: Wanted) -> Subject:
    return next(kind for kind in _KINDS if kind.accepts(wanted)).open_target(wanted)
