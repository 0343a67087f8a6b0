"""Has py-rattler solve and stage conda packages. Importing this raises where the extra is not installed."""

import asyncio
import atexit
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from libaudit.errors import UsageError
from libaudit.fetching.base import NEWEST_GLIBC, Destination, Fetcher, FetchError, Unresolvable, macos_release
from libaudit.fetching.child import run_engine
from libaudit.fetching.platform_names import subdir_of
from libaudit.wording import dotted, listed

try:
    import rattler
    from rattler import RepoDataRecord as Record
    from rattler.exceptions import SolverError
except ImportError as error:
    raise UsageError(
        "conda packages are fetched by py-rattler, which is not installed; "
        "install libaudit with its extra, as libaudit[conda]"
    ) from error

__all__ = ["Record"]
Result = TypeVar("Result")
_ILLEGAL_HOST = re.compile(r'\w+://(?:[^/]*@)?+([^/]*["`{}][^/]*)')
# The thread that delivers rattler's answer aborts the process if it finds the interpreter shutting down.
atexit.register(time.sleep, 0.1)


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    """rattler's exceptions share no base class."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("rattler", "exceptions", "pyo3_")):
            raise
        kind = Unresolvable if isinstance(error, SolverError) else FetchError
        raise kind(f"{doing}: {_in_one_line(str(error))}") from error


def record_of(fields: Mapping[str, Any]) -> Record:
    """From the keys that `conda-meta` and a channel's index share, with `url`."""
    url = str(fields["url"])
    channel, subdir, file_name = url.rsplit("/", 2)
    noarch = fields.get("noarch")
    with engine_errors(f"{url} is no conda package's address"):
        package = rattler.PackageRecord(
            name=str(fields["name"]),
            version=str(fields["version"]),
            build=rattler.BuildString.new_unchecked(str(fields["build"])),
            build_number=int(fields.get("build_number") or 0),
            subdir=str(fields.get("subdir") or subdir),
            noarch=noarch if noarch in ("python", "generic") else None,
            depends=list(fields.get("depends") or ()),
            constrains=list(fields.get("constrains") or ()),
            sha256=bytes.fromhex(fields["sha256"]) if fields.get("sha256") else None,
            md5=bytes.fromhex(fields["md5"]) if fields.get("md5") else None,
            python_site_packages_path=fields.get("python_site_packages_path"),
        )
        return Record(package, file_name, url, channel)


def read_lock(path: str, text: str) -> rattler.LockFile:
    """A `pixi.lock`. rattler reads only files, and only UTF-8."""
    with tempfile.TemporaryDirectory(prefix="libaudit-") as folder, engine_errors(f"{path} is damaged"):
        (copy := Path(folder, "pixi.lock")).write_text(text, "utf-8")
        return rattler.LockFile.from_path(copy)


def name_of(spec: str) -> str:
    with engine_errors(f"{spec!r} is no conda spec"):
        return str(rattler.MatchSpec(spec).name.normalized)


def default_channels() -> list[str]:
    with engine_errors("cannot read rattler's settings"):
        return settings().default_channels or ["conda-forge"]


def solve(
    specs: Sequence[str],
    channels: Sequence[str],
    destination: Destination,
    fetcher: Fetcher,
    installed: Sequence[Record] = (),
) -> list[Record]:
    """The installed records stay unless a spec rules them out."""
    fetcher.progress(f"solving for {destination.platform}")
    with engine_errors(f"cannot solve for {destination.platform}"):
        parsed = list(map(rattler.MatchSpec, specs))  # given text, the solver refuses conda's name=1.0=build
        named = (spec.channel for spec in parsed)
        records = rattler.solve(
            _checked([*channels, *(channel.base_url for channel in named if channel)]),
            parsed,
            gateway=_gateway(fetcher),
            platforms=_subdirs(destination),
            locked_packages=installed,
            virtual_packages=list(_virtual_packages(destination)),
            channel_priority=rattler.ChannelPriority.Flexible,
        )
        return list(_result_of(records))


def releases(spec: str, channels: Sequence[str], destination: Destination, fetcher: Fetcher) -> list[Record]:
    """Every build that matches, newest first."""
    with engine_errors(f"cannot list {spec}"):
        wanted = rattler.MatchSpec(spec)
        query = _gateway(fetcher).query(_checked(channels), _subdirs(destination), [wanted], recursive=False)
        found = [record for group in _result_of(query) for record in group if wanted.matches(record)]
    return sorted(found, key=lambda record: (record.version, record.build_number), reverse=True)


