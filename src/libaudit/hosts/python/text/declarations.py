"""Reads what a module spells out for type checkers, and what `import *` takes from it."""

import re

from libaudit.hosts.python.text.outline import ImportStatement, outline_of, plain_import

_FOR_CHECKERS = re.compile(r"\nif (?!not )[^\n:]*TYPE_CHECKING.*((?:\n(?:[ \t#].*)?(?=\n))*)")
_IMPORT = re.compile(r"\n[ \t]*+((?:from \S+ )?import (?:\([^()]*\)|.*))")
_COMMENT = re.compile(r"#.*")
_ALL = re.compile(r"__all__(?:: [^=\n]+)? = [\[(]([\w\s,'\"]*)[\])]")
_WORD = re.compile(r"\w+")


def imports_for_checkers(source: str) -> list[ImportStatement]:
    """Those under `if TYPE_CHECKING`."""
    if "TYPE_CHECKING" not in source:
        return []
    return imports_of_stub("\n".join(_FOR_CHECKERS.findall(f"\n{source}\n")))


def imports_of_stub(stub: str) -> list[ImportStatement]:
    return list(filter(None, map(plain_import, _IMPORT.findall("\n" + _COMMENT.sub("", stub)))))


def names_listed_in(source: str) -> list[str] | None:
    """Those of an `__all__` that is written out."""
    start = source.rfind("\n__all__") + 1
    found = _ALL.match(source, start)
    return _WORD.findall(found[1]) if found else None


def public_names_in(source: str) -> list[str]:
    """What the top level defines or assigns."""
    names = (name for row in outline_of(source).rows for name in ((row[3],) if row[3] else row[7]))
    return [name for name in names if not name.startswith("_")]
