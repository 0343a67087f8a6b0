"""The part of install-inconsistent about a wheel and a conda package that were installed over each other."""

from collections.abc import Iterator, Mapping, Sequence

from libaudit.loader.records import LoadedObject
from libaudit.packages.consistency import replaced_by_pip
from libaudit.packages.distributions import Distribution
from libaudit.process.run import Importer, Request, Run
from libaudit.results import Evidence, Severity
from libaudit.rules import remedies
from libaudit.rules.drafts import Draft, evidence_for
from libaudit.wording import listed


def check(run: Run, loaded: Mapping[Distribution, Sequence[LoadedObject]]) -> Iterator[Draft]:
    environment = run.environment
    for wheel, package in replaced_by_pip(environment).items():
        native = environment.files_of(wheel)
        if wheel.is_superseded:
            if native and run.concerns(package):
                yield _overlaid(run, wheel, package, native[0])
        elif files := loaded.get(wheel):
            imports = run.imports_of([run.reached_by(files[0])])
            yield _replaced(run, wheel, package, evidence_for(run, "loaded", files[0]), imports)
        elif not native and (module := _first_module_of(run, wheel)):
            evidence = Evidence("imported", environment.library(module.path))
            yield _replaced(run, wheel, package, evidence, run.imports_behind(module))


def _first_module_of(run: Run, package: Distribution) -> Importer | None:
    return next((module for module in run.imported if run.environment.owner(module.path) is package), None)


def _replaced(
    run: Run, wheel: Distribution, package: Distribution, evidence: Evidence, imports: tuple[Request, ...]
) -> Draft:
    native = (other for other in run.environment.files_by_owner if other.kind == "conda")
    dependants = [other.name for other in native if package.key in other.required_names()]
    built = [f"{listed(dependants)} came from conda, built for the one that is gone"] if dependants else []
    return Draft(
        "install-inconsistent",
        Severity.WARNING if dependants else Severity.NOTE,
        f"{wheel.installer} has replaced conda's {package.label} with the wheel of {wheel.label}",
        ("replaced", package.key),
        details=[*built, "conda still lists its own, and its next change may mix the files of both"],
        evidence=[evidence],
        imports=imports,
        modules=[wheel.name],
        proposals=remedies.back_to_conda(run, wheel),
    )


def _overlaid(run: Run, wheel: Distribution, package: Distribution, left_over: str) -> Draft:
    return Draft(
        "install-inconsistent",
        Severity.WARNING,
        f"conda has laid {package.label} over the wheel of {wheel.label}, which it did not remove",
        ("replaced", package.key),
        details=["Python takes an extension that is left of the wheel before a module of the same name"],
        evidence=[Evidence("left over", run.environment.library(left_over))],
        modules=[wheel.name],
        proposals=remedies.back_to_conda(run, wheel),
    )
