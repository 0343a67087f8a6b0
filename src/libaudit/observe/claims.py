"""What each kind of finding claims about a real process, and how a run's result answers it."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from libaudit.observe.child import Result
from libaudit.results import Finding, Severity

# The part of a loader's message that names the fault, whichever of several symbols it meets first.
_REFUSALS = (
    r"(?P<file>[^\s/]+): (?:error: [\w ]+: )?(?P<fault>undefined symbol|cannot open shared object file"
    r"|wrong ELF class|invalid ELF header|file too short|cannot enable executable stack)",
    r"(?P<fault>' not found) \(required by .*?(?P<file>[^/]+?)\)",
    r"(?P<fault>cannot allocate memory in static TLS block|Inconsistency detected by ld\.so)(?P<file>)",
    r"(?P<fault>No module named) '(?P<file>[\w.]+)'",
    r"(?P<fault>Error loading shared library|Error relocating) \S*?(?P<file>[^\s/]+):",
    r"(?P<fault>Library not loaded|[Ss]ymbol not found)(?: in flat namespace|:) "
    r"'?\S*?(?P<file>[^\s/']+)(?!\S)",
    r"(?P<fault>DLL load failed while importing) (?P<file>\w+)",
)
_OPENMP_ABORT = "OMP: Error #15"
_MPI_ABORT = r"before MPI_INIT was invoked|before initializing (or after finalizing )?(\w+ )?\w*MPI"
_NUMPY_REFUSAL = (
    r"compiled using NumPy 1\.x|_ARRAY_API not found|multiarray failed to import|numpy\.dtype size changed"
    r"|module (was )?compiled against (NumPy )?(C-)?A[BP]I version"
)


@dataclass(frozen=True)
class Claim:
    shows: Callable[[Result], bool]
    """The fault happened."""
    disproves: Callable[[Result], bool] = lambda result: False
    """The run came to where the fault should be, and passed. Asked only when `shows` says no."""
    steps: tuple[str, ...] = ()
    """What to do after the imports."""
    variables: Mapping[str, str] = field(default_factory=dict)


def claim_of(finding: Finding) -> Claim | None:
    """None for a hazard that only the user's own program could bring on."""
    symptom = finding.symptom or ""
    if refusals := _refusals(symptom):
        return _refused_load(finding, refusals)
    if finding.rule.startswith("openmp-") and finding.severity is not Severity.NOTE:
        if finding.rule == "openmp-duplicate" or "KMP_DUPLICATE_LIB_OK" in finding.message:
            return _two_openmp(finding)
        if "mkl-service" in symptom:
            return _printed(finding, r"MKL_THREADING_LAYER=INTEL is incompatible", at_import=True)
    if finding.rule == "mpi-mixed":
        return _two_mpi(finding)
    if finding.rule == "numpy-abi":
        return _printed(finding, _NUMPY_REFUSAL, at_import=True)
    if symptom and finding.severity is not Severity.NOTE:
        at_import = finding.rule.startswith("load-") or finding.rule == "cxx-runtime-too-old"
        return _printed(finding, ".*".join(map(re.escape, symptom.split(" ... "))), at_import)
    return None


def _refusals(text: str) -> set[tuple[str, str]]:
    lines = {line[:4096] for line in text.splitlines()}
    matches = (match for line in lines for pattern in _REFUSALS for match in re.finditer(pattern, line))
    return {(match["fault"], match["file"]) for match in matches}


def _refused_load(finding: Finding, refusals: set[tuple[str, str]]) -> Claim:
    victims = {item.library.path for item in finding.evidence if item.label in ("needs it", "refused")}

    def disproves(result: Result) -> bool:
        # An error says that the import fails. A lesser finding says only that these files stay unloaded.
        loaded = bool(victims) and victims <= result.mapped and len(finding.modules) < 2
        return result.finished and (finding.severity is Severity.ERROR or loaded)

    def shows(result: Result) -> bool:
        retried = bool(victims) and victims <= result.mapped
        survived = result.imported and (finding.severity is Severity.ERROR or retried)
        return not survived and bool(refusals & _refusals(result.output))

    return Claim(shows, disproves)


def _printed(finding: Finding, pattern: str, at_import: bool) -> Claim:
    then_run = finding.experiment.then_run if finding.experiment else ""
    return Claim(
        lambda result: bool(re.search(pattern, result.output)),
        lambda result: result.finished and at_import and finding.severity is Severity.ERROR,
        (f"then:{then_run}",) if then_run else (),
    )


def _two_openmp(finding: Finding) -> Claim:
    runtimes = [item for item in finding.evidence if item.label == "runtime"]
    aborts = bool(finding.symptom) or "KMP_DUPLICATE_LIB_OK" in finding.message
    return Claim(
        lambda result: _OPENMP_ABORT in result.output or (not aborts and len(result.used) > 1),
        lambda result: result.finished and finding.severity is Severity.ERROR,
        tuple(
            f"{'embedded' if 'linked statically' in item.remark else 'openmp'}:{item.library.path}"
            for item in runtimes
        ),
        # O9: scikit-learn hides the abort unless the variable is already set.
        {"KMP_DUPLICATE_LIB_OK": "FALSE", "LD_DEBUG": "bindings", "LD_BIND_NOW": "1"},
    )


def _two_mpi(finding: Finding) -> Claim:
    paths = [os.path.realpath(item.library.path) for item in finding.evidence if item.label == "MPI"]
    return Claim(
        lambda result: len(result.used) > 1 and bool(re.search(_MPI_ABORT, result.output)),
        # Two that are both started survive a lone process (I4), so only the absence of one disproves it.
        lambda result: (
            result.finished and finding.severity is Severity.ERROR and len(result.used) < 2 <= len(paths)
        ),
        tuple(f"mpi:{path}" for path in paths),
    )
