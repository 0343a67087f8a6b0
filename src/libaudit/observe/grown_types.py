"""Makes findings of Cython's warnings that another package's type is larger than its header said."""

import re
from collections.abc import Iterable, Iterator

from libaudit.observe.imports import Outcome
from libaudit.platforms import Variables
from libaudit.process.run import Run
from libaudit.results import Finding, Remedy, Severity, fingerprint
from libaudit.rules.drafts import describe_imports
from libaudit.runtimes import numpy_abi

_RULE = "library-release-mismatch"
_GROWN = re.compile(
    r"RuntimeWarning: (?P<type>(?P<module>[\w.]+)\.\w+) size changed, may indicate binary incompatibility\."
    r" Expected (?P<expected>\d+)[^\d\n]+(?P<got>\d+).*"
)


def grown_types(outcomes: Iterable[Outcome], bare: Run, overrides: Variables) -> Iterator[Finding]:
    """One for each package whose types grew, with the fewest imports that show it."""
    host, environment = bare.host, bare.environment
    numpy = numpy_abi.installed_release(environment)
    # Python and NumPy add to their types in ways that compiled users survive.
    seen = {numpy.owner} if numpy else set()
    for outcome in sorted(outcomes, key=lambda outcome: len(outcome.order)):
        order, names = outcome.order, tuple(request.name for request in outcome.order)
        for match in _GROWN.finditer(outcome.result.output):
            path = host.path_of(match["module"])
            owner = environment.owner(path) if path else None
            if owner is None or not owner.is_installed or owner.kind == "stdlib" or owner in seen:
                continue
            seen.add(owner)
            paths = filter(None, map(host.path_of, reversed(names)))
            users = tuple(dict.fromkeys(o.name for o in map(environment.owner, paths) if o.is_installed))
            yield Finding(
                rule=_RULE,
                severity=Severity.WARNING,
                message=f"{describe_imports(bare, order)} loads a module that was compiled with another "
                f"release of {owner.name}: {match['type']} has {match['got']} bytes, not {match['expected']}",
                fingerprint=fingerprint("executed", _RULE, "grown", owner.key),
                details=("a compiled subclass of it overwrites its fields, which crashes later",),
                symptom=match[0].strip(),
                imports=names,
                modules=names[-1:],
                reproducer=host.reproducer(order, "", overrides),
                remedies=(
                    Remedy(f"upgrade or rebuild that module's package, or install an earlier {owner.name}"),
                ),
                confirmed=True,
                packages=tuple(dict.fromkeys((*users, owner.name))),
                affected_packages=users[:1],
            )
