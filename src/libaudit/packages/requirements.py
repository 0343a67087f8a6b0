"""Reads requirements, and says whether one applies to an environment."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from libaudit.packages.layout import Version
from libaudit.platforms import Platform
from libaudit.wording import dotted

if TYPE_CHECKING:
    from packaging.requirements import Requirement

NAME = r"[A-Za-z0-9][\w.-]*"
_PLAIN = re.compile(rf"({NAME})[\w\s\[\],()<>=!~.*-]*(?:;|$)")


def requirement_name(text: str) -> str | None:
    """Of a pip requirement, a conda match spec, or the path or address of a package."""
    if (plain := _PLAIN.match(text)) and not text.endswith((".whl", ".conda", ".gz", ".bz2")):
        return plain[1]
    text = re.sub(r"(^|\s)#.*", "", text).strip().strip("'\"").rpartition("::")[2]
    named = re.match(rf"({NAME})\s*(\[.*?\])?\s*@", text) or re.search(rf"[#&]egg=({NAME})", text)
    archive = re.search(rf"(?:^|[/\\])({NAME}?)-\d[^/\\\s]*\.(whl|conda|tar\.(gz|bz2))\b", text)
    match = named or archive or re.match(rf"({NAME})(?=$|[\s\[(<>=!~;])", text)
    return match[1] if match else None


def applicable(
    texts: Iterable[str], platform: Platform, python: Version | None, extra: str = ""
) -> Iterator["Requirement"]:
    """Those of a wheel's requirements that an installer would act on."""
    from packaging.requirements import Requirement

    version = dotted(python or (3, 12))
    values = {
        "sys_platform": platform.sys_platform,
        "platform_system": platform.platform_system,
        "platform_machine": platform.platform_machine,
        "os_name": platform.os_name,
        "python_version": version,
        "python_full_version": f"{version}.0",
        "extra": extra,
    }
    for text in texts:
        try:
            requirement = Requirement(text)
            if requirement.marker is None or requirement.marker.evaluate(values):
                yield requirement
        except (ValueError, KeyError, RecursionError):
            continue


def is_met(requirement: "Requirement", version: str | None) -> bool:
    """A version that cannot be compared counts as fitting."""
    try:
        return not version or requirement.specifier.contains(version, prereleases=True)
    except ValueError:
        return True
