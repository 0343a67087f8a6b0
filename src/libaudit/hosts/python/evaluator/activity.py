"""Tells from the text, without parsing it, whether code can reach an import, a load or the process's state.

Code acts if it holds one of a few words, or names something that acts. All else may wait.
"""

import keyword
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from libaudit.hosts.python.evaluator.models.registry import ACTING
from libaudit.hosts.python.evaluator.source import Statement
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    UNSET,
    Bound,
    Class,
    Deferred,
    Descriptor,
    Either,
    Function,
    Instance,
    Lazy,
    Library,
    Member,
    Namespace,
    Postponed,
    Ref,
    Value,
)
from libaudit.hosts.python.text.words import acts_plainly, code_in, names_called_in, names_in

MAX_QUIET_CALLS = 16
MAX_BRIEF_CALLS = 2
_SETS_ATTRIBUTE = re.compile(r"(\w+)(?:\.\w+)*(?:\.[^\W_]\w*|\._[^\W_]\w*|\[.*\]) *=[^=]|setattr\((\w+)")
_NEVER_GLOBAL = frozenset(keyword.kwlist)
_LARGEST_BINDING = 40_000
"""In a longer source that opens a library, most definitions have nothing to do with it."""
_MAX_HOPS = 20
_TEXT_PER_STEP = 100
_OPENS = re.compile(r"dlopen|DLL|[lL]oad_?[lL]ibrary")


@dataclass
class _Search:
    """Tarjan's, so that definitions that name each other are looked at once."""

    open: dict[Statement, int] = field(default_factory=dict)
    lowest: int = 0


def follows_everything(ev: Evaluator, namespace: Namespace) -> bool:
    """Where libraries are opened by hand, or a load has failed, any statement may be the one that matters."""
    source = namespace.source
    if source is None or namespace.is_standard:
        return False
    if source.opens_libraries or namespace.is_application or namespace.module.name in ev.memory.watched:
        return True
    if is_near := bool(ev.process.failures_around(namespace)):
        ev.memory.near_failure.add(namespace.module.name)
    return is_near


def is_worn_out(ev: Evaluator, callee: Value) -> bool:
    """A function that has often proved to have no effect."""
    return (
        isinstance(callee, Function)
        and ev.memory.quiet_calls[callee.node] >= MAX_QUIET_CALLS
        and not follows_everything(ev, callee.frame.namespace)
    )


def acts_when_run(ev: Evaluator, namespace: Namespace, statement: Statement, is_watched: bool) -> bool:
    if statement.defines:
        if asks_a_hook(ev, namespace, statement):
            return True
        code = "" if namespace.is_standard else _run_at_definition(statement)
        if not code or is_watched:
            return bool(code)
        if acts_plainly(code):
            return True
    elif namespace.is_standard:
        return "import " in statement.text and not statement.text.startswith("if __name__")
    elif is_watched or (namespace.lazy_names and _uses_a_lazy_name(namespace, statement.code)):
        return True
    elif ev.is_brief:
        return statement.acts_plainly or _any_acts(ev, namespace, statement.leads, None)
    else:
        if statement.acts_plainly:
            return True
        code = statement.code
        if (target := _SETS_ATTRIBUTE.match(code)) and (target[1] or target[2]) in namespace.values:
            return True  # it changes what belongs to another module
    return _any_acts(ev, namespace, _global_names_in(namespace, code), None)


def asks_a_hook(ev: Evaluator, namespace: Namespace, definition: Statement) -> bool:
    """Whether its bases or decorators use a lazy import, or take a name from a lazy package."""
    if namespace.is_standard:
        return False
    for lead in definition.leads:
        found, way, rest = look_up_as_it_is(namespace, lead)
        if (found is UNSET and _ends_at_a_hook(way)) or (rest and ev.original_of(found)):
            return True
        if type(found) is Member and type(found.holder) is Deferred:
            return True
    return bool(namespace.lazy_names) and _uses_a_lazy_name(namespace, _outside_functions(definition))


def _outside_functions(definition: Statement) -> str:
    """Its header, and a class's own statements. An annotation among them costs only the time to run it."""
    code = definition.code
    if level := definition.indent:
        return re.sub(rf"\n{level}[ \t].*", "", code)
    return code.partition(":\n")[0]


def _uses_a_lazy_name(namespace: Namespace, code: str) -> bool:
    return any(name.partition(".")[0] in namespace.lazy_names for name in names_in(code))


def _ends_at_a_hook(way: list[Namespace]) -> bool:
    return len(way) > 1 and way[-1].has("__getattr__")


