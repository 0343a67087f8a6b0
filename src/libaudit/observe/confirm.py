"""`scan --confirm`: holds each finding, and then its remedies, against a real run."""

from dataclasses import replace

from libaudit.audit.options import Options
from libaudit.loader.system import host_platform
from libaudit.observe.child import Job, Result, Runner
from libaudit.observe.claims import Trial, trial_for
from libaudit.packages.layout import is_library_name
from libaudit.platforms import changed
from libaudit.process.host import Host
from libaudit.results import Experiment, Finding, Remedy, Report


def confirm(report: Report, host: Host, options: Options, runner: Runner) -> Report:
    """Executes the target's code."""
    bench = _Bench(host, options, runner)
    findings = []
    for number, finding in enumerate(report.findings, 1):
        options.progress(f"running reproducers ({number} of {len(report.findings)})")
        findings.append(bench.tried(finding))
    return replace(report, findings=tuple(findings))


def obstacle_to_running(host: Host, options: Options) -> str | None:
    environment, here = host.environment, host_platform()
    assumptions = options.assumptions
    if environment.files.root or environment.files.overlay or assumptions.glibc or assumptions.system:
        return "the audit is of another machine"
    if (environment.platform.system, environment.platform.machine) != (here.system, here.machine):
        return f"this machine cannot run {environment.platform} code"
    if environment.interpreter.is_embedded or environment.kind in ("program", "programs"):
        return "a program is only run by libaudit run"
    if not environment.interpreter.executable or not environment.interpreter.command:
        return "the target has no interpreter"
    if environment.interpreter.is_gone or environment.interpreter.replaced_by:
        return "the target has lost its interpreter"
    return None


class _Bench:
    def __init__(self, host: Host, options: Options, runner: Runner) -> None:
        self._host = host
        self._variables = options.variables()
        self._runner = runner
        self._results: dict[object, Result] = {}

    def tried(self, finding: Finding) -> Finding:
        trial = trial_for(finding)
        if trial is None or finding.experiment is None:
            return finding
        result = self._run(finding.experiment, trial)
        if not trial.shows(result):
            return (
                finding
                if finding.confirmed
                else replace(finding, confirmed=False if trial.disproves(result) else None)
            )
        remedies = tuple(self._tried_remedy(remedy, trial) for remedy in finding.remedies)
        return replace(finding, confirmed=True, remedies=remedies)

    def _tried_remedy(self, remedy: Remedy, trial: Trial) -> Remedy:
        if remedy.experiment is None:
            return remedy
        result = self._run(remedy.experiment, trial)
        return replace(remedy, confirmed=False if trial.shows(result) else result.finished or None)

    def _run(self, experiment: Experiment, trial: Trial) -> Result:
        steps = (*(f"{self._kind(name)}:{name}" for name in experiment.imports), *trial.steps)
        variables = changed(self._variables, {**dict(experiment.variables), **trial.variables})
        key = (steps, frozenset(variables.items()))
        if key not in self._results:
            ((_, self._results[key]),) = self._runner.run([Job(steps, variables)])
        return self._results[key]

    def _kind(self, name: str) -> str:
        is_path = "/" in name or "\\" in name
        is_library = is_path or (is_library_name(name) and not self._host.path_of(name))
        return "library" if is_library else "module"
