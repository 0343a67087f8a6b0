"""What an extension module imports as it starts, as far as its file and its shipped source show."""

import os
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto

from libaudit.binaries.contents import find_all_text, find_text, texts_present, whole_texts
from libaudit.binaries.cython_strings import ZLIB_MARK, may_hold
from libaudit.binaries.elf.calls import has_readable_code, texts_passed_to
from libaudit.binaries.records import Binary
from libaudit.hosts.python.memory import state_of
from libaudit.hosts.python.modules import Module, finder_of
from libaudit.hosts.python.text.outline import imports_in, modules_named
from libaudit.memo import remembered
from libaudit.packages.environment import Environment
from libaudit.process.run import Importer, Run
from libaudit.runtimes import numpy_abi

_LARGEST_MYPYC_SHIM = 2**16
_CYTHON_INCLUDE = re.compile(r"""\ninclude ["']([\w./]+)["']""")
_IMPORTING_CALLS = ("PyImport_ImportModule", "PyImport_Import", "PyCapsule_Import")
_CFFI_START = "_init_cffi_1_0_external_module"
_CFFIS_CALLS = frozenset({"PyImport_ImportModule", "PyLong_FromVoidPtr"})
_SIPS_CALLS = frozenset(
    {"PyImport_ImportModule", "PyModule_GetDict", "PyDict_GetItemString", "PyCapsule_GetPointer"}
)
_METHOD_CALLS = ("PyObject_CallMethod", "_PyObject_CallMethod_SizeT")
_CYTHONS_MARK = b"cython_runtime"
_UNPACKING_TEXTS = frozenset({ZLIB_MARK, b"zlib"})
_COMPILERS_MARKS = (_CYTHONS_MARK.decode(), "mypyc")
_CAPSULES = {"datetime.datetime_CAPI": "datetime", "unicodedata.ucnhash_CAPI": "unicodedata"}


class Ground(Enum):
    """For taking it that an extension imports a module."""

    SURE = auto()
    GUARDED = auto()
    """Its source does so under a `try`."""
    GUESSED = auto()


_GROUNDS = {None: Ground.SURE, "try": Ground.GUARDED, "if": Ground.GUESSED}


def imports_of(run: Run, module: Module, binary: Binary, guesses: bool) -> Iterator[tuple[str, Ground]]:
    """With `guesses`, also the modules of its package that it merely names."""
    environment, modules = run.environment, state_of(run).modules
    if library := _mypyc_library_of(binary):
        yield library, Ground.SURE
    if _is_made_by_cffi(binary):
        yield "_cffi_backend", Ground.SURE
    if sip := _sip_module_of(binary):
        yield sip, Ground.SURE
    if _cythons_texts(environment, binary) >= _UNPACKING_TEXTS:
        yield "zlib", Ground.SURE
    if "numpy" not in modules and numpy_abi.imports_types(binary):
        yield "numpy", Ground.SURE
    yield from cimports_of(environment, module, binary, run.imported)
    for name, ground in _imports_in_source(environment, module, binary):
        if name.partition(".")[0] != "cython":  # those are directives to the compiler
            yield name, ground
    if guesses:
        yield from ((name, Ground.GUESSED) for name in _imports_in_text(environment, module, binary))
        if "numpy" not in modules and _may_import_numpy(binary):
            yield "numpy", Ground.GUESSED


@remembered
def may_import(binary: Binary, other: Module) -> bool:
    """It spells out the module's name, or that of a capsule in it. `_ssl` is mostly imported as `ssl`."""
    if other.parent:
        return bool(texts_present(binary, f"{other.name}\0", f"{other.name}._"))
    return bool(find_text(binary, rb"(?<![\w.])_?%s\0" % re.escape(os.fsencode(other.name.lstrip("_")))))


def packs_a_way_to(run: Run, module: Module, binary: Binary, other: Module) -> bool:
    """Cython made it, its source is not there, and its strings name the other or a package around that."""
    if not _cythons_texts(run.environment, binary) or _source_beside(run.environment, module, binary):
        return False
    own, owner_of = module.lineage, run.environment.owner
    if other.parent and owner_of(other.path) is not owner_of(module.path):
        return False  # they only share a namespace package
    ways = (way for way in other.lineage if not run.imported.get(way) and way not in own)
    names = (way.name.rpartition(".")[2] if way.parent in own else way.name.lstrip("_") for way in ways)
    return any(may_hold(binary, name) for name in names)


def doubt_about(name: str) -> str:
    return f"its compiled code may import {name}, which fails"


@remembered
def _is_made_by_cffi(binary: Binary) -> bool:
    undefined = binary.symbols.undefined
    has_calls = undefined >= _CFFIS_CALLS and not undefined.isdisjoint(_METHOD_CALLS)
    return has_calls and bool(texts_present(binary, _CFFI_START))


