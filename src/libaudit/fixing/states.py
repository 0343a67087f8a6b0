"""The target as some edits would leave it, on each of its platforms, and what an audit finds there."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from libaudit.audit.merge import Case, causes_in
from libaudit.audit.report import Audit
from libaudit.audit.session import Session
from libaudit.fetching.base import Fetcher
from libaudit.files.archives.scratch import MAX_BYTES, Budget
from libaudit.files.archives.tree import Tree
from libaudit.fixing import start_up
from libaudit.fixing.edits import Edit, Move
from libaudit.fixing.indexes import Indexes
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.process.run import Run
from libaudit.results import Severity
from libaudit.targets.as_if import Transaction, as_if
from libaudit.targets.with_wheels import reopened

AuditsOf = Callable[[Session], list[Audit]]
"""Makes the audits that the user asked for."""


class Key(NamedTuple):
    platform: int
    """A position in `State.sessions`."""
    fingerprint: str


@dataclass(frozen=True, eq=False)
class Alarm:
    """An error or a warning."""

    key: Key
    cases: Sequence[Case]
    reported_as: str
    """The fingerprint of the finding that it is a part of."""

    @property
    def severity(self) -> Severity:
        return self.cases[0].draft.severity

    @cached_property
    def broken(self) -> frozenset[str]:
        """The top-level modules whose imports it stops."""
        last = (d.imports[-1] for d, _ in self.cases if d.imports and d.severity is Severity.ERROR)
        return frozenset(request.name.partition(".")[0] for request in last if not request.is_library)


Alarms = Mapping[Key, Alarm]


def alarms_in(runs: Iterable[Run], environment: Environment, platform: int) -> dict[Key, Alarm]:
    found: dict[Key, Alarm] = {}
    for cause in causes_in(runs, environment):
        alike: dict[str, list[Case]] = {}
        for case in cause:
            if case.draft.severity is not Severity.NOTE:
                alike.setdefault(case.draft.fingerprint, []).append(case)
        for fingerprint, cases in alike.items():
            key = Key(platform, fingerprint)
            found[key] = Alarm(key, cases, cause[0].draft.fingerprint)
    return found


def worse_than(before: Alarms, after: Alarms) -> list[Alarm]:
    """Those that are new, graver, or stop a further import."""
    return [
        alarm
        for key, alarm in after.items()
        if key not in before
        or alarm.severity.rank > before[key].severity.rank
        or not alarm.broken <= before[key].broken
    ]


@dataclass(eq=False)
class State:
    sessions: Sequence[Session]
    """One for each platform."""
    audits_of: AuditsOf
    edits: tuple[Edit, ...] = ()
    last_bytes: int = 0
    """Of the native files that the last edit brings."""

    def environment(self, platform: int = 0) -> Environment:
        return self.sessions[platform].host.environment

    @cached_property
    def audits(self) -> list[list[Audit]]:
        return list(map(self.audits_of, self.sessions))

    @cached_property
    def alarms(self) -> dict[Key, Alarm]:
        """Of the whole environment too where less was asked for, since a fix must harm none of it."""
        found: dict[Key, Alarm] = {}
        for platform, (session, audits) in enumerate(zip(self.sessions, self.audits, strict=True)):
            found |= _alarms_of(audits, session, platform)
            if all(audit.is_one_process for audit in audits):
                whole = Session(session.subject, replace(session.options, imports=()), one_process=False)
                for key, alarm in _alarms_of([whole.whole(whole.host)], session, platform).items():
                    asked = found.setdefault(key, alarm)
                    if asked is not alarm:
                        cases = sorted([*asked.cases, *alarm.cases], key=lambda c: -c.draft.severity.rank)
                        found[key] = replace(asked, cases=cases)
        return found

    def after(self, edit: Edit, indexes: Indexes) -> "State":
        """Raises FetchError."""
        sessions, size = [], 0
        for platform, session in enumerate(self.sessions):
            before = session.host.environment
            if not isinstance(edit, Move):
                session = session.of(
                    _started_with(start_up.files_for(edit, before), session, indexes.fetcher)
                )
            elif edit.stands_alone or platform in edit.adds_on or edit.replaces(before):
                environment, added = _moved(edit, session, indexes.of(edit.name), len(self.sessions) == 1)
                session, size = session.of(environment), size + added
            sessions.append(session)
        return State(sessions, self.audits_of, (*self.edits, edit), size)


def _alarms_of(audits: Sequence[Audit], session: Session, platform: int) -> dict[Key, Alarm]:
    runs = (run for audit in audits for run in (*audit.runs, *audit.scenarios))
    return alarms_in(runs, session.host.environment, platform)


def _moved(move: Move, session: Session, fetcher: Fetcher, is_alone: bool) -> tuple[Environment, int]:
    before = session.host.environment
    if move.version is None:
        transaction = Transaction(remove=[*filter(None, [move.replaces(before)])])
    elif move.kind == "wheel":
        transaction = Transaction(wheels=[move.pin], no_deps=True, reinstall=[move.name])
    elif not is_alone:  # each platform has builds of its own
        transaction = Transaction(conda=[f"{move.name} =={move.version}"])
    else:
        transaction = Transaction(conda=[move.match_spec], no_deps=True, reinstall=[move.name])
    result = as_if(before, transaction, session.subject.variables, fetcher, session.options.assumptions.glibc)
    return result.environment, native_bytes(result.environment, result.added)


def native_bytes(environment: Environment, packages: Iterable[Distribution]) -> int:
    files = environment.files
    paths = {files.real(path) for package in packages for path in environment.files_of(package)}
    return sum(os.path.getsize(files.contents(path).path) for path in paths if path)


def _started_with(texts: Mapping[str, str], session: Session, fetcher: Fetcher) -> Environment:
    before = session.host.environment
    files = before.files.fork()
    for path, text in texts.items():
        Tree(files, Budget(MAX_BYTES)).put(path, fetcher.scratch.save_bytes(text.encode()))
    files.forget()
    return reopened(before, files, session.subject.variables)
