"""Which imports stand for a distribution, and what the names after `--import` mean."""

import os
from collections.abc import Iterator, Sequence

from libaudit.errors import UsageError
from libaudit.files.system import is_within
from libaudit.hosts.python.known import find_module
from libaudit.hosts.python.modules import Module, finder_of
from libaudit.hosts.python.standard_library import is_registered, is_standard_name
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment
from libaudit.packages.layout import is_library_name
from libaudit.process.run import Request
from libaudit.wording import canonical_name, did_you_mean

_OPENING_WORDS = (b"ctypes", b"cffi", b"dlopen")
_NOT_FOR_USERS = frozenset(
    {
        "test",
        "tests",
        "doc",
        "docs",
        "example",
        "examples",
        "benchmarks",
        "scripts",
        "tools",
        "setup",
        "conftest",
    }
)


@remembered
def top_level_modules(environment: Environment, distribution: Distribution) -> list[Module]:
    """What a user of the distribution would import. Extensions that lie beside a package are left out."""
    own = _importable(environment, distribution)
    namesakes = [module for module in own if canonical_name(module.name) == distribution.key]
    sources = [module for module in own if module.kind in ("source", "compiled")]
    public = [module for module in sources if not module.name.startswith("_") and module.parent is None]
    return list(dict.fromkeys([*(namesakes or filter(_is_public_package, own)), *public])) or sources or own


def _is_public_package(module: Module) -> bool:
    return bool(module.folders) and not module.name.startswith("_")


def _importable(environment: Environment, distribution: Distribution) -> list[Module]:
    places = [
        (*file.package, os.path.basename(file.path))
        for file in environment.files_by_owner.get(distribution, ())
    ]
    for path in distribution.files:
        folder, _, file_name = path.partition("/")
        if file_name.endswith(".py") and "/" not in file_name and canonical_name(folder) == distribution.key:
            places.append((folder, file_name))  # its package may have no __init__.py
        if "/" in path and not path.endswith("/__init__.py") and "site-packages/" not in path:
            continue
        _, _, relative = path.rpartition("site-packages/")
        if relative.count("/") < 4 and (relative.endswith("/__init__.py") or "/" not in relative):
            places.append(tuple(relative.split("/")))
    found = dict.fromkeys(
        filter(None, (_first_real_module(environment, place) for place in dict.fromkeys(places)))
    )
    own = [m for m in found if environment.owner(m.path) is distribution and m.name not in _NOT_FOR_USERS]
    return sorted(own, key=lambda module: module.name)


def _first_real_module(environment: Environment, parts: Sequence[str]) -> Module | None:
    """Through any namespace packages, which import nothing."""
    module = None
    for part in parts:
        name = part.partition(".")[0] if part is parts[-1] else part
        module = finder_of(environment).child(module, name) if module else finder_of(environment).find(name)
        if module is None or not name.isidentifier():
            return None
        if module.kind != "namespace":
            is_plain_library = module.kind == "extension" and name.startswith("lib")
            return None if is_plain_library else module
    return None


def file_named(environment: Environment, name: str) -> str | None:
    """A path that the user gave: absolute, or from the working folder or the import path."""
    files = environment.files
    if os.path.isabs(name):
        places = [name if files.root and is_within(name, files.root) else files.locate(name)]
    else:
        places = [
            os.path.join(base, name) for base in (files.working_folder, *environment.import_path.folders)
        ]
    return next(filter(files.real, places), None)


def request_named(environment: Environment, name: str) -> Request:
    if "/" not in name and os.sep not in name and find_module(environment, name):
        return Request(name)
    if "/" in name or os.sep in name:
        path = file_named(environment, name)
        if path is None:
            raise UsageError(f"cannot import {name}: there is no such file")
        return Request(path, is_library=True)
    if is_library_name(name):
        paths = [*filter(None, [file_named(environment, name)]), *environment.paths_named(name)]
        return Request(paths[0] if paths else name, is_library=True)
    package, _, last = name.rpartition(".")
    parent = find_module(environment, package) if package else None
    if parent and (not parent.folders or is_registered(environment, name, parent)):
        return Request(parent.name)
    is_standard = is_standard_name(name.partition(".")[0], environment.interpreter.version)
    if is_standard and not (parent and parent.folders):
        return Request(name)  # compiled into the interpreter
    if distribution := environment.distribution(canonical_name(name)):
        modules = [module.name for module in top_level_modules(environment, distribution)]
        if modules:
            raise UsageError(
                f"{name} is a distribution, not a module; did you mean {' or '.join(modules[:3])}?"
            )
    folders = parent.folders if parent else environment.import_path.folders
    known = (f"{package}.{other}".lstrip(".") for other in _module_names(environment, folders))
    raise UsageError(
        f"there is no module {name!r} in {environment.name}{did_you_mean(name if parent else last, known)}"
    )


def _module_names(environment: Environment, folders: Sequence[str]) -> Iterator[str]:
    entries = (entry for folder in folders for entry in environment.files.entries(folder))
    stems = (e.partition(".")[0] for e in entries if "." not in e or e.endswith((".py", ".so", ".pyd")))
    return (stem for stem in stems if stem.isidentifier())


def opens_libraries(environment: Environment, distribution: Distribution) -> bool:
    """Whether any of its source, tests aside, hands something to ctypes or cffi."""
    names = (name for name in distribution.files if name.endswith(".py") and "test" not in name)
    paths = [os.path.join(distribution.base, name) for name in names]
    paths += [module.path for module in top_level_modules(environment, distribution)]
    sources = (environment.files.read_bytes(path) or b"" for path in paths)
    return any(path.endswith(".pyc") for path in paths) or any(
        word in source for source in sources for word in _OPENING_WORDS
    )
