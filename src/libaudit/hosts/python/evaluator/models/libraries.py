"""ctypes and cffi: opening libraries, finding them, and taking functions from them."""

import os
import re
from dataclasses import replace

from libaudit.hosts.python.evaluator.models import windows
from libaudit.hosts.python.evaluator.models.constants import on_windows
from libaudit.hosts.python.evaluator.models.paths import host_path
from libaudit.hosts.python.evaluator.models.registry import models
from libaudit.hosts.python.evaluator.state import Evaluator
from libaudit.hosts.python.evaluator.steps import Import, Lookup, Open, OpenUnknown, Search
from libaudit.hosts.python.evaluator.values import UNKNOWN, Bound, Instance, Library, Ref, Value
from libaudit.loader.records import Fault, Mode
from libaudit.packages.layout import is_library_name
from libaudit.results import GapKind

UNSEEN = Ref("ctypes.a library of the unseen system")
_MODES = sum(Mode) & ~Mode.PLAIN_SEARCH
_KINDS = ("CDLL", "PyDLL", "WinDLL", "OleDLL")

models("ctypes.LibraryLoader")(lambda ev, kind: Ref("ctypes.cdll"))
models("ctypes.CFUNCTYPE", "ctypes.PYFUNCTYPE", "ctypes.WINFUNCTYPE")(
    lambda ev, *_, **__: Ref("ctypes.prototype")
)


@models(
    *(f"ctypes.{kind}" for kind in (*_KINDS, "dlopen")),
    *(
        f"ctypes.{loader}.{way}"
        for loader in ("cdll", "pydll", "windll")
        for way in ("LoadLibrary", "__getitem__")
    ),
    acts=True,
)
def open_library(
    ev: Evaluator,
    name: Value,
    mode: Value = 0,
    handle: Value = None,
    *_: Value,
    winmode: Value = None,
    **__: Value,
) -> Value:
    if handle is not None:
        return handle if isinstance(handle, Library) else Library(None)
    if name is None and on_windows(ev):
        return ev.stumble("TypeError", "argument of type 'NoneType' is not iterable", after_failure=True)
    if name is None or name == "":
        return Library(None, is_program=not on_windows(ev))
    on_macos = ev.environment.platform.system == "macos"
    if name == UNSEEN or (
        on_macos and isinstance(name, str) and name.startswith(("/usr/lib/", "/System/Library/"))
    ):
        return Library(None)  # D13: in the shared cache
    request = host_path(ev, name)
    flags = Mode((mode if isinstance(mode, int) else 0) & _MODES & ~Mode.LAZY) | Mode.NOW  # P5
    if request and on_windows(ev):
        if request.lower() in ("kernel32", "kernel32.dll"):
            return windows.KERNEL32
        mode, flags = 0 if winmode is not UNKNOWN else UNKNOWN, windows.mode_for(winmode)
        request = request if "." in os.path.basename(request) else host_path(ev, request + ".dll")  # W6
    if not isinstance(mode, int):
        ev.ask(OpenUnknown())  # it may be global
    tells_absence = on_windows(ev) and (ev.environment.interpreter.version or (3, 8)) >= (3, 8)
    return load(ev, request, flags, if_absent="FileNotFoundError" if tells_absence else None)


def load(
    ev: Evaluator, request: str | None, mode: Mode, error: str | Ref = "OSError", if_absent: str | None = None
) -> Value:
    if request is None and mode & Mode.NOLOAD and not mode & Mode.GLOBAL:
        return Library(None)  # it only takes a handle of what is loaded
    if request is None:
        ev.ask(OpenUnknown())
        ev.gap(GapKind.NAME, "it opens a library whose name could not be computed")
        return Library(None)
    if not ev.sure and _is_something_else(ev, request):
        return Library(None)  # it is from a listing, whose filter could not be decided
    opened = ev.ask(Open(request, mode))
    if isinstance(opened, Library):
        return Library(opened.loaded, is_chosen=not ev.sure)
    is_absent = opened.outcome.problems[0].fault is Fault.MISSING_LIBRARY
    raise ev.error(if_absent if is_absent and if_absent else error, opened.failure, opened)


def _is_something_else(ev: Evaluator, path: str) -> bool:
    """It is there, and neither its name nor its contents are a library's."""
    files = ev.environment.files
    if not os.path.isabs(path) or is_library_name(os.path.basename(path)):
        return False
    return files.is_folder(path) or (files.is_file(path) and ev.environment.store.system_of(path) is None)


@models(*(f"ctypes.{kind}.__init__" for kind in _KINDS), acts=True)
def _open_as_base(ev: Evaluator, instance: Instance, /, *arguments: Value, **keywords: Value) -> None:
    ev.store(instance.attributes, "_handle", ev.call(Ref("ctypes.CDLL"), arguments, dict(keywords)))


