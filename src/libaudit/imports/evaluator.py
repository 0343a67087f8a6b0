"""Names, imports and calls: the part of a partial evaluation that reaches across modules."""

import ast
import builtins
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from libaudit.environment.modules import Module
from libaudit.imports import known, methods, stdlib, stdlib_windows
from libaudit.imports.expressions import OutOfSteps
from libaudit.imports.source import ImportStatement, Source
from libaudit.imports.statements import Flow, Statements
from libaudit.imports.trace import STANDARD_MODULES, Trace
from libaudit.imports.values import (
    UNKNOWN,
    UNSET,
    Class,
    Frame,
    Function,
    Instance,
    Member,
    Method,
    Raised,
    Ref,
    Value,
    items_of,
)

_MAX_CALL_DEPTH = 8
_LONGEST_HELPER = 90
_OPENING_METHODS = ("dlopen", "LoadLibrary", "CDLL")
_MODELLED_HERE = ("builtins.getattr", "sys.exit")
_SEE_THROUGH_DECORATORS = re.compile(r"cache|wraps|contextmanager|staticmethod|classmethod|once")


@dataclass(eq=False)
class ModuleNames:
    """A module's globals. Statements that load nothing run only when a name in them is read."""

    module: Module
    source: Source
    opens_by_hand: bool
    values: dict[str, Value] = field(default_factory=dict)
    written_at: dict[str, int] = field(default_factory=dict)
    starred: list[Module] = field(default_factory=list)
    skipped: set[int] = field(default_factory=set)
    position: int = 0
    unparsed: bool = False


