"""The gaps that show only at the end: a module is broken, and code that was not followed may import it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from libaudit.hosts.python.evaluator.source import source_of
from libaudit.hosts.python.loading import broken_extensions_of, extensions_of, modules_in
from libaudit.hosts.python.memory import state_of
from libaudit.hosts.python.modules import Module, is_standard
from libaudit.hosts.python.native_imports import doubt_about, may_import, packs_a_way_to
from libaudit.hosts.python.numpy_refusals import ends_in_a_refusal, would_be_refused
from libaudit.hosts.python.requests import top_level_modules
from libaudit.packages.demands import with_requirements
from libaudit.packages.distributions import Distribution
from libaudit.process.contenders import Profile
from libaudit.process.run import Attempt, Certainty, Request, Run
from libaudit.results import Gap, GapKind

_Suspects = Callable[[Module], list[Module]]
"""For a top-level package: the broken extensions that its compiled code might import."""
_Broken = Callable[[Distribution], list[Module]]


def note_doubts(profiles: Sequence[Profile]) -> None:
    failing = {p.distribution for p in profiles if _is_broken(p.run)}
    keys = {distribution.key for distribution in failing if distribution.kind != "stdlib"}
    extensions = list(dict.fromkeys(module for p in profiles for module in _failing_extensions(p.run)))
    for profile in profiles:
        if profile.distribution.kind != "stdlib" and profile.distribution not in failing:
            suspects = partial(_suspects_among, extensions, profile)
            gap = _in_requirements(profile, keys) or _in_compiled_code(profile.run, suspects)
            profile.run.gaps += [*filter(None, [gap]), *_in_skimmed_code(profile)]


def note_doubts_of_process(run: Run) -> None:
    """A survey tries every module, and one process only those that it is seen to import."""
    if _is_broken(run):
        return
    tried = {attempt.importers[-1] for attempt in run.attempts if attempt.importers}
    owners = [owner for owner in run.environment.files_by_owner if owner.kind == "stdlib"]
    broken_of = cache(lambda owner: list(broken_extensions_of(run, owner)))

    @cache
    def suspects(package: Module) -> list[Module]:
        own = (m for m in broken_of(run.environment.owner(package.path)) if m.lineage[0] is package)
        standard = (module for owner in owners for module in broken_of(owner))
        return [module for module in (*own, *standard) if module not in tried]

    run.gaps += [*filter(None, [_in_compiled_code(run, suspects)]), *_in_untried_requirements(run, broken_of)]


def _is_broken(run: Run, since: int = 0) -> bool:
    needed = (attempt for attempt in run.attempts[since:] if attempt.certainty >= Certainty.REQUIRED)
    return any(attempt.fatal or ends_in_a_refusal(run, attempt) for attempt in needed)


def _failing_extensions(run: Run) -> Iterator[Module]:
    failing = (module for attempt in run.attempts if attempt.fatal for module in modules_in(attempt)[-1:])
    return (module for module in failing if module.kind != "source")


def _suspects_among(broken: list[Module], profile: Profile, package: Module) -> list[Module]:
    """A doubt about the standard library is told once, for the distribution whose code raises it."""
    environment = profile.run.environment
    is_own = environment.owner(package.path) is profile.distribution
    return [m for m in broken if m.lineage[0] is package or (is_own and is_standard(environment, m))]


def _needed_loads(run: Run) -> Iterator[Attempt]:
    for attempt in run.attempts:
        if attempt.certainty >= Certainty.REQUIRED and attempt.importers and not attempt.outcome.problems:
            yield attempt


def _in_compiled_code(run: Run, suspects: _Suspects) -> Gap | None:
    environment = run.environment
    optional = {attempt.importers[-1] for attempt in run.attempts if attempt.importers and attempt.guarded}
    for attempt in _needed_loads(run):
        module, root = attempt.importers[-1], attempt.outcome.root
        if not root or not isinstance(module, Module) or module.kind != "extension":
            continue
        for other in () if is_standard(environment, module) else suspects(module.lineage[0]):
            if may_import(root.binary, other) or (
                other not in optional and packs_a_way_to(run, module, root.binary, other)
            ):
                reason = doubt_about(other.name)
                return Gap(GapKind.CONDITION, run.owner(root).name, module.path, reason, attempt.request.name)
    return None


def _in_requirements(profile: Profile, failing: set[str]) -> Gap | None:
    distribution, run = profile.distribution, profile.run
    required = failing.intersection(distribution.required_names(extras=False))
    for attempt in _needed_loads(run) if required else ():
        if (root := attempt.outcome.root) and run.owner(root) is distribution:
            reason = doubt_about(min(required))
            return Gap(GapKind.CONDITION, distribution.name, root.binary.path, reason, attempt.request.name)
    return None


def _in_untried_requirements(run: Run, broken_of: _Broken) -> Iterator[Gap]:
    environment, hidden = run.environment, dict[Distribution, Module]()
    for module, sure in run.imported.items():
        if sure and isinstance(module, Module) and (module.kind == "extension" or module.name in run.skimmed):
            hidden.setdefault(environment.owner(module.path), module)
    failing_module = cache(partial(_failing_module, run, broken_of))
    for distribution, module in hidden.items():
        for top in filter(None, map(failing_module, environment.requirements_of(distribution))):
            reason = f"code that was not followed may import its requirement {top.name}, which fails"
            yield Gap(GapKind.CONDITION, distribution.name, module.path, reason, module.lineage[0].name)


def _failing_module(run: Run, broken_of: _Broken, owner: Distribution) -> Module | None:
    """Its first top-level module, whose source is read only if a failure is likely."""
    environment = run.environment
    for top in top_level_modules(environment, owner)[:1]:
        others = [] if run.imported.get(top) else with_requirements(environment, owner)
        untried = (m for other in others for m in extensions_of(environment, other) if m not in run.imported)
        if any(map(broken_of, others)) or any(would_be_refused(run, module) for module in untried):
            works = run.host.perform(trial := run.fork(), Request(top.name))
            if not works or _is_broken(trial, since=len(run.attempts)):
                return top
    return None


def _in_skimmed_code(profile: Profile) -> Iterator[Gap]:
    run = profile.run
    cut_short = state_of(run).world.memory.cut_short
    for attempt in run.attempts:
        module = attempt.importers[-1] if attempt.importers else None
        if not attempt.fatal or not isinstance(module, Module) or module.lineage[0].name not in cut_short:
            continue
        spelling = re.compile(rf"(?m)^\s+(from|import) .*\b{re.escape(module.name.rpartition('.')[2])}\b")
        relatives = (m for m in run.imported if isinstance(m, Module) and m.lineage[0] is module.lineage[0])
        for other in relatives:
            source = source_of(run.environment, other) if other.kind == "source" else None
            if source and spelling.search(source.text):
                reason = (
                    f"its package takes too many steps to follow, and may import {module.name}, which fails"
                )
                yield Gap(
                    GapKind.SOURCE, profile.distribution.name, other.path, reason, module.lineage[0].name
                )
                return
