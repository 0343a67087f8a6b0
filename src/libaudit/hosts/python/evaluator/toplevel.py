"""Runs a module's top level. What cannot load anything waits until one of its names is read."""

import builtins

from libaudit.hosts.python.evaluator.activity import (
    acts_when_run,
    asks_a_hook,
    follows_everything,
    opens_by_itself,
)
from libaudit.hosts.python.evaluator.iteration import Stopped
from libaudit.hosts.python.evaluator.models.registry import MEMBERS
from libaudit.hosts.python.evaluator.source import Statement
from libaudit.hosts.python.evaluator.state import Evaluator, OutOfSteps
from libaudit.hosts.python.evaluator.steps import OpenUnknown
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    UNSET,
    Either,
    Frame,
    Instance,
    Member,
    Namespace,
    Raised,
    Ref,
    Value,
    either,
)
from libaudit.hosts.python.text.words import computes_import
from libaudit.results import GapKind

MAX_STEPS = 100_000
"""For one top-level statement, with all that it calls."""
_MAX_WAITING_STEPS = 5000
_MAX_DEPTH = 60
CONFUSIONS = (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, Stopped)
"""Source can hand a model any value. That must cost one statement, and not the audit."""
_STEPS_IN_FULL = 3000
"""After these a package is followed briefly, except where it opens a library or a load has failed."""
_STEPS_AT_STAKE = 150_000
"""In their place, for a package with a broken extension, which any call might import."""
_MAX_BRIEF_STEPS = 3000
_LONGEST_BRIEF = 400


def run_module(ev: Evaluator, namespace: Namespace) -> None:
    """Raises only what a failed load has caused, or what some importer would catch."""
    assert namespace.source
    ev.importing.append(namespace)
    outer = ev.steps_left, ev.depth, ev.is_brief
    package, spent = namespace.module.name.partition(".")[0], ev.memory.spent
    waiting, writers = namespace.waiting, namespace.writers
    try:
        with ev.out_of_turn():
            effects = steps = -1
            for statement in namespace.source.statements:
                namespace.horizon = statement.index
                if statement.plain_import:
                    _run_now(ev, namespace, statement, MAX_STEPS)
                    continue
                if statement.is_dead:
                    continue
                if effects != ev.process.effects or steps != spent[package]:
                    effects, steps = ev.process.effects, spent[package]
                    is_watched = follows_everything(ev, namespace)
                    ev.is_brief = not is_watched and is_skimmed(ev, namespace)
                if statement.defines and ev.is_brief and not asks_a_hook(ev, namespace, statement):
                    waiting[statement] = None
                    writers.setdefault(statement.defines, []).append(statement)
                elif namespace.is_application or acts_when_run(ev, namespace, statement, is_watched):
                    budget = (
                        MAX_STEPS
                        if is_watched or statement.acts_plainly
                        else _MAX_BRIEF_STEPS
                        if ev.is_brief
                        else 3 * _STEPS_IN_FULL
                    )
                    _run_now(ev, namespace, statement, budget)
                    spent[package] += 0 if is_watched else budget - ev.steps_left + 10
                else:
                    waiting[statement] = None
                    for name in statement.binds:
                        writers.setdefault(name, []).append(statement)
            if (
                namespace.source.opens_libraries
                and not namespace.is_standard
                and spent[package] > _STEPS_IN_FULL
            ):
                ev.ask(OpenUnknown())  # a call that is passed over may come here
    finally:
        namespace.horizon = len(namespace.source.statements)
        ev.steps_left, ev.depth, ev.is_brief = outer
        ev.importing.pop()


def is_skimmed(ev: Evaluator, namespace: Namespace) -> bool:
    memory, package = ev.memory, namespace.module.name.partition(".")[0]
    if memory.spent[package] <= _STEPS_IN_FULL:
        return False
    if package not in memory.allowed:
        is_at_stake = ev.process.has_broken_extension(namespace.module.lineage[0])
        memory.allowed[package] = _STEPS_AT_STAKE if is_at_stake else _STEPS_IN_FULL
    if memory.spent[package] > _STEPS_AT_STAKE == memory.allowed[package]:
        memory.cut_short.add(package)
    return memory.spent[package] > memory.allowed[package]


