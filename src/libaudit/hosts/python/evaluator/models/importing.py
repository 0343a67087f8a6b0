"""The standard library's functions that find and import modules, and their files, by name."""

import os
from pathlib import PurePath

from libaudit.hosts.python.evaluator.imports import import_from, import_name
from libaudit.hosts.python.evaluator.iteration import items_of
from libaudit.hosts.python.evaluator.lazy_names import accounts_for_unknown_import
from libaudit.hosts.python.evaluator.models.functional import managed
from libaudit.hosts.python.evaluator.models.paths import host_path
from libaudit.hosts.python.evaluator.models.registry import models
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.steps import Execute, GetModule, GetState, PutModule
from libaudit.hosts.python.evaluator.values import (
    LOADER,
    MORE,
    UNKNOWN,
    UNREAD_MODULE,
    UNSET,
    Instance,
    Namespace,
    Ref,
    Value,
    record,
)
from libaudit.hosts.python.modules import Module, finder_of
from libaudit.hosts.python.standard_library import is_built_in
from libaudit.hosts.python.text.outline import absolute_name
from libaudit.results import GapKind
from libaudit.wording import canonical_name


def _unknown_import(ev: Evaluator) -> Value:
    if not accounts_for_unknown_import(ev) and not ev.would_stop(ev.error("ImportError").error):
        ev.gap(GapKind.NAME, "it imports a module whose name could not be computed")
    return UNKNOWN


def _resolved(name: Value, package: Value) -> str | None:
    if not isinstance(name, str) or not name:
        return None
    return absolute_name(package, len(name) - len(name.lstrip(".")), name.lstrip("."))


@models("importlib.import_module", acts=True)
def _import_module(ev: Evaluator, name: Value, package: Value = None) -> Value:
    full_name = _resolved(name, package)
    ev.process.effects += 1  # another call may well name another module
    return import_name(ev, full_name) if full_name else _unknown_import(ev)


@models("builtins.__import__", "importlib.__import__", acts=True)
def _dunder_import(
    ev: Evaluator,
    name: Value,
    globals: Value = None,
    locals: Value = None,
    fromlist: Value = (),
    level: Value = 0,
) -> Value:
    if not isinstance(name, str) or not isinstance(level, int):
        return _unknown_import(ev)
    module = _import_module(ev, "." * level + name, ev.frame.namespace.values.get("__package__"))
    wanted = items_of(ev, fromlist or ())
    for member in wanted:
        if (
            isinstance(module, Namespace)
            and isinstance(member, str)
            and finder_of(ev.environment).child(module.module, member)
        ):
            import_from(ev, module, member)
    return module if wanted or level or module is UNKNOWN else import_name(ev, name.partition(".")[0])


@models("sys.modules.get")
def _loaded_module(ev: Evaluator, name: Value, default: Value = None) -> Value:
    found = ev.ask(GetModule(name)) if isinstance(name, str) else UNKNOWN
    return default if found is UNSET else found


models("sys.modules.__getitem__")(
    lambda ev, name: (
        ev.stumble("KeyError", name) if (found := _loaded_module(ev, name, UNSET)) is UNSET else found
    )
)
models("sys.modules.__contains__")(
    lambda ev, name: UNKNOWN if (found := _loaded_module(ev, name, UNSET)) is UNKNOWN else found is not UNSET
)


@models("sys.modules.__setitem__", acts=True)
def _put_module(ev: Evaluator, name: Value, module: Value) -> None:
    if isinstance(name, str):
        if original := next((n for n in ev.importing[-1:] if n.module.name == name), None):
            module = Instance(UNREAD_MODULE) if module is UNKNOWN else module
            if isinstance(module, Instance):
                ev.memory.stand_ins[module] = original
        ev.ask(PutModule(name, module))
    else:
        ev.memory.hooked.add(ev.frame.namespace.module.lineage[0].name)


@models("sys.modules.pop", "sys.modules.__delitem__", acts=True)
def _pop_module(ev: Evaluator, name: Value, default: Value = None) -> Value:
    found = _loaded_module(ev, name, default)
    if isinstance(name, str):
        ev.ask(PutModule(name, UNSET))
    return found


@models("sys.modules.setdefault", acts=True)
def _put_module_once(ev: Evaluator, name: Value, module: Value) -> Value:
    _put_module(ev, name, found := _loaded_module(ev, name, module))
    return found


