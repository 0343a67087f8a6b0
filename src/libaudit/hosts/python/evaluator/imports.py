"""The import statement."""

from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from itertools import accumulate

from libaudit.hosts.python.evaluator import names
from libaudit.hosts.python.evaluator.activity import look_up_as_it_is
from libaudit.hosts.python.evaluator.attributes import try_lookup
from libaudit.hosts.python.evaluator.branching import one_of
from libaudit.hosts.python.evaluator.lazy_names import demanding
from libaudit.hosts.python.evaluator.source import Statement
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.steps import Absent, Import, Stranded, Unbound
from libaudit.hosts.python.evaluator.toplevel import may_have_more, read_global, resolved
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    UNREAD_MODULE,
    UNSET,
    Deferred,
    Frame,
    Instance,
    Member,
    Namespace,
    Ref,
    Value,
)
from libaudit.hosts.python.modules import finder_of
from libaudit.hosts.python.text.outline import ImportStatement, absolute_name
from libaudit.hosts.python.text.words import names_in
from libaudit.memo import remembered
from libaudit.packages.environment import Environment

_NOT_THERE = Instance(Ref("builtins.ImportError"), is_open=True)


@lru_cache(maxsize=2**13)
def _steps_to(name: str) -> tuple[Import, ...]:
    """Recordings keep tens of thousands of these steps, of which few differ."""
    return tuple(map(Import, accumulate(name.split("."), "{}.{}".format)))


def import_name(ev: Evaluator, name: str) -> Value:
    """The module, after its packages. One that is absent raises only where that is expected."""
    module: Value = UNKNOWN
    for step in _steps_to(name):
        outer, module = module, ev.process.ask(step, ev.sure)
        if module is UNSET:
            prefix = step.name
            is_unread = outer is UNKNOWN or (type(outer) is Instance and outer.of is UNREAD_MODULE)
            is_package = is_unread or isinstance(outer, Ref) or "__path__" in getattr(outer, "values", ())
            if not is_package or name.partition(".")[0] in ev.memory.hooked:
                return UNKNOWN  # it comes from an import hook, or from sys.modules
            if ev.frame.namespace.is_application:
                ev.ask(Absent(prefix))
            raised = ev.error("ModuleNotFoundError", f"No module named '{prefix}'", name=prefix)
            is_private = ev.frame.namespace.is_standard and prefix.startswith("_")
            if is_private and not ev.is_expected_in(ev.frame, raised.error):
                return UNKNOWN  # it is built in, in another release than the one that runs libaudit
            raised.suspects = raised.suspects if ev.frame.handling and ev.frame.handling.is_native else ()
            if raised.is_native or ev.handler_of(raised.error):
                raise raised
            namespace = ev.frame.namespace
            if "." not in prefix and not (
                namespace.is_standard or namespace.is_application or ev.is_sheltered
            ):
                ev.ask(Stranded(namespace.module.path, prefix))
            elif isinstance(outer, Namespace) and not namespace.is_application:
                _note_unbound(ev, outer, prefix.rpartition(".")[2])
            return UNKNOWN
    return module


def run_import(ev: Evaluator, statement: ImportStatement, frame: Frame) -> None:
    origin, level, imported = statement
    namespace = frame.namespace
    if origin is None:
        for name, alias in imported:
            module, top = import_name(ev, name), name.partition(".")[0]
            if not alias and top != name and module is not UNKNOWN:
                module = import_name(ev, top)
            names.write(ev, alias or top, module, frame)
        return
    full_name = absolute_name(namespace.values.get("__package__"), level, origin) if level else origin
    module = import_name(ev, full_name) if full_name else UNKNOWN
    values, writers = namespace.values, namespace.writers
    for name, alias in imported:
        if name == "*":
            _import_all(ev, module, namespace)
            continue
        value, name = member_of(ev, module, full_name, name), alias or name
        if frame.variables is None and ev.journal is None and name not in values and name not in writers:
            values[name] = value  # as for tens of thousands in a scan
        else:
            names.write(ev, name, value, frame)


def member_of(ev: Evaluator, module: Value, full_name: str | None, name: str) -> Value:
    if full_name and (module is UNKNOWN or type(module) is Instance):
        return _from_stand_in(ev, module, full_name, name)
    return import_from(ev, module, name)