@remembered
def _sip_module_of(binary: Binary) -> str | None:
    """A module that sip has generated starts by importing the one with the table, such as `PyQt5.sip`."""
    has_calls = binary.symbols.undefined >= _SIPS_CALLS and not _looks_like_cythons(binary)
    if not has_calls or not texts_present(binary, "sip._C_API"):
        return None
    return find_text(binary, rb"\0((?:\w+\.)*sip)\._C_API\0")


@remembered
def _mypyc_library_of(binary: Binary) -> str | None:
    """mypyc makes each module a shim, which only imports the one extension that has all the code."""
    can_import = not binary.symbols.undefined.isdisjoint((*_IMPORTING_CALLS, "PyImport_ImportModuleLevel"))
    if binary.size >= _LARGEST_MYPYC_SHIM or not can_import or not texts_present(binary, "__mypyc.init_"):
        return None
    return find_text(binary, rb"(?<![\w.])([\w.]+__mypyc)\.init_")


@remembered
def _source_beside(environment: Environment, module: Module, binary: Binary) -> str | None:
    folder, name = os.path.split(module.path)
    paths = (os.path.join(folder, name.partition(".")[0] + suffix) for suffix in (".py", ".pyx"))
    main = next(filter(environment.files.is_file, paths), None)
    # Beside a module that is written in C, a `.py` is its substitute, for PyPy say.
    is_substitute = (
        main and main.endswith(".py") and not any(texts_present(binary, m) for m in _COMPILERS_MARKS)
    )
    return None if is_substitute else main


@remembered
def _imports_in_source(environment: Environment, module: Module, binary: Binary) -> list[tuple[str, Ground]]:
    if (main := _source_beside(environment, module, binary)) is None:
        return []
    files, folder = environment.files, os.path.dirname(main)
    text = files.read_source(main)
    parts = (os.path.join(folder, part) for part in _CYTHON_INCLUDE.findall(f"\n{text}"))
    package = module.package.name if module.package else None
    texts = (text, *(files.read_source(part) for part in parts if files.is_file(part)))
    statements = (found for text in texts for found in imports_in(text))
    return [(name, _GROUNDS[block]) for found, block in statements for name in modules_named(found, package)]


def cimports_of(
    environment: Environment, module: Module, binary: Binary, imported: Mapping[Importer, bool]
) -> list[tuple[str, Ground]]:
    """The Cython modules that one of their kind takes C types and functions from, unless surely imported.

    Its text may name one for other reasons too, so only its code can tell.
    """
    names = tuple(other.name for other in _named_in(environment, module, binary) if not imported.get(other))
    if names and has_readable_code(binary):
        return [(name, Ground.SURE) for name in _imported_by_code(binary, names)]
    return [(name, Ground.GUESSED) for name in names]


@remembered
def _imported_by_code(binary: Binary, names: tuple[str, ...]) -> list[str]:
    return texts_passed_to(binary, "PyImport_ImportModule", names)


@remembered
def _named_in(environment: Environment, module: Module, binary: Binary) -> list[Module]:
    if "PyImport_ImportModule" not in binary.symbols.undefined:
        return []
    names = _cythons_texts(environment, binary) - {_CYTHONS_MARK, *_UNPACKING_TEXTS}
    others = (finder_of(environment).find(name.decode()) for name in sorted(names))
    return [other for other in others if other and other is not module and _may_export(environment, other)]


@remembered
def _cythons_texts(environment: Environment, binary: Binary) -> set[bytes]:
    """Those that tell of its imports. None unless Cython made it."""
    texts = whole_texts(binary, _telling_texts(environment)) if _looks_like_cythons(binary) else set()
    return texts if _CYTHONS_MARK in texts else set()


def _looks_like_cythons(binary: Binary) -> bool:
    return "PyTraceBack_Here" in binary.symbols.undefined


def _may_export(environment: Environment, module: Module) -> bool:
    """A module in C is imported by helpers such as NumPy's, which may be called at any time or never."""
    binary = environment.store.examine(module.path)
    return not isinstance(binary, Binary) or _looks_like_cythons(binary)


@remembered
def _telling_texts(environment: Environment) -> frozenset[bytes]:
    """The names of the extensions in packages, and Cython's marks."""
    stem_of = finder_of(environment).extension_name
    inner = (file for file in environment.native_files if file.package)
    names = (".".join((*f.package, stem)) for f in inner if (stem := stem_of(os.path.basename(f.path))))
    return frozenset({_CYTHONS_MARK, *_UNPACKING_TEXTS, *(name.encode() for name in names if name.isascii())})


@remembered
def _imports_in_text(environment: Environment, module: Module, binary: Binary) -> list[str]:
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
def _may_import_numpy(binary: Binary) -> bool:
    """A guess, for one that is not known to."""
    can_import = not binary.symbols.undefined.isdisjoint(_IMPORTING_CALLS)
    return can_import and bool(texts_present(binary, "._multiarray_umath"))
