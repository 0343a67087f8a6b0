"""Writes the imports of a compiled module as source, which is then followed like any other."""

from collections.abc import Collection, Iterable, Iterator

from libaudit.hosts.python.frozen import bytecode
from libaudit.hosts.python.frozen.unmarshal import Code
from libaudit.hosts.python.text.outline import absolute_name
from libaudit.packages.layout import Version

_UNKNOWN = "__builtins__"
"""A name whose value is never worked out, so that a test of it stays undecided."""
_PERHAPS = f"if {_UNKNOWN}: {{}}"
_GUARDED = "try: {}\nexcept ImportError: pass"


def outline(
    code: Code, version: Version, package: str, present: Collection[str], is_main: bool = False
) -> str:
    """It names only the modules that are `present`: the rest are built in, or were left out on purpose."""
    used = bytecode.functions_used(code, version)
    lines = []
    if any(map(bytecode.opens_libraries, (code, *used))):
        lines += ["import ctypes", f"ctypes.CDLL({_UNKNOWN})"]
    for statement in bytecode.imports_of(code, version, is_main):
        # A library's handler often raises again, so only the application's own is taken to carry on.
        form = "{}" if statement.is_sure else _GUARDED if is_main and statement.is_guarded else _PERHAPS
        lines += (form.format(f"import {name}") for name in _modules([statement], package, present))
    lines += (_PERHAPS.format(f"import {name}") for name in imported_by(used, version, package, present))
    return "".join(f"{line}\n" for line in dict.fromkeys(lines))


def as_uncalled(names: Iterable[str]) -> str:
    """Imports in a function that nothing is seen to call."""
    return "def later():\n    pass\n" + "".join(f"    import {name}\n" for name in dict.fromkeys(names))


def imported_by(
    bodies: Iterable[Code], version: Version, package: str, present: Collection[str]
) -> list[str]:
    """What they cannot do without, if they run."""
    statements = (s for body in bodies for s in bytecode.imports_of(body, version) if not s.is_guarded)
    return list(dict.fromkeys(_modules(statements, package, present)))


def _modules(statements: Iterable[bytecode.Import], package: str, present: Collection[str]) -> Iterator[str]:
    for statement in statements:
        if base := absolute_name(package or None, statement.level, statement.module):
            names = (base, *(f"{base}.{name}" for name in statement.names))
            yield from (name for name in names if name in present)
