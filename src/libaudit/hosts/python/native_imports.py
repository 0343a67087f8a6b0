"""What an extension module imports as it starts, as far as its file and its shipped source show."""

import os
import re

from libaudit.binaries.contents import find_all_text, find_text, texts_present
from libaudit.binaries.records import Binary
from libaudit.hosts.python.modules import Module, source_text
from libaudit.hosts.python.text.outline import imports_in, modules_named
from libaudit.memo import remembered
from libaudit.packages.environment import Environment

_LARGEST_MYPYC_SHIM = 2**16
_CYTHON_INCLUDE = re.compile(r"""\ninclude ["']([\w./]+)["']""")
_IMPORTING_CALLS = ("PyImport_ImportModule", "PyImport_Import", "PyCapsule_Import")
_CFFI_START = "_init_cffi_1_0_external_module"
_COMPILERS_MARKS = ("cython_runtime", "mypyc")
_CAPSULES = {"datetime.datetime_CAPI": "datetime", "unicodedata.ucnhash_CAPI": "unicodedata"}


def is_made_by_cffi(binary: Binary) -> bool:
    return bool(texts_present(binary, _CFFI_START))


@remembered
def mypyc_library_of(binary: Binary) -> str | None:
    """mypyc makes each module a shim, which only imports the one extension that has all the code."""
    can_import = not binary.symbols.undefined.isdisjoint((*_IMPORTING_CALLS, "PyImport_ImportModuleLevel"))
    if binary.size >= _LARGEST_MYPYC_SHIM or not can_import or not texts_present(binary, "__mypyc.init_"):
        return None
    return find_text(binary, rb"(?<![\w.])([\w.]+__mypyc)\.init_")


@remembered
def imports_in_source(environment: Environment, module: Module, binary: Binary) -> list[tuple[str, bool]]:
    """Those of the Cython or Python source that lies beside it, each with whether it is surely made."""
    files = environment.files
    folder, name = os.path.split(module.path)
    paths = (os.path.join(folder, name.partition(".")[0] + suffix) for suffix in (".py", ".pyx"))
    main = next(filter(files.is_file, paths), None)
    # Beside a module that is written in C, a `.py` is its substitute, for PyPy say.
    if main is None or (main.endswith(".py") and not any(texts_present(binary, m) for m in _COMPILERS_MARKS)):
        return []
    text = source_text(environment, main)
    parts = (os.path.join(folder, part) for part in _CYTHON_INCLUDE.findall(f"\n{text}"))
    package = module.package.name if module.package else None
    texts = (text, *(source_text(environment, part) for part in parts if files.is_file(part)))
    statements = (found for text in texts for found in imports_in(text))
    return [(name, sure) for statement, sure in statements for name in modules_named(statement, package)]


@remembered
def imports_in_text(environment: Environment, module: Module, binary: Binary) -> list[str]:
    """A guess from the module names that it spells out."""
    if binary.symbols.undefined.isdisjoint(_IMPORTING_CALLS):
        return []
    own = re.escape(module.lineage[0].name).encode()
    names = find_all_text(binary, own + rb"(?:\.\w+)+(?=\0)") if module.parent else []
    if "PyCapsule_Import" in binary.symbols.undefined:
        names += (_CAPSULES[text] for text in sorted(texts_present(binary, *_CAPSULES)))
    inside = f"{module.name}."  # as the names of most of its functions are
    return [name for name in names if module.folders or not name.startswith(inside)]


@remembered
def may_import_numpy(binary: Binary) -> bool:
    """A guess, for one that is not known to."""
    can_import = not binary.symbols.undefined.isdisjoint(_IMPORTING_CALLS)
    return can_import and bool(texts_present(binary, "._multiarray_umath"))
