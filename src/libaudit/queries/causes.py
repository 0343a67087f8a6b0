"""Finds out which of a lock's changes a finding comes from, by taking each back in turn."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from libaudit.audit.options import Options
from libaudit.audit.session import Session, open_session
from libaudit.audit.verify import severities_in
from libaudit.errors import UsageError
from libaudit.fetching.platform_names import platform_named
from libaudit.files.archives.scratch import MAX_BYTES, Budget
from libaudit.files.archives.tree import Tree
from libaudit.files.system import Symlink
from libaudit.packages.environment import Environment
from libaudit.queries.diff import MOST_CANDIDATES, Difference, Headline
from libaudit.targets.installer import uninstall
from libaudit.targets.with_wheels import reopened


def narrowed(difference: Difference, before: str, after: str, options: Options) -> Difference:
    """`before` and `after` are lock or requirements files."""
    if any(fact.what in ("platform", "Python") for fact in difference.facts):
        return difference
    with ExitStack() as stack:

        @cache
        def opened(source: str, platforms: tuple[str, ...]) -> Session:
            chosen = tuple(map(platform_named, platforms)) or options.selection.platforms
            own = replace(options, selection=replace(options.selection, platforms=chosen))
            return stack.enter_context(open_session([source], own, one_process=True))

        def tried(headline: Headline, having: str, lacking: str) -> Headline:
            if (
                not (1 < len(headline.causes) <= MOST_CANDIDATES and headline.imports)
                or headline.severity == "note"
            ):
                return headline
            options.progress(f"finding the change behind {headline.rule}")
            session, other = (opened(source, headline.platforms[:1]) for source in (having, lacking))
            return _with_causes(headline, session, lambda name: _swapped(session, other, name))

        return replace(
            difference,
            gained=tuple(tried(headline, after, before) for headline in difference.gained),
            lost=tuple(tried(headline, before, after) for headline in difference.lost),
        )


def _with_causes(headline: Headline, session: Session, swapped: Callable[[str], Session]) -> Headline:
    if not _shows(session, headline.imports, headline):
        return headline
    causes = tuple(c for c in headline.causes if not _shows(swapped(c.name), headline.imports, headline))
    return replace(headline, causes=causes, are_certain=True) if causes else headline


def _shows(session: Session, imports: Sequence[str], headline: Headline) -> bool:
    try:
        requests = list(map(session.host.request_named, imports))
    except UsageError:  # the package that it imports is not there
        return False
    found = severities_in(session.process(requests).runs, session.subject.environment)
    return found.get(headline.fingerprint, "note") != "note"


def _swapped(session: Session, other: Session, key: str) -> Session:
    """With one package as the other side has it."""
    subject = session.subject
    environment = _with_package_of(subject.environment, other.subject.environment, key, subject.variables)
    return Session(replace(subject, environment=environment, before=None), session.options, True)


def _with_package_of(
    own: Environment, other: Environment, key: str, variables: Mapping[str, str]
) -> Environment:
    files = own.files.fork()
    if old := own.distribution(key):
        uninstall(files, old, own.path)
    if new := other.distribution(key):
        tree, record = Tree(files, Budget(MAX_BYTES)), f"conda-meta/{new.name}-{new.version}-{new.build}.json"
        for name in (*new.files, record):
            path = os.path.normpath(os.path.join(new.base, name))
            if real := other.files.real(path):
                tree.put(path, other.files.contents(real) if real == path else Symlink(own.on_target(real)))
        files.forget()
    return reopened(own, files, variables)
