"""Reads and writes attributes, as Python looks them up."""

import re
from functools import partial
from importlib.machinery import SourceFileLoader

from libaudit.hosts.python.evaluator.branching import one_of
from libaudit.hosts.python.evaluator.lazy_names import on_demand
from libaudit.hosts.python.evaluator.methods import attribute_of, defined
from libaudit.hosts.python.evaluator.models import constants, data, libraries, releases
from libaudit.hosts.python.evaluator.models.registry import MODELS
from libaudit.hosts.python.evaluator.state import Evaluator, Guard, ancestors_of, is_subclass
from libaudit.hosts.python.evaluator.steps import GetModule
from libaudit.hosts.python.evaluator.toplevel import may_have_more, read_global, write_global
from libaudit.hosts.python.evaluator.values import (
    LOADER,
    UNKNOWN,
    UNREAD_MODULE,
    UNSET,
    Bound,
    Class,
    Deferred,
    Descriptor,
    Either,
    Function,
    Instance,
    Library,
    Namespace,
    Postponed,
    Raised,
    Ref,
    Release,
    Value,
)

_ATTRIBUTE_ERROR = Ref("builtins.AttributeError")
_OF_EVERY_OBJECT = frozenset({*vars(object), "__module__"})


def attribute(ev: Evaluator, holder: Value, name: str) -> Value:
    found = lookup(ev, holder, name)
    if found is not UNSET:
        return found
    kind = "'NoneType' object" if holder is None else "the object"
    return ev.stumble("AttributeError", f"{kind} has no attribute '{name}'", after_failure=holder is None)


def lookup(ev: Evaluator, holder: Value, name: str) -> Value:
    """UNSET where there surely is none. A library raises instead, since that has a cause."""
    if holder is UNKNOWN:
        return UNKNOWN
    if isinstance(holder, Ref):
        return constants.attribute(ev, holder, name)
    if isinstance(holder, Namespace):
        return _of_module(ev, holder, name)
    if isinstance(holder, Instance):
        if name not in holder.attributes and (original := ev.original_of(holder)):
            ask = None if holder.of is UNREAD_MODULE else partial(_of_instance, ev, holder, name)
            return on_demand(ev, original, name, ask)
        return _of_instance(ev, holder, name)
    if isinstance(holder, Class):
        return _of_class(ev, holder, name)
    if isinstance(holder, Postponed):
        return defined(ev, holder)
    if isinstance(holder, Deferred):
        return _imported(ev, holder)
    if isinstance(holder, Library):
        return libraries.symbol(ev, holder, name)
    if isinstance(holder, Function):
        own = {
            "__name__": getattr(holder.node, "name", "<lambda>"),
            "__module__": holder.frame.namespace.module.name,
        }
        return (own | holder.attributes).get(name, UNKNOWN if name.startswith(("__", "cache_")) else UNSET)
    if isinstance(holder, Descriptor):
        return Bound(Ref(f"property.{name}"), (holder,))
    if isinstance(holder, Either):
        # Code that uses it has mostly made sure that it is not None.
        options = [option for option in holder.options if option is not None]
        return one_of(ev, [partial(_or_unknown, ev, option, name) for option in options])
    return data.attribute(holder, name)


def _imported(ev: Evaluator, lazy: Deferred) -> Value:
    if lazy.is_loading:
        return UNKNOWN
    lazy.is_loading = True
    try:
        return lazy.load(ev)
    finally:
        lazy.is_loading = False


def _or_unknown(ev: Evaluator, holder: Value, name: str) -> Value:
    found = lookup(ev, holder, name)
    return UNKNOWN if found is UNSET else found


def try_lookup(ev: Evaluator, holder: Value, name: str) -> Value:
    """As `hasattr` does it."""
    depth = len(ev.importing)

    def catches(error: Instance) -> bool:
        """Not from a module that a hook imports, where it is likelier a misreading than a missing name."""
        return len(ev.importing) == depth and is_subclass(error.of, _ATTRIBUTE_ERROR) is not False

    ev.guards.append(Guard(catches, ev.frame))
    try:
        return lookup(ev, holder, name)
    except Raised as raised:
        if is_subclass(raised.error.of, _ATTRIBUTE_ERROR) is False:
            raise
        return UNSET
    finally:
        ev.guards.pop()


def _of_module(ev: Evaluator, namespace: Namespace, name: str) -> Value:
    full_name = f"{namespace.module.name}.{name}"
    if full_name in MODELS:
        return Ref(full_name)
    if releases.is_vendored(namespace, name):
        return Ref(f"packaging.version.{name}")
    if (found := read_global(ev, namespace, name)) is not UNSET:
        return _release_of(ev, namespace, found) if name == "__version__" else found
    if name == "__dict__":
        namespace.is_open = True
        return Instance(Ref("globals"), {"namespace": namespace})
    if namespace.module.kind == "extension":
        return Ref(full_name, is_standard=False)
    if (hook := read_global(ev, namespace, "__getattr__")) is not UNSET:
        # A class stands here only for what its decorator, which was not followed, has made of it.
        is_unread = hook is UNKNOWN or isinstance(hook, Class)
        return on_demand(ev, namespace, name, None if is_unread else partial(ev.call, hook, [name]))
    if namespace.module.folders and (child := ev.ask(GetModule(full_name))) is not UNSET:
        return child
    return UNKNOWN if (name.startswith("__") and name != "__all__") or may_have_more(namespace) else UNSET


