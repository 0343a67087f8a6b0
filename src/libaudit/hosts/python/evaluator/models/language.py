"""The built-in functions about objects, classes and code."""

import ast
import struct
from pathlib import PurePath

from libaudit.hosts.python.evaluator.attributes import set_attribute, try_lookup
from libaudit.hosts.python.evaluator.iteration import items_of
from libaudit.hosts.python.evaluator.models import constants
from libaudit.hosts.python.evaluator.models.registry import models, pure
from libaudit.hosts.python.evaluator.operators import special, text_of, truth
from libaudit.hosts.python.evaluator.state import Evaluator, ancestors_of, is_subclass
from libaudit.hosts.python.evaluator.toplevel import may_have_more, read_global, write_global
from libaudit.hosts.python.evaluator.values import (
    UNKNOWN,
    UNSET,
    Bound,
    Class,
    Descriptor,
    Frame,
    Function,
    Instance,
    Library,
    Namespace,
    Ref,
    SetOf,
    Table,
    Value,
    is_whole,
)
from libaudit.hosts.python.standard_library import STANDARD_MODULES
from libaudit.results import GapKind

_TYPES: dict[type, str] = {
    kind: f"builtins.{kind.__name__}" for kind in (bool, int, float, str, bytes, tuple)
}
_TYPES |= {SetOf: "builtins.set", list: "builtins.list", dict: "builtins.dict", type(None): "types.NoneType"}
_TYPES |= {PurePath: "pathlib.Path", Namespace: "types.ModuleType", Function: "types.FunctionType"}
_SAME_TYPES = {"pathlib.Path": ("pathlib.PurePath", "os.PathLike"), "builtins.bool": ("builtins.int",)}

for _function in (float, abs, ord, chr, hex, round, divmod, range):
    models(f"builtins.{_function.__name__}")(pure(_function))
models("builtins.int")(
    pure(lambda value=0, *base: int(value[:64] if isinstance(value, str) else value, *base))
)
models("builtins.repr")(pure(repr))
models("builtins.str")(lambda ev, value="": text_of(ev, value))
models("builtins.bool")(lambda ev, value=False: UNKNOWN if (answer := truth(ev, value)) is None else answer)
models("builtins.object")(lambda ev: Instance(Class("object", ev.frame, [])))
models("builtins.object.__new__")(
    lambda ev, kind, *_, **__: Instance(kind) if isinstance(kind, Class) else UNKNOWN
)
models("builtins.object.__init__", "builtins.print", "warnings.warn")(lambda ev, *_, **__: None)
models("typing.cast")(lambda ev, kind, value: value)
models("types.MappingProxyType")(lambda ev, table: table)
models("types.SimpleNamespace")(lambda ev, **items: Instance(Class("namespace", ev.frame, []), items))
models("builtins.delattr")(lambda ev, holder, name: _set_attribute(ev, holder, name, UNSET))
for _kind in ("builtins.staticmethod", "builtins.classmethod", "functools.cached_property"):
    models(_kind)(lambda ev, function, kind=_kind: Descriptor(kind, function))
models("builtins.property")(
    lambda ev, fget=None, fset=None, *_, **__: Descriptor("builtins.property", fget, fset)
)
models("property.setter")(lambda ev, old, setter: Descriptor(old.kind, old.function, setter))
models("property.deleter")(lambda ev, old, deleter: old)


@models("struct.calcsize")
def _size(ev: Evaluator, layout: Value) -> Value:
    return constants.pointer_size(ev) if layout == "P" else struct.calcsize("i") if layout == "i" else UNKNOWN


@models("builtins.len")
def _length(ev: Evaluator, value: Value) -> Value:
    if isinstance(value, (str, bytes)) or (isinstance(value, (list, tuple, dict)) and is_whole(value)):
        return len(value)
    return ev.call(method) if isinstance(method := special(ev, value, "__len__"), Bound) else UNKNOWN


@models("builtins.type")
def _type(ev: Evaluator, first: Value, bases: Value = UNSET, table: Value = None) -> Value:
    if bases is UNSET:
        return _type_of(ev, first)
    if not (isinstance(bases, tuple) and len(bases) == 1 and isinstance(bases[0], Class)):
        return UNKNOWN
    if not isinstance(first, str) or not isinstance(table, dict) or not is_whole(table):
        return UNKNOWN
    return Class(first, bases[0].frame, ancestors_of(bases[0]), dict(table), is_open=bases[0].is_open)


