"""Runs an application's functions as if something called them later, as a server calls its handlers."""

import ast
from contextlib import suppress

from libaudit.hosts.python.evaluator.bodies import body_of
from libaudit.hosts.python.evaluator.branching import perhaps
from libaudit.hosts.python.evaluator.iteration import items_of
from libaudit.hosts.python.evaluator.state import Evaluator, OutOfSteps
from libaudit.hosts.python.evaluator.toplevel import CONFUSIONS, MAX_STEPS
from libaudit.hosts.python.evaluator.values import MORE, Function, Lazy, Raised
from libaudit.results import GapKind

_LOADING_CALLS = ("import_module", "__import__", "CDLL", "PyDLL", "WinDLL", "LoadLibrary", "dlopen")


def run_uncalled(ev: Evaluator) -> None:
    """Only those that import or load in their own text, since each of the others leads to one of them."""
    ev.is_after_start = True
    done = set()
    for function in ev.application_functions:  # it grows, as these define more and import more
        if function.node in done or not isinstance(function.node, ast.FunctionDef):
            continue
        done.add(function.node)
        if any(map(_loads, (node for part in body_of(function.node) or () for node in ast.walk(part)))):
            _try(ev, function)


def _loads(node: ast.AST) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "id", None)
    return isinstance(node, (ast.Import, ast.ImportFrom, ast.FunctionDef)) or name in _LOADING_CALLS


def _try(ev: Evaluator, function: Function) -> None:
    def call() -> None:
        if isinstance(result := ev.call(function, [MORE], {MORE: MORE}), Lazy):
            items_of(ev, result)

    ev.frame, ev.line = function.frame, function.node.lineno
    ev.steps_left, ev.depth, ev.is_brief = MAX_STEPS, 0, False
    ev.importing.append(function.frame.namespace)
    try:
        with suppress(Raised):
            perhaps(ev, call)
    except (OutOfSteps, RecursionError, *CONFUSIONS):
        ev.frame, ev.line, ev.sure, ev.journal = function.frame, function.node.lineno, True, None
        ev.gap(GapKind.SOURCE, "the function could not be followed to its end")
    finally:
        ev.importing.pop()
