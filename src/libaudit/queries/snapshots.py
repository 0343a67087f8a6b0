"""What `diff` keeps of a JSON report: all that does not depend on where the environment lies."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from libaudit.errors import UsageError
from libaudit.loader.records import Via
from libaudit.wording import canonical_name, library_stem


class Build(NamedTuple):
    """One library, as exactly as it is known."""

    name: str
    distribution: str
    version: str
    digest: str


class MetNeed(NamedTuple):
    user: str
    need: str
    provider: str
    """Empty when the library is missing or only assumed."""


class Seen(NamedTuple):
    """A finding."""

    rule: str
    severity: str
    fingerprint: str
    platform: str
    """Empty unless the report is of several."""


class Told(NamedTuple):
    """What else a report says of a finding."""

    message: str
    packages: tuple[str, ...]
    imports: tuple[str, ...]


class Release(NamedTuple):
    version: str
    requires: tuple[str, ...]


@dataclass(frozen=True)
class Snapshot:
    platform: str
    python: str
    builds: frozenset[Build]
    links: frozenset[MetNeed]
    findings: frozenset[Seen]
    unreadable: frozenset[str]
    told: Mapping[str, Told] = field(compare=False)
    """By fingerprint."""
    found_by: Mapping[str, str] = field(compare=False)
    """How a search first came upon each library."""
    releases: Mapping[str, Mapping[str, Release]] = field(compare=False)
    """Of a lock or requirements file: by platform, as in `Seen`, and by canonical name."""


@cache
def slot_of(name: str) -> str:
    """What stays of a library's name when it is rebuilt or upgraded."""
    folder, _, file = name.rpartition("/")
    return re.sub(r"python3\.\d+t?", "python3", folder) + "/" + library_stem(file)


def content_key(report: bytes) -> bytes:
    """Equal for saved reports whose text differs only in the environment's folder."""
    folder = re.search(rb'"target": \{\s*"path": "([^"]{2,})"', report[:8192])
    if folder:
        report = report.replace(folder[1] + b'"', b'\0"').replace(folder[1] + b"/", b"\0/")
    return hashlib.sha256(report).digest()


def _told(finding: Mapping[str, Any]) -> Told:
    packages = tuple(map(canonical_name, finding.get("packages", ())))
    return Told(str(finding["message"]), packages, tuple(map(str, finding.get("imports", ()))))


def snapshot_of(document: Mapping[str, Any], source: str) -> Snapshot:
    if "inventory" not in document:
        raise UsageError(f"{source} has no inventory; save it with `libaudit scan --format json`")
    try:
        inventory = document["inventory"]
        names = {entry["path"]: str(entry["name"]) for entry in inventory}
        links, found_by = set(), dict[str, str]()
        for entry in inventory:
            user = names[entry["path"]]
            for need in entry["needs"]:
                provider = names.get(need["path"], "")
                links.add(MetNeed(user, str(need["name"]), provider))
                if need["via"] != Via.ALREADY_LOADED:
                    found_by.setdefault(provider, str(need["via"]))
        # Whether a team has accepted a finding says nothing about the machine.
        findings = [*document["findings"], *(item["finding"] for item in document.get("accepted", ()))]
        platforms = sorted(str(row["platform"]) for row in document.get("platforms", ()))

        def places(item: Mapping[str, Any]) -> list[str]:
            return list(map(str, item["platforms"])) if len(platforms) > 1 else [""]

        releases: dict[str, dict[str, Release]] = {place: {} for place in places({"platforms": platforms})}
        for package in document.get("resolved", ()):
            version = " ".join(filter(None, [package["version"], package["build"]]))
            for place in places(package):
                releases[place][canonical_name(package["name"])] = Release(
                    version, tuple(package["requires"])
                )
        return Snapshot(
            platform=", ".join(platforms) or str(document["target"]["platform"]),
            python=str(document["target"]["python"] or ""),
            builds=frozenset(
                Build(str(e["name"]), str(e["distribution"]), str(e["version"] or ""), str(e["digest"]))
                for e in inventory
            ),
            links=frozenset(links),
            findings=frozenset(
                Seen(str(f["rule"]), str(f["severity"]), str(f["fingerprint"]), place)
                for f in findings
                for place in places(f)
            ),
            unreadable=frozenset(os.path.basename(item["path"]) for item in document["unreadable"]),
            told={str(f["fingerprint"]): _told(f) for f in findings},
            found_by=found_by,
            releases=releases if platforms else {},
        )
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else "a value has the wrong type"
        raise UsageError(f"the report {source} is damaged: {cause}") from error