def _run_now(ev: Evaluator, namespace: Namespace, statement: Statement, budget: int) -> None:
    frame = ev.frame = Frame(namespace, statement)
    ev.steps_left, ev.depth, ev.line = budget, 0, 1
    try:
        if statement.plain_import:
            ev.run_import(statement.plain_import, frame)
            return
        if (tree := statement.tree_to_run()) is not None:
            ev.run(tree, frame)
            return
        _give_up(ev, frame, "the statement does not parse")
    except Raised as raised:
        is_over = namespace.is_application and not ev.handler_of(raised.error) and ev.process.survives(raised)
        if not is_over and (raised.is_native or ev.handler_of(raised.error)):
            raise
        raised.let_go()
        # Either a misreading or a plain Python error, and what follows is worth auditing in both cases.
        ev.process.note_plain_error(raised.place)
        if _ends_a_search(raised):
            _give_up(
                ev, frame, "a function that looks for a library gives up, for a reason that is not known"
            )
    except (OutOfSteps, RecursionError):
        if budget == MAX_STEPS or statement.acts_plainly:
            _give_up(ev, frame, "the statement takes too many steps to follow")
            if not namespace.is_standard:
                ev.ask(OpenUnknown())  # the rest of it may open what a later import needs
    except CONFUSIONS as error:
        _give_up(ev, frame, f"the statement could not be followed ({type(error).__name__})")
    _forget(namespace, statement)


def _ends_a_search(raised: Raised) -> bool:
    """A function that opens libraries has raised it, having found none to try."""
    match raised.place:
        case (Statement(defines=str()) as function, _):
            return opens_by_itself(function)
    return False


def _give_up(ev: Evaluator, frame: Frame, reason: str) -> None:
    ev.frame, ev.line, ev.sure, ev.journal = frame, 1, True, None
    ev.gap(GapKind.SOURCE, reason)


def _forget(namespace: Namespace, statement: Statement) -> None:
    namespace.values.update(dict.fromkeys(statement.binds, UNKNOWN))
    namespace.is_open |= "import" in statement.text


def _catch_up(ev: Evaluator, namespace: Namespace, statements: list[Statement]) -> None:
    """Runs those of the waiting statements that come before the present one."""
    horizon, outer = namespace.horizon, (ev.steps_left, ev.depth, ev.guards)
    try:
        for statement in statements:
            if statement.index < horizon and namespace.waiting.pop(statement, UNSET) is None:
                namespace.horizon = statement.index
                ev.steps_left, ev.depth, ev.guards = _late_budget(ev, statement), outer[1] + 1, []
                _run_late(ev, namespace, statement)
    finally:
        namespace.horizon = horizon
        ev.steps_left, ev.depth, ev.guards = outer


