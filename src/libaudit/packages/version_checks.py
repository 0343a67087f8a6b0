"""Finds the source that reads a native package's release to refuse it, as jax does with jaxlib's."""

import re
from collections.abc import Iterable

from libaudit.memo import remembered
from libaudit.packages.consistency import providers_for, unmet
from libaudit.packages.distributions import Distribution
from libaudit.packages.environment import Environment

_COMMENT = re.compile(r"(?m)^[ \t]*#.*")
_CHECK = re.compile(r"(?i)(?:check|require|ensure|validate)\w*version\w*\(")
_RAISE = re.compile(r"(?m)^[ \t]+raise\b")


@remembered
def excluded_by(environment: Environment, package: Distribution) -> dict[Distribution, str]:
    """Its native requirements that are installed in a release which it excludes, each with its bounds."""
    natives = (d for d in providers_for(environment, package) if d in environment.files_by_owner)
    return {d: requirement for d in natives if (requirement := unmet(environment, package, d))}


@remembered
def checks_release(environment: Environment, path: str, of: Distribution) -> bool:
    source = _COMMENT.sub("", environment.files.read_source(path))
    modules = {file.package[0] for file in environment.files_by_owner[of] if file.package}
    names = _any_of({of.name, of.key, *modules})
    aliases = re.findall(rf"\bimport {names} as (\w+)", source)
    is_read = re.search(
        rf"\b{_any_of({*modules, *aliases})}\.(?:\w+\.)?_*version|\bfrom {names}(?:\.\w+)* import .*version",
        source,
    )
    if _CHECK.search(source):
        return bool(is_read or re.search(rf"""["']{names}["']""", source))
    return bool(is_read and _RAISE.search(source))


def _any_of(names: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(names))) or '(?!)'})"