def _global_names_in(namespace: Namespace, code: str) -> list[str]:
    names, values, writers = names_in(code), namespace.values, namespace.writers
    if namespace.stars:
        return sorted(name for name in names - _NEVER_GLOBAL if name[0] != "." and name[:5] != "self.")
    return sorted([name for name in names if (head := name.partition(".")[0]) in values or head in writers])


def _any_acts(ev: Evaluator, namespace: Namespace, names: Iterable[str], seen: "_Search | None") -> bool:
    for name in names:  # noqa: SIM110 - a generator takes longer than most names do
        if _name_acts(ev, namespace, name, seen):
            return True
    return False


def _run_at_definition(statement: Statement) -> str:
    """Its decorators, any call among its defaults, and what lies between a class's methods."""
    text = statement.text
    code = text[: statement.header_end]
    if statement.is_class:
        if level := statement.indent:
            blocks = re.findall(rf"\n{level}(?!def |async |class |[#@)\s\0])(.*(?:\n{level}[ \t].*)*)", text)
            code += "\n".join(block for block in blocks if "(" in block or "import " in block)
    elif statement.source.opens_libraries:
        code += "".join(re.findall(r"= *[\w.]+\(", text.partition(":\n")[0]))
    if code and statement.header_end and not statement.is_class and statement.source.opens_libraries:
        code += f" {statement.defines}"  # a decorator may call it
    return code and code_in(code)


def value_acts(ev: Evaluator, value: Value, seen: "_Search | None" = None) -> bool:
    """Whether using it can lead to an effect."""
    if value is UNKNOWN or type(value) is str:
        return False
    if isinstance(value, Ref):
        return value.name in ACTING and not (seen and ev.is_brief)
    if isinstance(value, (Function, Class)):
        namespace = value.frame.namespace
        if ev.is_brief:
            is_quiet = isinstance(value, Function) and ev.memory.quiet_calls[value.node] > MAX_BRIEF_CALLS
            return not is_quiet and _definition_acts(ev, namespace, value.frame.statement, seen)
        if seen is None and follows_everything(ev, namespace):
            return True
        if isinstance(value, Function) and ev.memory.quiet_calls[value.node] >= MAX_QUIET_CALLS:
            return False
        if _definition_acts(ev, namespace, value.frame.statement, seen):
            return True
        # What a decorator has wrapped, and what a class inherits.
        held = value.ancestors if isinstance(value, Class) else (value.frame.variables or {}).values()
        inner = (
            other for other in held if isinstance(other, (Function, Class)) and other.frame is not value.frame
        )
        return any(
            _definition_acts(ev, other.frame.namespace, other.frame.statement, seen) for other in inner
        )
    if isinstance(value, Instance):
        return not ev.is_brief and value_acts(ev, value.of, seen)
    if isinstance(value, Bound):
        is_quiet = is_worn_out(ev, value.callee)  # then the rest of a method's class is of no account
        given = (part for part in value.arguments if not (is_quiet and isinstance(part, (Instance, Class))))
        return any(value_acts(ev, part, seen) for part in (value.callee, *given))
    if isinstance(value, Descriptor):
        return value_acts(ev, value.function, seen)
    if isinstance(value, Member):
        if isinstance(value.holder, Deferred):
            return not (seen and ev.is_brief)
        if isinstance(value.holder, Postponed):
            return _definition_acts(ev, value.holder.frame.namespace, value.holder.frame.statement, seen)
        return _name_acts(ev, value.holder, value.name, seen)
    if isinstance(value, Either):
        return _any_option_acts(ev, value, seen)
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        return any(
            value_acts(ev, item, seen) for item in items if isinstance(item, (Function, Class, Library))
        )
    return isinstance(value, (Library, Lazy))


def _any_option_acts(ev: Evaluator, choice: Either, seen: "_Search | None") -> bool:
    if choice in ev.memory.open_choices:
        return False
    ev.memory.open_choices.add(choice)
    try:
        return any(value_acts(ev, option, seen) for option in choice.options)
    finally:
        ev.memory.open_choices.remove(choice)


def _name_acts(ev: Evaluator, namespace: Namespace, dotted: str, seen: "_Search | None") -> bool:
    found, way, rest = look_up_as_it_is(namespace, dotted)
    if seen is None and len(way) > 1 and ev.process.failures_around(*(n for n in way[1:] if n.source)):
        return True
    if type(found) is Statement:
        return _definition_acts(ev, way[-1], found, seen)
    if type(found) is Ref:
        return f"{found.name}.{rest}".rstrip(".") in ACTING and not (seen and ev.is_brief)
    if found is not UNSET:
        return value_acts(ev, found, seen)
    return _ends_at_a_hook(way) and not (seen and ev.is_brief)


