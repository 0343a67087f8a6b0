"""Finds and reads the code with which an application starts."""

import ast
import os
import re
import sys
import warnings
from dataclasses import dataclass, field

from libaudit.errors import TargetError, UsageError
from libaudit.files.system import is_within
from libaudit.files.text import decode_source
from libaudit.hosts.python.evaluator.newer_syntax import in_older_syntax
from libaudit.hosts.python.evaluator.source import Source
from libaudit.hosts.python.modules import Module, finder_of
from libaudit.hosts.python.scripts.notebooks import read_notebook
from libaudit.packages.environment import Environment
from libaudit.process.entry import Entry
from libaudit.results import Place
from libaudit.wording import did_you_mean

_AWAITING = re.compile(r"\b(?:async +(?=def |with |for )|await\b(?=[ (]) *)")
_MODULE_AND_FUNCTION = re.compile(r"(\w+(?:\.\w+)*)(?::(\w+(?:\.\w+)*))?")
_ENTRY_IMPORT = re.compile(r"(?m)^\s*from ([\w.]+) import ")
_KERNEL = ("zmq", "sqlite3")
"""The native modules that Jupyter's kernel has loaded before the first cell."""


@dataclass(eq=False)
class Script:
    environment: Environment
    main: Module
    text: str
    folder: str
    """What Python puts first on the import path."""
    packages: frozenset[str] = frozenset()
    """The installed packages and modules that are the application's own."""
    first_imports: tuple[str, ...] = ()
    places: list[Place] = field(default_factory=list)
    """For each line of `text`, where that is not the file's own."""
    installs: bool = False

    def owns(self, module: Module) -> bool:
        if module is self.main or any(outer.name in self.packages for outer in module.lineage):
            return module.kind in ("source", "namespace")
        environment = self.environment
        installed = (*environment.import_path.sites, *environment.interpreter.standard_library)
        is_installed = any(is_within(module.path, folder) for folder in installed)
        return module.kind in ("source", "namespace") and not is_installed

    def source_of(self, module: Module) -> Source | None:
        """A coroutine is taken to run where it is called."""
        data = self.environment.files.read_bytes(module.path) if module is not self.main else None
        text = self.text if module is self.main else None if data is None else decode_source(data)
        return None if text is None else Source.of_text(_AWAITING.sub("", text))

    def place(self, path: str, line: int) -> Place:
        if path == self.main.path and self.places:
            return self.places[min(line, len(self.places)) - 1]
        return Place(self.environment.reported(path), line)


def script_for(environment: Environment, entry: Entry) -> Script:
    """Raises TargetError or UsageError."""
    if entry.is_module:
        return _module(environment, entry)
    path = _located(environment, entry.name)
    main, folder = Module("__main__", path, "source", None), os.path.dirname(path)
    if path.lower().endswith(".ipynb"):
        return _notebook(Script(environment, main, "", folder), entry.name)
    text = _checked_source(environment, path, entry.name)
    is_installed = environment.owner(path).is_installed or folder == _scripts_folder(environment)
    launched = _ENTRY_IMPORT.findall(text)[-1:] if is_installed else ()
    return Script(
        environment, main, text, folder, frozenset(_own_part(environment, name) for name in launched)
    )


def _own_part(environment: Environment, started: str) -> str:
    """Its whole package, unless that has native files and so is a library that also has a command."""
    top = finder_of(environment).find(started.partition(".")[0])
    is_library = top is not None and environment.owner(top.path) in environment.files_by_owner
    return started if is_library else started.partition(".")[0]


def _scripts_folder(environment: Environment) -> str | None:
    command = environment.interpreter.command
    return environment.files.real(os.path.dirname(command)) if command else None


def _located(environment: Environment, name: str) -> str:
    files, scripts = environment.files, _scripts_folder(environment)
    places = [os.path.abspath(name), os.path.join(files.working_folder, files.locate(name))]
    places += [os.path.join(scripts, name)] if scripts and os.path.basename(name) == name else []
    if path := next(filter(files.is_file, places), None):
        return files.real(path) or path
    is_command = scripts and os.path.basename(name) == name and "." not in name
    hint = did_you_mean(name, files.entries(scripts)) if scripts and is_command else ""
    where = f", and is no console script of {environment.name}{hint}" if is_command else ""
    raise TargetError(f"{name} does not exist{where}")


def _checked_source(environment: Environment, path: str, name: str) -> str:
    data = environment.files.read_bytes(path)
    if data is None:
        raise TargetError(f"{name} cannot be read: {environment.files.unreadable.pop(path, 'it is gone')}")
    text = decode_source(data)
    if text is None or "\0" in text:
        raise TargetError(f"{name} is not text in an encoding that Python reads; save it as UTF-8")
    _check_syntax(environment, text, name)
    return text


def _check_syntax(environment: Environment, text: str, name: str) -> None:
    errors = []
    for version in (text, in_older_syntax(text)):
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(version)
            return
        except SyntaxError as error:
            errors.append(f"line {error.lineno or 1}: {error.msg}")
        except (ValueError, RecursionError, MemoryError):
            errors.append("it is nested too deeply, or holds a NUL")
    is_newer = (environment.interpreter.version or (3, 0)) > sys.version_info[:2]
    hint = "; if that is newer syntax, run libaudit on the target's version of Python" if is_newer else ""
    raise TargetError(f"{name} does not parse: {errors[0]}{hint}")


def _notebook(script: Script, name: str) -> Script:
    environment, path = script.environment, script.main.path
    text = environment.files.read_text(path)
    if text is None:
        raise TargetError(f"{name} cannot be read: {environment.files.unreadable.pop(path, 'it is gone')}")
    notebook = read_notebook(text, name)
    for cell in notebook.cells:
        code = "\n".join(cell.code) + "\n"
        _check_syntax(environment, code, f"cell {cell.number} of {name}")
        script.text += code
        script.places += [Place(environment.reported(path), line, cell.number) for line in cell.lines]
    script.installs = notebook.installs
    script.first_imports = _KERNEL if finder_of(environment).find("ipykernel") else ()
    return script


def _module(environment: Environment, entry: Entry) -> Script:
    match = _MODULE_AND_FUNCTION.fullmatch(entry.name.strip())
    if match is None:
        raise UsageError(f"{entry.name!r} is no module; write it like app.server or app.cli:main")
    name, function = match.groups()
    finder, top = finder_of(environment), name.partition(".")[0]
    here = [entry.folder] if entry.folder else [environment.files.working_folder, os.getcwd()]
    folder = next((place for place in here if finder.search(None, top, (place,))), here[0])
    module = finder.search(None, top, (folder, *environment.import_path.folders))
    for part in name.split(".")[1:]:
        module = module and finder.child(module, part)
    if module is None:
        raise UsageError(f"there is no module {name!r} in {environment.name} or in {folder}")
    if module.folders and not function and (module := finder.child(module, "__main__")) is None:
        raise UsageError(f"{name} is a package with no __main__.py; to audit its import, use --import {name}")
    own = frozenset([_own_part(environment, name)])
    text = _checked_source(environment, module.path, module.path) if module.kind == "source" else ""
    if function or module.kind != "source":
        call = f"import {module.name}\n" + (f"{name}.{function}()\n" if function else "")
        main = Module("__main__", module.path, "source", None)
        return Script(environment, main, call, folder, own)
    main = Module("__main__", module.path, "source", module.parent)
    return Script(environment, main, text, folder, own, (module.parent.name,) if module.parent else ())
