"""The environment that there would be once some releases are installed or removed. Nothing in it changes."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from libaudit.errors import UsageError
from libaudit.fetching import wheels as engine
from libaudit.fetching.base import Destination, Fetcher, Unresolvable, without_credentials
from libaudit.loader.system import glibc_release
from libaudit.memo import remembered
from libaudit.packages.distributions import Distribution, wheel_distributions
from libaudit.packages.environment import Environment
from libaudit.results import Gap, GapKind
from libaudit.targets.installer import mount, uninstall
from libaudit.targets.with_wheels import installed_into, reopened
from libaudit.wording import canonical_name

if TYPE_CHECKING:
    from libaudit.fetching.conda import Record

Kind = Literal["wheel", "conda"]


@dataclass(frozen=True)
class Transaction:
    """Carried out in this order: removals, conda packages, wheels."""

    wheels: Sequence[str] = ()
    """Requirements, as `uv pip install` takes them. What is installed stays unless they rule it out."""
    conda: Sequence[str] = ()
    """Match specs, as `conda install` takes them."""
    remove: Sequence[Distribution] = ()
    """Only these: nothing goes with them."""
    constraints: Sequence[str] = ()
    """On wheels. uv does not look at what the other installed packages require, unless it is said here."""
    no_deps: bool = False
    reinstall: Sequence[str] = ()
    """Names among `wheels` or `conda` to fetch even where that release is installed."""
    skip_source_only: bool = False
    """A package without a wheel is a gap, and not a reason to refuse."""


@dataclass(frozen=True)
class AsIf:
    environment: Environment
    added: Sequence[Distribution]
    removed: Sequence[Distribution]
    """Of the environment as it was: those asked for, and those replaced."""


def destination_of(environment: Environment, glibc: tuple[int, ...] | None = None) -> Destination:
    if (version := environment.interpreter.version) is None:
        raise UsageError(f"packages cannot be chosen for {environment.name}: its Python version is unknown")
    if environment.interpreter.free_threaded:
        raise UsageError(f"packages cannot be chosen for {environment.name}: it is free-threaded")
    own = glibc_release(environment.store, environment.platform) if environment.has_system else None
    return Destination(environment.platform, version, glibc or own)


def as_if(
    before: Environment,
    transaction: Transaction,
    variables: Mapping[str, str],
    fetcher: Fetcher,
    glibc: tuple[int, ...] | None = None,
) -> AsIf:
    """Raises `Unresolvable` where no releases fit, and `FetchError` where they cannot be had."""
    environment, destination = before, destination_of(before, glibc)
    fetched: set[tuple[str, str]] = set()
    if transaction.remove:
        files = before.files.fork()
        for distribution in (d for gone in transaction.remove for d in before.records_of(gone)):
            uninstall(files, distribution, before.interpreter.prefix or distribution.base)
        environment = reopened(before, files, variables)
    if transaction.conda:
        environment, names = _with_conda(environment, transaction, destination, variables, fetcher)
        fetched |= {(name, "conda") for name in names}
    if transaction.wheels:
        environment, names = _with_wheels(environment, transaction, destination, variables, fetcher)
        fetched |= {(name, "wheel") for name in names}
    kept = {(d.key, d.kind) for d in environment.distributions} - fetched
    return AsIf(
        environment,
        added=[d for d in environment.distributions if (d.key, d.kind) in fetched],
        removed=[d for d in before.distributions if (d.key, d.kind) not in kept],
    )


def available_releases(
    environment: Environment,
    name: str,
    kind: Kind,
    fetcher: Fetcher,
    specifier: str = "",
    oldest_first: bool = False,
) -> Iterator[str]:
    """The versions within `specifier`, such as `>1.2`, that are built for the environment's platform.

    Wheels also fit its Python, and are looked up one at a time, so take only as many as are needed.
    """
    destination = destination_of(environment)
    if kind == "wheel":
        return engine.releases(name, specifier, destination, fetcher, oldest_first)
    from libaudit.fetching import conda

    channels = _channels(_conda_records(environment))
    records = conda.releases(f"{name} {specifier}".strip(), channels, destination, fetcher)
    versions = list(dict.fromkeys(str(record.version) for record in records))
    return reversed(versions) if oldest_first else iter(versions)


@remembered
def conda_channels(environment: Environment) -> list[str]:
    return _channels(_conda_records(environment))


def conda_solution(
    environment: Environment, specs: Sequence[str], destination: Destination, fetcher: Fetcher
) -> list["Record"]:
    """All that would be there after `conda install`, which keeps every package, and the series of Python."""
    from libaudit.fetching import conda

    installed, asked = _conda_records(environment), set(map(conda.name_of, specs))
    series = {"python": f"python {destination.python[0]}.{destination.python[1]}.*"}
    kept = (series.get(name, name) for name in installed if name not in asked)
    return conda.solve([*specs, *kept], _channels(installed), destination, fetcher, list(installed.values()))


def python_distributions(environment: Environment) -> list[Distribution]:
    """As pip sees them, which includes those that conda installed."""
    sites = environment.import_path.sites
    return [distribution for site in sites for distribution in wheel_distributions(environment.files, site)]


def no_wheel(name: str) -> Gap:
    reason = "no allowed release has a wheel that fits, so it and what only it requires were not audited"
    return Gap(GapKind.PACKAGE, name, None, reason)


def _with_wheels(
    before: Environment,
    transaction: Transaction,
    destination: Destination,
    variables: Mapping[str, str],
    fetcher: Fetcher,
) -> tuple[Environment, list[str]]:
    for text in transaction.wheels:
        if text.lstrip().startswith("-"):
            raise UsageError(f"{without_credentials(text)!r} is no requirement")
    arguments = ["-c", fetcher.saved("constraints.txt", transaction.constraints)]
    arguments += [*["--no-deps"] * transaction.no_deps, "--", *transaction.wheels]
    again = set(map(canonical_name, transaction.reinstall))
    beside = [d for d in python_distributions(before) if d.key not in again]
    label, lacking = f"{before.locked_by or before.path}!", list[str]()
    if transaction.skip_source_only:
        wheels, lacking = engine.stage_available(arguments, destination, fetcher, label, beside)
    else:
        wheels = engine.stage(arguments, destination, fetcher, label, beside)
    environment = installed_into(before, wheels, variables, fetcher.scratch, left_out=lacking)
    environment.gaps += (no_wheel(name) for name in lacking)
    return environment, [canonical_name(wheel.project) for wheel in wheels]


def _with_conda(
    before: Environment,
    transaction: Transaction,
    destination: Destination,
    variables: Mapping[str, str],
    fetcher: Fetcher,
) -> tuple[Environment, list[str]]:
    from libaudit.fetching import conda

    installed, prefix = _conda_records(before), before.interpreter.base_prefix or before.path
    if not installed:
        raise UsageError(f"conda packages cannot be installed into {before.name}: it is no conda environment")
    if transaction.no_deps:
        solved = [_newest_build(spec, installed, destination, fetcher) for spec in transaction.conda]
    else:
        solved = conda_solution(before, transaction.conda, destination, fetcher)
    builds = {_build_of(r) for name, r in installed.items() if name not in transaction.reinstall}
    new = {record.name.normalized: record for record in solved if _build_of(record) not in builds}
    python = None if "python" in new else installed.get("python")
    staged = conda.stage(list(new.values()), destination, fetcher, before.on_target(prefix), python)
    files = before.files.fork()
    for distribution in before.distributions:
        if distribution.kind == "conda" and distribution.name in new:
            uninstall(files, distribution, prefix)
    mount(files, staged, prefix)
    return reopened(before, files, variables), list(map(canonical_name, new))


def _newest_build(
    spec: str, installed: Mapping[str, "Record"], destination: Destination, fetcher: Fetcher
) -> "Record":
    from libaudit.fetching import conda

    builds = conda.releases(spec, _channels(installed), destination, fetcher)
    if not builds:
        raise Unresolvable(f"there is no {spec} for {destination.platform}")
    return builds[0]


def _build_of(record: "Record") -> tuple[str, str, str]:
    return record.name.normalized, str(record.version), str(record.build)


@remembered
def _conda_records(environment: Environment) -> dict[str, "Record"]:
    from libaudit.fetching import conda

    records = {}
    for distribution in environment.distributions:
        if distribution.kind == "conda":
            name = f"{distribution.name}-{distribution.version}-{distribution.build}.json"
            path = os.path.join(distribution.base, "conda-meta", name)
            try:
                with conda.engine_errors(path):
                    fields = json.loads(environment.files.read_text(path) or "")
                    records[distribution.name] = conda.record_of(fields)
            except (ValueError, KeyError, TypeError) as error:
                raise UsageError(f"{path} does not say where its package came from") from error
    return records


def _channels(installed: Mapping[str, "Record"]) -> list[str]:
    """Those that the environment was made from, Python's first."""
    records = sorted(installed.values(), key=lambda record: record.name.normalized != "python")
    return list(dict.fromkeys(record.url.rsplit("/", 2)[0] for record in records))
