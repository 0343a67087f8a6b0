"""Which modules a distribution is of no use without, beyond its top-level ones."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from libaudit.hosts.python.evaluator.source import source_of
from libaudit.hosts.python.modules import Module, finder_of
from libaudit.hosts.python.public_names import public_part
from libaudit.hosts.python.requests import top_level_modules
from libaudit.hosts.python.standard_library import STANDARD_MODULES
from libaudit.packages.distributions import Distribution
from libaudit.process.run import Certainty, Importer, Request, Run

if TYPE_CHECKING:
    from libaudit.hosts.python.host import PythonHost

_NOT_FOR_USERS = ("_", "test", "conftest", "setup", "example", "bench")
_TESTS = frozenset({"test", "tests"})
_FEW_MODULES = 12
_MAIN_PARTS = 3


class Needs:
    def __init__(
        self, host: "PythonHost", distribution: Distribution, run: Run, extensions: Sequence[Module]
    ) -> None:
        """`run` has imported the top-level modules, and no more."""
        self._host = host
        self._distribution = distribution
        self._extensions = extensions
        self._run = run
        environment = host.environment
        is_loaded = any(
            a.is_decided and a.importers and environment.owner(a.importers[-1].path) is distribution
            for a in run.attempts
        )
        tops = top_level_modules(environment, distribution)
        self._roots = {top.lineage[0] for top in tops}
        self._hollow = [] if is_loaded else [top for top in tops if top.folders and top in run.imported]
        """Its packages, if importing them reaches none of its native code."""

    def certainty_of(self, extension: Module) -> Certainty:
        """For an extension that the top-level modules do not reach."""
        if extension.parent in self._hollow and _is_public(extension) and not self._has_fallback(extension):
            # Its package is only its shell, as with `lxml.etree`.
            return Certainty.OPTIONAL if self._is_one_of_a_suite(extension) else Certainty.REQUIRED
        folder = extension.lineage[0]
        is_spare = folder.kind == "namespace" and folder not in self._roots
        if is_spare and extension.name.rpartition(".")[2] in STANDARD_MODULES:
            return Certainty.PLUGIN  # a packager's stock, for the applications that it builds
        is_private = any(part.startswith("_") or part in _TESTS for part in extension.name.split("."))
        return Certainty.PRIVATE if is_spare or is_private else Certainty.OPTIONAL

    def _is_one_of_a_suite(self, extension: Module) -> bool:
        """It fails among many that mostly load, as `PyQt5.QtMultimedia` does without a sound library."""
        return len(self._suite) > _FEW_MODULES and not self._loads(extension) and self._suite_mostly_loads

    @cached_property
    def _suite(self) -> list[Module]:
        return [module for module in self._extensions if module.parent in self._hollow and _is_public(module)]

    @cached_property
    def _suite_mostly_loads(self) -> bool:
        return 2 * sum(map(self._loads, self._suite)) > len(self._suite)

    def _has_fallback(self, extension: Module) -> bool:
        name = extension.name.rpartition(".")[2]
        return any(name in block for block in self._guarded_imports)

    @cached_property
    def _guarded_imports(self) -> list[str]:
        environment = self._host.environment
        modules = (
            m for top in self._hollow for m in (top, *finder_of(environment).modules_in(top, top.folders))
        )
        sources = (source_of(environment, module) for module in modules if module.kind == "source")
        blocks = (
            s.code for source in sources if source for s in source.statements if s.text.startswith("try")
        )
        return [block.partition("except")[0] for block in blocks if "raise" not in block]

    def entry_points(self) -> list[Module]:
        """The public modules of a shell package that fail, where they make up most of it, as `PIL.Image`."""
        found: list[Module] = []
        for package in self._hollow:
            if self._extensions and all(self._loads(module) for module in self._extensions):
                continue
            sizes = self._public_modules(package)
            if not self._extensions and len(sizes) > _FEW_MODULES:
                continue
            found += filter(None, [self._largest_if_most_fail(sizes)])
        return found

    def _largest_if_most_fail(self, sizes: dict[Module, int]) -> Module | None:
        """Each try is a whole import, so they end as soon as either side has its half."""
        failing: list[Module] = []
        total, working = sum(sizes.values()), 0
        for module in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if self._host.perform(self._run.fork(), Request(module.name, Certainty.REQUIRED)):
                working += sizes[module]
            else:
                failing.append(module)
            if 2 * working > total:
                break
            if failing and 2 * sum(map(sizes.__getitem__, failing)) >= total:
                return failing[0]
        return None

    def main_parts(self, broken: Collection[Importer]) -> list[str]:
        """Public modules that stand for a package whose native code is broken throughout, as SciPy's can be.

        Several subpackages must suffer, since builds to choose from, and accelerators, share a folder.
        """
        used = [module for module in self._extensions if _TESTS.isdisjoint(module.name.split("."))]
        parts = defaultdict(list)
        for module in used:
            if module in broken and module.name.count(".") > 1:
                parts[module.lineage[1]].append(module)
        if len(parts) < _MAIN_PARTS or 2 * sum(module in broken for module in used) <= len(used):
            return []
        largest = sorted(parts.values(), key=len, reverse=True)[:_MAIN_PARTS]
        return list(dict.fromkeys(self._importer_of(modules[0]) for modules in largest))

    def _importer_of(self, extension: Module) -> str:
        name = self._host.usual_request(Request(extension.name, Certainty.PRIVATE)).name
        return public_part(name.rpartition(".")[0]) if name == extension.name else name

    def _loads(self, extension: Module) -> bool:
        return extension.kind == "extension" and not self._run.process.fork().open(extension.path).problems

    def _public_modules(self, package: Module) -> dict[Module, int]:
        """Each with the length of its source, which stands for its share of the package."""
        environment = self._host.environment
        modules = finder_of(environment).modules_in(package, package.folders)
        public = (module for module in modules if module.kind == "source" and _is_public(module))
        return {m: source.length for m in public if (source := source_of(environment, m))}


def _is_public(module: Module) -> bool:
    return not module.name.rpartition(".")[2].startswith(_NOT_FOR_USERS)
