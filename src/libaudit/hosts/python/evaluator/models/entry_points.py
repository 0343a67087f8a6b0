"""`importlib.metadata.entry_points`, by which a package imports the plug-ins of others."""

from libaudit.hosts.python.evaluator.models.registry import ACTING, models
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.values import UNKNOWN, Instance, Ref, SetOf, Value
from libaudit.packages.entry_points import EntryPoint, entry_points_of

# Whatever is done with one of these may load a plug-in.
ACTING.update(("importlib.entry_point", "importlib.entry_points", "importlib.all_entry_points"))


def _entry_point(found: EntryPoint) -> Instance:
    module, _, attribute = map(str.strip, found.value.partition("[")[0].partition(":"))
    return Instance(
        Ref("importlib.entry_point"), found._asdict() | {"module": module, "attr": attribute or None}
    )


@models("importlib.metadata.entry_points", "importlib_metadata.entry_points", acts=True)
def _entry_points(ev: Evaluator, **wanted: Value) -> Value:
    return _selected(ev, **wanted) if wanted else Instance(Ref("importlib.all_entry_points"))


@models("pkg_resources.iter_entry_points", acts=True)
def _selected(ev: Evaluator, group: Value, name: Value = None) -> Value:
    if not isinstance(group, str) or not (name is None or isinstance(name, str)):
        return UNKNOWN
    found = [_entry_point(e) for e in entry_points_of(ev.environment, group) if name in (None, e.name)]
    names = SetOf(dict.fromkeys(entry.attributes["name"] for entry in found))
    return Instance(Ref("importlib.entry_points"), {"found": found, "names": names, "of_group": group})


models("importlib.all_entry_points.select")(lambda ev, _, **wanted: _entry_points(ev, **wanted))
models("importlib.all_entry_points.get", "importlib.all_entry_points.__getitem__")(
    lambda ev, _, group, default=None: _selected(ev, group)
)
models("importlib.entry_points.select")(
    lambda ev, chosen, name: _selected(ev, chosen.attributes["of_group"], name)
)
models("importlib.entry_points.__iter__")(lambda ev, chosen: chosen.attributes["found"].copy())
models("importlib.entry_points.__len__")(lambda ev, chosen: len(chosen.attributes["found"]))
models("importlib.entry_points.__getitem__")(
    lambda ev, chosen, name: next(
        (e for e in chosen.attributes["found"] if e.attributes["name"] == name), UNKNOWN
    )
)


@models("importlib.entry_point.load", "importlib.entry_point.resolve", acts=True)
def _load(ev: Evaluator, entry: Instance) -> Value:
    found = ev.call(Ref("importlib.import_module"), [entry.attributes["module"]])
    for name in filter(None, (entry.attributes["attr"] or "").split(".")):
        found = ev.call(Ref("builtins.getattr"), [found, name])
    return found