def spec_of(module: Module) -> Instance:
    facts = {
        "name": module.name,
        "origin": None if module.kind == "namespace" else module.path,
        "submodule_search_locations": list(module.folders) or None,
        "parent": module.package.name if module.package else "",
        "loader": Instance(LOADER, {"module": module, "name": module.name, "path": module.path}),
    }
    return Instance(Ref("importlib.spec"), {**facts, "module": module})


def _folders(ev: Evaluator, paths: Value) -> tuple[str, ...] | None:
    located = [host_path(ev, path) for path in items_of(ev, paths)]
    return None if None in located else tuple(filter(None, located))


def _find(ev: Evaluator, name: Value, paths: Value = None) -> Value:
    """A Module, None or UNKNOWN."""
    folders = _folders(ev, ev.ask(GetState("path")) if paths is None else paths)
    if not isinstance(name, str) or folders is None:
        return UNKNOWN
    finder = finder_of(ev.environment)
    package, _, last = name.rpartition(".")
    found = finder.search(finder.find(package) if package else None, last, folders)
    return found if found and found.kind != "foreign" else None


@models("importlib.util.find_spec", "pkgutil.find_loader", "importlib.find_loader", acts=True)
def _find_spec(ev: Evaluator, name: Value, package: Value = None) -> Value:
    full_name = _resolved(name, package)
    if full_name is None:
        return UNKNOWN
    parent = import_name(ev, full_name.rpartition(".")[0]) if "." in full_name else None
    if parent is not None and not isinstance(parent, Namespace):
        return UNKNOWN
    found = _find(ev, full_name, parent.values.get("__path__", ()) if parent else None)
    if found is None and is_built_in(ev.environment, full_name):
        return Instance(Ref("importlib.spec"))
    return spec_of(found) if isinstance(found, Module) else found


@models("importlib.machinery.PathFinder.find_spec")
def _find_on_path(ev: Evaluator, name: Value, path: Value = None, *_: Value) -> Value:
    return spec_of(found) if isinstance(found := _find(ev, name, path), Module) else found


models("importlib.machinery.FileFinder")(
    lambda ev, folder, *_: Instance(Ref("importlib.finder"), {"path": folder})
)
models("importlib.finder.find_spec")(
    lambda ev, finder, name, *_: _find_on_path(ev, name, [finder.attributes["path"]])
)


def _module_at(ev: Evaluator, name: Value, path: Value) -> Module | None:
    located = host_path(ev, path)
    if located is None:
        ev.gap(GapKind.NAME, "it loads a module from a path that could not be computed")
        return None
    return finder_of(ev.environment).at(name if isinstance(name, str) else "", located)


@models("importlib.util.spec_from_file_location")
def _spec_at(ev: Evaluator, name: Value, location: Value = None, **_: Value) -> Value:
    return spec_of(module) if (module := _module_at(ev, name, location)) else UNKNOWN


@models("importlib.machinery.ExtensionFileLoader", "importlib.machinery.SourceFileLoader")
def _loader(ev: Evaluator, name: Value, path: Value) -> Value:
    return spec_of(module).attributes["loader"] if (module := _module_at(ev, name, path)) else UNKNOWN


@models("importlib.util.spec_from_loader", "importlib.machinery.ModuleSpec")
def _spec_from_loader(ev: Evaluator, name: Value, loader: Value, **_: Value) -> Value:
    return spec_of(module) if (module := _module_of(loader)) else UNKNOWN


def _module_of(holder: Value) -> Module | None:
    module = holder.attributes.get("module") if isinstance(holder, Instance) else None
    return module if isinstance(module, Module) else None


@models("importlib.util.module_from_spec", "importlib._bootstrap._load", acts=True)
def _create(ev: Evaluator, spec: Value) -> Value:
    """An extension is opened now. Source runs later, into this namespace."""
    if (module := _module_of(spec)) is None:
        return UNKNOWN
    return ev.ask(Execute(module)) if module.kind == "extension" else Namespace(module, None, is_open=True)


@models(
    "importlib.loader.exec_module",
    "importlib.loader.load_module",
    "importlib.loader.create_module",
    acts=True,
)
def _execute(ev: Evaluator, loader: Instance, target: Value = None) -> Value:
    executed = ev.ask(Execute(loader.attributes["module"]))
    if isinstance(target, Namespace) and target is not executed:
        target.stars.append(executed)
    return executed


@models("runpy.run_path", acts=True)
def _run_path(ev: Evaluator, path: Value, *_: Value, run_name: Value = "<run_path>", **__: Value) -> Value:
    beside = os.path.dirname(ev.frame.namespace.module.path)
    module = _module_at(ev, run_name, path) or (
        isinstance(path, str) and _module_at(ev, run_name, f"{beside}/{path}")
    )
    if module and module.kind == "source":
        ev.ask(Execute(module))
        ev.frame.namespace.is_open = True
    else:
        ev.gap(GapKind.SOURCE, "it runs a file that is not there, or is no Python source")
    return UNKNOWN


