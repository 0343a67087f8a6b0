"""Follows calls: into functions and classes, and into the models of the standard library."""

import ast
import math
from collections.abc import Callable, Sequence
from functools import partial

from libaudit.hosts.python.evaluator.activity import (
    MAX_BRIEF_CALLS,
    MAX_QUIET_CALLS,
    follows_everything,
    is_worn_out,
    leads_to_opening,
    opens_by_itself,
    value_acts,
)
from libaudit.hosts.python.evaluator.attributes import bind, inherited, try_lookup
from libaudit.hosts.python.evaluator.bodies import body_of, has_signature, slim
from libaudit.hosts.python.evaluator.branching import one_of
from libaudit.hosts.python.evaluator.models.registry import MODELS, call_model
from libaudit.hosts.python.evaluator.state import Evaluator, OutOfSteps, ancestors_of, real_class
from libaudit.hosts.python.evaluator.steps import OpenUnknown
from libaudit.hosts.python.evaluator.toplevel import MAX_STEPS, is_skimmed
from libaudit.hosts.python.evaluator.values import (
    MORE,
    UNKNOWN,
    UNSET,
    Bound,
    Class,
    Descriptor,
    Either,
    Frame,
    Function,
    Instance,
    Lazy,
    Library,
    Maybe,
    Raised,
    Ref,
    Table,
    Value,
    are_same,
    either,
    is_opaque,
    is_whole,
)
from libaudit.results import GapKind

_MAX_DEPTH = 48
_MOST_ROUNDS = 3
_STEPS_FOR_A_LIBRARY = 10_000
_STEPS_IN_A_BLOCK = 20_000
_SHARE_OF_AN_OPENER = 50
"""One in so many of its steps counts against its caller, so that a loop of such calls still ends."""
_STEPS_FOR_A_VALUE = 1500
"""For a call that can load nothing. Past them its result is UNKNOWN."""


def make_function(ev: Evaluator, node: ast.FunctionDef | ast.Lambda, frame: Frame) -> Function:
    function = Function(
        node, frame, _defaults(ev, node, frame) if has_signature(node) else None, frame.making
    )
    if frame.namespace.is_application:
        ev.application_functions.append(function)
    return function