@models(*(f"ctypes.{kind}.{way}" for kind in _KINDS for way in ("__getattr__", "__getitem__")))
def _symbol_of_base(ev: Evaluator, instance: Instance, name: Value) -> Value:
    return ev.lookup(instance.attributes.get("_handle", UNKNOWN), name) if isinstance(name, str) else UNKNOWN


@models("ctypes.util.find_library", acts=True)
def find_library(ev: Evaluator, name: Value) -> Value:
    return ev.ask(Search(name)) if isinstance(name, str) else UNKNOWN


def symbol(ev: Evaluator, library: Library, name: str, error: str = "AttributeError") -> Value:
    if name in library.attributes:
        return library.attributes[name]
    if name == "_handle":
        return library
    if name == "_name" and library.loaded:
        return library.loaded.requested_as
    if name in ("_name", "_FuncPtr") or name.startswith("__") or not (library.loaded or library.is_program):
        return UNKNOWN
    if library.declarations is not None:
        # Its constants are not in the file, and only a function's absence is an error.
        declared = re.compile(rf"\b{re.escape(name)}\s*\(")
        if not any(
            isinstance(text, str) and name in text and declared.search(text) for text in library.declarations
        ):
            return Bound(Ref("cffi.call"), (library, name)) if not library.declarations else UNKNOWN
    return _function(ev, library, name, error)


@models("cffi.call")
def _function(ev: Evaluator, library: Library, name: str, error: Value = None, *_: Value) -> Value:
    if failed := ev.ask(Lookup(library.loaded, name)):
        raised = ev.error(error if error == "ValueError" else "AttributeError", failed.failure, failed)
        if library.is_program and (earlier := [a for a in ev.suspects() if a.is_search]):
            raised.cause = earlier[-1]  # it opened the None that find_library gave
        raise raised
    return Instance(Ref("ctypes.function"), is_open=True) if error in ("AttributeError",) else UNKNOWN


@models("ctypes.prototype")
def _from_prototype(ev: Evaluator, source: Value = None, *_: Value) -> Value:
    if isinstance(source, tuple) and len(source) == 2 and isinstance(source[0], str):
        if source[1] is None:
            return ev.stumble(
                "AttributeError", "'NoneType' object has no attribute '_handle'", after_failure=True
            )
        if isinstance(source[1], Library):
            return symbol(ev, source[1], source[0])
    return UNKNOWN


@models("ctypes.in_dll")
def _variable(ev: Evaluator, library: Value, name: Value) -> Value:
    return (
        symbol(ev, library, name, "ValueError")
        if isinstance(library, Library) and isinstance(name, str)
        else UNKNOWN
    )


@models("cffi.FFI", "cffi.api.FFI", acts=True)
def _make_ffi(ev: Evaluator, *_: Value, **__: Value) -> Value:
    ev.ask(Import("_cffi_backend"))
    return Instance(Ref("cffi.FFI"), {"declarations": []})


@models("cffi.FFI.cdef")
def _declare(ev: Evaluator, ffi: Instance, text: Value, *_: Value, **__: Value) -> None:
    ev.changing(ffi.attributes.setdefault("declarations", [])).append(text)


def _flags(ev: Evaluator, name: Value, flags: Value) -> Mode:
    if on_windows(ev):  # unlike ctypes, cffi looks for a bare name along PATH
        is_bare = isinstance(name, str) and not re.search(r"[/\\]", name)
        return windows.mode_for(flags if flags or is_bare else None)
    mode = Mode(flags & _MODES) if isinstance(flags, int) else Mode.NOW
    return mode if mode & (Mode.NOW | Mode.LAZY) else mode | Mode.NOW


@models("cffi.FFI.dlopen", acts=True)
def _open_with_ffi(ev: Evaluator, ffi: Instance, name: Value, flags: Value = 0) -> Value:
    """What is not plainly a file, or does not open, is taken for the name of a library to find."""
    declarations, failed = ffi.attributes.setdefault("declarations", []), None
    if isinstance(name, str) and ("." in name or "/" in name or "\\" in name):
        opened = ev.ask(Open(host_path(ev, name) or name, _flags(ev, name, flags)))
        if isinstance(opened, Library):
            return Library(opened.loaded, declarations=declarations, is_chosen=not ev.sure)
        failed = opened
    if isinstance(name, str) and (name := find_library(ev, wanted := name)) is None:
        message = f"ctypes.util.find_library() did not manage to locate a library called {wanted!r}"
        raise ev.error("OSError", message, failed or ev.suspects()[-1])
    return replace(_open_compiled(ev, name, flags), declarations=declarations)


@models("cffi.compiled_dlopen", acts=True)
def _open_compiled(ev: Evaluator, name: Value, flags: Value = 0) -> Value:
    """The `dlopen` of an `ffi` that was generated ahead of time."""
    if name is None or name == UNSEEN or isinstance(name, Library):
        return Library(None, is_program=name is None and not on_windows(ev), declarations=[])
    return replace(load(ev, host_path(ev, name), _flags(ev, name, flags)), declarations=[])