def import_from(ev: Evaluator, module: Value, name: str) -> Value:
    if isinstance(module, Ref):
        if (
            _is_package(ev.environment, module.name)
            and (child := ev.ask(Import(f"{module.name}.{name}"))) is not UNSET
        ):
            return child
    elif isinstance(module, Namespace):
        value = module.values.get(name, UNSET)
        if type(value) is Member and type(value.holder) is Deferred:
            if not value.holder.is_loading:
                return resolved(ev, value)
            value = UNSET  # a package takes its own submodule lazily
        # A package's own attribute for a submodule may be left from another scenario.
        is_own = name in module.writers or (value is not UNSET and not isinstance(value, Namespace))
        if is_own:
            return value if isinstance(value, Member) and name not in module.writers else Member(module, name)
        if value is not UNSET and value.module.name != f"{module.module.name}.{name}":
            return value
        if value is UNSET and _is_starred_definition(module, name) and not ev.is_wary():
            return Member(module, name)
        found = _by_hook(ev, module, name) if value is UNSET and module.has("__getattr__") else UNSET
        if found is not UNSET and found is not UNKNOWN:
            return found
        if (
            "__path__" in module.values
            and (child := ev.ask(Import(f"{module.module.name}.{name}"))) is not UNSET
        ):
            return child
        if value is UNSET and (found is UNSET or (module, name) in ev.memory.refused):
            _note_unbound(ev, module, name)
        if module.source is None or found is UNKNOWN or (not ev.guards and not ev.is_wary()):
            if module.module.kind != "namespace" or not module.module.folders:
                return Member(module, name)
            if ev.frame.namespace.is_application and module.module.folders:
                ev.ask(Absent(f"{module.module.name}.{name}"))
            return _lacking(ev, name)
    value = ev.lookup(module, name)
    if value is UNSET and isinstance(module, Namespace) and module in ev.importing and not ev.guards:
        # In a cycle it is likelier that the order of imports was misread.
        return _lacking(ev, name) if _has_tried_for(module, name) else UNKNOWN
    return _lacking(ev, name) if value is UNSET else value


def _note_unbound(ev: Evaluator, holder: Namespace, name: str) -> None:
    importer = ev.frame.namespace
    is_in_doubt = importer.is_standard or holder in ev.importing or ev.is_sheltered
    if _are_apart(importer, holder) and not is_in_doubt and not ev.handler_of(_NOT_THERE):
        ev.ask(Unbound(importer.module.path, holder, name))


def _has_tried_for(module: Namespace, name: str) -> bool:
    earlier = module.source.statements[: module.horizon] if module.source else ()
    return any(s.text.startswith("try") and name in names_in(s.code) for s in earlier)


@remembered
def _is_package(environment: Environment, name: str) -> bool:
    return bool((module := finder_of(environment).find(name)) and module.folders)


def _is_starred_definition(module: Namespace, name: str) -> bool:
    """Then it is taken to exist, and can go on waiting. An `__all__` mostly leaves other packages' out."""
    if not module.stars:
        return False
    found, way, _ = look_up_as_it_is(module, name)
    return type(found) is Statement and not _are_apart(module, way[-1])


def _are_apart(one: Namespace, other: Namespace) -> bool:
    return one.module.name.partition(".")[0] != other.module.name.partition(".")[0]


def _from_stand_in(ev: Evaluator, stand_in: Value, package: str, name: str) -> Value:
    """What an object in a package's place does not have is imported as a submodule."""
    with _seeing_to_submodule(ev, ev.original_of(stand_in), name):
        found, step = try_lookup(ev, stand_in, name), Import(f"{package}.{name}")
    if found is not UNSET and found is not UNKNOWN:
        return found
    if finder_of(ev.environment).find(step.name) is None:
        return UNKNOWN if found is UNKNOWN else _lacking(ev, name)
    child = one_of(ev, [partial(ev.ask, step), lambda: UNKNOWN]) if found is UNKNOWN else ev.ask(step)
    return UNKNOWN if child is UNSET else child


def _by_hook(ev: Evaluator, module: Namespace, name: str) -> Value:
    with _seeing_to_submodule(ev, module, name):
        return ev.call(Ref("builtins.getattr"), [module, name, UNSET])


def _seeing_to_submodule(
    ev: Evaluator, package: Namespace | None, name: str
) -> AbstractContextManager[object]:
    """The statement imports a submodule that the hook does not give, so that need not be guessed at."""
    if package and finder_of(ev.environment).child(package.module, name):
        return demanding(ev, package, name)
    return nullcontext()


def _lacking(ev: Evaluator, name: str) -> Value:
    raised = ev.error("ImportError", f"cannot import name '{name}'")
    if raised.is_native or ev.handler_of(raised.error):
        raise raised
    ev.process.note_plain_error(raised.place)
    return UNKNOWN


def _import_all(ev: Evaluator, module: Value, into: Namespace) -> None:
    into.stars.append(module)
    if not isinstance(module, Namespace) or module.source is None:
        return
    if "__path__" in module.values and "__all__" in module.source.text:
        listed = read_global(ev, module, "__all__")
        for name in listed if isinstance(listed, (list, tuple)) else ():
            if isinstance(name, str) and name not in module.values and name not in module.writers:
                child = finder_of(ev.environment).child(module.module, name)
                if child and (
                    not module.stars or may_have_more(module) or read_global(ev, module, name) is UNSET
                ):
                    import_from(ev, module, name)
    # What the module had under these names is replaced, and a lazy import is made.
    replaced = (into.values.keys() | into.writers.keys()) & (module.values.keys() | module.writers.keys())
    for name in (*replaced, *sorted(module.lazy_names)):
        if isinstance(name, str) and not name.startswith("_") and module is not into:
            listed = read_global(ev, module, "__all__")
            if not isinstance(listed, (list, tuple)) or name in listed:
                names.write(ev, name, import_from(ev, module, name), ev.frame)
