"""One scan: of each platform, of what the configuration lists, and for real where that is asked for."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import replace

from libaudit.audit.options import Options
from libaudit.audit.platforms import of_all_platforms
from libaudit.audit.report import Audit
from libaudit.audit.session import Session, open_session
from libaudit.errors import LibauditError, UsageError
from libaudit.policy.config import Config
from libaudit.results import Report
from libaudit.targets.locks import platforms_of

Judge = Callable[[Report], Report]


def scan_paths(
    paths: Sequence[str],
    options: Options,
    listing: Config | None,
    judged: Judge = lambda report: report,
    seconds: float | None = None,
    execute: bool = False,
) -> Report:
    """With `listing`, only of the import orders and entry points that it lists."""

    def scanned(options: Options, judged: Judge) -> Report:
        with open_session(paths, options, one_process=listing is not None) as session:
            audits = listed_audits(session, listing) if listing else None
            if seconds is None:
                return judged(session.report(audits) if audits else session.scan())
            from libaudit.observe.real_scan import scan_for_real

            return scan_for_real(session, audits, judged, seconds, execute)

    platforms = platforms_of(paths, options.selection, options.root is not None)
    if len(platforms) < 2:
        return scanned(options, judged)
    reports = []
    for platform in platforms:
        selection = replace(options.selection, platforms=(platform,))
        reports.append(scanned(replace(options, selection=selection), lambda report: report))
        gc.collect()  # so that several platforms take the memory of one
    return judged(of_all_platforms(reports))


def listed_audits(session: Session, config: Config) -> list[Audit]:
    """One process for each import order and entry point that the configuration lists."""
    try:
        orders = [list(map(session.host.request_named, order)) for order in config.imports]
    except UsageError as error:
        raise UsageError(f"{config.source}: imports: {error}") from error
    try:
        launched = [session.applications([entry]) for entry in config.entry_points]
    except LibauditError as error:
        raise type(error)(f"{config.source}: entry-points: {error}") from error
    return [*map(session.process, orders), *launched]
