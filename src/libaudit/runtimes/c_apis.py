"""Calls between extension modules that go through a table of functions, which no symbol shows."""

from libaudit.binaries.contents import find_text, texts_present
from libaudit.binaries.records import Binary
from libaudit.memo import remembered

_TABLES = {"PyInit__multiarray_umath": "_ARRAY_API", "PyInit_sip": "sip._C_API"}
"""By the entry point of the module that offers one, the text by which its users ask for it."""
_SIPS_CALLS = frozenset(
    {"PyImport_ImportModule", "PyModule_GetDict", "PyDict_GetItemString", "PyCapsule_GetPointer"}
)


def takes_table(user: Binary, provider: Binary) -> bool:
    return any(provider.defines(entry) and _holds(user, text) for entry, text in _TABLES.items())


@remembered
def sip_module_of(binary: Binary) -> str | None:
    """A module that sip has generated starts by importing the one with the table, such as `PyQt5.sip`."""
    undefined = binary.symbols.undefined
    if not undefined >= _SIPS_CALLS or "PyTraceBack_Here" in undefined or not _holds(binary, "sip._C_API"):
        return None
    return find_text(binary, rb"\0((?:\w+\.)*sip)\._C_API\0")


@remembered
def _holds(binary: Binary, text: str) -> bool:
    return bool(texts_present(binary, text))
