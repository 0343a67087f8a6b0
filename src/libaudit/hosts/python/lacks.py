"""The gap where an import asks for a module or a name that is not there, so that Python would stop."""

import re

from libaudit.binaries.contents import texts_present
from libaudit.binaries.cython_strings import may_hold
from libaudit.binaries.records import Binary
from libaudit.hosts.python.evaluator.source import Source
from libaudit.hosts.python.evaluator.steps import Stranded, Unbound
from libaudit.hosts.python.evaluator.values import Namespace, Value
from libaudit.hosts.python.loading import Context
from libaudit.hosts.python.modules import Module
from libaudit.hosts.python.requests import top_level_modules
from libaudit.hosts.python.text.declarations import names_listed_in
from libaudit.loader.process import closure
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.process.run import Certainty, Lack, Run
from libaudit.results import Gap, GapKind

_REACHES_GLOBALS = re.compile(
    r"globals\(\)|(?:modules\[|modules\.get\(|import_module\(|__import__\()__name__"
)


def note_stranded(context: Context, step: Stranded) -> None:
    if _is_told(context):
        _tell(
            context,
            f"it imports {step.name}, which is not installed",
            context.run.environment.owner(step.path),
        )


def note_unbound(context: Context, step: Unbound) -> None:
    """Only between two distributions, since the files of one release fit each other."""
    run, module = context.run, step.holder.module
    user, owner = map(run.environment.owner, (step.path, module.path))
    is_foreign = owner.is_installed and owner is not user
    if is_foreign and _is_told(context) and not _may_have(run, step.holder, step.name, set()):
        _tell(
            context, f"it imports {module.name}.{step.name}, which {owner.label} does not have", user, owner
        )


def _tell(context: Context, reason: str, *packages: Distribution) -> None:
    gap = Gap(GapKind.PACKAGE, packages[0].name, None, reason, context.request.name)
    context.run.gaps.append(gap)
    context.run.lacks.append(Lack(gap, packages))


def _is_told(context: Context) -> bool:
    run, environment = context.run, context.run.environment
    # Other targets are mostly a part of what will be installed.
    is_whole = environment.kind in ("venv", "conda") and not environment.absent_requirements
    # Python stops at the first, and later ones may only follow from it.
    is_first = all(lack.gap.module != context.request.name for lack in run.lacks)
    return is_whole and is_first and context.sure and not context.caught and _is_wanted(context)


def _is_wanted(context: Context) -> bool:
    """A distribution's further modules may be adapters to packages that it does not require."""
    request, environment = context.request, context.run.environment
    if request.certainty is not Certainty.REQUIRED or request.origin:
        return request.certainty >= Certainty.REQUIRED
    owners = (environment.owner(module.path) for module in context.importers if module.name == request.name)
    mains = (module.name for owner in owners for module in top_level_modules(environment, owner)[:1])
    return request.name in mains and not request.name.startswith("_")


def _may_have(run: Run, namespace: Namespace, name: str, seen: set[Namespace]) -> bool:
    """By the files, and not by what was followed of them."""
    seen.add(namespace)
    if namespace.has(name):
        return True
    if namespace.module.kind == "extension":
        return _may_make(run, namespace.module, name)
    if namespace.is_open or (namespace.source and _may_bind(namespace.source, name)):
        return True
    stars = (other for other in namespace.stars if not _withholds(other, name))
    return any(
        not isinstance(other, Namespace) or (other not in seen and _may_have(run, other, name, seen))
        for other in stars
    )


def _withholds(module: Value, name: str) -> bool:
    """From `import *`, by an `__all__` that is written out once."""
    text = module.source.text if isinstance(module, Namespace) and module.source else ""
    listed = names_listed_in(f"\n{text}") if text.count("__all__") == 1 else None
    return listed is not None and name not in listed


def _may_bind(source: Source, name: str) -> bool:
    if name in source.declared_global or _REACHES_GLOBALS.search(source.text):
        return True
    spelling = re.compile(rf"(?<![\w.])(?:{re.escape(name)}\b|locals\(\)|vars\(\)|exec\()")
    return any(not s.defines and spelling.search(s.code) for s in source.statements)


def _may_make(run: Run, extension: Module, name: str) -> bool:
    """A library that it needs may fill it, as torch's does."""
    binary = run.environment.store.examine(extension.path)
    loaded = [loaded for loaded in run.objects if loaded.binary is binary]
    return not loaded or any(_spells(other.binary, name) for other in closure(loaded))


@remembered
def _spells(binary: Binary, name: str) -> bool:
    return bool(texts_present(binary, name)) or may_hold(binary, name)