@models("imp.find_module")
def _find_module(ev: Evaluator, name: Value, folders: Value = None) -> Value:
    """The wrappers of SWIG 3 use it for the extension beside them."""
    found = _find(ev, name, folders)
    return (Instance(Ref("io.file")), found.path, UNKNOWN) if isinstance(found, Module) else UNKNOWN


@models("imp.load_dynamic", "imp.load_source", acts=True)
def _load_file(ev: Evaluator, name: Value, path: Value) -> Value:
    return ev.ask(Execute(module)) if (module := _module_at(ev, name, path)) else UNKNOWN


models("imp.load_module", acts=True)(lambda ev, name, file, path, kind: _load_file(ev, name, path))


@models("pkgutil.iter_modules", "pkgutil.walk_packages")
def _modules_in(ev: Evaluator, path: Value = None, prefix: Value = "", **_: Value) -> Value:
    folders = _folders(ev, path) if path is not None else None
    if folders is None or not isinstance(prefix, str):
        return [MORE]
    modules = finder_of(ev.environment).modules_in(None, folders)
    return [
        record(module_finder=UNKNOWN, name=prefix + module.name, ispkg=bool(module.folders))
        for module in modules
        if module.kind in ("source", "extension", "compiled")
    ]


@models("pkgutil.extend_path")
def _extend_path(ev: Evaluator, path: Value, name: Value) -> Value:
    if not isinstance(path, list) or not isinstance(name, str):
        return path
    places = (os.path.join(folder, *name.split(".")) for folder in ev.environment.import_path.folders)
    return [
        *path,
        *(place for place in places if place not in path and ev.environment.files.is_folder(place)),
    ]


@models("importlib.resources.files", "importlib_resources.files")
def _package_folder(ev: Evaluator, package: Value = None) -> Value:
    module = import_name(ev, package) if isinstance(package, str) else package or ev.frame.namespace
    if not isinstance(module, Namespace):
        return UNKNOWN
    return PurePath(
        module.module.folders[0] if module.module.folders else os.path.dirname(module.module.path)
    )


@models("pkg_resources.resource_filename")
def _resource(ev: Evaluator, package: Value, name: Value) -> Value:
    return ev.call(Ref("os.path.join"), [_package_folder(ev, package), name])


models("importlib.resources.as_file", "importlib_resources.as_file")(lambda ev, path: managed(path))
models("importlib.resources.path")(
    lambda ev, package, name: managed(ev.call(Ref("pathlib.Path"), [_resource(ev, package, name)]))
)


@models("importlib.metadata.distribution", "importlib_metadata.distribution")
def _distribution(ev: Evaluator, name: Value) -> Value:
    if not isinstance(name, str):
        return UNKNOWN
    found = ev.environment.distribution(canonical_name(name))
    if found is None:
        raised = ev.error("importlib.metadata.PackageNotFoundError", name)
        raised.suspects = ()
        # conda's packages have other names than their metadata.
        if ev.handler_of(raised.error) and ev.environment.installer != "conda":
            raise raised
        return UNKNOWN
    folder = PurePath(found.metadata) if found.metadata else UNKNOWN
    facts = {"version": found.version or UNKNOWN, "base": found.base, "_path": folder}
    return Instance(Ref("importlib.distribution"), facts)


models("importlib.metadata.version", "importlib_metadata.version")(
    lambda ev, name: ev.lookup(_distribution(ev, name), "version")
)
models("importlib.distribution.locate_file")(
    lambda ev, found, path: ev.call(Ref("pathlib.Path"), [found.attributes["base"], path])
)


@models("importlib.distribution.read_text")
def _metadata_text(ev: Evaluator, found: Instance, name: Value) -> Value:
    path = ev.call(Ref("pathlib.Path"), [found.attributes["_path"], name])
    is_there = ev.call(Ref("os.path.isfile"), [path])
    return None if is_there is False else ev.call(Ref("pathlib.Path.read_text"), [path])


@models("importlib.metadata.files")
def _files(ev: Evaluator, name: Value) -> Value:
    """Each by its whole path, so that `locate` has nothing left to do."""
    found = ev.environment.distribution(canonical_name(name)) if isinstance(name, str) else None
    return [PurePath(found.base, path) for path in found.files][:2000] if found else UNKNOWN


models("pathlib.Path.locate")(lambda ev, path: path)
