"""One load from Python, with the benefit of the doubt where the source could not be followed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from libaudit.binaries.records import Binary
from libaudit.hosts.python.modules import Module, extension_at
from libaudit.loader.process import Process
from libaudit.loader.records import Fault, LoadedObject, Mode, Outcome, Problem
from libaudit.memo import remembered
from libaudit.packages.demands import with_requirements
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.process.run import Attempt, Caught, Certainty, Request, Run

_MAX_SUPPLIED = 256


@dataclass(frozen=True)
class Context:
    """Where in the imports a load happens."""

    run: Run
    request: Request
    importers: tuple[Module, ...] = ()
    sure: bool = True
    deferred: bool = False
    caught: Caught = Caught.NOTHING

    def load(self, target: str, mode: Mode = Mode.NOW, caller: LoadedObject | None = None) -> Attempt:
        run = self.run
        kept = run.process
        if self.request.certainty is Certainty.PLUGIN:
            run.process = kept.fork()
        outcome = run.process.open(target, mode, caller)
        if outcome.problems and outcome.root:
            outcome = self._with_supplies(target, mode, caller, outcome)
        if self.request.certainty is Certainty.PLUGIN:
            run.process = kept
        return self._record(outcome)

    def probe(
        self, target: str, mode: Mode = Mode.NOW, caller: LoadedObject | None = None
    ) -> LoadedObject | None:
        """A load whose failure its caller expects, so that only a success is recorded."""
        outcome = self.run.process.open(target, mode, caller)
        return None if outcome.problems else self._record(outcome).outcome.root

    def overlook(self, module: Module) -> Attempt:
        """An extension that Python does not even see, since its name has another tag (P1)."""
        problem = Problem(
            Fault.WRONG_PLATFORM, f"No module named '{module.name}'", None, module.path, path=module.path
        )
        return self._record(Outcome(None, problems=(problem,)))

    def attempt(self, outcome: Outcome, like: Attempt | None = None) -> Attempt:
        certainty = self.request.certainty if self.sure else min(self.request.certainty, Certainty.UNDECIDED)
        if like:
            return replace(like, request=self.request, certainty=certainty)
        return Attempt(self.request, outcome, certainty, self.importers, self.deferred, self.caught)

    def _record(self, outcome: Outcome) -> Attempt:
        return self.run.record(self.attempt(outcome))

    def _with_supplies(
        self, target: str, mode: Mode, caller: LoadedObject | None, failed: Outcome
    ) -> Outcome:
        """Tries again after opening what is lacking, as code that was not followed may well have done."""
        assert failed.root
        required = self.sure and self.request.certainty >= Certainty.REQUIRED
        openers = list(self.run.unread_openers) if required else [self.run.owner(failed.root)]
        if not openers:
            return failed
        process = self.run.process.fork()
        pending = [(target, mode)]
        supplied: list[Outcome] = []
        tried: set[Binary] = set()
        outcome = failed
        while pending and len(tried) < _MAX_SUPPLIED:
            outcome = process.open(*pending[-1], caller)
            if not outcome.problems:
                supplied.append(outcome)
                pending.pop()
                continue
            offers = (
                offer
                for problem in outcome.problems
                for offer in self._offers(problem, process, outcome, openers)
            )
            offer = next((offer for offer in offers if offer[0] not in tried), None)
            if offer is None:
                break
            tried.add(offer[0])
            pending.append((offer[0].path, offer[1]))
        if pending:
            # A stand-in's own trouble is reported where that file is tried, not here.
            last = process.open(target, mode, caller)
            if len(tried) == _MAX_SUPPLIED:  # more of the same might have been enough
                last = replace(last, problems=tuple(replace(p, certain=False) for p in last.problems))
            return (
                replace(last, added=(*(o for step in supplied for o in step.added), *last.added))
                if last.problems
                else failed
            )
        self.run.process = process
        self.run.supplied += [replace(self, sure=False)._record(step) for step in supplied[:-1]]
        return outcome

    def _bundles_twin(self, other: Distribution, failed: Outcome, openers: list[Distribution]) -> bool:
        """A package with its own copy of the opener's libraries contends with it, and supplies nothing."""
        names = (need.name for loaded in failed.added for need in loaded.binary.needs)
        shippers = (_shippers_of(self.run.environment, name) for name in names)
        return any(other in owners and not owners.isdisjoint(openers) for owners in shippers)

    def _offers(
        self, problem: Problem, process: Process, failed: Outcome, openers: list[Distribution]
    ) -> Iterator[tuple[Binary, Mode]]:
        environment = self.run.environment
        related = dict.fromkeys(key for opener in openers for key in _keys_related_to(environment, opener))
        if problem.fault is Fault.MISSING_LIBRARY:
            anywhere = self.request.certainty < Certainty.REQUIRED or not self.sure
            copies = sorted(
                environment.copies_of(problem.name), key=lambda c: self.run.owner(c) not in openers
            )
            for copy in copies:
                owner = self.run.owner(copy)
                is_apt = owner.key in related or (anywhere and not self._bundles_twin(owner, failed, openers))
                if copy.link_name == problem.name and is_apt:
                    yield copy, Mode.NOW
        elif (
            problem.fault is Fault.MISSING_SYMBOL
            and not problem.name
            and self.request.certainty > Certainty.PLUGIN
        ):
            taken = {
                loaded.binary.soname for loaded in (*process.objects, *failed.added) if loaded.binary.soname
            }
            local = {loaded.binary for loaded in process.objects}
            owners = (owner for key in related for owner in _owners_by_key(environment).get(key, ()))
            examined = (environment.store.examine(path) for o in owners for path in environment.files_of(o))
            definers = [
                binary
                for binary in examined
                if isinstance(binary, Binary)
                and environment.suits(binary)
                and binary.defines(problem.lacking[0])
            ]
            needed = {need.name for loaded in failed.added for need in loaded.binary.needs}
            # When the library that was meant to have it has lost its name, the cause is known.
            if not any(binary.soname in needed & taken and binary not in local for binary in definers):
                usable = (binary for binary in definers if binary in local or binary.soname not in taken)
                yield from ((binary, Mode.NOW | Mode.GLOBAL) for binary in usable)


