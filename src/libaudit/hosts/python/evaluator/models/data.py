"""Attributes and methods of strings, lists, sets, dictionaries and regular expressions."""

import fnmatch
import re
from collections.abc import Callable
from pathlib import PurePath

from packaging.version import Version

from libaudit.hosts.python.evaluator.iteration import items_of
from libaudit.hosts.python.evaluator.models.registry import MODELS, models, pure
from libaudit.hosts.python.evaluator.operators import equal, is_cheap_format, is_key, text_of
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.values import (
    MAX_ITEMS,
    MAX_TEXT,
    MORE,
    UNKNOWN,
    UNSET,
    Bound,
    Instance,
    Lazy,
    Maybe,
    Record,
    Ref,
    SetOf,
    Table,
    Value,
    WithDefault,
    are_same,
    is_plain,
    is_whole,
)

_KINDS: dict[type, str] = {str: "str", bytes: "str", SetOf: "set", list: "list", tuple: "list", dict: "dict"}
_KINDS |= {re.Pattern: "re.Pattern", re.Match: "re.Match", PurePath: "pathlib.Path"}
_FIELDS = {
    PurePath: ("parent", "name", "stem", "suffix", "suffixes", "parts", "parents", "anchor"),
    Version: (
        "major",
        "minor",
        "micro",
        "release",
        "base_version",
        "public",
        "is_prerelease",
        "is_devrelease",
    ),
}
_TEXT_METHODS = """startswith endswith lower upper casefold title capitalize strip lstrip rstrip split rsplit
splitlines partition rpartition removeprefix removesuffix find rfind index rindex count isdigit isalpha
isalnum isidentifier isupper islower isnumeric"""
# Backtracking can take any time where repeats nest or are many.
_NESTED_REPEAT = re.compile(r"[*+}|][^()]*\)[^()]*?(?<=\))[*+{]|\)\)[*+{]|\\\d")


def attribute(value: Value, name: str) -> Value:
    if isinstance(value, Record) and name in value.fields:
        return value[value.fields.index(name)]
    for kind, fields in _FIELDS.items():
        if isinstance(value, kind) and name in fields:
            return tuple(getattr(value, name)) if name == "parents" else getattr(value, name)
    if isinstance(value, Lazy) and name == "__enter__":
        return Bound(Ref("builtins.next"), (value,))
    owner = next((spelled for kind, spelled in _KINDS.items() if isinstance(value, kind)), None)
    if f"{owner}.{name}" in MODELS:
        return Bound(Ref(f"{owner}.{name}"), (value,))
    if isinstance(value, (list, dict)) and not name.startswith("__"):
        return Bound(Ref("list.any_change"), (value,))
    is_simple = value is None or isinstance(value, (str, bytes, int))
    return UNSET if is_simple and not hasattr(value, name) else UNKNOWN


def _method(name: str) -> Callable[..., Value]:
    return lambda holder, /, *arguments, **keywords: getattr(holder, name)(*arguments, **keywords)


for _name in _TEXT_METHODS.split():
    models(f"str.{_name}", f"builtins.str.{_name}")(pure(_method(_name)))
for _name in ("group", "groups", "groupdict", "start", "end"):
    models(f"re.Match.{_name}")(pure(_method(_name)))
models("fnmatch.fnmatch")(pure(lambda name, pattern: fnmatch.fnmatchcase(name, pattern[:256])))
models("fnmatch.filter")(pure(lambda names, pattern: fnmatch.filter(names, pattern[:256])))
models("re.escape")(pure(re.escape))
models("str.encode", "os.fsencode")(pure(lambda text, *_, **__: str(text).encode("utf-8", "surrogateescape")))
models("str.decode")(pure(lambda data, *_, **__: data.decode("utf-8", "surrogateescape")))


@models("str.replace")
@pure
def _replace(text: Value, old: Value, new: Value, count: int = -1) -> Value:
    return text.replace(old, new, count) if (text.count(old) + 1) * len(new) <= MAX_TEXT else UNKNOWN


