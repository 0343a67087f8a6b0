"""Really imports what a fix is for, and what it could harm, before the change and after it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from libaudit.fixing.dependants import reached_by
from libaudit.fixing.edits import Edit
from libaudit.fixing.states import Alarm
from libaudit.hosts.python.requests import top_level_modules
from libaudit.observe.child import Job, Result, Runner
from libaudit.observe.janitor import guarded_scratch
from libaudit.process.host import Host, Progress
from libaudit.process.run import Certainty, Request
from libaudit.results import Severity

SECONDS = 120
Order = tuple[Request, ...]
Failures = Mapping[Order, str]


@dataclass(frozen=True)
class Checks:
    of_errors: Sequence[Order]
    others: Sequence[Order]

    @property
    def orders(self) -> list[Order]:
        return list({_steps(order): order for order in (*self.others, *self.of_errors)}.values())


def checks_for(cured: Iterable[Alarm], edits: Sequence[Edit], before: Host, after: Host) -> Checks:
    def is_there(request: Request) -> bool:
        if request.is_library:
            return request.certainty > Certainty.PLUGIN and bool(after.environment.files.real(request.name))
        return after.path_of(request.name) is not None

    errors, others = list[Order](), list[Order]()
    for alarm in cured:
        order = tuple(filter(is_there, alarm.cases[0].draft.imports))
        (errors if alarm.severity is Severity.ERROR else others).append(order)
    for package in reached_by(edits, before.environment):
        modules = top_level_modules(before.environment, package)
        others += [(request,) for module in modules if is_there(request := Request(module.name))]
    return Checks(list(filter(None, errors)), list(filter(None, others)))


def failures(checks: Checks, python: str, variables: Mapping[str, str], progress: Progress) -> Failures:
    """The last words of each that fails. This executes the target's code."""
    orders, found = checks.orders, {}
    with guarded_scratch() as scratch:
        results = Runner(python, SECONDS, scratch).run([Job(_steps(order), variables) for order in orders])
        for done, (position, result) in enumerate(results, 1):
            progress(f"importing for real ({done} of {len(orders)} done)")
            if not result.imported or result.status != 0:
                found[orders[position]] = _ending(result)
    return {order: found[order] for order in orders if order in found}


def spelled(order: Order) -> str:
    return f"import {', '.join(request.name for request in order)}"


def _ending(result: Result) -> str:
    if result.raised:
        return result.raised.summary
    return (
        f"no end after {SECONDS} s"
        if result.status is None
        else f"the process ended with status {result.status}"
    )


def _steps(order: Order) -> tuple[str, ...]:
    return "strict:", *(f"{'library' if r.is_library else 'module'}:{r.name}" for r in order)
