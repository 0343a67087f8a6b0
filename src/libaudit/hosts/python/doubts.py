"""The gaps that show only at the end: a module is broken, and code that was not followed may import it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from libaudit.binaries.contents import texts_present
from libaudit.binaries.cython_strings import may_hold
from libaudit.hosts.python.evaluator.source import source_of
from libaudit.hosts.python.loading import broken_extensions, has_broken_extension, modules_in
from libaudit.hosts.python.memory import state_of
from libaudit.hosts.python.modules import Module
from libaudit.hosts.python.native_imports import doubt_about, hides_its_imports
from libaudit.hosts.python.requests import top_level_modules
from libaudit.packages.distributions import Distribution
from libaudit.process.contenders import Profile
from libaudit.process.run import Attempt, Certainty, Request, Run
from libaudit.results import Gap, GapKind


def note_doubts(profiles: Sequence[Profile]) -> None:
    failing = [
        (profile.distribution, attempt.request.name.lstrip("_"))
        for profile in profiles
        for attempt in profile.run.attempts
        if _is_broken(attempt)
    ]
    broken = {distribution.key for distribution, _ in failing if distribution.kind != "stdlib"}
    standard = sorted({name for distribution, name in failing if distribution.kind == "stdlib"})
    extensions = list(dict.fromkeys(module for p in profiles for module in _failing_extensions(p.run)))
    for profile in profiles:
        if not any(map(_is_broken, (run := profile.run).attempts)):
            named = list(_in_compiled_code(profile, broken, standard))
            run.gaps += [
                *(named or _in_cythons_strings(run, lambda _: extensions)),
                *_in_skimmed_code(profile),
            ]


def note_doubts_of_process(run: Run) -> None:
    """A survey tries every requirement, and one process only those that it is seen to import."""
    if any(map(_is_broken, run.attempts)):
        return
    run.gaps += _in_cythons_strings(run, cache(lambda package: list(broken_extensions(run, package))))
    environment, hidden = run.environment, dict[Distribution, Module]()
    for module, sure in run.imported.items():
        if sure and isinstance(module, Module) and (module.kind == "extension" or module.name in run.skimmed):
            hidden.setdefault(environment.owner(module.path), module)
    for distribution, module in hidden.items():
        required = filter(None, map(environment.distribution, distribution.required_names(extras=False)))
        natives = (other for other in required if other in environment.files_by_owner)
        for top in (top for other in natives for top in top_level_modules(environment, other)[:1]):
            if _would_fail(run, top):
                reason = f"code that was not followed may import its requirement {top.name}, which fails"
                name = module.lineage[0].name
                run.gaps.append(Gap(GapKind.CONDITION, distribution.name, module.path, reason, name))


def _would_fail(run: Run, module: Module) -> bool:
    """Its source is read only if that is likely."""
    is_likely = not run.imported.get(module) and has_broken_extension(run, module.lineage[0])
    return is_likely and not run.host.perform(run.fork(), Request(module.name))


def _is_broken(attempt: Attempt) -> bool:
    return attempt.fatal and attempt.certainty >= Certainty.REQUIRED


def _failing_extensions(run: Run) -> Iterator[Module]:
    """In packages."""
    failing = (attempt.importers[-1] for attempt in run.attempts if attempt.fatal and attempt.importers)
    return (m for m in failing if isinstance(m, Module) and m.kind != "source" and m.parent)


def _in_cythons_strings(run: Run, broken_in: Callable[[Module], list[Module]]) -> Iterator[Gap]:
    """A module without source may import a broken one of its package, or the subpackage that has it."""
    tried = {attempt.importers[-1] for attempt in run.attempts if attempt.importers and attempt.guarded}
    for attempt in run.attempts:
        root, (*_, module) = attempt.outcome.root, (None, *modules_in(attempt))
        if not root or not module or attempt.certainty < Certainty.REQUIRED or attempt.guarded:
            continue
        if module.kind != "extension" or not hides_its_imports(run.environment, module, root.binary):
            continue
        for other in broken_in(package := module.lineage[0]):
            ways = (m for m in other.lineage if not run.imported.get(m) and m not in module.lineage)
            names = (m.name.rpartition(".")[2] if m.parent in module.lineage else m.name for m in ways)
            if (
                other.lineage[0] is package
                and other not in tried
                and any(may_hold(root.binary, n) for n in names)
            ):
                owner = run.owner(root).name
                yield Gap(
                    GapKind.CONDITION, owner, module.path, doubt_about(other.name), attempt.request.name
                )
                return


def _in_compiled_code(profile: Profile, broken: set[str], standard: Sequence[str]) -> Iterator[Gap]:
    distribution, run = profile.distribution, profile.run
    if distribution.kind == "stdlib":
        return
    required = sorted(broken.intersection(distribution.required_names(extras=False)))
    own = sorted({module.name for module in _failing_extensions(run)})
    # A capsule has the name of its module, a dot, and its own.
    spellings = {f"\0{name}\0": name for name in standard} | {n + end: n for n in own for end in ("\0", "._")}
    for attempt in run.attempts if required or spellings else ():
        root = attempt.outcome.root
        is_needed = attempt.certainty >= Certainty.REQUIRED and not attempt.outcome.problems
        if not root or not is_needed or not attempt.importers or run.owner(root) is not distribution:
            continue
        spelled = texts_present(root.binary, *spellings) if spellings else set()
        if names := [*required, *(spellings[text] for text in sorted(spelled))]:
            reason = doubt_about(names[0])
            yield Gap(GapKind.CONDITION, distribution.name, root.binary.path, reason, attempt.request.name)
            return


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