@models("types.ModuleType.__init__")
def _name_module(ev: Evaluator, module: Value, name: Value, *_: Value, **__: Value) -> None:
    if isinstance(module, Instance):
        ev.store(module.attributes, "__name__", name)


def _type_of(ev: Evaluator, value: Value) -> Value:
    if isinstance(value, Ref) and value.is_standard and value.name in STANDARD_MODULES:
        return Ref("types.ModuleType")
    if isinstance(value, Instance):
        return value.of
    if isinstance(value, Library):
        return Ref("ctypes.CDLL") if value.declarations is None else UNKNOWN
    return next((Ref(name) for kind, name in _TYPES.items() if isinstance(value, kind)), UNKNOWN)


@models("builtins.isinstance")
def _is_instance(ev: Evaluator, value: Value, kinds: Value) -> Value:
    kind = _type_of(ev, value)
    if not isinstance(kind, Ref) or isinstance(value, Instance):
        return _is_subclass(ev, kind, kinds)
    wanted = kinds if isinstance(kinds, tuple) else (kinds,)
    if any(Ref(name) in wanted for name in (kind.name, "builtins.object", *_SAME_TYPES.get(kind.name, ()))):
        return True
    # An abstract class of the standard library may count it as its own.
    concrete = ("builtins.", "pathlib.", "os.PathLike", "types.", "ctypes.")
    is_told = (isinstance(o, Class) or (isinstance(o, Ref) and o.name.startswith(concrete)) for o in wanted)
    return False if all(is_told) else UNKNOWN


@models("builtins.issubclass")
def _is_subclass(ev: Evaluator, kind: Value, kinds: Value) -> Value:
    answer = is_subclass(kind, kinds) if isinstance(kind, (Class, Ref)) else None
    return UNKNOWN if answer is None else answer


@models("builtins.callable")
def _is_callable(ev: Evaluator, value: Value) -> Value:
    if isinstance(value, (Function, Class, Bound)):
        return True
    return False if value is None or isinstance(value, (str, int, list, tuple, dict)) else UNKNOWN


@models("builtins.getattr", "builtins.object.__getattribute__")
def _get_attribute(ev: Evaluator, holder: Value, name: Value, *default: Value) -> Value:
    if not isinstance(name, str):
        return UNKNOWN
    if not default:
        return ev.value(ast.Attribute(ast.Constant(holder), name), ev.frame)
    found = try_lookup(ev, holder, name)
    if isinstance(holder, Ref) and found == Ref(f"{holder.name}.{name}", holder.is_standard):
        return found if constants.is_known_to_exist(ev, holder, name) else UNKNOWN
    return default[0] if found is UNSET else found


@models("builtins.hasattr")
def _has_attribute(ev: Evaluator, holder: Value, name: Value) -> Value:
    found = _get_attribute(ev, holder, name, UNSET)
    if found is UNKNOWN and isinstance(holder, (Instance, Class, Namespace)):
        table = holder.values if isinstance(holder, Namespace) else holder.attributes
        return True if isinstance(name, str) and name in table else UNKNOWN
    return (
        UNKNOWN
        if found is UNKNOWN or (isinstance(found, Ref) and not found.is_standard)
        else found is not UNSET
    )


@models("builtins.setattr", "builtins.object.__setattr__")
def _set_attribute(ev: Evaluator, holder: Value, name: Value, value: Value) -> None:
    if isinstance(name, str):
        set_attribute(ev, holder, name, value)
    elif isinstance(holder, (Namespace, Instance, Class)):
        holder.is_open = True


@models("builtins.super")
def _super(ev: Evaluator, start: Value = None, holder: Value = None) -> Value:
    function, variables = ev.frame.function, ev.frame.variables
    if start is None and function and variables:
        start, holder = function.owner, next(iter(variables.values()))
    classes = ancestors_of(holder.of if isinstance(holder, Instance) else holder)
    if start not in classes:
        return UNKNOWN
    return Instance(Ref("super"), {"classes": classes[classes.index(start) + 1 :], "holder": holder})


