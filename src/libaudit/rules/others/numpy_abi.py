"""A module, or a library of one, built for another NumPy than the one installed (A8 to A10)."""

from collections.abc import Iterator
from typing import NamedTuple

from libaudit.changes import Install, Upgrade
from libaudit.claims import Prints
from libaudit.loader.process import closure
from libaudit.loader.records import LoadedObject
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.process.run import START_UP, Attempt, Caught, Certainty, Run
from libaudit.results import Severity
from libaudit.rules.drafts import Draft, Proposal, describe_imports, evidence_for, severity_of
from libaudit.rules.rule import Rule
from libaudit.runtimes import numpy_abi
from libaudit.runtimes.numpy_abi import Use
from libaudit.wording import dotted

_REFUSAL = (
    r"compiled using NumPy 1\.x|_ARRAY_API not found|multiarray failed to import"
    r"|numpy\.(dtype|ndarray) size changed"
    r"|module (was )?compiled against (NumPy )?(C-)?A[BP]I version"
)


class _Misfit(NamedTuple):
    attempt: Attempt
    file: LoadedObject
    """The module, or a library that it needs."""
    use: Use
    at_import: bool
    installed: tuple[int, ...]
    oldest: tuple[int, ...] | None
    is_alternative: bool = False


@remembered
def _misfits(run: Run) -> list[_Misfit]:
    if (numpy := numpy_abi.installed_release(run.environment)) is None:
        return []
    own, installed = numpy.owner, numpy.release
    found: list[_Misfit] = []
    fitting: set[Distribution] = set()
    for attempt in run.attempts:
        module = attempt.outcome.root
        if not module or attempt.outcome.problems or attempt.certainty is Certainty.PLUGIN:
            continue
        if run.owner(module).key == own.key or attempt.request is START_UP:
            continue
        for file in closure([module]):
            if misfit := numpy_abi.misfit_of(numpy, module.binary, file.binary):
                found.append(_Misfit(attempt, file, misfit.use, misfit.at_import, installed, misfit.oldest))
            elif numpy_abi.build_of(file.binary):
                fitting.add(run.owner(file))
    return [misfit._replace(is_alternative=_is_alternative(run, misfit, fitting)) for misfit in found]


def _is_alternative(run: Run, misfit: _Misfit, fitting: set[Distribution]) -> bool:
    """One module that asks for more than the rest of its package is there for those who have that release."""
    return bool(misfit.oldest) and not misfit.attempt.is_certain and run.owner(misfit.file) in fitting


def _draft(run: Run, misfit: _Misfit) -> Draft:
    attempt, file, use, at_import, installed, oldest, is_alternative = misfit
    owner = run.package_of(file) if run.owner(file).kind == "system" else run.owner(file)
    imports = run.imports_of([attempt])
    details = []
    if is_alternative:
        severity, outcome = Severity.NOTE, f"{owner.name} has a part for a later NumPy"
    elif use is Use.ARRAYS and not oldest:
        severity, outcome = Severity.NOTE, f"{owner.name} may misread arrays"
        details = ["it imports, and much works, but code that asks a dtype for its size reads another field"]
    elif at_import and (Caught.BAD_VALUE if use is Use.TYPES else Caught.REFUSAL) not in attempt.caught:
        severity = severity_of(attempt.certainty, error_from=Certainty.REQUIRED)
        outcome = f"{describe_imports(run, imports)} fails"
    else:
        severity, outcome = Severity.WARNING, f"{owner.name} fails where it uses NumPy"
    claim = f"needs NumPy {dotted(oldest)} or later" if oldest else "was built for NumPy 1"
    fitting = f"numpy>={dotted(oldest)}" if oldest else "numpy<2"
    install = Install(fitting, from_conda=run.environment.kind == "conda")
    upgrades = [] if oldest else [Proposal(f"upgrade {owner.name}", [Upgrade(owner)])]
    return Draft(
        "numpy-abi",
        severity,
        f"{outcome}: {run.environment.short_name(file.binary.path)} {claim}, "
        f"but NumPy {dotted(installed)} is installed",
        (owner.key,),
        details=details,
        symptom=None if oldest else numpy_abi.complaint_under_numpy_2(use),
        claim=Prints(_REFUSAL),
        evidence=[evidence_for(run, "module" if file is attempt.outcome.root else "library", file)],
        imports=imports,
        modules=[attempt.request.name],
        proposals=[] if is_alternative else [*upgrades, Proposal(f"install {fitting}", [install])],
        common_cause=(claim,) if severity is Severity.WARNING else (),
    )


@remembered
def _without_numpy(run: Run) -> list[Attempt]:
    """Modules that import NumPy where there is none. One that declares it is the installer's business."""
    if run.environment.kind not in ("venv", "conda") or run.host.path_of("numpy"):
        return []
    return [
        attempt
        for attempt in run.attempts
        if attempt.certainty >= Certainty.REQUIRED and not attempt.guarded and not attempt.outcome.problems
        if (module := attempt.outcome.root)
        and attempt.importers
        and attempt.importers[-1].path == module.opened_as
        if "numpy" not in run.owner(module).required_names(extras=False)
        and numpy_abi.needs_numpy_to_start(module.binary)
    ]


def _check(run: Run) -> Iterator[Draft]:
    yield from (_draft(run, misfit) for misfit in _misfits(run))
    for attempt in _without_numpy(run):
        assert attempt.outcome.root
        imports, owner = run.imports_of([attempt]), run.owner(attempt.outcome.root)
        install = Install("numpy", from_conda=run.environment.kind == "conda")
        yield Draft(
            "numpy-abi",
            Severity.ERROR,
            f"{describe_imports(run, imports)} fails: {owner.name} imports NumPy without requiring it, "
            "and none is installed",
            (owner.key,),
            claim=Prints(f"{_REFUSAL}|No module named 'numpy'"),
            evidence=[evidence_for(run, "module", attempt.outcome.root)],
            imports=imports,
            modules=[attempt.request.name],
            proposals=[Proposal("install numpy", [install])],
        )


RULE = Rule(
    "numpy-abi",
    reads=lambda run: (_misfits(run), _without_numpy(run)),
    check=_check,
    advice="upgrade the package that fails, or install the NumPy that it was built for",
)
