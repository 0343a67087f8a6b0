"""Names that a module makes on demand. Where its hook cannot be followed, its declarations are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from libaudit.hosts.python.declared import declared_import
from libaudit.hosts.python.evaluator.branching import perhaps
from libaudit.hosts.python.evaluator.state import Demand, Evaluator, is_subclass
from libaudit.hosts.python.evaluator.toplevel import may_have_more
from libaudit.hosts.python.evaluator.values import UNKNOWN, UNSET, Frame, Namespace, Raised, Ref, Table, Value
from libaudit.hosts.python.modules import finder_of
from libaudit.hosts.python.text.outline import ImportStatement
from libaudit.results import GapKind


def on_demand(ev: Evaluator, namespace: Namespace, name: str, ask_hook: Callable[[], Value] | None) -> Value:
    """What the hook gives, if it could be read. Where that is in doubt, the likely import is perhaps made."""
    if name.startswith("__") or namespace.source is None or _is_in_hand(ev, namespace, name):
        return ask_hook() if ask_hook else UNKNOWN
    with demanding(ev, namespace, name) as demand:
        refusal = None
        try:
            found = ask_hook() if ask_hook else UNKNOWN
        except Raised as raised:
            if raised.cause or not is_subclass(raised.error.of, Ref("builtins.AttributeError")):
                raise
            found, refusal = UNSET, raised
        # A module that is still running may have yet to bind the name.
        is_in_doubt = (found is UNKNOWN or found is UNSET) and namespace not in ev.importing
        if is_in_doubt or demand.has_unknown_import:
            find = _declaration if refusal else _likely_import
            if statement := find(ev, namespace, name):
                return _perhaps_imported(ev, namespace, name, statement)
        if namespace.has(name):
            return UNKNOWN if found is UNSET else found  # a stand-in mostly copies its module's globals
        if is_in_doubt and ask_hook is None and not name.startswith("_"):
            ev.gap(GapKind.NAME, f"{namespace.module.name} gives {name} in a way that could not be followed")
        if refusal and may_have_more(namespace):
            ev.memory.refused.add((namespace, name))
            return UNKNOWN  # the real hook may never be asked
        if refusal:
            raise refusal
        return found


@contextmanager
def demanding(ev: Evaluator, namespace: Namespace, name: str) -> Iterator[Demand]:
    """Within it the caller sees to the name's import, and nothing is skimmed."""
    ev.demands.append(Demand(namespace, name, len(ev.importing)))
    try:
        with ev.followed(briefly=False):
            yield ev.demands[-1]
    finally:
        ev.demands.pop()


def accounts_for_unknown_import(ev: Evaluator) -> bool:
    """Whether a hook makes it, for a name whose import is known in another way."""
    if (demand := ev.demand) is None:
        return False
    demand.has_unknown_import = True
    return _likely_import(ev, demand.namespace, demand.name) is not None


def imported_by(ev: Evaluator, namespace: Namespace, name: str, statement: ImportStatement) -> Value:
    """What the statement would bind to the name in that module."""
    bound: Table = {}
    ev.run_import(statement, Frame(namespace, ev.frame.statement, bound))
    return bound.get(name, UNKNOWN)


def _is_in_hand(ev: Evaluator, namespace: Namespace, name: str) -> bool:
    return any(demand.namespace is namespace and demand.name == name for demand in ev.demands)


def _declaration(ev: Evaluator, namespace: Namespace, name: str) -> ImportStatement | None:
    return declared_import(ev.environment, namespace.module, name)


def _likely_import(ev: Evaluator, namespace: Namespace, name: str) -> ImportStatement | None:
    if declared := _declaration(ev, namespace, name):
        return declared
    return ("", 1, ((name, None),)) if finder_of(ev.environment).child(namespace.module, name) else None


def _perhaps_imported(ev: Evaluator, namespace: Namespace, name: str, statement: ImportStatement) -> Value:
    """The hook may give a placeholder in place of anything but a module."""
    found: list[Value] = []
    perhaps(ev, lambda: found.append(imported_by(ev, namespace, name, statement)))
    return next((v for v in found if isinstance(v, Namespace) or ev.original_of(v)), UNKNOWN)