def has_broken_extension(run: Run, package: Module) -> bool:
    modules = extensions_of(run.environment, run.environment.owner(package.path))
    return any(_broken(run, (module for module in modules if module.lineage[0] is package)))


def broken_extensions_of(run: Run, owner: Distribution) -> Iterator[Module]:
    return _broken(run, extensions_of(run.environment, owner))


def _broken(run: Run, modules: Iterable[Module]) -> Iterator[Module]:
    """Those that are not yet imported, and would not load now."""
    return (m for m in modules if m not in run.imported and run.process.fork().open(m.path).problems)


@remembered
def extensions_of(environment: Environment, owner: Distribution) -> list[Module]:
    modules = (extension_at(environment, file) for file in environment.files_by_owner.get(owner, ()))
    return [module for module in modules if module and module.kind == "extension"]


def modules_in(attempt: Attempt) -> tuple[Module, ...]:
    return tuple(module for module in attempt.importers if isinstance(module, Module))


@remembered
def _keys_related_to(environment: Environment, opener: Distribution) -> list[str]:
    """What it opens may be a requirement's library, and need those of that one's requirements."""
    further = (other.key for other in with_requirements(environment, opener))
    return list(dict.fromkeys([opener.key, *opener.required_names(), *further]))


@remembered
def _shippers_of(environment: Environment, name: str) -> set[Distribution]:
    return {environment.owner(copy.path) for copy in environment.copies_of(name)}


@remembered
def _owners_by_key(environment: Environment) -> dict[str, list[Distribution]]:
    owners: dict[str, list[Distribution]] = {}
    for owner in environment.files_by_owner:
        owners.setdefault(owner.key, []).append(owner)
    return owners
