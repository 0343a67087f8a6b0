"""The files from which an environment is made again, and the edits that make a fix outlast that."""

import ast
import difflib
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from libaudit.fetching.base import Fetcher
from libaudit.fetching.uv import run_uv
from libaudit.fixing.indexes import Indexes, pips_options
from libaudit.fixing.needs import Pins, pin
from libaudit.fixing.projects.conda_lists import EnvironmentFile, PinnedFile
from libaudit.fixing.projects.documents import Document, Wish, split_conda_spec
from libaudit.fixing.projects.manifests import Manifest
from libaudit.fixing.projects.pylock import Pylock
from libaudit.fixing.projects.requirements import RequirementsFile
from libaudit.packages.demands import Demand
from libaudit.packages.environment import Environment
from libaudit.packages.managers import conda_history
from libaudit.packages.requirements import applicable
from libaudit.wording import canonical_name, dotted

_LOCKS = {"uv.lock": "uv", "poetry.lock": "poetry", "pixi.lock": "pixi", "conda-lock.yml": "conda-lock"}
_SOURCES = {
    "uv": ("pyproject.toml",),
    "poetry": ("pyproject.toml",),
    "pixi": ("pixi.toml", "pyproject.toml"),
    "conda-lock": ("environment.yml", "environment.yaml"),
}
_MAIN_FILES = ("requirements.in", "requirements.txt", "environment.yml", "environment.yaml", "pylock.toml")


@dataclass(frozen=True)
class Rewrite:
    path: str
    data: bytes
    diff: str


@dataclass(frozen=True)
class Relock:
    path: str
    command: Sequence[str]
    """To be run in the lock's folder."""


@dataclass
class Project:
    folder: str | None = None
    main: list[Document] = field(default_factory=list)
    """They gain a line for a package that the project does not name."""
    others: list[Document] = field(default_factory=list)
    locks: dict[str, str] = field(default_factory=dict)
    """Each lock that a tool writes, and that tool."""
    history: Sequence[Demand] = ()
    orphans: list[str] = field(default_factory=list)
    """Locks without the file that they were made from."""

    def pins(self) -> Pins:
        """A compiled requirements file only records a choice, where its `.in` file holds the wishes."""
        found = defaultdict(list)
        for document in (*self.main, *self.others):
            is_compiled = os.path.exists(
                os.path.splitext(document.path)[0] + ".in"
            ) and document.path.endswith(".txt")
            for demand in () if is_compiled else document.pins():
                found[demand.key].append(demand)
        for demand in self.history:
            found[demand.key].append(demand)
        return dict(found)

    def rewrites(self, wishes: Sequence[Wish]) -> Iterator[Rewrite]:
        includes = [document for document in self.others if isinstance(document, RequirementsFile)]
        elsewhere = {wish for document in includes for wish in document.named(wishes)}
        for document in (*self.main, *self.others) if wishes else ():
            own = [wish for wish in wishes if document.knows_conda or not wish.goes_to_conda]
            if isinstance(document, RequirementsFile) and document in self.main and document.includes:
                own = [wish for wish in own if wish not in elsewhere or wish in document.named(wishes)]
            if (text := document.edited(own, adds=document in self.main)) != document.text:
                name = os.path.basename(document.path)
                lines = difflib.unified_diff(
                    document.text.splitlines(), text.splitlines(), name, name, n=1, lineterm=""
                )
                yield Rewrite(document.path, document.encoded(text), "\n".join(lines))

    def relocks(self, wishes: Sequence[Wish]) -> Iterator[Relock]:
        moved = [wish for wish in wishes if wish.after]
        for path, tool in self.locks.items() if wishes else ():
            options = {
                "uv": [f"--upgrade-package={w.name}=={w.after}" for w in moved if w.kind == "wheel"],
                "conda-lock": [f"--update={wish.name}" for wish in moved],
            }
            yield Relock(path, [tool, "lock", *options.get(tool, ())])


def is_project(folder: str) -> bool:
    return any(
        os.path.isfile(os.path.join(folder, name)) for name in (*_LOCKS, *_MAIN_FILES, "pyproject.toml")
    )