@models("str.join")
def _join(ev: Evaluator, separator: Value, items: Value) -> Value:
    parts = items_of(ev, items)
    return pure(_method("join"))(ev, separator, parts) if len(separator) * len(parts) <= MAX_TEXT else UNKNOWN


@models("str.format")
def _format(ev: Evaluator, template: Value, /, *arguments: Value, **keywords: Value) -> Value:
    if not isinstance(template, str) or not is_cheap_format(template):
        return UNKNOWN
    given = [text_of(ev, item) if isinstance(item, Instance) else item for item in arguments]
    used = {key: item for key, item in keywords.items() if "{" + key in template}
    return pure(_method("format"))(ev, template, *given, **used)


def _regular(name: str) -> Callable[..., Value]:
    def run(pattern: Value, *arguments: Value, flags: int = 0, **keywords: Value) -> Value:
        if name in ("match", "search", "fullmatch", "findall", "compile") and not isinstance(
            pattern, re.Pattern
        ):
            count = int(name != "compile")
            arguments, flags = arguments[:count], arguments[count] if arguments[count:] else flags
        text = getattr(pattern, "pattern", pattern)
        if not isinstance(text, str) or len(text) > 400:
            return UNKNOWN
        longest = max((len(item) for item in arguments if isinstance(item, str)), default=0)
        repeats = len(re.findall(r"[.\])\w][*+]", text))
        if (
            (_NESTED_REPEAT.search(text) and longest > 20)
            or longest ** min(repeats, 8) > 10**13
            or longest > 20_000
        ):
            return UNKNOWN
        try:
            compiled = re.compile(pattern, flags)
        except (re.error, RecursionError):
            return UNKNOWN
        return compiled if name == "compile" else getattr(compiled, name)(*arguments, **keywords)

    return pure(run)


for _name in ("compile", "match", "search", "fullmatch", "findall", "sub", "split"):
    models(f"re.{_name}", f"re.Pattern.{_name}")(_regular(_name))


@models("list.any_change")
def _any_change(ev: Evaluator, holder: Value, /, *_: Value, **__: Value) -> Value:
    if isinstance(holder, list):
        ev.changing(holder)[:] = [MORE]
    elif isinstance(holder, dict):
        for key in (*holder, MORE):
            ev.store(holder, key, UNKNOWN)
    return UNKNOWN


