"""pex, shiv and zipapp: zip archives that a Python of the machine runs."""

import json
import os
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import UnionType
from typing import Any

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from libaudit.binaries.store import BinaryStore
from libaudit.errors import TargetError
from libaudit.files.archives.scratch import BadArchive, Budget, Scratch
from libaudit.files.archives.tree import Tree
from libaudit.files.archives.zips import DAMAGE, unpack_zip
from libaudit.files.system import FileSystem, Symlink, reason_of
from libaudit.hosts.python.environment.damage import open_readable
from libaudit.hosts.python.environment.import_path import PathBuilder
from libaudit.hosts.python.environment.inventory import native_files
from libaudit.hosts.python.environment.lost_modules import add_lost_modules
from libaudit.loader.system import glibc_release
from libaudit.packages.distributions import wheel_distributions
from libaudit.packages.environment import Environment
from libaudit.packages.layout import Bundle, is_library_name
from libaudit.targets import wheel_tags
from libaudit.wording import dotted, listed

_KINDS_OF_SETTING: dict[str, type | UnionType] = {
    "entry_point": str | None,
    "script": str | None,
    "distributions": dict,
}


@dataclass
class _Layout:
    bundle: Bundle
    first: list[str] = field(default_factory=list)
    """The folders that come before the standard library."""
    sites: list[str] = field(default_factory=list)
    is_isolated: bool = False
    """It does not see the packages of the Python that runs it."""
    unloadable: list[str] = field(default_factory=list)


def python_for(files: FileSystem, path: str, variables: Mapping[str, str]) -> Environment:
    """The one that its first line names, or else the first on PATH."""
    script = os.path.join(path, "__main__.py") if files.is_folder(path) else path
    line = os.fsdecode(files.read_start(script, 4096).partition(b"\n")[0])
    named = re.search(r"[^\s!]*(python|pypy)[\w.]*(?!\S)", line) if line.startswith("#!") else None
    names = [named[0]] if named else ["python3", "python"]
    folders = [files.locate(folder) for folder in variables.get("PATH", "").split(os.pathsep) if folder]
    places = (os.path.join(folder, files.locate(name)) for name in names for folder in folders or [""])
    if python := next(filter(files.is_file, places), None):
        return open_readable(files, python, variables)
    raise TargetError(f"{path} is run by {names[0]}, which is not there; name an environment before it")


def open_zipped(
    python: Environment, path: str, variables: Mapping[str, str], scratch: Scratch
) -> Environment:
    files = python.files.fork()
    path = files.real(path) or path
    try:
        layout = _layout_of(files, path, python, scratch)
    except BadArchive as damage:
        raise TargetError(f"{path} {damage}") from damage
    except DAMAGE as error:
        raise TargetError(f"{path} is damaged, cut short or no Python application: {error}") from error
    except OSError as error:
        raise TargetError(f"{path} cannot be read: {reason_of(error)}") from error
    return _environment(files, path, layout, python, variables)


def _layout_of(files: FileSystem, path: str, python: Environment, scratch: Scratch) -> _Layout:
    if files.is_folder(path):
        return _pex(files, path, python, scratch)
    with files.contents(path).open() as file, zipfile.ZipFile(file) as archive:
        names = set(archive.namelist())
    if "__main__.py" not in names and "__main__.pyc" not in names:
        raise BadArchive("is a zip archive, but no Python application: it has no __main__.py")
    if "PEX-INFO" in names:
        top = unpack_zip(files, path, f"{path}!", scratch, lambda name: not name.startswith(".bootstrap/"))
        return _pex(files, top, python, scratch)
    if "environment.json" in names and "_bootstrap/__init__.py" in names:
        top = unpack_zip(files, path, f"{path}!", scratch, lambda name: not name.startswith("_bootstrap/"))
        site, shiv = os.path.join(top, "site-packages"), _settings(files, top, "environment.json")
        script = os.path.join(site, "bin", shiv["script"]) if shiv.get("script") else None
        return _Layout(Bundle("shiv", script, None if script else shiv.get("entry_point"), top), sites=[site])
    # Nothing unpacks a plain zipapp, and the loader cannot map a file inside an archive.
    top = unpack_zip(files, path, f"{path}!", scratch, lambda name: not is_library_name(name))
    native = [os.path.join(top, name) for name in sorted(names) if is_library_name(name)]
    return _Layout(Bundle("zipapp", os.path.join(top, "__main__.py")), first=[top], unloadable=native)