def _release_of(ev: Evaluator, namespace: Namespace, found: Value) -> Value:
    if found is UNKNOWN:
        owner = ev.environment.owner(namespace.module.path)
        return Release(owner.version) if owner.key == namespace.module.name and owner.version else UNKNOWN
    match found:
        case Instance(attributes={"args": (str(text),)}):
            return Release(text)
    return found


def inherited(ev: Evaluator, classes: list[Value], name: str) -> Value:
    """From the first of the classes that has it."""
    for kind in classes:
        if isinstance(kind, Class) and name in kind.attributes:
            return attribute_of(ev, kind, name)
        if isinstance(kind, Ref) and f"{kind.name}.{name}" in MODELS:
            return Descriptor("method", Ref(f"{kind.name}.{name}"))
    return UNSET


def bind(ev: Evaluator, found: Value, instance: Instance | None, kind: Value) -> Value:
    """What an attribute of a class gives, taken from an instance or from the class."""
    if isinstance(found, Function):
        return Bound(found, (instance,)) if instance else found
    if isinstance(found, Descriptor):
        if found.kind == "builtins.staticmethod":
            return found.function
        if found.kind == "builtins.classmethod":
            return Bound(found.function, (kind,))
        if instance is None or found.kind == "method":
            return (
                Bound(found.function, (instance,))
                if instance
                else found.function
                if found.kind == "method"
                else found
            )
        return ev.call(found.function, [instance])
    if (
        isinstance(found, Instance)
        and (getter := inherited(ev, ancestors_of(found.of), "__get__")) is not UNSET
    ):
        return ev.call(getter, [found, instance, kind])
    return found


def _of_instance(ev: Evaluator, instance: Instance, name: str) -> Value:
    if name in instance.attributes:
        return instance.attributes[name]
    if name in ("__class__", "__dict__"):
        return instance.of if name == "__class__" else instance.attributes
    if instance.of == Ref("super"):
        classes, holder = instance.attributes["classes"], instance.attributes["holder"]
        found = inherited(ev, classes, name)
        own = holder if isinstance(holder, Instance) and name != "__new__" else None
        if found is UNSET and f"builtins.object.{name}" in MODELS:
            found = Descriptor("method", Ref(f"builtins.object.{name}"))
        return UNKNOWN if found is UNSET else bind(ev, found, own, own.of if own else holder)
    classes = ancestors_of(instance.of)
    if (found := inherited(ev, classes, name)) is not UNSET:
        result = bind(ev, found, instance, instance.of)
        if isinstance(found, Descriptor) and found.kind == "functools.cached_property":
            ev.store(instance.attributes, name, result)
        return result
    if name in _OF_EVERY_OBJECT and isinstance(instance.of, Class):
        return _of_class(ev, instance.of, name)
    if (hook := inherited(ev, classes, "__getattr__")) is not UNSET:
        if instance.is_open and _is_assigned_in(classes, name):
            return UNKNOWN
        return ev.call(bind(ev, hook, instance, instance.of), [name])
    if instance.of is LOADER:
        return UNKNOWN if hasattr(SourceFileLoader, name) else UNSET
    is_open = instance.is_open or not isinstance(instance.of, Class) or instance.of.is_open
    return UNKNOWN if is_open or name.startswith("__") else UNSET


def _is_assigned_in(classes: list[Value], name: str) -> bool:
    """Then a method that was not followed has set it, and the hook for missing names is not asked."""
    assignment = re.compile(rf"\.{re.escape(name)} *(?::[^=\n]+)?=(?!=)")
    return any(isinstance(kind, Class) and assignment.search(kind.frame.statement.text) for kind in classes)


def _of_class(ev: Evaluator, kind: Class, name: str) -> Value:
    if (found := inherited(ev, ancestors_of(kind), name)) is not UNSET:
        return bind(ev, found, None, kind)
    if name in ("__name__", "__qualname__", "__module__"):
        return kind.frame.namespace.module.name if name == "__module__" else kind.name
    return UNKNOWN if kind.is_open or name.startswith("__") else UNSET


def set_attribute(ev: Evaluator, holder: Value, name: str, value: Value) -> None:
    """UNSET deletes it."""
    if isinstance(holder, Namespace):
        write_global(ev, holder, name, value)
        holder.is_open |= name == "__class__"
    elif isinstance(holder, Ref):
        constants.set_attribute(ev, holder, name, value)
    elif isinstance(holder, Instance):
        found = inherited(ev, ancestors_of(holder.of), name)
        if isinstance(found, Descriptor) and found.setter:
            ev.call(found.setter, [holder, value])
        else:
            ev.store(holder.attributes, name, value)
    elif isinstance(holder, (Class, Function, Library)):
        ev.store(holder.attributes, name, value)
    elif holder is None:
        ev.stumble("AttributeError", f"'NoneType' object has no attribute '{name}'", after_failure=True)
