"""Answers a question about an environment from the cache, or works it out and keeps it."""

import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from libaudit.audit.options import Options
from libaudit.cache import folder
from libaudit.cache.records import decoded, encoded
from libaudit.files.sightings import Sightings, watching
from libaudit.files.system import is_within
from libaudit.files.variables import digest_of
from libaudit.results import Explanation, Report
from libaudit.targets.naming import default_target
from libaudit.targets.projects import is_environment

Result = TypeVar("Result", Report, Explanation)
SETTLING_NS = 2 * 10**9
"""A file that has changed since could change again within one tick of its file system's clock."""
_IN_THE_KEY = re.compile(r"HOME$|PATH$|LANG|LC_|_?PYTHON|LIBAUDIT_|(DY)?LD_")
"""What Python itself reads, and what people switch to and fro. Other variables count once they are read."""
_OWN_CODE = os.path.dirname(os.path.dirname(__file__))


def recalled(
    kind: type[Result], question: object, paths: Sequence[str], options: Options, work: Callable[[], Result]
) -> Result:
    """`question` is all that the result depends on beside the paths, the options and the files."""
    if not _applies(paths, options):
        return work()
    key = _key(kind.__name__, question, paths or default_target(options.variables()), options)
    with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
        entry = folder.read(key)
        result, seen = decoded(entry["result"]), Sightings(**entry["seen"])
        is_same = entry["key"] == key and entry["values"] == digest_of(seen.variables)
        if is_same and isinstance(result, kind) and seen.files_still_hold():
            return result
    start = time.time_ns()
    with watching() as seen:
        fresh = work()
    report = fresh if isinstance(fresh, Report) else fresh.report
    if seen.last_change < start - SETTLING_NS and not report.unreadable:
        values = digest_of(seen.variables)
        folder.write(key, {"key": key, "seen": vars(seen), "values": values, "result": encoded(fresh)})
    return fresh


def _applies(paths: Sequence[str], options: Options) -> bool:
    """Only for an installed environment, all of which is read through `FileSystem`."""
    selection = options.selection
    is_off = selection.no_cache or os.environ.get("LIBAUDIT_NO_CACHE") or not options.may_recall
    # Windows has no time of a file that an edit is sure to move.
    if is_off or sys.platform == "win32" or options.root or selection.additions or selection.lock_options:
        return False
    target = paths[0] if paths else default_target(options.variables())
    is_outside = not is_within(os.path.realpath(folder.cache_folder()), os.path.realpath(target))
    return len(paths) < 2 and is_environment(target) and is_outside


def _key(kind: str, question: object, target: object, options: Options) -> str:
    variables = sorted(pair for pair in os.environ.items() if _IN_THE_KEY.match(pair[0]))
    asked = (kind, question, target, vars(options) | {"progress": None}, os.getcwd(), variables)
    machine = (os.uname(), os.getuid(), os.getgroups(), sys.version, *_own_files())
    return hashlib.sha256(ascii((asked, machine)).encode()).hexdigest()


def _own_files() -> Iterator[tuple[str, int, int]]:
    """libaudit's files, and the folders that change when one of its dependencies does."""
    paths = [path for path in sys.path if path.endswith("-packages")]
    for parent, inner, names in os.walk(_OWN_CODE):
        inner[:] = sorted(name for name in inner if name != "__pycache__")
        paths += (os.path.join(parent, name) for name in sorted(names))
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            yield path, status.st_ino, status.st_ctime_ns