def _settings(files: FileSystem, top: str, name: str) -> dict[str, Any]:
    try:
        settings = json.loads(files.read_text(os.path.join(top, name)) or "")
    except (ValueError, RecursionError) as error:
        raise BadArchive(f"is damaged: its {name} is not JSON ({error})") from error
    if not isinstance(settings, dict):
        raise BadArchive(f"is damaged: its {name} holds no settings")
    for key, kind in _KINDS_OF_SETTING.items():
        if key in settings and not isinstance(settings[key], kind):
            raise BadArchive(f"is damaged: {key} in its {name} is not valid")
    return settings


def _pex(files: FileSystem, top: str, python: Environment, scratch: Scratch) -> _Layout:
    """Each wheel is a site folder of its own, unless the pex makes a venv of them."""
    pex, sites = _settings(files, top, "PEX-INFO"), []
    for name in _fitting_wheels(list(pex.get("distributions", ())), python):
        site = files.real(os.path.join(top, ".deps", name))
        if site is None:
            raise BadArchive(f"is not whole: it lacks {name}")
        sites.append(site if files.is_folder(site) else unpack_zip(files, site, f"{site}!", scratch))
    scripts = (os.path.join(site, ".prefix", "bin", pex.get("script") or "") for site in sites)
    script = next(filter(files.is_file, scripts), None)
    if pex.get("venv"):
        sites = [_merged(files, top, sites)]
    is_isolated = pex.get("inherit_path", False) in (False, "false")
    return _Layout(Bundle("pex", script, pex.get("entry_point"), top), [top], sites, is_isolated)


def _fitting_wheels(names: list[str], python: Environment) -> list[str]:
    """One for each project, since a pex may hold builds for several platforms."""
    interpreter = python.interpreter
    pythons = (
        [(interpreter.version, interpreter.free_threaded)] if interpreter.version else wheel_tags.PYTHONS
    )
    glibc = glibc_release(python.store, python.platform) if python.has_system else None
    chosen: dict[str, str] = {}
    projects = {}
    for name in names:
        try:
            project, _, _, tags = parse_wheel_filename(name)
        except InvalidWheelFilename as error:
            raise BadArchive(f"is damaged: {error}") from error
        projects[name] = project
        if wheel_tags.fits(tags, pythons, python.platform, glibc):
            chosen.setdefault(project, name)
    unfit = [name for name in names if projects[name] not in chosen]
    # A project that only some platforms require has no build for the others.
    if unfit and all(name.endswith("-any.whl") for name in chosen.values()):
        runner = f"Python {dotted(interpreter.version or (3,))} on {python.platform}"
        raise BadArchive(f"cannot be run by {runner}, which {listed(unfit)} does not fit")
    return list(chosen.values())


def _merged(files: FileSystem, top: str, sites: list[str]) -> str:
    """One site folder with the files of all, so that `$ORIGIN` leads from one wheel into another."""
    tree, merged = Tree(files, Budget(0)), os.path.join(top, ".venv", "site-packages")
    pending = [(site, merged) for site in sites]
    for source, target in pending:
        for name, is_folder in files.entries(source).items():
            path = os.path.join(source, name)
            if is_folder and not files.is_link(path):
                pending.append((path, os.path.join(target, name)))
            elif real := files.real(path):
                tree.put(os.path.join(target, name), Symlink(real) if is_folder else files.contents(real))
    files.forget()
    return merged


def _environment(
    files: FileSystem, path: str, layout: _Layout, python: Environment, variables: Mapping[str, str]
) -> Environment:
    builder = PathBuilder(files, python.interpreter, variables)
    for folder in layout.first:
        builder.add(folder)
    outer = python.import_path
    for folder in () if layout.is_isolated else outer.folders:
        if folder not in outer.sites and folder not in outer.origins:  # those of PYTHONPATH
            builder.add(folder)
    builder.add_standard_library()
    for site in (*layout.sites, *(() if layout.is_isolated else outer.sites)):
        builder.add_site(site)
    import_path = builder.built
    for native in layout.unloadable:
        folder, name = os.path.split(native)
        import_path.lost[os.path.join(folder, name.partition(".")[0])] = native
    import_path.zipped = frozenset(layout.unloadable)
    store = BinaryStore(files)
    store.system, store.machine = python.store.system, python.store.machine
    standard = python.interpreter.standard_library
    own = [wheel for site in layout.sites for wheel in wheel_distributions(files, site)]
    around = [d for d in python.distributions if d.kind == "conda" or not layout.is_isolated]
    environment = replace(
        python,
        path=path,
        store=store,
        import_path=import_path,
        distributions=[*own, *around],
        native_files=native_files(files, import_path, files.real(standard[0]) if standard else None),
        limits=[*python.limits, f"audited as run by {python.interpreter.command or python.path}"],
        gaps=list(python.gaps),
        bundle=layout.bundle,
    )
    add_lost_modules(environment)
    return environment
