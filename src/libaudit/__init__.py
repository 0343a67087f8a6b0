"""Predicts native library conflicts in a Python environment, without running it.

The names here are the public API. Every submodule is internal and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING

from libaudit.errors import LibauditError, TargetError, UsageError
from libaudit.version import __version__

__all__ = [
    "Explanation",
    "Finding",
    "Gap",
    "GapKind",
    "LibauditError",
    "Library",
    "Plan",
    "Remedy",
    "Report",
    "Severity",
    "Step",
    "TargetError",
    "UsageError",
    "__version__",
    "explain",
    "plan",
    "scan",
]

if TYPE_CHECKING:
    from libaudit.api import explain, plan, scan
    from libaudit.plans import Plan, Step
    from libaudit.results import Explanation, Finding, Gap, GapKind, Library, Remedy, Report, Severity
else:
    # Imported on first use, since `libaudit --help` comes through here too.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'libaudit' has no attribute {name!r}")
        module = "api" if name.islower() else "plans" if name in ("Plan", "Step") else "results"
        return getattr(importlib.import_module(f"libaudit.{module}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
