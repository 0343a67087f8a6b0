"""Predicts native library conflicts in a Python environment, without running it.

The names here are the public API. Every submodule is internal and may change in any release.
"""

from libaudit.api import explain, scan
from libaudit.errors import LibauditError, TargetError, UsageError
from libaudit.results import Explanation, Finding, Library, Remedy, Report, Severity
from libaudit.version import __version__

__all__ = [
    "Explanation",
    "Finding",
    "LibauditError",
    "Library",
    "Remedy",
    "Report",
    "Severity",
    "TargetError",
    "UsageError",
    "__version__",
    "explain",
    "scan",
]
