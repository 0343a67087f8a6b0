"""libgomp does not survive a fork."""

from collections.abc import Iterator

from libaudit.process.run import Run
from libaudit.results import Severity
from libaudit.rules.drafts import Draft, Proposal
from libaudit.rules.openmp.usage import Runtime, evidence_of, imports_of, runtimes_in, users_of
from libaudit.rules.rule import Rule
from libaudit.runtimes import openmp
from libaudit.wording import listed


def _check(run: Run) -> Iterator[Draft]:
    """A forked child waits for threads that only its parent has (O12)."""
    gnu = [
        Runtime(runtime.loaded, runtime.kind, users)
        for runtime in runtimes_in(run)
        if runtime.kind.vendor == "GNU"
        and (
            users := [
                u
                for u in runtime.users
                if u is runtime.loaded or openmp.opens_regions(openmp.calls(u.binary))
            ]
        )
    ]
    if not gnu or run.environment.platform.system != "linux":
        return
    version = run.environment.interpreter.version
    default = "forkserver, which is safe" if version and version >= (3, 14) else "fork"
    spawn = Proposal('start workers with multiprocessing.get_context("spawn") or "forkserver"')
    is_python = run.host.verb == "import"
    yield Draft(
        "openmp-fork",
        Severity.NOTE,
        "a forked child hangs in libgomp if its parent has already run parallel code of "
        f"{listed(users_of(run, gnu))}",
        (),
        details=[f"multiprocessing's default start method on this Python is {default}"] if is_python else [],
        evidence=evidence_of(run, gnu),
        imports=imports_of(run, gnu[:1]),
        modules=users_of(run, gnu),
        proposals=[
            spawn
            if is_python
            else Proposal("start workers as new programs, or fork before any parallel code")
        ],
    )


RULE = Rule(
    "openmp-fork",
    reads=runtimes_in,
    check=_check,
    advice='start workers with multiprocessing.get_context("spawn") or "forkserver"',
)