class Evaluator(Statements):
    def __init__(
        self, trace: Trace, names: ModuleNames, names_of: Callable[[Module], ModuleNames | None]
    ) -> None:
        super().__init__(trace)
        self._own = names
        self._names_of = names_of
        self._depth = 0
        self._resolving: set[Member] = set()
        self._on_yield: list[Callable[[Value], None]] = []
        # Another module's names are shared by all its importers, so our changes to them stay here.
        self._foreign_writes: dict[tuple[Module, str], Value] = {}

    def run_module(self) -> str | None:
        """Returns the exception that a failed load makes it end with."""
        names, source = self._own, self._own.source
        frame = Frame(names)
        for names.position in range(len(source.statements)):
            self._steps = 0
            try:
                if statement := source.plain_import(names.position):
                    self.run_import(statement, frame)
                elif not source.matters(names.position) and not self._calls_a_loader(names):
                    names.skipped.add(names.position)
                    self._import_lazy_submodules(names)
                elif (tree := source.tree(names.position)) is not None:
                    self.run(tree, frame)
                elif re.search(r"^\s*(from \S+ )?import ", source.statements[names.position], re.MULTILINE):
                    names.unparsed = True
            except Raised as raised:
                # Without a failure to cause it, a `raise` is likelier our misreading than the truth.
                if self.trace.has_failed:
                    return raised.kind
            except (OutOfSteps, RecursionError):
                names.unparsed = True
        names.position = len(source.statements)
        return None

    def _import_lazy_submodules(self, names: ModuleNames) -> None:
        """`np.random.Generator` at the top level imports `numpy.random`, through numpy's `__getattr__`."""
        for alias, attribute in names.source.attributes_used(names.position):
            package = names.values.get(alias)
            child = self.trace.child(package, attribute) if isinstance(package, Module) else None
            other = self._names_of(package) if child and isinstance(package, Module) else None
            if child and other and other.source.has_lazy_attributes:
                with self.trace.unsure():
                    self.trace.import_module(child)

    def _calls_a_loader(self, names: ModuleNames) -> bool:
        """Decided without parsing, since most bare calls only register something."""
        call = names.source.bare_call(names.position)
        if call is None:
            return False
        first, second = call
        holder = names.values.get(first)
        if isinstance(holder, Module if second else Member):
            other = self._names_of(holder.module if isinstance(holder, Member) else holder)
            function = holder.name if isinstance(holder, Member) else second or ""
            return other is not None and other.source.may_load(function)
        return second is None and first in names.source.definitions and names.source.may_load(first)

    def run_import(self, statement: ImportStatement, frame: Frame) -> None:
        origin, level, imported = statement
        if origin is None:
            for name, alias in imported:
                module, top = self.trace.import_name(name), name.partition(".")[0]
                if top in STANDARD_MODULES:
                    self.write(alias or top, Ref(name if alias else top), frame)
                else:
                    self.write(
                        alias or top, (module if alias else module and module.lineage[0]) or UNKNOWN, frame
                    )
            return
        package = frame.names.module.package if level else None
        for _ in range(level - 1):
            package = package and package.parent
        module = self.trace.import_name(origin, package) if package or not level else None
        is_standard = not level and origin.partition(".")[0] in STANDARD_MODULES
        for name, alias in imported:
            child = module and module.folders and self.trace.child(module, name)
            if child:
                self.trace.import_module(child)
            if name == "*":
                self._names(frame).starred += [module] if module else []
            elif is_standard or name == "TYPE_CHECKING":
                self.write(
                    alias or name,
                    stdlib.constant(self.trace, f"{origin if is_standard else 'typing'}.{name}"),
                    frame,
                )
            else:
                self.write(alias or name, child or (Member(module, name) if module else UNKNOWN), frame)

    def _names(self, frame: Frame) -> ModuleNames:
        assert isinstance(frame.names, ModuleNames)
        return frame.names

    def write(self, name: str, value: Value, frame: Frame) -> None:
        names = self._names(frame)
        if frame.variables is not None and name not in frame.global_names:
            frame.variables[name] = value
        elif names is not self._own and frame.variables is not None:
            self._foreign_writes[names.module, name] = value
        elif names.written_at.get(name, -1) <= names.position:
            names.values[name], names.written_at[name] = value, names.position

    def read(self, name: str, frame: Frame) -> Value:
        scope: Frame | None = frame
        while scope and scope.variables is not None:
            if name in scope.variables:
                return self._resolved(scope.variables[name])
            scope = scope.outer
        value = self._global(self._names(frame), name)
        return Ref(f"builtins.{name}") if value is UNSET else value

    def _resolved(self, value: Value) -> Value:
        if not isinstance(value, Member):
            return value
        if value in self._resolving:  # modules that take a name from each other
            return UNKNOWN
        self._resolving.add(value)
        try:
            return self.attribute(value.module, value.name)
        finally:
            self._resolving.remove(value)

    def _global(self, names: ModuleNames, name: str) -> Value:
        self.step()
        if (names.module, name) in self._foreign_writes:
            return self._foreign_writes[names.module, name]
        if (special := _module_attribute(names.module, name)) is not UNSET:
            return special
        self._catch_up(names, name)
        if name in names.values:
            return self._resolved(names.values[name])
        starred = (
            filter(None, map(self._names_of, names.starred[::-1])) if not hasattr(builtins, name) else ()
        )
        found = (self._resolved(other.values[name]) for other in starred if name in other.values)
        return next(found, UNSET)

    def _catch_up(self, names: ModuleNames, name: str) -> None:
        """Runs the skipped statements that could have given the name its value."""
        since = names.written_at.get(name, -1)
        candidates = (
            names.source.assigning(name)
            if since < 0 or names.opens_by_hand or _is_data(names.values[name])
            else ()
        )
        due = sorted(
            index for index in candidates if since < index < names.position and index in names.skipped
        )
        if not due:
            return
        position, muted = names.position, self.trace.muted
        sure, self.trace.sure, self.trace.muted = self.trace.sure, True, True
        try:
            for index in due:
                if index in names.skipped:
                    names.skipped.remove(index)
                    names.position = index
                    self.run(names.source.tree(index) or (), Frame(names))
        except Raised:
            names.values[name] = UNKNOWN
        finally:
            names.position, self.trace.muted, self.trace.sure = position, muted, sure

    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        if isinstance(target, ast.Name):
            self.write(target.id, value, frame)
        elif isinstance(target, ast.Tuple | ast.List):
            items = items_of(value)
            fits = len(items) == len(target.elts) and UNKNOWN not in items
            for position, element in enumerate(target.elts):
                self.assign(element, items[position] if fits else UNKNOWN, frame)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, UNKNOWN, frame)
        elif isinstance(target, ast.Attribute | ast.Subscript):
            holder = self.value(target.value, frame)
            if isinstance(target, ast.Attribute) and isinstance(holder, Instance):
                holder.attributes[target.attr] = value if self.trace.sure else UNKNOWN
            elif isinstance(target, ast.Subscript):
                self._assign_item(holder, self.value(target.slice, frame), value)

    def _assign_item(self, holder: Value, key: Value, value: Value) -> None:
        if holder == Ref("os.environ"):
            stdlib.write_variable(self.trace, key, value)
        elif isinstance(holder, dict) and isinstance(key, str):
            holder[key] = value if self.trace.sure else UNKNOWN
        elif isinstance(holder, list):
            holder.append(UNKNOWN)

    def forget_assigned(self, nodes: Sequence[ast.AST], frame: Frame) -> None:
        for name in {name for node in nodes for name in _assigned_names(node)}:
            self.write(name, UNKNOWN, frame)

    def attribute(self, value: Value, name: str) -> Value:
        if isinstance(value, Ref):
            return stdlib.constant(self.trace, f"{value.name}.{name}")
        if isinstance(value, Module):
            if (special := _module_attribute(value, name)) is not UNSET:
                return special
            if child := self.trace.environment.finder.child(value, name):
                return child
            names = self._names_of(value)
            found = self._global(names, name) if names else UNSET
            return UNKNOWN if found is UNSET else found
        if isinstance(value, Instance):
            return value.attributes[name] if name in value.attributes else _method(value, name)
        return methods.attribute(value, name)

    def run_for_effect(self, node: ast.expr, frame: Frame) -> None:
        if isinstance(node, ast.Yield) and self._on_yield:
            self._on_yield[-1](self.value(node.value, frame))
        elif isinstance(node, ast.YieldFrom) and self._on_yield:
            for item in items_of(self.value(node.value, frame)):
                self._on_yield[-1](item)
        elif isinstance(node, ast.Call):
            self.call(node, frame, for_effect=True)
        elif isinstance(node, ast.Name):  # a test of whether the name exists
            if self.read(node.id, frame) == Ref(f"builtins.{node.id}") and not hasattr(builtins, node.id):
                raise Raised("NameError")
        else:
            self.value(node, frame)

    def call(self, node: ast.Call, frame: Frame, for_effect: bool = False) -> Value:
        opener = self._opener(node.func, frame)
        callee = Ref(opener) if opener else self.value(node.func, frame)
        if callee is UNKNOWN and isinstance(node.func, ast.Attribute) and node.func.attr in _OPENING_METHODS:
            with self.trace.unsure():  # cffi's, or some other object's
                stdlib.call(self.trace, "ctypes.CDLL", self.values(node.args[:1], frame), {})
            return UNKNOWN
        if not _is_worth_calling(callee, for_effect):
            for argument in node.args:
                if isinstance(argument, ast.Call):
                    self.call(argument, frame, for_effect=True)
            return UNKNOWN
        arguments = self.values(node.args, frame)
        keywords = {item.arg: self.value(item.value, frame) for item in node.keywords if item.arg}
        if callee == Ref("builtins.getattr") and len(arguments) > 1 and isinstance(arguments[1], str):
            found = self.attribute(arguments[0], arguments[1])
            return (
                arguments[2] if found in (Ref("sys.frozen"), Ref("sys._MEIPASS")) and arguments[2:] else found
            )
        if callee == Ref("sys.exit"):
            raise Raised("SystemExit")
        if isinstance(callee, Ref):
            return stdlib.call(self.trace, callee.name, arguments, keywords)
        if isinstance(callee, Method):
            return methods.call(self.trace, callee, arguments, keywords)
        if isinstance(callee, Function):
            return self._call_function(callee, arguments, keywords)
        instance = Instance(callee)
        self._call_function(_method(instance, "__init__"), arguments, keywords)
        return instance

    def _opener(self, node: ast.expr, frame: Frame) -> str | None:
        """`torch.ops.load_library` and its like are `ctypes.CDLL` by another name."""
        if not isinstance(node, ast.Attribute) or not node.attr.startswith("load_"):
            return None
        root, _, rest = ast.unparse(node).partition(".")
        module = self.read(root, frame)
        is_opener = isinstance(module, Module) and f"{module.name}.{rest}" in known.table().openers
        return "ctypes.CDLL" if is_opener else None

    def _call_function(
        self,
        function: Value,
        arguments: Sequence[Value] = (),
        keywords: dict[str, Value] | None = None,
        on_yield: Callable[[Value], None] | None = None,
    ) -> Value:
        if not isinstance(function, Function) or self._depth >= _MAX_CALL_DEPTH:
            return UNKNOWN
        node = function.node
        if not all(_SEE_THROUGH_DECORATORS.search(ast.unparse(item)) for item in node.decorator_list):
            return UNKNOWN
        variables = self._parameters(function, [*function.receiver, *arguments], keywords or {})
        yielded: list[Value] = []
        self._on_yield.append(on_yield or (lambda item: yielded.append(item if self.trace.sure else UNKNOWN)))
        self._depth += 1
        try:
            flow = self.run(node.body, Frame(function.frame.names, variables, function.frame))
        finally:
            self._depth -= 1
            self._on_yield.pop()
        return yielded or (flow.value if flow else None)

    def _parameters(
        self, function: Function, arguments: list[Value], keywords: dict[str, Value]
    ) -> dict[str, Value]:
        signature = function.node.args
        positional = [*signature.posonlyargs, *signature.args]
        defaults = dict(zip(reversed(positional), reversed(signature.defaults), strict=False))
        defaults |= {
            arg: node for arg, node in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if node
        }
        variables = {parameter.arg: value for parameter, value in zip(positional, arguments, strict=False)}
        for parameter in (*positional[len(arguments) :], *signature.kwonlyargs):
            default = self.value(defaults[parameter], function.frame) if parameter in defaults else UNKNOWN
            variables[parameter.arg] = keywords.get(parameter.arg, default)
        if signature.vararg:
            variables[signature.vararg.arg] = tuple(arguments[len(positional) :])
        if signature.kwarg:
            variables[signature.kwarg.arg] = UNKNOWN
        return variables

    def run_within(self, manager: ast.withitem, body: Callable[[], Flow], frame: Frame) -> Flow:
        flows: list[Flow] = []

        def enter(value: Value) -> None:
            if manager.optional_vars:
                self.assign(manager.optional_vars, value, frame)
            flows.append(None)
            flows[-1] = body()

        call = manager.context_expr
        callee = self.value(call.func, frame) if isinstance(call, ast.Call) else None
        if isinstance(call, ast.Call) and isinstance(callee, Function) and callee.node.decorator_list:
            self._call_function(callee, self.values(call.args, frame), on_yield=enter)
        elif isinstance(instance := self.value(call, frame), Instance):
            try:
                enter(self._call_function(_method(instance, "__enter__")) if instance.of else instance)
            finally:
                self._call_function(_method(instance, "__exit__"))
                stdlib_windows.close(self.trace, instance)
        if not flows:
            # A manager that was not followed may swallow an exception, but hardly any does.
            enter(UNKNOWN)
        return flows[0]


