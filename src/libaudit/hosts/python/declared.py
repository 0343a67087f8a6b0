"""Where a lazy module's names come from, by its own word to type checkers: its stub or `if TYPE_CHECKING`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from libaudit.hosts.python.modules import Module, finder_of
from libaudit.hosts.python.text import declarations
from libaudit.hosts.python.text.outline import ImportStatement, absolute_name
from libaudit.memo import remembered
from libaudit.packages.environment import Environment

Imports = dict[str, ImportStatement]
"""For each name, an absolute import that binds it alone."""


class _Declared(NamedTuple):
    imports: Imports
    stars: list[Module]


def declared_import(environment: Environment, module: Module, name: str) -> ImportStatement | None:
    declared = _declared(environment, module)
    return declared.imports.get(name) or _from_stars(environment, declared.stars, name, {module})


@remembered
def stub_imports(environment: Environment, module: Module) -> Imports | None:
    """None without a stub that can be read."""
    path = module.path + "i"
    text = environment.files.read_source(path) if environment.files.is_file(path) else ""
    return dict(_one_by_one(module, declarations.imports_of_stub(text))) or None


def _from_stars(
    environment: Environment, stars: list[Module], name: str, seen: set[Module]
) -> ImportStatement | None:
    for star in stars:
        if star not in seen:
            seen.add(star)
            own, declared = _exported(environment, star)
            if name in own:
                return star.name, 0, ((name, None),)
            if found := declared.imports.get(name) or _from_stars(environment, declared.stars, name, seen):
                return found
    return None


@remembered
def _exported(environment: Environment, module: Module) -> tuple[frozenset[str], _Declared]:
    """What `import *` takes from it: its own names, and those that it declares."""
    text = environment.files.read_source(module.path)
    if (listed := declarations.names_listed_in(text)) is not None:
        return frozenset(listed), _Declared({}, [])
    return frozenset(declarations.public_names_in(text)), _declared(environment, module)


@remembered
def _declared(environment: Environment, module: Module) -> _Declared:
    found = list(
        _one_by_one(module, declarations.imports_for_checkers(environment.files.read_source(module.path)))
    )
    starred = (
        finder_of(environment).find(origin) for name, (origin, _, _) in found if origin and name == "*"
    )
    stars = [star for star in starred if star and star.kind == "source"]
    return _Declared((stub_imports(environment, module) or {}) | dict(found), stars)


def _one_by_one(
    module: Module, statements: Iterable[ImportStatement]
) -> Iterator[tuple[str, ImportStatement]]:
    package = module.package and module.package.name
    for origin, level, names in statements:
        home = None if origin is None else absolute_name(package, level, origin)
        if home or origin is None:
            for name, alias in names:
                yield alias or name.partition(".")[0], (home, 0, ((name, alias),))
