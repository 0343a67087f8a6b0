"""Where a package's releases are looked for. Another index may have a stranger's package of its name."""

import configparser
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from libaudit.fetching.base import Fetcher
from libaudit.packages.environment import Environment
from libaudit.wording import canonical_name

AS_PIP_DOES = "--index-strategy=unsafe-best-match"


@dataclass(frozen=True)
class Indexes:
    fetcher: Fetcher
    own: Mapping[str, str] = field(default_factory=dict)
    """By canonical name, the address of the one index that a project takes a package from."""

    def of(self, name: str) -> Fetcher:
        url = self.own.get(canonical_name(name))
        return replace(self.fetcher, indexes=(f"--index={url}",)) if url else self.fetcher


def pips_options(environment: Environment) -> Sequence[str]:
    """uv does not read pip's settings, which say where an environment that pip filled has come from."""
    if (
        not any(package.installer == "pip" for package in environment.distributions)
        or environment.installer == "uv"
    ):
        return ()
    settings: dict[str, str] = {}
    for path in _pips_files(environment):
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error):
            parser.read_string(environment.files.read_text(path) or "")
        for section in filter(parser.has_section, ("global", "install")):
            settings |= {name.replace("_", "-"): value for name, value in parser.items(section)}
    options = []
    for name in ("index-url", "extra-index-url", "find-links"):
        values = os.environ.get(f"PIP_{name.upper().replace('-', '_')}", settings.get(name, ""))
        options += [f"--{name}={value}" for value in values.split()]
    return [*options, AS_PIP_DOES] if options else []


def _pips_files(environment: Environment) -> Iterator[str]:
    """A later one overrules."""
    name, chosen = "pip.ini" if sys.platform == "win32" else "pip.conf", os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    folders = [
        "/etc/xdg/pip",
        "/etc",
        "~/.pip",
        os.path.join(os.environ.get("XDG_CONFIG_HOME", "~/.config"), "pip"),
    ]
    if sys.platform == "win32":
        folders = [os.path.join(os.environ.get(place, ""), "pip") for place in ("PROGRAMDATA", "APPDATA")]
    elif sys.platform == "darwin":
        folders += ["/Library/Application Support/pip", "~/Library/Application Support/pip"]
    yield from (os.path.join(os.path.expanduser(folder), name) for folder in (*folders, environment.path))
    yield from filter(None, [chosen])
