"""The part of `library-release-mismatch` about protobuf's generated modules."""

from collections.abc import Iterator
from typing import NamedTuple

from libaudit.changes import Install, SetVariable, Upgrade
from libaudit.claims import Prints
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.version_checks import excluded_by
from libaudit.process.run import Importer, Run
from libaudit.results import Evidence, Severity
from libaudit.rules.drafts import Draft, Proposal, describe_imports, severity_of
from libaudit.runtimes.protobuf_stubs import TooNew, TooOld, misfit_of
from libaudit.wording import dotted

_BACK_END = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"
_NO_CHECK = "TEMPORARILY_DISABLE_PROTOBUF_VERSION_CHECK"


class _Refused(NamedTuple):
    module: Importer
    misfit: TooOld | TooNew
    is_certain: bool


@remembered
def refused_stubs(run: Run) -> dict[Distribution, _Refused]:
    """The first of each package."""
    environment, found = run.environment, dict[Distribution, _Refused]()
    for module in run.stubs:
        package = environment.owner(module.path)
        misfit = None if package in found else misfit_of(environment, module.path)
        if misfit and _counts(run, package, misfit):
            # A handler for the error about new code, which has a class of its own, would not have been seen.
            is_certain = isinstance(misfit, TooOld) and not _may_switch(run, run.owner(misfit.back_end))
            found[package] = _Refused(module, misfit, is_certain)
    return found


@remembered
def _may_switch(run: Run, runtime: Distribution) -> bool:
    """Whether some module names the variable that chooses the back end."""
    environment = run.environment
    paths = (module.path for module in run.imported if module.path.endswith(".py"))
    others = (path for path in paths if environment.owner(path) is not runtime)
    return any(_BACK_END.encode() in (environment.files.read_bytes(path) or b"") for path in others)


def _counts(run: Run, package: Distribution, misfit: TooOld | TooNew) -> bool:
    if isinstance(misfit, TooOld):
        return run.has_loaded(misfit.back_end) and run.variables.get(_BACK_END) != "python"
    is_told = run.environment.owner(misfit.checker) in excluded_by(run.environment, package)
    return not is_told and run.variables.get(_NO_CHECK, "").lower() != "true"


def check(run: Run) -> Iterator[Draft]:
    environment = run.environment
    for package, (module, misfit, is_certain) in refused_stubs(run).items():
        others = [Proposal(f"upgrade {package.name}", [Upgrade(package)])] if package.is_installed else []
        if isinstance(misfit, TooOld):
            refuser, says, age, bound = misfit.back_end.path, misfit.says, "an older", "<3.21"
            others.append(Proposal("use protobuf's slow Python back end", [SetVariable(_BACK_END, "python")]))
        else:
            refuser, says, age, others = misfit.checker, "Gencode/Runtime versions", "a newer", []
            bound = f">={dotted(misfit.asked)}"
        runtime, request = environment.owner(refuser), run.stubs[module]
        wanted = Install(f"{runtime.name}{bound}", runtime.kind == "conda")
        files = {"generated": module.path, "refuses it": refuser}
        yield Draft(
            "library-release-mismatch",
            severity_of(request.certainty) if is_certain else Severity.WARNING,
            f"{describe_imports(run, [request])} {'fails' if is_certain else 'can fail'}: {module.name} was "
            f"generated for {age} protobuf than {runtime.version or 'the installed one'}",
            ("protobuf", package.key),
            symptom=says,
            claim=Prints(says),
            evidence=[Evidence(label, environment.library(path)) for label, path in files.items()],
            imports=(request,),
            modules=[request.name],
            proposals=[
                Proposal(f"install {wanted.requirement}", [wanted]),
                *others,
                Proposal("generate it again, with the protoc of the installed release"),
            ],
        )
