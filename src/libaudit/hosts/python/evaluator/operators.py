"""Truth, comparison, arithmetic and subscripts."""

import ast
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath

from packaging.version import Version

from libaudit.hosts.python.evaluator.iteration import items_of
from libaudit.hosts.python.evaluator.methods import attribute_of
from libaudit.hosts.python.evaluator.models.registry import MODELS
from libaudit.hosts.python.evaluator.state import Evaluator, ancestors_of, real_class
from libaudit.hosts.python.evaluator.values import (
    MAX_ITEMS,
    MORE,
    SCALARS,
    UNKNOWN,
    UNSET,
    Bound,
    Class,
    Either,
    Instance,
    Lazy,
    Library,
    Maybe,
    Ref,
    Release,
    SetOf,
    Value,
    WithDefault,
    are_same,
    bounded,
    either,
    is_opaque,
    is_plain,
    is_whole,
)
from libaudit.packages.layout import is_library_name

_Operator = Callable[[Value, Value], Value]
_ARITHMETIC: dict[type[ast.operator], _Operator] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
}
_JOINING: dict[type[ast.operator], str] = {ast.Add: "__add__", ast.Div: "__truediv__"}
"""The operators by which classes put paths and search results together."""
_ORDERINGS: dict[type[ast.cmpop], _Operator] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OF_RELEASES = _ORDERINGS | {ast.Eq: operator.eq, ast.NotEq: operator.ne}
_COSTLY_FORMAT = re.compile(r"\d{4}|\*|\{[^}:]*[.\[]|\{[^}]*\{[^{]")
"""A width or an attribute in a format could be made to cost any amount."""


def special(ev: Evaluator, holder: Value, name: str) -> Value:
    """A method such as `__getitem__`: UNSET where it surely has none, and UNKNOWN where it may."""
    if isinstance(holder, Instance):
        classes = ancestors_of(holder.of)
        for kind in classes:
            if isinstance(kind, Class) and name in kind.attributes:
                return Bound(attribute_of(ev, kind, name), (holder,))
            if isinstance(kind, Ref) and f"{kind.name}.{name}" in MODELS:
                return Bound(Ref(f"{kind.name}.{name}"), (holder,))
        return UNKNOWN if isinstance(holder.of, Class) and holder.of.is_open else UNSET
    return UNKNOWN


def truth(ev: Evaluator, value: Value) -> bool | None:
    """None when it cannot be decided."""
    if isinstance(value, SCALARS):
        return bool(value)
    if isinstance(value, (list, tuple, dict)):
        return True if any(not isinstance(item, Maybe) for item in value) else None if value else False
    if isinstance(value, Either):
        answers = {truth(ev, option) for option in value.options}
        return answers.pop() if len(answers) == 1 else None
    if isinstance(value, Ref):
        return True if value.is_standard and _is_module_or_callable(value) else None
    if isinstance(value, Instance) and not any(map(_is_exception, ancestors_of(value.of))):
        for name in ("__bool__", "__len__"):
            if (method := special(ev, value, name)) is not UNSET:
                return True if "_handle" in value.attributes else truth(ev, ev.call(method))
    return None if value is UNKNOWN else True


def _is_module_or_callable(reference: Ref) -> bool:
    return "." not in reference.name or reference.name.startswith(("builtins.", "ctypes."))


def _is_exception(kind: Value) -> bool:
    return issubclass(real_class(kind) or object, BaseException)


def text_of(ev: Evaluator, value: Value) -> Value:
    """`str(value)`."""
    if isinstance(value, Instance):
        method, arguments = special(ev, value, "__str__"), value.attributes.get("args")
        if isinstance(method, Bound):
            return ev.call(method)
        return text_of(ev, arguments[0]) if isinstance(arguments, tuple) and len(arguments) == 1 else UNKNOWN
    if isinstance(value, Either):
        return either(text_of(ev, option) for option in value.options)
    return bounded(str(value)) if is_plain(value) and not isinstance(value, SetOf) else UNKNOWN


def is_cheap_format(template: str) -> bool:
    fields = re.findall(r"%[-#0 +]*[\d*.]+|\{[^{}]*\{?[^{}]*\}", template.replace("{{", ""))
    return len(fields) < 256 and not any(map(_COSTLY_FORMAT.search, fields))