def _changes_list(name: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    def register(change: Callable[..., Value]) -> Callable[..., Value]:
        def model(ev: Evaluator, items: Value, /, *arguments: Value, **keywords: Value) -> Value:
            if not isinstance(items, list) or len(items) > MAX_ITEMS:
                return _any_change(ev, items)
            try:
                return change(ev, ev.changing(items), *arguments, **keywords)
            except TypeError:
                return _any_change(ev, items)
            except (ValueError, IndexError) as error:
                return ev.stumble(type(error).__name__)
            finally:
                if write_back := getattr(items, "write_back", None):
                    write_back(ev)

        return models(name)(model)

    return register


_changes_list("list.append")(lambda ev, items, item: items.append(item))
_changes_list("list.extend")(lambda ev, items, more: items.extend(items_of(ev, more)))
_changes_list("list.insert")(lambda ev, items, position, item: items.insert(position, item))
_changes_list("list.reverse")(lambda ev, items: items.reverse())
_changes_list("list.clear")(lambda ev, items: items.clear())
_changes_list("list.sort")(
    lambda ev, items, **order: items.__setitem__(
        slice(None), items_of(ev, ev.call(Ref("builtins.sorted"), [items], order))
    )
)
models("list.copy", "set.copy", "dict.copy", "copy.copy", "copy.deepcopy")(
    lambda ev, value: (
        type(value)(value)
        if type(value) in (SetOf, dict)
        else list(value)
        if isinstance(value, list)
        else value
    )
)
models("list.index")(pure(_method("index")))
models("list.count")(pure(_method("count")))


@_changes_list("list.pop")
def _pop(ev: Evaluator, items: list[Value], position: int = -1) -> Value:
    return _any_change(ev, items) if isinstance(items[position], Maybe) else items.pop(position)


@_changes_list("list.remove")
def _remove(ev: Evaluator, items: list[Value], item: Value) -> None:
    found = next((position for position, other in enumerate(items) if are_same(item, other)), None)
    if found is not None:
        del items[found]
    elif not is_plain(item):
        items[:] = [other if isinstance(other, Maybe) else Maybe(other) for other in items]


@_changes_list("list.__setitem__")
def _set(ev: Evaluator, items: list[Value], key: Value, value: Value) -> None:
    if value is UNSET:
        del items[key]
    else:
        items[key] = items_of(ev, value) if isinstance(key, slice) else value


@_changes_list("set.update")
def _update_set(ev: Evaluator, items: list[Value], *others: Value) -> None:
    known = {item for item in items if is_key(item)}
    for item in (item for other in others for item in items_of(ev, other)):
        if not is_key(item) or item not in known:
            items.append(item)
            known.update([item] if is_key(item) else ())


models("set.add")(lambda ev, items, item: _update_set(ev, items, [item]))
models("set.discard", "set.remove")(_remove)


@models("builtins.set", "builtins.frozenset", "set.union")
def _make_set(ev: Evaluator, *others: Value) -> Value:
    _update_set(ev, items := SetOf(), *others)
    return items


def _filtered(keeps: bool) -> Callable[..., Value]:
    def model(ev: Evaluator, items: Value, other: Value) -> Value:
        others = items_of(ev, other)
        if not is_plain([items, others]) or len(items) * len(others) > MAX_TEXT:
            return UNKNOWN
        return SetOf(item for item in items if any(equal(ev, item, o) for o in others) == keeps)

    return model


models("set.intersection")(_filtered(True))
models("set.difference")(_filtered(False))


def _view(pick: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    return lambda ev, table: [MORE if key is MORE else pick(key, item) for key, item in table.items()]


models("dict.keys")(_view(lambda key, item: key))
models("dict.values")(_view(lambda key, item: item))
models("dict.items")(_view(lambda key, item: (key, item)))


@models("dict.get")
def _get(ev: Evaluator, table: Table, key: Value, default: Value = None) -> Value:
    if not is_key(key):
        return UNKNOWN if table else default
    return table.get(key, UNKNOWN if MORE in table else default)


@models("dict.setdefault")
def _set_default(ev: Evaluator, table: Table, key: Value, default: Value = None) -> Value:
    value = _get(ev, table, key, default)
    ev.store(table, key if is_key(key) else MORE, value)
    return value


@models("dict.pop")
def _pop_key(ev: Evaluator, table: Table, key: Value, default: Value = UNKNOWN) -> Value:
    value = _get(ev, table, key, default)
    if is_key(key):
        ev.store(table, key, UNSET)
    return value


@models("dict.update")
def _update(ev: Evaluator, table: Table, other: Value = (), /, **keywords: Value) -> None:
    if isinstance(other, (Ref, Instance)):
        other = ev.call(ev.lookup(other, "items"))
    pairs = list(other.items()) if isinstance(other, dict) else items_of(ev, other)
    for pair in (*pairs, *keywords.items()):
        is_pair = isinstance(pair, (tuple, list)) and len(pair) == 2 and is_whole(pair[1:])
        key, item = pair if is_pair else (MORE, UNKNOWN)
        ev.store(table, key if is_key(key) else MORE, item)


@models("builtins.dict", "collections.OrderedDict")
def _make_dict(ev: Evaluator, other: Value = (), /, **keywords: Value) -> Value:
    table: Table = {}
    if isinstance(other, Lazy):
        other = items_of(ev, other)
    _update(ev, table, other, **keywords)
    return table


@models("collections.defaultdict")
def _make_with_default(ev: Evaluator, factory: Value = None, /, *other: Value, **keywords: Value) -> Value:
    """One that starts empty is mostly a registry, filled by code that is not followed."""
    if factory is None or not (other or keywords):
        return UNKNOWN
    table = WithDefault()
    table.factory = factory
    _update(ev, table, *other, **keywords)
    return table


models("builtins.dict.fromkeys")(
    lambda ev, keys, item=None: _make_dict(ev, [(key, item) for key in items_of(ev, keys)])
)