def stage(
    records: Sequence[Record],
    destination: Destination,
    fetcher: Fetcher,
    as_prefix: str,
    python: Record | None = None,
) -> str:
    """A scratch prefix with these packages, whose files say that they lie in `as_prefix`.

    `python` is one that is there already, which tells where noarch packages go.
    """
    prefix, cache = fetcher.new_folder(), _cache(fetcher) / "pkgs"
    fetcher.progress(f"fetching conda packages for {destination.platform}")
    if fetcher.offline:
        with engine_errors("cannot read the cache of conda packages"):
            cached = _result_of(rattler.PackageCache(cache).index())
        lacking = [
            r.file_name for r in records if not (r.url.startswith("file:") or cached.contains_record(r))
        ]
        if lacking:
            raise FetchError(f"not in the cache, and --offline is set: {listed(lacking)}")
    job = {
        "records": [json.loads(record.to_json()) for record in records],
        "python": python and json.loads(python.to_json()),
        "subdir": subdir_of(destination.platform),
        "prefix": prefix,
        "as_prefix": as_prefix,
        "cache": str(cache),
    }
    # -P keeps the working folder, which is the project's, off the import path.
    command = [sys.executable, "-I" if sys.flags.isolated else "-P", "-m", "libaudit.fetching.conda_linking"]
    done = run_engine([*command, fetcher.saved("job.json", [json.dumps(job)])], os.environ, fetcher)
    if done.returncode:
        raise FetchError(f"cannot fetch a conda package: {_in_one_line(done.stdout or done.stderr[-500:])}")
    return prefix


def _checked(channels: Iterable[str]) -> list[str]:
    """rattler's HTTP client panics at a host's name that its parser of addresses has let through."""
    unique = list(dict.fromkeys(channels))
    for channel in unique:
        if found := _ILLEGAL_HOST.match(channel):
            raise FetchError(f"a channel's host has an illegal character in its name: {found[1]}")
    return unique


def _in_one_line(account: str) -> str:
    return " ".join(re.sub(r"[│├└─]|Caused by:", " ", account).split())


def _result_of(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # as in a notebook
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)


def settings() -> rattler.Config:
    return rattler.Config.load_from_default_locations("pixi")


def _cache(fetcher: Fetcher) -> Path:
    """The one that pixi and rattler-build use."""
    from platformdirs import user_cache_path

    if fetcher.no_cache:
        return Path(fetcher.scratch.folder, "rattler-cache")
    chosen = os.environ.get("RATTLER_CACHE_DIR") or os.environ.get("PIXI_CACHE_DIR")
    return Path(chosen) if chosen else user_cache_path("rattler", appauthor=False, opinion=False) / "cache"


def _gateway(fetcher: Fetcher) -> rattler.Gateway:
    """One for all calls, since it takes a second to open a channel's index."""
    if "gateway" not in fetcher.engines:
        fetcher.engines["gateway"] = _new_gateway(fetcher)
    return fetcher.engines["gateway"]


def _new_gateway(fetcher: Fetcher) -> rattler.Gateway:
    source = rattler.SourceConfig(cache_action="force-cache-only" if fetcher.offline else "cache-or-fetch")
    client = rattler.Client.from_config(settings())
    return rattler.Gateway(_cache(fetcher) / "repodata", source, client=client)


def _subdirs(destination: Destination) -> list[rattler.Subdir]:
    return [rattler.Subdir(subdir_of(destination.platform)), rattler.Subdir("noarch")]


def _virtual_packages(destination: Destination) -> Iterable[rattler.GenericVirtualPackage]:
    """Of the destination, never of this machine. conda's own variables overrule them."""
    versions = {
        "linux": {"unix": "0", "linux": "5.15", "glibc": dotted(destination.glibc or NEWEST_GLIBC)},
        "macos": {"unix": "0", "osx": dotted(macos_release())},
        "windows": {"win": "10"},
    }[destination.platform.system] | {"cuda": dotted(destination.cuda or ())}
    platform = destination.platform
    builds = {"archspec": platform.platform_machine if platform.system == "macos" else platform.machine}
    for name, version in (versions | {"archspec": "1"}).items():
        if (
            version := version
            if name in builds
            else os.environ.get(f"CONDA_OVERRIDE_{name.upper()}", version)
        ):
            build = rattler.BuildString(builds.get(name, "0"))
            yield rattler.GenericVirtualPackage(
                rattler.PackageName(f"__{name}"), rattler.Version(version), build
            )