def _late_budget(ev: Evaluator, statement: Statement) -> int:
    """A table that is written out takes steps by its length."""
    if ev.is_brief:
        return _MAX_WAITING_STEPS // 10
    return _MAX_WAITING_STEPS if statement.defines else max(_MAX_WAITING_STEPS, statement.length // 4)


def _run_late(ev: Evaluator, namespace: Namespace, statement: Statement) -> None:
    with ev.out_of_turn():
        frame = ev.frame = Frame(namespace, statement)
        ev.line, tree = 1, statement.tree_to_run()
        if tree is None or ev.depth > _MAX_DEPTH:
            if statement.defines and tree is None and (ev.memory.may_act.get(statement, True)):
                ev.gap(GapKind.SOURCE, f"{statement.defines} does not parse")
            _forget(namespace, statement)
            return
        try:
            ev.run(tree, frame)
        except Raised as raised:
            raised.let_go()
            _forget(namespace, statement)
        except (OutOfSteps, *CONFUSIONS):
            _forget(namespace, statement)


def _settle(ev: Evaluator, namespace: Namespace, name: str) -> None:
    """Runs whatever waits and mentions the name, itself or through a function of this module."""
    done = namespace.caught_up.get(name, -1)
    if namespace.source is None or done >= namespace.horizon:
        return
    namespace.caught_up[name] = namespace.horizon
    since = namespace.source.statements[max(done, 0) : namespace.horizon]
    waiting = [statement for statement in since if statement in namespace.waiting]
    words = namespace.source.ways_to(name) if waiting else ()
    due = [statement for statement in waiting if any(map(statement.run_part.__contains__, words))]
    _catch_up(ev, namespace, due)


def read_global(ev: Evaluator, namespace: Namespace, name: str) -> Value:
    """UNSET where the module surely has no such name."""
    if ev.is_brief and ev.frame.namespace is namespace and _imports_by_table(ev.frame.statement):
        with ev.followed(briefly=False):
            return read_global(ev, namespace, name)
    if writers := namespace.writers.get(name):
        if ev.is_brief and _is_not_worth_parsing(ev, writers[-1]):
            return UNKNOWN
        _catch_up(ev, namespace, writers.copy())
        writers[:] = [statement for statement in writers if statement in namespace.waiting]
    value = namespace.values.get(name, UNSET)
    if namespace.waiting and namespace.source:
        is_mutable = isinstance(value, (list, dict, Instance))
        if is_mutable and ev.is_brief:
            return UNKNOWN
        if is_mutable or name in namespace.source.declared_global:
            _settle(ev, namespace, name)
            value = namespace.values.get(name, UNSET)
    if value is UNSET and namespace.stars:
        return _from_stars(ev, namespace, name)
    return resolved(ev, value) if isinstance(value, (Member, Either)) else value


def _imports_by_table(statement: Statement) -> bool:
    """A lazy package looks up what to import in a table, which is read even where all else is skimmed."""
    return statement.acts_plainly and computes_import(statement.text)


def _is_not_worth_parsing(ev: Evaluator, statement: Statement) -> bool:
    if statement.length <= _LONGEST_BRIEF or ev.memory.may_open.get(statement):
        return False
    return statement.is_class or not statement.acts_plainly


def write_global(ev: Evaluator, namespace: Namespace, name: str, value: Value) -> None:
    if writers := namespace.writers.get(name):
        # What only defines the name has been overruled, and need never run.
        for earlier in [s for s in writers if s.index < namespace.horizon]:
            writers.remove(earlier)
            if ev.journal is not None or not earlier.defines:
                _catch_up(ev, namespace, [earlier])
    if namespace.waiting and name in namespace.values and not isinstance(value, (Member, Namespace, Ref)):
        _settle(ev, namespace, name)  # they have to see the old value
    ev.store(namespace.values, name, value)


def resolved(ev: Evaluator, member: Member | Either) -> Value:
    if isinstance(member, Either):
        if not any(isinstance(option, Member) for option in member.options):
            return member
        return either(resolved(ev, o) if isinstance(o, Member) else o for o in member.options)
    if ev.depth > _MAX_DEPTH:  # modules that take a name from each other
        return UNKNOWN
    ev.depth += 1
    try:
        value = ev.lookup(member.holder, member.name)
    finally:
        ev.depth -= 1
    return UNKNOWN if value is UNSET else value


def _from_stars(ev: Evaluator, namespace: Namespace, name: str) -> Value:
    stars, namespace.stars = namespace.stars, []  # modules may import all of each other
    try:
        for other in reversed(stars):
            if isinstance(other, Namespace) and other.source:
                if (value := read_global(ev, other, name)) is not UNSET:
                    return value
            elif (
                isinstance(other, Ref) and not hasattr(builtins, name) and name in MEMBERS.get(other.name, ())
            ):
                return ev.lookup(other, name)
        return UNSET
    finally:
        namespace.stars = stars + namespace.stars


def may_have_more(namespace: Namespace, seen: frozenset[Namespace] = frozenset()) -> bool:
    """Whether a name that was not found may exist all the same."""
    if namespace.is_open or (namespace.source and namespace.source.first_name_maker < namespace.horizon):
        return True
    others = (other for other in namespace.stars if other not in seen)
    return any(
        not isinstance(other, Namespace) or may_have_more(other, seen | {namespace}) for other in others
    )
