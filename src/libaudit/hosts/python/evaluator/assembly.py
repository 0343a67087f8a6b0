"""Puts the evaluator together from its parts."""

import importlib
import pkgutil

from libaudit.hosts.python.evaluator import attributes, calls, expressions, lazy_imports, models, statements
from libaudit.hosts.python.evaluator.state import Evaluator

for _module in pkgutil.iter_modules(models.__path__):
    importlib.import_module(f"{models.__name__}.{_module.name}")


class WholeEvaluator(Evaluator):
    value = expressions.value
    run = statements.run
    assign = statements.assign
    call = calls.call
    lookup = attributes.lookup
    run_import = lazy_imports.run_import
