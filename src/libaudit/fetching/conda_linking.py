"""The program that links conda packages into a prefix. Its one argument is a file that describes the job.

rattler's threads cannot be stopped, so after Ctrl-C they would fill the scratch folder again.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import rattler

from libaudit.fetching.child import DOWNLOADING
from libaudit.fetching.conda import record_of, settings


class _Reporter(rattler.InstallerReporter):  # type: ignore[misc]
    def __init__(self) -> None:
        self._names: dict[int, str] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._names[operation] = package_name
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        sys.stderr.write(f"{DOWNLOADING}{self._names.get(cache_entry, 'a package')}\n")
        return cache_entry


async def _link(job: dict[str, Any]) -> None:
    records, meta = list(map(record_of, job["records"])), Path(job["prefix"], "conda-meta")
    meta.mkdir()
    if job["python"]:
        # With its record in place, Python counts as installed, and noarch packages go where it looks.
        records.append(python := record_of(job["python"]))
        noted = meta / f"python-{python.version}-{python.build}.json"
        rattler.PrefixRecord(python, rattler.PrefixPaths()).write_to_path(noted, pretty=False)
    await rattler.install(
        records,
        job["prefix"],
        platform=rattler.Subdir(job["subdir"]),
        execute_link_scripts=False,
        reporter=_Reporter(),
        alternative_target_prefix=job["as_prefix"],
        config=settings(),
        package_cache=rattler.PackageCache(job["cache"]),
    )
    for path in [meta / "history", *([noted] if job["python"] else [])]:
        path.unlink(missing_ok=True)


def main() -> int:
    try:
        asyncio.run(_link(json.loads(Path(sys.argv[1]).read_bytes())))
    except Exception as error:
        print(error, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())  # one of rattler's threads may still hold on to the interpreter, and abort its shutdown
