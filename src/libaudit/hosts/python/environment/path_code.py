"""Works out what the code in a `.pth` line does to the import path, without running it."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Protocol

from libaudit.files.system import FileSystem
from libaudit.hosts.python.environment.path_expressions import (
    Definition,
    Expressions,
    Scope,
    Standard,
    Unknown,
)
from libaudit.packages.layout import Interpreter
from libaudit.wording import dotted

_MOST_STEPS = 10_000
_DEEPEST_IMPORT = 2
_MAY_CHANGE_PATH = re.compile(
    r"addsitedir|addpackage|\bpath\.(append|insert|extend)\b|\bsys\.path(\[[^\]\n]*\])? *\+?= "
    r"""|(?<![\w.])exec\((?!['"])|\brun_path\("""
)


class Folders(Protocol):
    """The import path, for code in one `.pth` file."""

    def current(self) -> list[str]:
        """As host paths."""

    def insert(self, position: int, place: str) -> None: ...

    def add_site(self, place: str) -> None: ...


class _Return(Exception):
    pass


class _TooLong(Exception):
    pass


class PathCode:
    def __init__(
        self,
        files: FileSystem,
        interpreter: Interpreter,
        variables: Mapping[str, str],
        site: str,
        path: Folders,
    ) -> None:
        self._files = files
        self._variables = variables
        self._site = site
        self._path = path
        self._standard_library = [files.real(folder) for folder in interpreter.standard_library]
        self._modules: dict[str, Scope] = {}
        self._steps = self._depth = 0
        self._is_clear = True
        # The line runs inside site.py, and sees its names.
        self._line = Scope({"sys": Standard("sys"), "os": Standard("os"), "sitedir": self._on_target(site)})
        self._expressions = Expressions(self._facts(interpreter), self._functions(), self._call)

    def follow(self, line: str) -> bool:
        """Whether all that it may do to the import path was worked out."""
        try:
            self._run_source(line, self._line)
        except (_TooLong, RecursionError, _Return):
            return False
        return self._is_clear

    def _facts(self, interpreter: Interpreter) -> dict[str, Callable[[], object]]:
        version, prefix = interpreter.version, interpreter.prefix
        known: dict[str, object] = {
            "os.sep": os.sep,
            "os.path.sep": os.sep,
            "os.pardir": "..",
            "os.path.pardir": "..",
        }
        known["os.pathsep"] = ";" if interpreter.on_windows else ":"
        known["os.environ"] = self._variables
        if version:
            known |= {"sys.version": f"{dotted(version)}.0", "sys.version_info": version}
            known |= {"sys.version_info.major": version[0], "sys.version_info.minor": version[1]}
        if prefix:
            known |= dict.fromkeys(["sys.prefix", "sys.exec_prefix"], self._on_target(prefix))
        facts: dict[str, Callable[[], object]] = {name: partial(known.get, name) for name in known}
        return facts | {"sys.path": lambda: list(map(self._on_target, self._path.current()))}

    def _functions(self) -> dict[str, Callable[..., object]]:
        files, path = self._files, self._path

        def absolute(place: str) -> str:
            if not os.path.isabs(place):
                raise Unknown  # it depends on where the program starts
            return os.path.normpath(place)

        def located(place: str) -> str:
            return files.locate(absolute(place))

        def extend(places: Iterable[str]) -> None:
            for place in places:
                insert(len(path.current()), place)

        def insert(position: int, place: str) -> None:
            if isinstance(place, str):  # the import system passes over anything else
                path.insert(position, absolute(place))

        return {
            "sys.path.append": lambda place: extend([place]),
            "sys.path.extend": extend,
            "sys.path.insert": insert,
            "site.addsitedir": lambda place, known=None: path.add_site(absolute(place)),
            "os.path.abspath": absolute,
            "os.path.realpath": lambda place: self._on_target(files.real(located(place)) or located(place)),
            "os.path.exists": lambda place: files.real(located(place)) is not None,
            "os.path.isdir": lambda place: files.is_folder(located(place)),
            "os.path.isfile": lambda place: files.is_file(located(place)),
            "os.path.expanduser": lambda place: re.sub(
                "^~(?=/|$)", lambda _: self._variables["HOME"], str(place)
            ),
            **dict.fromkeys(["os.getenv", "os.environ.get", "os.environ.pop"], self._variables.get),
            "sys._getframe": lambda depth: Scope({"f_locals": {"sitedir": self._on_target(self._site)}}),
            "builtins.__import__": lambda name: self._import(name, whole=False),
            "builtins.exec": lambda source: self._run_source(source, self._line),
        }

    def _on_target(self, path: str) -> str:
        return path.removeprefix(self._files.root)

    def _run_source(self, source: str, scope: Scope) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                statements = ast.parse(source).body
        except (SyntaxError, ValueError, MemoryError):
            self._is_clear &= not _MAY_CHANGE_PATH.search(source)
            return
        self._run(statements, scope)

    def _run(self, statements: Iterable[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise _TooLong
            try:
                self._perform(statement, scope)
            except Unknown:
                self._pass_over(statement, scope)

    def _perform(self, statement: ast.stmt, scope: Scope) -> None:
        value, reference = self._expressions.value, self._expressions.reference
        match statement:
            case ast.Import(aliases):
                for alias in aliases:
                    module = self._import(alias.name, whole=bool(alias.asname))
                    scope.names[alias.asname or alias.name.partition(".")[0]] = module
            case ast.ImportFrom(name, aliases, level) if level == 0 or (level == 1 and scope.folder):
                module = self._import(name or "__init__", True, scope.folder if level else None)
                for alias in aliases:
                    scope.names[alias.asname or alias.name] = self._imported_from(module, alias.name)
            case ast.FunctionDef(name) | ast.ClassDef(name):
                scope.names[name] = Definition(statement, scope)
            case ast.Assign([ast.Name(name)], right) | ast.AnnAssign(ast.Name(name), _, ast.expr() as right):
                scope.names[name] = reference(right, scope)
            case ast.AugAssign(left, ast.Add(), right) if reference(left, scope) == Standard("sys.path"):
                self._expressions.functions["sys.path.extend"](self._items(right, scope))
            case ast.Expr(expression):
                reference(expression, scope)
            case ast.If(test, then, otherwise):
                self._run(then if value(test, scope) else otherwise, scope)
            case ast.For(ast.Name(name), items, body, []) if not _jumps(statement):
                for item in self._items(items, scope):
                    scope.names[name] = item
                    self._run(body, scope)
            case ast.Try(body, _, otherwise, last):
                self._run([*body, *otherwise, *last], scope)
            case ast.Return(result):
                raise _Return(result)
            case _:
                raise Unknown

    def _items(self, node: ast.expr, scope: Scope) -> list[object]:
        items = self._expressions.value(node, scope)
        if not isinstance(items, list | tuple):
            raise Unknown
        return list(items)

    def _call(self, function: Definition, arguments: list[object]) -> object:
        node = function.node
        if not isinstance(node, ast.FunctionDef) or node.decorator_list:
            raise Unknown
        names = [parameter.arg for parameter in node.args.args]
        scope = Scope(function.scope.names | dict(zip(names, arguments, strict=True)), function.scope.folder)
        try:
            self._run(node.body, scope)
        except _Return as ending:
            return ending.args[0] and self._expressions.reference(ending.args[0], scope)
        return None

    def _pass_over(self, statement: ast.stmt, scope: Scope) -> None:
        self._is_clear &= not self._may_change_path(statement, scope, set())
        for node in ast.walk(statement):
            # A method may have changed its list, as an assignment changes its name.
            if isinstance(node, ast.Name) and (
                isinstance(node.ctx, ast.Store) or isinstance(scope.names.get(node.id), list)
            ):
                scope.names.pop(node.id, None)

    def _may_change_path(self, code: ast.stmt, scope: Scope, seen: set[ast.stmt]) -> bool:
        """By its words, and by those of the definitions and modules that it names."""
        seen.add(code)
        if _MAY_CHANGE_PATH.search(ast.unparse(code)):
            return True
        for node in ast.walk(code):
            if isinstance(node, ast.Import):
                paths = filter(None, (self._file_of(alias.name, None) for alias in node.names))
                if any(_MAY_CHANGE_PATH.search(self._files.read_text(path) or "") for path in paths):
                    return True
            elif isinstance(node, ast.Name | ast.Attribute):
                named = _named(node, scope)
                if not isinstance(named, Definition) or named.node in seen:
                    continue
                if self._may_change_path(named.node, named.scope, seen):
                    return True
        return False

    def _imported_from(self, module: object, name: str) -> object:
        if not isinstance(module, Scope):
            return Standard(f"{module.name}.{name}") if isinstance(module, Standard) else module
        return module.names.get(name) or self._import(name, True, module.folder)

    def _import(self, name: str, whole: bool, folder: str | None = None) -> object:
        """The module itself if `whole`, and otherwise its top-level package."""
        parts = name.split(".")
        modules = [self._module(".".join(parts[:end]), folder) for end in range(1, len(parts) + 1)]
        for part, parent, child in zip(parts[1:], modules, modules[1:], strict=False):
            if isinstance(parent, Scope):
                parent.names[part] = child
        return modules[-1 if whole else 0]

    def _module(self, name: str, folder: str | None) -> object:
        path = self._file_of(name, folder)
        if path is None:
            portions = list(filter(self._files.is_folder, self._places_of(name, folder)))
            names: dict[str, object] = {"__path__": list(map(self._on_target, portions))}
            return Scope(names, portions[0]) if portions else Standard(name)
        if path not in self._modules:
            scope = Scope({"__file__": self._on_target(path), "__name__": name}, os.path.dirname(path))
            if os.path.basename(path) == "__init__.py":
                scope.names["__path__"] = [self._on_target(os.path.dirname(path))]
            self._modules[path] = scope
            if self._depth < _DEEPEST_IMPORT:
                self._depth += 1
                with suppress(_Return):
                    self._run_source(self._files.read_text(path) or "", scope)
                self._depth -= 1
        return self._modules[path]

    def _file_of(self, name: str, folder: str | None) -> str | None:
        stems = self._places_of(name, folder)
        paths = (path for stem in stems for path in (os.path.join(stem, "__init__.py"), f"{stem}.py"))
        return next(filter(self._files.is_file, paths), None)

    def _places_of(self, name: str, folder: str | None) -> list[str]:
        """Without a suffix, and outside the standard library."""
        if folder is None and name.partition(".")[0] in sys.stdlib_module_names:
            return []
        folders = [folder] if folder else [f for f in self._path.current() if f not in self._standard_library]
        return [os.path.join(folder, *name.split(".")) for folder in folders]


def _named(node: ast.expr, scope: Scope) -> object:
    if isinstance(node, ast.Attribute):
        owner = _named(node.value, scope)
        return owner.names.get(node.attr) if isinstance(owner, Scope) else None
    return scope.names.get(node.id) if isinstance(node, ast.Name) else None


def _jumps(loop: ast.stmt) -> bool:
    return any(isinstance(node, ast.Break | ast.Continue) for node in ast.walk(loop))