@models("sys.exit", "builtins.exit", "builtins.quit", "os._exit", "os.abort")
def _exit(ev: Evaluator, message: Value = None) -> Value:
    if ev.is_after_start:  # it may have been for want of a setting that the real system has
        return UNKNOWN
    raise ev.error("SystemExit", message)


@models("sys.exc_info")
def _handled(ev: Evaluator) -> Value:
    error = ev.frame.handling.error if ev.frame.handling else None
    return (error.of, error, UNKNOWN) if error else UNKNOWN


@models("builtins.globals")
def _globals(ev: Evaluator) -> Value:
    return Instance(Ref("globals"), {"namespace": ev.frame.namespace})


@models("builtins.locals", "builtins.vars")
def _locals(ev: Evaluator, *holder: Value) -> Value:
    if holder:
        return ev.lookup(holder[0], "__dict__") if isinstance(holder[0], (Namespace, Instance)) else UNKNOWN
    return _globals(ev) if ev.frame.variables is None else ev.frame.variables


@models("globals.get")
def _get_global(ev: Evaluator, table: Instance, name: Value, default: Value = None) -> Value:
    namespace = table.attributes["namespace"]
    found = read_global(ev, namespace, name) if isinstance(name, str) else UNKNOWN
    return (
        found
        if found is not UNSET
        else UNKNOWN
        if namespace.is_open or (namespace.stars and may_have_more(namespace))
        else default
    )


models("globals.__getitem__")(lambda ev, table, name: _get_global(ev, table, name, UNKNOWN))
models("globals.__contains__")(
    lambda ev, table, name: (
        UNKNOWN if (found := _get_global(ev, table, name, UNSET)) is UNKNOWN else found is not UNSET
    )
)


@models("globals.__setitem__")
def _set_global(ev: Evaluator, table: Instance, name: Value, value: Value) -> None:
    if isinstance(name, str):
        write_global(ev, table.attributes["namespace"], name, value)
    else:
        table.attributes["namespace"].is_open = True


@models("globals.update")
def _update_globals(ev: Evaluator, table: Instance, /, *other: Value, **keywords: Value) -> None:
    made = ev.call(Ref("builtins.dict"), other, dict(keywords))
    for name, value in made.items() if isinstance(made, dict) else [(UNKNOWN, UNKNOWN)]:
        _set_global(ev, table, name, value)


models("builtins.compile")(lambda ev, text, *_, **__: text)


@models("builtins.exec", acts=True)
def _execute(ev: Evaluator, text: Value, outer: Value = None, inner: Value = None) -> None:
    frame, tree = _code(ev, text, outer, inner)
    if tree is None:
        frame.namespace.is_open = True
        if frame.variables is not None:
            ev.call(Ref("list.any_change"), [frame.variables])
    elif ev.depth < 20:
        caller, line = ev.frame, ev.line
        ev.depth += 1
        try:
            ev.run(tree, frame)
        finally:
            ev.depth -= 1
            ev.frame, ev.line = caller, line


@models("builtins.eval")
def _evaluate(ev: Evaluator, text: Value, outer: Value = None, inner: Value = None) -> Value:
    frame, tree = _code(ev, text, outer, inner)
    return ev.value(tree[0].value, frame) if tree and isinstance(tree[0], ast.Expr) else UNKNOWN


def _code(ev: Evaluator, text: Value, outer: Value, inner: Value) -> tuple[Frame, list[ast.stmt] | None]:
    frame = ev.frame
    namespace = (
        outer.attributes.get("namespace", frame.namespace) if isinstance(outer, Instance) else frame.namespace
    )
    table: Table | None = inner if isinstance(inner, dict) else outer if isinstance(outer, dict) else None
    if outer is not None:
        frame = Frame(namespace, frame.statement, {} if outer is UNKNOWN else table)
    text = text.decode("utf-8", "replace") if isinstance(text, bytes) else text
    tree = frame.statement.source.parse(text.replace("\0", "").strip()) if isinstance(text, str) else None
    if tree is None and frame.statement.source.opens_libraries and ev.sure:
        ev.gap(GapKind.SOURCE, "it runs code whose text could not be computed")
    return frame, tree


models("builtins.list")(lambda ev, items=(): items_of(ev, items))
models("builtins.tuple")(lambda ev, items=(): tuple(items_of(ev, items)))
