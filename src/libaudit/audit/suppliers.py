"""Which of the audited system's packages could supply a missing library."""

import re
from collections.abc import Iterator

from libaudit.hosts.python.evaluator.source import source_of
from libaudit.hosts.python.find_library import find_library
from libaudit.loader.system import glibc_release, system_file_name
from libaudit.memo import remembered
from libaudit.packages.environment import Environment
from libaudit.process.run import Attempt, Certainty, Run
from libaudit.results import GapKind
from libaudit.rules.failures import Failure
from libaudit.systems.managers import Manager, Offer, manager_for
from libaudit.systems.named import NamedSystem
from libaudit.wording import library_stem

_SEARCH_CALL = re.compile(r"""\bfind_library\(\s*["']([\w.+-]+)["']\s*\)""")
_RELEASE_FIELD = re.compile(r"""^[ \t]*(ID|ID_LIKE|VERSION_ID)=["']?([^"'\r\n]*)""", re.MULTILINE)


def manager_of(run: Run) -> Manager | None:
    other = run.process.machine.other
    return _manager(run.environment, other.system if other else None)


@remembered
def _manager(environment: Environment, named: NamedSystem | None) -> Manager | None:
    platform, files = environment.platform, environment.files
    if platform.system != "linux":
        return Manager("brew") if platform.system == "macos" else None
    if named:
        family, release = re.split("[:_]|$", named.name, maxsplit=1)
        return manager_for([family], release, named.glibc, platform.machine)
    if not environment.has_system:
        return Manager("apk") if platform.libc == "musl" else None
    texts = (files.read_text(files.locate(f"{folder}/os-release")) for folder in ("/etc", "/usr/lib"))
    fields = dict(_RELEASE_FIELD.findall(next(filter(None, texts), "")))
    names = f"{fields.get('ID', '')} {fields.get('ID_LIKE', '')}".lower().split()
    glibc = glibc_release(environment.store, platform)
    manager = manager_for(names, fields.get("VERSION_ID", "").strip(), glibc, platform.machine)
    # Beside glibc, musl has no libraries from the system's packages.
    return None if manager and platform.libc == "musl" and manager.program != "apk" else manager


def own_offer(manager: Manager, failure: Failure) -> Offer | None:
    """For the very name that the failure is about."""
    offer = _offer(manager, failure.run, failure.problem.name, failure.attempt.is_search)
    # A file that was linked against an unversioned name was not built with the system's library.
    return None if offer and offer.is_for_development and failure.problem.requester else offer


def offers_for(manager: Manager, failure: Failure) -> list[Offer]:
    """The likeliest first. Code that opens a library tries several names, of which any may do."""
    run, stem = failure.run, library_stem(failure.problem.name.rpartition("/")[2])
    misses = [] if failure.attempt.outcome.root else list(_misses_beside(failure))
    alike = [miss for miss in misses if miss.outcome.problems[0].name.rpartition("/")[2].startswith(stem)]
    # Only on Linux is an offer tried, which shows whether it is for the same purpose.
    misses = [*alike, *misses] if run.environment.platform.system == "linux" else alike
    others = (_offer(manager, run, miss.outcome.problems[0].name, miss.is_search) for miss in misses)
    offers = dict.fromkeys(filter(None, [own_offer(manager, failure), *others]))
    return sorted(offers, key=lambda offer: offer.is_for_development)


def offers_for_gaps(manager: Manager, run: Run) -> Iterator[Offer]:
    """For a package that opens a library which could not be told: those that it may look for in vain."""
    environment = run.environment
    required = {request.name for request in run.requests if request.certainty >= Certainty.REQUIRED}
    gaps = (gap for gap in run.gaps if gap.kind in (GapKind.NAME, GapKind.CONDITION))
    unsure = {gap.distribution for gap in gaps if gap.module in required}
    unsure -= {environment.owner(a.importers[-1].path).name for a in run.attempts if a.fatal and a.importers}
    if not unsure or environment.platform.libc != "glibc":
        return
    searches = (a for a in run.empty_searches if environment.owner(a.importers[-1].path).name in unsure)
    names = [search.outcome.problems[0].name for search in searches]
    # The search itself may lie in a branch that was not followed.
    for module in run.imported:
        if module.path.endswith(".py") and environment.owner(module.path).name in unsure:
            source = source_of(environment, module)
            wanted = _SEARCH_CALL.findall(source.text if source else "")
            names += (f"lib{name}.so" for name in wanted if not find_library(run, name))
    offers = (_offer(manager, run, name, is_search=True) for name in names)
    yield from (offer for offer in offers if offer and not offer.is_for_development)


def _misses_beside(failure: Failure) -> Iterator[Attempt]:
    for attempt in (*failure.run.attempts, *failure.run.empty_searches):
        if attempt.is_miss and attempt.importers[-1:] == failure.attempt.importers[-1:]:
            yield attempt


def _offer(manager: Manager, run: Run, request: str, is_search: bool) -> Offer | None:
    if manager.program == "brew":
        is_bundled = request.startswith(("@loader_path", *run.environment.import_path.folders))
        return None if is_bundled else manager.holding(run.environment.on_target(request))
    name = system_file_name(request, run.process.machine)
    if "/" in name:
        return None
    is_any_release = is_search and (name == request or "*" in name)
    return manager.answering_search(name) if is_any_release else manager.holding(name)
