"""Native files that are lost or empty, and a venv that has lost its interpreter."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from libaudit.binaries.records import Binary
from libaudit.changes import Reinstall
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.losses import Loss, losses, lost_packages
from libaudit.process.run import Certainty, Run
from libaudit.results import Evidence, Library, Severity
from libaudit.rules.drafts import Draft, Proposal
from libaudit.rules.failures import Failure
from libaudit.rules.rule import Rule, Turn
from libaudit.wording import dotted, listed


@remembered
def _by_owner(environment: Environment) -> Mapping[Distribution, Sequence[Loss]]:
    """Without the libraries that a file asks the loader for: load-missing-library reports those."""
    lost = losses(environment).values()
    binaries = (environment.store.examine(file.path) for file in environment.native_files if lost)
    needed = {
        need.name.rpartition("/")[2].lower() for b in binaries if isinstance(b, Binary) for need in b.needs
    }
    table = defaultdict(list)
    for loss in lost:
        if loss.is_empty or loss.path.replace("\\", "/").rpartition("/")[2].lower() not in needed:
            table[loss.owner].append(loss)
    return table


def _reads(run: Run) -> None:
    _by_owner(run.environment)
    lost_packages(run.environment)


def _diagnose(failure: Failure) -> Draft | None:
    environment, problem = failure.run.environment, failure.problem
    loss = losses(environment).get(problem.path or problem.name)
    is_module = loss and any(module.path == loss.path for module in failure.attempt.importers)
    if loss is None or not (loss.is_empty or is_module):
        return None
    is_idle = loss.is_spare or failure.attempt.certainty is Certainty.PLUGIN
    return failure.draft(
        "install-broken",
        _describe(environment, [loss]),
        (loss.owner.key,),
        evidence=[*failure.evidence(), *_evidence(environment, [loss])],
        proposals=_reinstall(loss.owner),
        when_optional=Severity.NOTE if is_idle else Severity.WARNING,
    )


def _check(run: Run) -> Iterator[Draft]:
    environment = run.environment
    if run.stands_for_all or any(request.certainty is Certainty.NAMED for request in run.requests):
        yield from _interpreter(environment)
    for owner, lost in _by_owner(environment).items() if run.stands_for_all else ():
        package = lost_packages(environment).get(owner)
        described = _describe(environment, lost)
        is_bare = owner not in environment.files_by_owner and not all(loss.is_spare for loss in lost)
        yield Draft(
            "install-broken",
            Severity.ERROR if package else Severity.WARNING if is_bare else Severity.NOTE,
            f"importing {package} fails: the package is gone, and {described}" if package else described,
            (owner.key,),
            evidence=_evidence(environment, lost),
            modules=[package] if package else [],
            proposals=_reinstall(owner),
        )


def _describe(environment: Environment, lost: Sequence[Loss]) -> str:
    names = listed((environment.short_name(loss.path) for loss in lost), 2)
    if all(loss.is_empty for loss in lost):
        return f"{lost[0].owner.label}'s {names} {'is' if len(lost) == 1 else 'are'} empty"
    return f"{lost[0].owner.label} has lost {names}"


def _evidence(environment: Environment, lost: Sequence[Loss]) -> list[Evidence]:
    return [
        Evidence(
            "empty" if loss.is_empty else "lost",
            Library(environment.reported(loss.path), loss.owner.name, loss.owner.version),
        )
        for loss in lost
    ]


def _reinstall(owner: Distribution) -> list[Proposal]:
    return [Proposal(f"reinstall {owner.name}", [Reinstall(owner)])]


def _interpreter(environment: Environment) -> Iterator[Draft]:
    """A venv of another system cannot be judged here, since its interpreter lies on that system."""
    interpreter = environment.interpreter
    if environment.kind != "venv" or not environment.has_system:
        return
    python = f"Python {dotted(interpreter.version)}" if interpreter.version else "its Python"
    if interpreter.replaced_by:
        reason = f"it was made for {python}, but now starts Python {dotted(interpreter.replaced_by)}"
        detail = "that version looks for packages in a folder of its own"
    elif interpreter.is_gone:
        reason = "its interpreter is gone"
        detail = "a venv only points to the Python that made it"
    else:
        return
    yield Draft(
        "install-broken",
        Severity.ERROR,
        f"no package of this venv can be imported: {reason}",
        ("venv", "interpreter"),
        details=[f"{detail}; see bin/python, and home in pyvenv.cfg"],
        proposals=[Proposal(f"make the venv again, or put {python} back where it was")],
    )


RULE = Rule("install-broken", reads=_reads, diagnose=_diagnose, check=_check, turn=Turn.DAMAGE)
