"""Calls between extension modules that go through a table of functions, which no symbol shows."""

from libaudit.binaries.contents import texts_present
from libaudit.binaries.records import Binary
from libaudit.memo import remembered

_TABLES = {"PyInit__multiarray_umath": "_ARRAY_API", "PyInit_sip": "sip._C_API"}
"""By the entry point of the module that offers one, the text by which its users ask for it."""


def takes_table(user: Binary, provider: Binary) -> bool:
    return any(provider.defines(entry) and _holds(user, text) for entry, text in _TABLES.items())


@remembered
def _holds(binary: Binary, text: str) -> bool:
    return bool(texts_present(binary, text))
