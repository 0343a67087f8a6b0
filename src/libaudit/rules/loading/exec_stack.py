"""Libraries that ask for an executable stack."""

from collections.abc import Iterator

from libaudit.binaries.elf.binary import ElfBinary
from libaudit.changes import ClearExecutableStack, SetVariable, Upgrade
from libaudit.loader.glibc.process import GlibcProcess
from libaudit.loader.records import Fault, LoadedObject
from libaudit.process.run import Run
from libaudit.results import Severity
from libaudit.rules.drafts import Draft, Proposal, evidence_for, name_of
from libaudit.rules.failures import Failure
from libaudit.rules.rule import Rule, Turn
from libaudit.wording import listed


def _diagnose(failure: Failure) -> Draft | None:
    asker = failure.problem.requester
    if failure.problem.fault is not Fault.EXECUTABLE_STACK or asker is None:
        return None
    return failure.draft(
        "load-exec-stack",
        f"{name_of(asker)} asks for an executable stack, which glibc 2.41 and later refuse",
        (failure.run.owner(asker).key,),
        proposals=[*_stack_remedies(failure.run, asker), *_forcing(failure.run)],
    )


def _check(run: Run) -> Iterator[Draft]:
    """An executable stack that this glibc still grants."""
    wanting = [o for o in run.objects if isinstance(o.binary, ElfBinary) and o.binary.executable_stack]
    if run.environment.platform.libc != "glibc" or any(map(run.is_from_the_start, wanting)):
        return  # G28
    if isinstance(run.process, GlibcProcess) and run.process.linker.stack_is_executable:
        return
    for owner in dict.fromkeys(map(run.owner, wanting)):
        own = [loaded for loaded in wanting if run.owner(loaded) is owner]
        yield Draft(
            "load-exec-stack",
            Severity.NOTE,
            f"{owner.name} will not load on glibc 2.41 and later: {listed(map(name_of, own))} "
            f"{'asks' if len(own) == 1 else 'ask'} for an executable stack",
            (owner.key,),
            evidence=[evidence_for(run, "asks", loaded) for loaded in own],
            imports=run.imports_of(map(run.reached_by, own[:1])),
            proposals=_stack_remedies(run, own[0]),
        )


def _stack_remedies(run: Run, loaded: LoadedObject) -> list[Proposal]:
    owner = run.owner(loaded)
    path = run.environment.on_target(loaded.binary.path)
    return [
        Proposal(f"upgrade {owner.name}", [Upgrade(owner)]),
        Proposal(
            "clear the flag, which is nearly always an accident",
            [ClearExecutableStack(path)],
        ),
    ]


def _forcing(run: Run) -> list[Proposal]:
    if not (isinstance(run.process, GlibcProcess) and run.process.linker.can_force_stack):
        return []
    settings = filter(None, [run.process.machine.variables.get("GLIBC_TUNABLES"), "glibc.rtld.execstack=2"])
    return [
        Proposal(
            f"start {run.host.name} with an executable stack, which gives up a protection against exploits",
            [SetVariable("GLIBC_TUNABLES", ":".join(settings))],
        )
    ]


RULE = Rule(
    "load-exec-stack",
    diagnose=_diagnose,
    check=_check,
    turn=Turn.FIRST,
    advice="upgrade the package, or clear the flag with patchelf --clear-execstack",
)