def look_up_as_it_is(namespace: Namespace, dotted: str) -> tuple[Value, list[Namespace], str]:
    """Without running anything: a value or a waiting definition, the modules on the way, and what is left."""
    name, _, rest = dotted.partition(".")
    way = [namespace]
    while len(way) <= _MAX_HOPS:
        writers = namespace.writers.get(name)
        for statement in writers or ():
            if statement.defines and statement in namespace.waiting:
                return statement, way, rest
        value = namespace.values.get(name, UNSET if writers is None else UNKNOWN)
        if type(value) is Member and type(value.holder) is Namespace:
            namespace, name = value.holder, value.name
        elif type(value) is Namespace and rest:
            namespace, (name, _, rest) = value, rest.partition(".")
        elif value is UNSET and (holder := _starred_holder(namespace, name, set())):
            namespace = holder
        else:
            return value, way, rest
        way.append(namespace)
    return UNKNOWN, way, rest


def _starred_holder(namespace: Namespace, name: str, seen: set[Namespace]) -> Namespace | None:
    for other in reversed(namespace.stars):
        if isinstance(other, Namespace) and other not in seen:
            seen.add(other)
            if other.has(name):
                return other
            if other.stars and (holder := _starred_holder(other, name, seen)):
                return holder
    return None


def _has_opening(statement: Statement) -> bool:
    return statement.source.opens_libraries and bool(_OPENS.search(statement.code))


def opens_by_itself(definition: Statement) -> bool:
    """A function that does, or a class that is derived from `CDLL`."""
    if not definition.is_class:
        return _has_opening(definition)
    return definition.source.opens_libraries and "DLL)" in definition.text.partition(":\n")[0]


def leads_to_opening(ev: Evaluator, function: Function) -> bool:
    with ev.followed(briefly=True):
        return _function_acts(ev, function.frame.namespace, function.frame.statement, _Search())


def _function_acts(ev: Evaluator, namespace: Namespace, statement: Statement, seen: "_Search | None") -> bool:
    """The brief test: a function that plainly acts, or whose calls lead to one that opens a library."""
    if namespace.is_standard:
        return False
    if seen is None and not statement.is_class and statement.acts_plainly:
        return True
    known = ev.memory.may_open
    if statement not in known:
        known[statement] = False
        known[statement] = _has_opening(statement) or any(
            _name_acts(ev, namespace, name, _Search()) for name in _ways_on(namespace, statement)
        )
    return known[statement]


def _ways_on(namespace: Namespace, statement: Statement) -> list[str]:
    """What a function calls. Of a class's many calls, those into a module that opens libraries."""
    if not statement.is_class:
        return sorted(set(names_called_in(statement.text)))
    taken = ((name, value.holder) for name, value in namespace.values.items() if type(value) is Member)
    return [
        name
        for name, holder in taken
        if type(holder) is Namespace and holder.source and holder.source.opens_libraries
        if f"{name}(" in statement.text
    ]


def _definition_acts(
    ev: Evaluator, namespace: Namespace, statement: Statement, seen: "_Search | None"
) -> bool:
    if ev.is_brief:
        return _function_acts(ev, namespace, statement, seen)
    known = ev.memory.may_act
    if statement in known:
        return known[statement]
    search = seen or _Search()
    if statement in search.open:
        search.lowest = min(search.lowest, search.open[statement])
        return False
    position = search.open[statement] = len(search.open)
    ev.memory.spent[namespace.module.name.partition(".")[0]] += statement.length // _TEXT_PER_STEP
    outer_lowest, search.lowest = search.lowest, position
    acts = statement.acts_plainly or (
        statement.source.opens_libraries
        and statement.source.length < _LARGEST_BINDING
        and not namespace.is_standard
    )
    if acts or _any_acts(ev, namespace, _global_names_in(namespace, statement.code), search):
        known.update(dict.fromkeys(search.open, True))  # each of them leads here
        return True
    if search.lowest == position:
        while len(search.open) > position:
            quiet, _ = search.open.popitem()
            # A name that its module has yet to bind may still come to act.
            if not any(quiet.source is importing.source for importing in ev.importing[-1:]):
                known[quiet] = False
    search.lowest = min(search.lowest, outer_lowest)
    return False