def combine(ev: Evaluator, left: Value, op: ast.operator, right: Value) -> Value:
    if isinstance(left, Either):
        return either(combine(ev, option, op, right) for option in left.options)
    if isinstance(right, Either):
        return either(combine(ev, left, op, option) for option in right.options)
    kind = type(op)
    if (
        type(left) is Instance
        and kind in _JOINING
        and isinstance(join := special(ev, left, _JOINING[kind]), Bound)
    ):
        return ev.call(join, [right])
    if isinstance(left, SetOf):
        return SetOf([*left, *items_of(ev, right)]) if kind is ast.BitOr else UNKNOWN
    if kind is ast.Add and isinstance(left, (list, tuple)):
        return bounded((list if isinstance(left, list) else tuple)([*left, *items_of(ev, right)]))
    if kind is ast.Add and isinstance(right, (list, tuple)) and is_opaque(left):
        return bounded([MORE, *right])
    if kind is ast.BitOr and isinstance(left, dict) and isinstance(right, dict):
        return left | right
    if kind is ast.Mod and isinstance(left, str) and isinstance(right, Instance):
        right = text_of(ev, right)
    if kind not in _ARITHMETIC or not (is_plain(left) and is_plain(right)) or _is_costly(left, kind, right):
        return UNKNOWN
    try:
        return bounded(_ARITHMETIC[kind](left, right))
    except (TypeError, ValueError, ArithmeticError, LookupError) as error:
        return ev.stumble(type(error).__name__, after_failure=left is None or right is None)


def _is_costly(left: Value, kind: type[ast.operator], right: Value) -> bool:
    if kind is ast.Mod:
        return isinstance(left, bytes) or (isinstance(left, str) and not is_cheap_format(left))
    if kind is ast.Mult and not (isinstance(left, (int, float)) and isinstance(right, (int, float))):
        items, count = (right, left) if isinstance(left, int) else (left, right)
        return (
            isinstance(count, int)
            and isinstance(items, (str, bytes, list, tuple))
            and count * len(items) > MAX_ITEMS
        )
    return kind in (ast.Pow, ast.LShift) and not (isinstance(right, int) and abs(right) <= 128)


def compare(ev: Evaluator, left: Value, op: ast.cmpop, right: Value) -> bool | None:
    if isinstance(left, Either) or isinstance(right, Either):
        lefts, rights = (side.options if isinstance(side, Either) else [side] for side in (left, right))
        answers = {compare(ev, one, op, other) for one in lefts for other in rights}
        return answers.pop() if len(answers) == 1 else None
    if Release in (type(left), type(right)) and type(op) in _OF_RELEASES:
        return _compare_releases(left, _OF_RELEASES[type(op)], right)
    if isinstance(op, (ast.Is, ast.IsNot)):
        answer = _identical(left, right)
    elif isinstance(op, (ast.Eq, ast.NotEq)):
        answer = equal(ev, left, right)
    elif isinstance(op, (ast.In, ast.NotIn)):
        answer = _contains(ev, right, left)
    else:
        return _ordered(left, op, right)
    return None if answer is None else answer != isinstance(op, (ast.IsNot, ast.NotEq, ast.NotIn))


def _compare_releases(left: Value, test: _Operator, right: Value) -> bool | None:
    """Decided where the texts and their numbers agree."""
    if not (isinstance(left, str) and isinstance(right, str)):
        return None
    answers = {bool(test(left, right))}
    with suppress(ValueError):
        answers.add(bool(test(Version(left), Version(right))))
    return answers.pop() if len(answers) == 1 else None


def _identical(left: Value, right: Value) -> bool | None:
    for one, other in ((left, right), (right, left)):
        if one is UNKNOWN or (isinstance(one, Ref) and not one.is_standard and one != other):
            return None
        if isinstance(one, Ref) and one != other:
            return False if other is None or _is_module_or_callable(one) else None
    return left is right or (not isinstance(left, (list, dict)) and are_same(left, right))


def equal(ev: Evaluator, left: Value, right: Value) -> bool | None:
    if is_plain(left) and is_plain(right):
        return None if isinstance(left, SetOf) or isinstance(right, SetOf) else bool(left == right)
    if left is None or right is None:
        return _identical(left, right)
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Instance) and one is not other:
            if isinstance(method := special(ev, one, "__eq__"), Bound):
                return truth(ev, ev.call(method, [other]))
            is_member = isinstance(other, Instance) and other.of is one.of and "_name_" in one.attributes
            return (
                False if is_member or (method is UNSET and not one.is_open and not is_opaque(other)) else None
            )
    return (
        None
        if any(isinstance(side, (list, tuple, dict)) for side in (left, right))
        else _identical(left, right)
    )


