"""Two copies of Qt in one process (A6, A7)."""

from collections.abc import Iterator

from libaudit.changes import Replace
from libaudit.claims import Prints
from libaudit.loader.records import LoadedObject
from libaudit.packages.alternatives import HEADLESS_BUILDS
from libaudit.process.contenders import Group, Survey, every_pair
from libaudit.process.run import Certainty, Run
from libaudit.results import Severity
from libaudit.rules.drafts import Draft, Proposal, describe_imports, evidence_for, packages_of
from libaudit.rules.rule import Rule, reading
from libaudit.runtimes import qt

_ABORT = 'Could not load the Qt platform plugin "xcb" ... even though it was found.'


def _check(run: Run) -> Iterator[Draft]:
    cores = [(loaded, release) for loaded in run.objects if (release := qt.core_release(loaded.binary))]
    if len(cores) < 2:
        return
    same_major = [(a, b) for a in cores for b in cores if a is not b and a[1][0] == b[1][0]]
    # A copy that only one extension uses brings its own plug-ins, and its package points every Qt at them.
    hijacking = [pair for pair in same_major if _has_own_platform_plugin(run, pair[0][0])]
    pair = (hijacking or same_major or [(cores[0], cores[1])])[0]
    imports = run.imports_of(run.reached_by(core) for core, _ in pair)
    bundler = run.package_of(pair[0][0])
    proposals = [Proposal("use one Qt binding in a process")]
    details = []
    if hijacking:
        details = [
            f"{bundler.name} points QT_QPA_PLATFORM_PLUGIN_PATH at its own plug-in, "
            "so the other Qt aborts at its first window"
        ]
        if headless := HEADLESS_BUILDS.get(bundler.key):
            proposals = [
                Proposal(f"replace {bundler.name} with its headless build", [Replace(bundler, headless)])
            ]
    yield Draft(
        "qt-duplicate",
        Severity.WARNING
        if hijacking or (same_major and imports[0].certainty is Certainty.NAMED)
        else Severity.NOTE,
        f"{describe_imports(run, imports)} loads Qt twice: "
        + " and ".join(f"{run.package_of(core).name}'s {release}" for core, release in pair),
        tuple(sorted(run.package_of(core).key for core, _ in pair)),
        details=details,
        symptom=_ABORT if hijacking else None,
        claim=Prints("Could not load the Qt platform plugin", at_import=False) if hijacking else None,
        evidence=[evidence_for(run, "Qt", core, release) for core, release in cores],
        imports=imports,
        modules=packages_of(run, (core for core, _ in cores)),
        proposals=proposals,
    )


def _has_own_platform_plugin(run: Run, core: LoadedObject) -> bool:
    return any("/qt/plugins/platforms/" in path for path in run.environment.files_of(run.owner(core)))


def _scenarios(survey: Survey) -> Iterator[Group]:
    return every_pair((c.loaded.binary, c) for c in survey.contenders if qt.core_release(c.loaded.binary))


RULE = Rule(
    "qt-duplicate",
    reads=reading(qt.core_release),
    check=_check,
    scenarios=_scenarios,
    advice="keep one Qt in the process; beside PyQt or PySide, use opencv-python-headless",
)