def _module_attribute(module: Module, name: str) -> Value:
    match name:
        case "__file__":
            return module.path
        case "__name__":
            return module.name
        case "__package__":
            return module.package.name if module.package else ""
        case "__path__":
            return list(module.folders)
    return UNSET


def _method(instance: Instance, name: str) -> Value:
    for node in instance.of.node.body if instance.of else ():
        if (
            isinstance(node, ast.FunctionDef)
            and node.name == name
            and instance.of
            and not node.decorator_list
        ):
            return replace(Function(node, instance.of.frame), receiver=(instance,))
    return UNKNOWN


def _is_data(value: Value) -> bool:
    return not isinstance(value, Ref | Module | Member | Function | Class)


def _may_load(callee: Function | Class) -> bool:
    names = callee.frame.names
    assert isinstance(names, ModuleNames)
    return names.source.may_load(callee.node.name)


def _is_worth_calling(callee: Value, for_effect: bool) -> bool:
    if isinstance(callee, Function):
        is_short = (callee.node.end_lineno or 0) - callee.node.lineno < _LONGEST_HELPER
        return _may_load(callee) or (not for_effect and is_short)
    if isinstance(callee, Class):
        return _may_load(callee) and not callee.node.bases
    return isinstance(callee, Method) or (
        isinstance(callee, Ref) and (callee.name in _MODELLED_HERE or stdlib.is_modelled(callee.name))
    )


def _assigned_names(node: ast.AST) -> list[str]:
    """Kept on the node, since the same statement is often forgotten many times."""
    if "assigned_names" not in vars(node):
        if isinstance(node, ast.Name):
            names = [node.id] if isinstance(node.ctx, ast.Store) else []
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Call | ast.Expr | ast.Return | ast.Raise):
            names = []
        else:
            names = [name for child in ast.iter_child_nodes(node) for name in _assigned_names(child)]
        vars(node)["assigned_names"] = names
    return vars(node)["assigned_names"]  # type: ignore[no-any-return]