def _ordered(left: Value, op: ast.cmpop, right: Value) -> bool | None:
    if isinstance(left, tuple) and isinstance(
        right, tuple
    ):  # the first items may decide, as in sys.version_info
        shared = next(
            (n for n, pair in enumerate(zip(left, right, strict=False), 1) if not are_same(*pair)), None
        )
        if shared is None:
            left, right = len(left), len(right)
        else:
            left, right = left[shared - 1], right[shared - 1]
    try:
        is_known = is_plain(left) and is_plain(right) and not isinstance(left, SetOf)
        return bool(_ORDERINGS[type(op)](left, right)) if is_known else None
    except TypeError:
        return None


def _contains(ev: Evaluator, holder: Value, item: Value) -> bool | None:
    if isinstance(holder, (str, bytes)):
        return operator.contains(holder, item) if isinstance(item, type(holder[:0])) else None
    if isinstance(holder, (Instance, Ref)):
        return truth(ev, ev.call(_method(ev, holder, "__contains__"), [item]))
    if isinstance(holder, dict) and isinstance(item, (str, int)):
        return True if item in holder else None if MORE in holder else False
    if not isinstance(holder, (list, tuple, dict, range, Lazy)):
        return None
    if type(item) is str and isinstance(holder, (list, tuple)) and set(map(type, holder)) == {str}:
        return item in holder
    answers = {
        (None if equal(ev, item, other.item) is not False else False)
        if isinstance(other, Maybe)
        else equal(ev, item, other)
        for other in items_of(ev, holder)
    }
    return True if True in answers else None if None in answers else False


def _method(ev: Evaluator, holder: Value, name: str) -> Value:
    found = (
        Ref(f"{holder.name}.{name}", holder.is_standard)
        if isinstance(holder, Ref)
        else special(ev, holder, name)
    )
    return UNKNOWN if found is UNSET else found


def is_key(value: Value) -> bool:
    if isinstance(value, tuple):
        return len(value) < 16 and all(not isinstance(item, tuple) and is_key(item) for item in value)
    return not isinstance(value, (list, dict, slice, Either, Maybe)) and value is not UNKNOWN


def get_item(ev: Evaluator, holder: Value, key: Value) -> Value:
    if isinstance(holder, Either):
        return either(get_item(ev, option, key) for option in holder.options if option is not None)
    if isinstance(holder, Class):
        return holder  # a generic's parameters change nothing here
    if isinstance(holder, Library):
        found = ev.lookup(holder, key) if isinstance(key, str) else UNKNOWN
        return UNKNOWN if found is UNSET else found
    if isinstance(holder, (Instance, Ref)):
        is_generic = isinstance(holder, Ref) and holder.name.startswith("typing.")
        return holder if is_generic else ev.call(_method(ev, holder, "__getitem__"), [key])
    if isinstance(holder, WithDefault) and is_key(key) and key not in holder and MORE not in holder:
        ev.store(holder, key, ev.call(holder.factory))
    if isinstance(holder, dict):
        if not is_key(key):
            return UNKNOWN if holder else ev.stumble("KeyError")
        if key in holder or MORE in holder:
            return holder.get(key, UNKNOWN)
        is_of_libraries = not holder or (isinstance(key, str) and is_library_name(key))
        return ev.stumble("KeyError", key, after_failure=is_of_libraries)
    if holder is None:
        return ev.stumble("TypeError", "'NoneType' object is not subscriptable", after_failure=True)
    if not isinstance(holder, (*SCALARS, list, tuple)) or isinstance(holder, PurePath) or not is_plain(key):
        return UNKNOWN
    if isinstance(holder, (list, tuple)) and not is_whole(holder):
        known = holder[: key + 1] if isinstance(key, int) and key >= 0 else holder
        if isinstance(key, int) and not is_whole(known):
            return either(item.item if isinstance(item, Maybe) else item for item in holder)
        if not is_whole(known):
            return list(holder) if key == slice(None) else UNKNOWN
    try:
        return holder[key]
    except (TypeError, ValueError):
        return UNKNOWN
    except IndexError:
        return ev.stumble("IndexError", after_failure=not holder)


def set_item(ev: Evaluator, holder: Value, key: Value, value: Value) -> None:
    """UNSET deletes it."""
    if isinstance(holder, dict):
        ev.store(holder, *((key, value) if is_key(key) and len(holder) < MAX_ITEMS else (MORE, UNKNOWN)))
    elif isinstance(holder, (Instance, Ref)):
        method = _method(ev, holder, "__delitem__" if value is UNSET else "__setitem__")
        ev.call(method, [key] if value is UNSET else [key, value])
    elif isinstance(holder, list):
        ev.call(Ref("list.__setitem__"), [holder, key, value])