def _defaults(ev: Evaluator, node: ast.FunctionDef | ast.Lambda, frame: Frame) -> Table:
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    pairs = [
        *zip(reversed(positional), reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    slim(node)
    return {parameter.arg: ev.value(default, frame) for parameter, default in pairs if default}


def call(
    ev: Evaluator, callee: Value, arguments: Sequence[Value] = (), keywords: Table | None = None
) -> Value:
    keywords = keywords or {}
    while isinstance(callee, Bound):
        callee, arguments, keywords = (
            callee.callee,
            [*callee.arguments, *arguments],
            callee.keywords | keywords,
        )
    if isinstance(callee, Ref):
        if callee.name in MODELS:
            return _call_model(ev, callee.name, list(arguments), keywords)
        if issubclass(real_class(callee) or object, BaseException):
            return Instance(callee, {"args": tuple(arguments), **keywords}, is_open=True)
    elif isinstance(callee, Function):
        if ev.frame.namespace.is_application and not callee.frame.namespace.is_application:
            return _call_library(ev, callee, arguments, keywords)
        return _call_function(ev, callee, arguments, keywords)
    elif isinstance(callee, Class):
        return _instantiate(ev, callee, arguments, keywords)
    elif isinstance(callee, (Instance, Descriptor)):
        method = callee.function if isinstance(callee, Descriptor) else ev.lookup(callee, "__call__")
        return (
            UNKNOWN
            if method is UNSET or method is callee
            else _deeper(ev, partial(call, ev, method, arguments, keywords))
        )
    elif isinstance(callee, Either):
        return one_of(
            ev, [partial(call, ev, o, arguments, keywords) for o in callee.options if o is not None]
        )
    elif callee is None:
        return ev.stumble("TypeError", "'NoneType' object is not callable", after_failure=True)
    return UNKNOWN


def call_for_effect(ev: Evaluator, callee: Value, arguments: Sequence[Value], keywords: Table) -> Value:
    """A call whose result is dropped is not followed once it has often proved to have no effect."""
    function = callee.callee if isinstance(callee, Bound) else callee
    if is_worn_out(ev, function) and not _is_local_helper(ev, function):
        return _pass_over(callee.arguments if isinstance(callee, Bound) else arguments)
    return call(ev, callee, arguments, keywords)


def _is_local_helper(ev: Evaluator, function: Function) -> bool:
    """It works on its caller's variables, which would be left half filled."""
    return function.frame is ev.frame and ev.frame.variables is not None


def _is_getter(node: ast.AST) -> bool:
    """It costs next to nothing, and mostly tells a setting that chooses among imports."""
    match getattr(node, "body", None):
        case [ast.Return(ast.Name())] | [ast.Expr(ast.Constant()), ast.Return(ast.Name())]:
            return True
    return False


def _pass_over(arguments: Sequence[Value]) -> Value:
    """A method that is not followed may have set attributes."""
    if arguments and type(arguments[0]) is Instance:
        arguments[0].is_open = True
    return UNKNOWN


def _call_model(ev: Evaluator, name: str, arguments: list[Value], keywords: Table) -> Value:
    for position, argument in enumerate(arguments):
        if isinstance(argument, Either) and not name.startswith(("list.", "dict.", "builtins.setattr")):
            before, after = arguments[:position], arguments[position + 1 :]
            ev.steps_left -= 50
            is_name = name == "builtins.getattr" and position == 1
            options = _names_for(ev, before[0], argument) if is_name else argument.options
            ways = [partial(_call_model, ev, name, [*before, o, *after], keywords) for o in options]
            return one_of(ev, ways) if ev.steps_left > 0 else UNKNOWN
    return call_model(ev, name, arguments, keywords)


def _names_for(ev: Evaluator, holder: Value, names: Either) -> Sequence[Value]:
    """Code that picks a library picks the names of its functions with it, and a merge forgets the pairs."""
    if not (isinstance(holder, Library) and holder.is_chosen):
        return names.options
    own = [o for o in names.options if not isinstance(o, str) or try_lookup(ev, holder, o) is not UNSET]
    return own or names.options


def _deeper(ev: Evaluator, action: Callable[[], Value]) -> Value:
    if ev.depth > _MAX_DEPTH:
        return UNKNOWN
    ev.depth += 1
    try:
        return action()
    finally:
        ev.depth -= 1


def _call_library(ev: Evaluator, function: Function, arguments: Sequence[Value], keywords: Table) -> Value:
    """An application's call into a package, which must not use up its steps or end it by a misreading."""
    ev.left_application_at = ev.place
    outer = ev.steps_left, ev.is_brief, ev.frame, ev.line
    namespace = function.frame.namespace
    ev.steps_left = _STEPS_FOR_A_LIBRARY
    ev.is_brief = not (ev.demand or follows_everything(ev, namespace)) and is_skimmed(ev, namespace)
    try:
        return _call_function(ev, function, arguments, keywords)
    except OutOfSteps:
        return UNKNOWN
    except Raised as raised:
        if raised.is_native:
            raise
        return UNKNOWN
    finally:
        spent = _STEPS_FOR_A_LIBRARY - ev.steps_left
        ev.memory.spent[namespace.module.name.partition(".")[0]] += spent
        ev.steps_left, ev.is_brief, ev.frame, ev.line = outer


def _call_opener(ev: Evaluator, function: Function, arguments: Sequence[Value], keywords: Table) -> Value:
    """From skimmed code. It takes the name from tables and listings, for which it needs steps of its own."""
    outer = ev.steps_left, ev.frame, ev.line
    ev.steps_left = MAX_STEPS
    try:
        with ev.followed(briefly=False):
            return _call_function(ev, function, arguments, keywords)
    except OutOfSteps:
        _, ev.frame, ev.line = outer
        ev.ask(OpenUnknown())
        ev.gap(GapKind.SOURCE, "a call that opens a library takes too many steps to follow")
        return _pass_over(arguments)
    finally:
        ev.steps_left = outer[0] - (MAX_STEPS - ev.steps_left) // _SHARE_OF_AN_OPENER


def _call_function(ev: Evaluator, function: Function, arguments: Sequence[Value], keywords: Table) -> Value:
    if ev.is_brief and opens_by_itself(function.frame.statement):
        return _call_opener(ev, function, arguments, keywords)
    is_own = function.frame.namespace.is_application
    given = (*arguments, *keywords.values())
    acts = is_own or any(value_acts(ev, item) for item in (function, *given))
    if ev.depth > _MAX_DEPTH:
        if acts and ev.suspects() and not ev.is_in_a_bystander:
            ev.gap(GapKind.SOURCE, "calls go too deep to follow")
        return UNKNOWN
    quiet_calls, effects, budget = ev.memory.quiet_calls, ev.process.effects, ev.steps_left
    most = MAX_BRIEF_CALLS if ev.is_brief else math.inf if acts else 8 * MAX_QUIET_CALLS
    is_worth_it = is_own or quiet_calls[function.node] <= most or _is_local_helper(ev, function)
    if not (is_worth_it or _is_getter(function.node)):
        return _pass_over(arguments)
    if not is_own and _goes_round(ev, function, given):
        return _pass_over(arguments)
    if isinstance(function.node, ast.FunctionDef) and body_of(function.node) is None:
        if acts:
            ev.gap(GapKind.SOURCE, f"{function.node.name} does not parse")
        return UNKNOWN
    if _is_generator(function.node):
        return Lazy(lambda give: _run_body(ev, function, arguments, keywords, give))
    held_back = max(budget - _steps_for(ev, function, acts), 0)
    ev.steps_left -= held_back
    try:
        return _run_body(ev, function, arguments, keywords, None)
    except OutOfSteps:
        if not held_back:
            raise
        quiet_calls[function.node] += MAX_QUIET_CALLS
        if acts:
            ev.ask(OpenUnknown())  # the rest of it may open what a later import needs
        return _pass_over(arguments)
    finally:
        ev.steps_left += held_back
        if ev.process.effects != effects or quiet_calls[function.node] < 0:
            quiet_calls[function.node] = -1
        elif ev.is_brief or not follows_everything(ev, function.frame.namespace):
            quiet_calls[function.node] += 1
            if quiet_calls[function.node] == MAX_QUIET_CALLS and function.frame.variables is None:
                ev.memory.may_act[function.frame.statement] = False


def _steps_for(ev: Evaluator, function: Function, acts: bool) -> int:
    if not acts:
        return _STEPS_FOR_A_VALUE // (10 if ev.is_brief else 1)
    if ev.steps_left > _STEPS_FOR_A_LIBRARY and _is_a_side_call(ev, function):
        return _STEPS_FOR_A_LIBRARY
    if ev.steps_left > MAX_STEPS // 2 and _is_incidental(ev, function):
        return _STEPS_IN_A_BLOCK
    return ev.steps_left


def _is_incidental(ev: Evaluator, function: Function) -> bool:
    """A block must not lose the steps for its imports to a self-test, such as NumPy's on macOS."""
    caller, home = ev.frame, function.frame
    if ev.demand or follows_everything(ev, caller.namespace) or follows_everything(ev, home.namespace):
        return False
    is_in_a_block = caller.statement.text.startswith(("if ", "try", "with "))
    return is_in_a_block and not home.statement.acts_plainly and not leads_to_opening(ev, function)


def _is_a_side_call(ev: Evaluator, function: Function) -> bool:
    """A module is watched for its own loads and failures, which is no reason to follow others further."""
    caller, home = ev.frame.namespace, function.frame.namespace
    is_own = home.module.lineage[0] is caller.module.lineage[0]
    if is_own or not caller.source or follows_everything(ev, home):
        return False
    if caller.source.opens_libraries:  # a small package may be its helper in finding them
        return is_skimmed(ev, home) and not leads_to_opening(ev, function)
    return bool(ev.process.failures_around(caller))


def _goes_round(ev: Evaluator, function: Function, arguments: Sequence[Value]) -> bool:
    """It keeps calling itself with nothing new that could decide the test that ends it, or what it does."""
    if ev.sure or ev.depth < _MOST_ROUNDS:
        return False
    if ev.memory.quiet_calls[function.node] < 0 and not (arguments and all(a is UNKNOWN for a in arguments)):
        return False
    rounds, frame = 0, ev.frame
    while frame.caller:
        if frame.function is function and all(map(_is_alike, frame.arguments, arguments)):
            rounds += 1
        frame = frame.caller
    return rounds >= _MOST_ROUNDS


def _is_alike(one: Value, other: Value) -> bool:
    if type(one) is Instance and type(other) is Instance:
        return one.of is other.of
    return (is_opaque(one) and is_opaque(other)) or are_same(one, other)


def _run_body(
    ev: Evaluator,
    function: Function,
    arguments: Sequence[Value],
    keywords: Table,
    on_yield: Callable[[Value], None] | None,
) -> Value:
    home, node = function.frame, function.node
    if function.defaults is None:
        function.defaults = _defaults(ev, node, home)
    variables = _parameters(node.args, function.defaults, arguments, keywords)
    frame = Frame(
        home.namespace, home.statement, variables, home, function=function, caller=ev.frame, on_yield=on_yield
    )
    frame.arguments = (*arguments, *keywords.values())
    outer, ev.frame = (ev.frame, ev.line), frame
    ev.depth += 1
    try:
        if isinstance(node, ast.Lambda):
            return ev.value(node.body, frame)
        flow = ev.run(node.body, frame)
        return None if flow is None else flow.value if flow.sure else either([flow.value, None])
    finally:
        ev.depth -= 1
        ev.frame, ev.line = outer


def _parameters(
    signature: ast.arguments, defaults: Table, arguments: Sequence[Value], keywords: Table
) -> Table:
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    known = next((n for n, item in enumerate(arguments) if isinstance(item, Maybe)), len(arguments))
    variables = dict(zip(positional, arguments[:known], strict=False))
    rest, is_vague = dict(keywords), MORE in keywords or known < len(arguments)
    for name in (*positional[known:], *(parameter.arg for parameter in signature.kwonlyargs)):
        variables[name] = rest.pop(name, UNKNOWN if is_vague else defaults.get(name, UNKNOWN))
    if signature.vararg:
        variables[signature.vararg.arg] = tuple(arguments[min(len(positional), known) :])
    if signature.kwarg:
        variables[signature.kwarg.arg] = rest
    return variables


def _is_generator(node: ast.AST) -> bool:
    """Kept on the node, since a function is called many times."""
    if "is_generator" not in vars(node):
        pending, found = list(getattr(node, "body", ())) if isinstance(node, ast.FunctionDef) else [], False
        while pending and not found:
            statement = pending.pop()
            found = isinstance(getattr(statement, "value", None), (ast.Yield, ast.YieldFrom))
            if not isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                for part in ("body", "orelse", "handlers", "finalbody", "cases"):
                    pending += getattr(statement, part, ())
        vars(node)["is_generator"] = found
    return bool(vars(node)["is_generator"])


def _instantiate(ev: Evaluator, kind: Class, arguments: Sequence[Value], keywords: Table) -> Value:
    classes = ancestors_of(kind)
    if any(
        isinstance(member, Instance) and "_name_" in member.attributes for member in kind.attributes.values()
    ):
        return UNKNOWN  # an enumeration looks a member up
    maker = inherited(ev, classes, "__new__")
    instance = Instance(kind, {"args": tuple(arguments)} if any(map(_keeps_arguments, classes)) else {})
    if isinstance(maker, Function):
        made = call(ev, maker, [kind, *arguments], keywords)
        if not isinstance(made, Instance):
            return made
        instance = made
    starter = inherited(ev, classes, "__init__")
    if starter is UNSET:
        fields = [name for base in reversed(classes) if isinstance(base, Class) for name in base.fields]
        if is_whole(arguments) and MORE not in keywords:
            instance.attributes |= dict(zip(dict.fromkeys(fields), arguments, strict=False)) | keywords
        else:
            instance.attributes |= dict.fromkeys(fields, UNKNOWN)
        starter = inherited(ev, classes, "__post_init__")
        arguments, keywords = (), {}
    if starter is not UNSET:
        returned = call(ev, bind(ev, starter, instance, kind), arguments, keywords)
        instance.is_open |= returned is not None  # it was not followed to its end, and may have set more
    return instance


def _keeps_arguments(kind: Value) -> bool:
    return issubclass(real_class(kind) or object, (BaseException, str))