class Reader:
    def __init__(self, environments: Sequence[Environment], fetcher: Fetcher) -> None:
        self._environments = environments
        self._indexes = Indexes(fetcher)

    def indexes_of(self, project: Project) -> Indexes:
        """A project's own index comes in place of pip's."""
        documents = (*project.main, *project.others)
        options = [option for document in documents for option in document.index_options()]
        pips = () if self._environments[0].locked_by else pips_options(self._environments[0])
        firsts = [option for option in (*pips, *options) if option.startswith("--index-url")]
        kept = (option for option in (*pips, *options) if option not in firsts[:-1] or option == firsts[-1])
        own = {name: url for document in documents for name, url in document.own_indexes().items()}
        self._indexes = Indexes(replace(self._indexes.fetcher, indexes=tuple(dict.fromkeys(kept))), own)
        return self._indexes

    def of_environment(self, folder: str | None) -> Project:
        project, environment = Project(folder), self._environments[0]
        if folder:
            names = [name for name in (*_LOCKS, *_MAIN_FILES) if os.path.isfile(os.path.join(folder, name))]
            # Beside a lock, a requirements file is an export of it.
            is_locked = any(name in _LOCKS for name in names)
            for name in names or ["pyproject.toml"]:
                if environment.kind == "conda" or not name.endswith((".yml", ".yaml", "pixi.lock")):
                    self._take(project, os.path.join(folder, name), is_main=name in _LOCKS or not is_locked)
            for pattern in ("pyproject.toml", "*requirements*.txt", "*requirements*.in"):
                for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern))):
                    self._take(project, path, is_main=False)
        if environment.kind == "conda":
            project.history = list(_asked_of_conda(environment))
            if os.path.isfile(pinned := os.path.join(environment.path, "conda-meta", "pinned")):
                project.others.append(PinnedFile(os.path.realpath(pinned), self._applies))
        return project

    def of_file(self, path: str) -> Project:
        project = Project(os.path.dirname(path))
        folder, name = os.path.split(path)
        locks = [lock for lock, tool in _LOCKS.items() if name in _SOURCES[tool]]
        for other in (*(os.path.join(folder, lock) for lock in locks), os.path.splitext(path)[0] + ".in"):
            if os.path.isfile(other) and (name.endswith(".txt") or not other.endswith(".in")):
                self._take(project, other, is_main=True)
        self._take(project, path, is_main=True)
        return project

    def _take(self, project: Project, path: str, is_main: bool, tool: str | None = None) -> None:
        (folder, name), real = os.path.split(path), os.path.realpath(path)
        if not os.path.isfile(real) or any(d.path == real for d in (*project.main, *project.others)):
            return
        if name in _LOCKS:
            sources = (os.path.join(folder, source) for source in _SOURCES[_LOCKS[name]])
            if source := next(filter(os.path.isfile, sources), None):
                project.locks[real] = _LOCKS[name]
                self._take(project, source, is_main, _LOCKS[name])
            else:
                project.orphans.append(path)
            return
        document = self._document(real, name.lower(), tool)
        if document is None:
            project.orphans.append(path)
            return
        (project.main if is_main else project.others).append(document)
        for included in document.includes if isinstance(document, RequirementsFile) else ():
            self._take(project, included, is_main=False)

    def _document(self, path: str, name: str, tool: str | None) -> Document | None:
        if name.startswith("pylock.") and name.endswith(".toml"):
            return Pylock(path, self._applies, lambda pin: self._compiled(pin, "--format=pylock.toml"))
        if name in ("pyproject.toml", "pixi.toml"):
            return Manifest(path, self._applies, tool)
        if name.endswith((".yml", ".yaml")):
            document: Document = EnvironmentFile(path, self._applies)
            return document if re.search(r"(?m)^dependencies\s*:", document.text) else None
        if name.endswith((".toml", ".lock")) and "requirements" not in name:
            return None
        document = RequirementsFile(path, self._applies, self._hashes)
        return None if "@EXPLICIT" in document.text else document

    def _applies(self, text: str) -> bool:
        return any(any(applicable([text], e.platform, e.interpreter.version)) for e in self._environments)

    def _hashes(self, pin: str) -> list[str]:
        return re.findall(r"--hash=(\S+)", self._compiled(pin, "--generate-hashes"))

    def _compiled(self, pin: str, option: str) -> str:
        """For all platforms."""
        options = ["--no-deps", "--no-build", "--universal", "--no-header", "--no-annotate", option]
        options += ["--python-version", dotted(self._environments[0].interpreter.version or ())]
        fetcher = self._indexes.of(pin.partition("=")[0])
        return run_uv("pip compile", [*options, fetcher.saved("pin.in", [pin])], fetcher)


def _asked_of_conda(environment: Environment) -> Iterator[Demand]:
    """The last that the user said of each package."""
    asked: dict[str, str] = {}
    for verb, text in re.findall(
        r"(?m)^# (update|install|remove) specs: (\[.*\])$", conda_history(environment)
    ):
        with suppress(ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
            for name, versions in map(split_conda_spec, ast.literal_eval(text)):
                asked[canonical_name(name)] = "" if verb == "remove" else versions
    return (pin("conda's history", "conda", name, versions) for name, versions in asked.items() if versions)
